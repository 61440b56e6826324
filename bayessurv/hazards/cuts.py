"""Dividing the time axis, and smoothing across the pieces."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayessurv.data.sample import Sample
from bayessurv.hazards import predictor
from bayessurv.priors import random_walk
from bayessurv.priors.parameters import Parameter, Smoothing

type Cuts = int | Sequence[float] | np.ndarray | None


def choose_cuts(sample: Sample, cuts: Cuts, default_count: int) -> np.ndarray:
    """Edges from zero to the end of follow-up: the user's, or quantiles of the event times."""
    if cuts is None or (isinstance(cuts, numbers.Integral) and cuts >= 1):
        count = default_count if cuts is None else int(cuts)
        quantiles = sample.scales.event_quantiles(np.arange(1, count + 1) / count)
        # Ties merge quantiles, and a cut at the last event would leave an interval with none.
        return np.unique([0.0, *quantiles[quantiles < quantiles[-1]], sample.follow_up])
    edges = increasing(cuts)
    return np.unique(
        [0.0, *edges[np.isfinite(edges)], max(sample.follow_up, *edges[edges < np.inf], 0)]
    )


def increasing(cuts: Cuts) -> np.ndarray:
    edges = np.asarray(cuts, dtype=float)
    if edges.ndim != 1 or not len(edges) or not (edges[0] >= 0 and (np.diff(edges) > 0).all()):
        raise ValueError(
            f"cuts={cuts!r} must be a number of intervals, or strictly increasing times from 0 up."
        )
    return edges


def edge_labels(edges: np.ndarray) -> list[str]:
    """The edges to six digits, or to as many more as it takes to tell them apart."""
    texts = ([f"{edge:.{digits}g}" for edge in edges] for digits in range(6, 18))
    return next(labels for labels in texts if len(set(labels)) == len(labels))


def interval_labels(edges: np.ndarray, brackets: str) -> tuple[str, ...]:
    pairs = pairwise(edge_labels(edges))
    return tuple(f"baseline{brackets[0]}{start}, {stop}{brackets[1]}" for start, stop in pairs)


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
