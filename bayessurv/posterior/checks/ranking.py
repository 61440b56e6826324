"""Harrell's concordance, without forming the pairs."""

import numpy as np

from bayessurv.data.outcome import Outcome
from bayessurv.errors import DataError
from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.tiles import posterior_mean


def concordance(observed: Observed, frailty: str) -> float:
    """Rows are ranked by their mean log cumulative hazard at the median event time.

    Unless curves cross, that is the order of the linear predictor, whatever the time.
    """
    observed.require_known_times()
    outcome, weights = observed.outcome, observed.weights
    events = outcome.is_event & (weights > 0)
    if not events.any():
        raise DataError("Concordance needs events, and these rows have none.")
    time = np.quantile(outcome.upper[events], 0.5, weights=weights[events], method="inverted_cdf")
    t = np.full((1, 1, 1), time if time > observed.origin else observed.posterior.spec.follow_up)
    curves = observed.row_curves(frailty)
    risk = posterior_mean(curves, lambda some, _: np.log(some.cumulative_hazard(t)))[0]
    return harrell(outcome, weights, risk, observed.origin)


def harrell(outcome: Outcome, weights: np.ndarray, risk: np.ndarray, origin: float = 0.0) -> float:
    """Each event is paired with those at risk who outlast it. A tie in risk counts a half."""
    order, ranks = np.argsort(risk), np.zeros(len(risk), np.int64)
    # Equal rows can differ by a rounding, according to where they fall in a matrix product.
    ranks[order[1:]] = np.cumsum(~np.isclose(risk[order[1:]], risk[order[:-1]], 0, 1e-11))
    late, events = outcome.entry > origin, outcome.is_event
    steps = np.unique(np.append(outcome.exit, outcome.entry[late]), return_inverse=True)[1]
    # At one time, events come before censorings and entries. Whoever enters later is taken off.
    keys = 2 * steps + np.append(~events, np.ones(late.sum(), bool))
    signed, all_ranks = np.append(weights, -weights[late]), np.append(ranks, ranks[late])
    own = ranks[events]
    limits = np.array([own, own + 1, np.full(len(own), ranks.max() + 1)])
    after = keys[: len(risk)][events]
    lower, no_higher, pairs = (
        _later_and_lower(keys, all_ranks, signed, after, limits) @ weights[events]
    )
    if not pairs > 1e-12 * weights.sum() * weights.max():
        raise DataError("No subject at risk outlasts another's event, so there is nothing to rank.")
    return float((lower + no_higher) / (2 * pairs))


def _later_and_lower(
    keys: np.ndarray, ranks: np.ndarray, weights: np.ndarray, after: np.ndarray, below: np.ndarray
) -> np.ndarray:
    """The weight with key > after and rank < below, in O(n log^2 n).

    As in a Fenwick tree, the ranks below a number are one block for each of its binary ones.
    """
    total, span = np.zeros(below.shape), int(keys.max()) + 1
    for bit in range(int(below.max()).bit_length()):
        places = (ranks >> bit) * span + keys
        order = np.argsort(places)
        sums, block = np.append(0, np.cumsum(weights[order])), below >> bit
        start, stop = (
            np.searchsorted(places[order], bound)
            for bound in ((block - 1) * span + after + 1, block * span)
        )
        total += (block & 1) * (sums[stop] - sums[start])
    return total
