"""Runs of consecutive integers, laid end to end."""

import numpy as np

from bayessurv.data import limits


def expand_runs(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every member of every run: which run it is in, and its value."""
    limits.require_within(
        counts.sum(),
        limits.EXPANDED_ROWS,
        "With one for each interval or event that a row is at risk in, there would be",
        "rows",
        "Use fewer intervals, or merge equal rows and give their number as weights=.",
    )
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (first - np.cumsum(counts) + counts)[run]
