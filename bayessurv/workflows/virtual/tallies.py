"""Sums of weights along a time axis, for many draws at once."""

import numpy as np
from scipy.sparse import csc_array


def tally(position: np.ndarray, weights: np.ndarray, nodes: int) -> np.ndarray:
    """Share each (row, draw) weight between the two whole numbers around its position.

    The positions lie from 0 to `nodes` - 1, and have one column or one for each draw.
    """
    below, draws = position.astype(np.intp), weights.shape[1]
    part = position - below
    if position.shape[1] == 1:
        entries = np.hstack([1 - part, part]).ravel(), np.hstack([below, below + 1]).ravel()
        starts = np.arange(0, 2 * len(position) + 1, 2)
        return (csc_array((*entries, starts), (nodes + 1, len(position))) @ weights)[:-1]
    cell, upper = (below * draws + np.arange(draws)).ravel(), (weights * part).ravel()
    total = np.bincount(cell, weights.ravel() - upper, nodes * draws)
    total[draws:] += np.bincount(cell, upper, nodes * draws)[:-draws]
    return total.reshape(nodes, draws)


def look_up(table: np.ndarray, position: np.ndarray) -> np.ndarray:
    """A (node, draw) table between its nodes, at positions short of the last."""
    below = position.astype(np.intp)
    cell = below * table.shape[1] + np.arange(table.shape[1])
    return table.take(cell) + (position - below) * np.diff(table, axis=0).take(cell)


def beyond(tallies: np.ndarray) -> np.ndarray:
    """For each interval between (..., node, draw) tallies, the sum of those after it."""
    return np.cumsum(tallies[..., :0:-1, :], axis=-2)[..., ::-1, :]


def events_and_exposure(
    edges: np.ndarray, entry: np.ndarray, exit: np.ndarray, events: np.ndarray, at_risk: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted events and time at risk in each interval (a, b]. The last has no end."""
    edges = np.append(edges[:-1], max(edges[-1], exit.max()))
    nodes = np.arange(len(edges))
    leaving = tally(np.interp(exit, edges, nodes), at_risk, len(nodes))
    if entry.any():
        leaving -= tally(np.interp(entry, edges, nodes), at_risk, len(nodes))
    counts = tally(np.searchsorted(edges[1:-1], exit), events, len(nodes) - 1)
    return counts, beyond(leaving) * np.diff(edges)[:, None]
