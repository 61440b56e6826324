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


def same_as_next(*keys: np.ndarray) -> np.ndarray:
    same = np.zeros(len(keys[0]), bool)
    same[:-1] = np.all([key[:-1] == key[1:] for key in keys], axis=0)
    return same


def unbroken_spells(
    entry: np.ndarray, exit: np.ndarray, *keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first and last of each run of rows with the same keys, each taking up the one before."""
    goes_on = same_as_next(*keys) & np.isclose(np.roll(entry, -1), exit, rtol=1e-12, atol=0)
    last = np.flatnonzero(~goes_on)
    return np.append(0, last[:-1] + 1), last
