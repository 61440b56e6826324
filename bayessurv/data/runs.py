"""Runs of consecutive integers, laid end to end."""

import numpy as np


def expand_runs(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every member of every run: which run it is in, and its value."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (first - np.cumsum(counts) + counts)[run]
