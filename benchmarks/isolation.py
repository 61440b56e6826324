"""Measuring in a process of its own."""

import os
import resource
from multiprocessing import get_context
from multiprocessing.pool import Pool
from unittest.mock import patch


def new_process(**environment: str) -> Pool:
    with patch.dict(os.environ, environment):
        return get_context("spawn").Pool(1)


def peak_memory() -> float:
    """Of this process, in megabytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3  # Linux counts kilobytes
