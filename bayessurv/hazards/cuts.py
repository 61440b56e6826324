"""Dividing the time axis, and smoothing across the pieces."""

from dataclasses import replace

import numpy as np

from bayessurv.data.edges import Cuts, increasing, require_few_intervals
from bayessurv.data.sample import Sample
from bayessurv.hazards import predictor
from bayessurv.priors import random_walk
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.plans import Smoothing


def graded_shares(count: int) -> np.ndarray:
    """Shares of the events that divide them into intervals, which are smaller toward both ends.

    Hazards change fastest, relative to the events, among the very first and the very last. With
    equal shares, those two intervals bias a strong effect by more than a standard error.
    """
    return (1 - np.cos(np.pi * np.arange(1, count) / max(count, 1))) / 2


def choose_cuts(sample: Sample, cuts: Cuts, default_shares: np.ndarray) -> np.ndarray:
    """Edges from zero to the end of follow-up: the user's, or quantiles of the event times."""
    if cuts is None or (isinstance(cuts, int | np.integer) and cuts >= 1):
        require_few_intervals(int(cuts or 0))
        shares = default_shares if cuts is None else np.arange(1, cuts) / cuts
        quantiles = sample.scales.event_quantiles(np.append(shares, 1))
        # Ties merge quantiles, and a cut at the last event would leave an interval with none.
        return np.unique([0.0, *quantiles[quantiles < quantiles[-1]], sample.follow_up])
    edges = increasing(cuts)
    return np.unique(
        [0.0, *edges[np.isfinite(edges)], max(sample.follow_up, *edges[edges < np.inf], 0)]
    )


def event_positions(shares_before_edges: np.ndarray) -> np.ndarray:
    """Where each interval lies on the walk: by event quantile, blended with its rank.

    A walk in elapsed time would flatten a steep early hazard. Rank keeps empty intervals apart.
    """
    edges = (shares_before_edges + np.linspace(0, 1, len(shares_before_edges))) / 2
    return (edges[:-1] + edges[1:]) / 2


def smooth_levels(
    sample: Sample, labels: tuple[str, ...], positions: np.ndarray, location: float
) -> Parameter:
    levels = predictor.intercepts(sample, location, predictor.WEAK, name="baseline", labels=labels)
    strata = len(levels.labels) // len(labels)
    stratum = np.repeat(np.arange(strata), len(labels))
    return replace(levels, smoothing=Smoothing(random_walk(), stratum, np.tile(positions, strata)))


def spline_weights(sample: Sample, count: int, location: float) -> Parameter:
    """With knots at event quantiles, even steps between the weights are steps by quantile."""
    labels = tuple(f"baseline[{basis + 1}]" for basis in range(count))
    return smooth_levels(sample, labels, (np.arange(count) + 0.5) / count, location)
