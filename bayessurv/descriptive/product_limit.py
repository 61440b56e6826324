"""The product-limit estimator and its uncertainty, on arrays."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri


class ProductLimit(NamedTuple):
    """One entry for each distinct exit time."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray
    survival: np.ndarray


def product_limit(
    entry: np.ndarray, exit: np.ndarray, event: np.ndarray, weights: np.ndarray
) -> ProductLimit:
    """S(t) = the product over times u <= t of 1 - events(u) / at_risk(u), in O(n log n)."""
    counted = weights > 0
    entry, exit, weights = entry[counted], exit[counted], weights[counted]
    event = event[counted].astype(bool)
    times, position = np.unique(exit, return_inverse=True)
    events = np.bincount(position, weights * event, len(times))
    censored = np.bincount(position, weights * ~event, len(times))
    # Counting the survivors apart makes survival exactly zero when there are none.
    survivors = censored + number_at_risk(entry, exit, weights, times, leaving=False)
    at_risk = survivors + events
    return ProductLimit(times, at_risk, events, censored, np.cumprod(survivors / at_risk))


def number_at_risk(
    entry: np.ndarray,
    exit: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    leaving: bool = True,
) -> np.ndarray:
    """The weight of the rows with entry < t <= exit, or without `leaving`, entry < t < exit.

    A row that enters at zero is at risk at zero too, so that an event can happen then.
    """
    staying, stay_count = _beyond(exit, weights, times, leaving)
    waiting, wait_count = _beyond(np.where(entry > 0, entry, -np.inf), weights, times, True)
    # Fractional weights leave a rounding where the risk set is empty; counts of rows do not.
    return np.where(stay_count > wait_count, np.maximum(staying - waiting, 0), 0.0)


def greenwood(
    survival: np.ndarray, at_risk: np.ndarray, events: np.ndarray, ci_prob: float
) -> dict[str, np.ndarray]:
    """Greenwood's standard error and the log-log interval. Both are undefined once S is zero."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        steps = np.where(events > 0, events / at_risk / (at_risk - events), 0)
        log_se = np.where(survival > 0, np.sqrt(np.cumsum(steps)), np.nan)
    return {"survival": survival, "se": survival * log_se} | log_log(survival, log_se, ci_prob)


def log_log(share: np.ndarray, log_se: np.ndarray, ci_prob: float) -> dict[str, np.ndarray]:
    """The interval that is symmetric in log(-log share), from the standard error of log share."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        spread = np.where(share == 1, 0, critical_value(ci_prob) * log_se / -np.log(share))
        return {"lower": share ** np.exp(spread), "upper": share ** np.exp(-spread)}


def critical_value(ci_prob: float) -> float:
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must be between 0 and 1, such as 0.95, not {ci_prob!r}.")
    return float(ndtri((1 + ci_prob) / 2))


def _beyond(
    values: np.ndarray, weights: np.ndarray, times: np.ndarray, inclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the number of the values after each time."""
    order = np.argsort(values)
    first = np.searchsorted(values[order], times, "left" if inclusive else "right")
    return np.append(np.cumsum(weights[order][::-1])[::-1], 0)[first], len(values) - first
