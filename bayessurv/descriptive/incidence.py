"""The Aalen-Johansen estimator and its uncertainty, on arrays."""

from typing import NamedTuple

import numpy as np

from bayessurv.descriptive.product_limit import ProductLimit, log_log, product_limit


class Incidence(NamedTuple):
    """`events` and `incidence` have axes (cause, time), with each distinct exit time."""

    times: np.ndarray
    incidence: np.ndarray
    events: np.ndarray
    all_causes: ProductLimit

    def at(self, times: np.ndarray) -> np.ndarray:
        """The incidences at other times. They stay level after the last exit."""
        padded = np.pad(self.incidence, ((0, 0), (1, 0)))
        return padded[:, np.searchsorted(self.times, times, "right")]


def cumulative_incidence(
    entry: np.ndarray, exit: np.ndarray, cause: np.ndarray, weights: np.ndarray, count: int
) -> Incidence:
    """F_k(t) = the sum over times u <= t of S(u-) events_k(u) / at_risk(u), in O(n log n).

    `cause` is -1 for a censored row, or else one of 0 to `count - 1`.
    """
    overall = product_limit(entry, exit, cause >= 0, weights)
    size, ended = len(overall.times), (cause >= 0) & (weights > 0)
    cell = cause[ended].astype(np.int64) * size + np.searchsorted(overall.times, exit[ended])
    events = np.bincount(cell, weights[ended], count * size).reshape(count, size).astype(float)
    incidence = np.cumsum(events * _share_of_each(overall), axis=1)
    if size and overall.survival[-1] == 0:
        # Dividing by a total that is one but for rounding lets a sole cause end at exactly one.
        incidence /= incidence[:, -1].sum()
    return Incidence(overall.times, incidence, events, overall)


def uncertainty(found: Incidence, cause: int, ci_prob: float) -> dict[str, np.ndarray]:
    """The delta-method (Greenwood-type) standard error, and the log-log interval.

    With n at risk, d events, d_k of them of this cause, and s = S(u-) / n, the variance is the
    sum over u <= t of (F(t) - F(u))^2 d / (n (n - d)) - 2 (F(t) - F(u)) s d_k / n
    + s^2 d_k (n - d_k) / n. Like Greenwood's at S = 0, it is undefined at F = 1.
    """
    overall, own, value = found.all_causes, found.events[cause], found.incidence[cause]
    n, d, share = overall.at_risk, overall.events, _share_of_each(overall)
    zeros, rise = np.zeros(len(n)), np.diff(value, prepend=0)
    # Each sum is carried from one time to the next, since expanding the square would cancel digits.
    squared = _sum_before(np.divide(d, n * (n - d), out=zeros.copy(), where=n > d))
    linear = np.cumsum(rise * squared)
    steps = rise * (2 * linear - rise * squared) - 2 * rise * _sum_before(share * own / n)
    variance = np.cumsum(steps + share**2 * own * (n - own) / n)
    se = np.where(value < 1, np.sqrt(np.maximum(variance, 0)), np.nan)
    bounds = log_log(value, np.divide(se, value, out=zeros, where=value > 0), ci_prob)
    return {"se": se} | {name: np.where(value < 1, edge, np.nan) for name, edge in bounds.items()}


def _share_of_each(overall: ProductLimit) -> np.ndarray:
    """The share of the population that each unit at risk stands for."""
    return np.append(1.0, overall.survival)[:-1] / overall.at_risk


def _sum_before(values: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(values[:-1]))
