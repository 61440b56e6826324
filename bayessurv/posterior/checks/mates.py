"""Marginal curves for the members of clusters that are seen only if all are alive at entry.

The others' survival marks a subject as less frail than its own does.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayessurv.data.runs import expand_runs
from bayessurv.posterior.curves.base import Wrapper
from bayessurv.posterior.curves.causes import CauseCurves
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.curves.marginal import MarginalCurves


@dataclass(frozen=True)
class _WithMates(Wrapper):
    """Given the frailty, each row's cumulative hazard plus that of its mates until their entry."""

    inner: Any
    mates: Any  # row by row
    counts: np.ndarray
    entry: np.ndarray
    weights: np.ndarray

    @property
    def cells(self) -> int:
        return self.inner.cells + -(-len(self.entry) // len(self.counts))

    @property
    def breaks(self) -> np.ndarray:
        return self.inner.breaks

    @property
    def is_stepwise(self) -> bool:
        return self.inner.is_stepwise

    @property
    def is_proportional(self) -> bool:
        return self.inner.is_proportional

    def take(self, rows: np.ndarray) -> Self:
        _, own = expand_runs(self._first[rows], self.counts[rows])
        parts = self.mates.take(own), self.counts[rows], self.entry[own], self.weights[own]
        return type(self)(self.inner.take(rows), *parts)

    def at_draws(self, draws: slice) -> Self:
        return replace(self, inner=self.inner.at_draws(draws), mates=self.mates.at_draws(draws))

    def shifted(self, shift: np.ndarray) -> Self:
        each = shift if len(shift) == 1 else shift.repeat(self.counts, axis=0)
        return replace(self, inner=self.inner.shifted(shift), mates=self.mates.shifted(each))

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        return self.inner.log_hazard(t)

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return self.inner.cumulative_hazard(t) + self._spent

    def log_cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return np.log(self.cumulative_hazard(t))

    @cached_property
    def _first(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    @cached_property
    def _spent(self) -> np.ndarray:
        each = self.mates.cumulative_hazard(self.entry[None, :, None])
        weights = self.weights[:, None]
        return np.add.reduceat(np.where(weights > 0, weights * each, 0), self._first, axis=1)


def given_mates(
    curves: Cohort, cluster: np.ndarray, entry: np.ndarray, weights: np.ndarray, origin: float
) -> Cohort:
    """Each argument has one entry for each subject."""
    order, sizes = np.argsort(cluster, kind="stable"), np.bincount(cluster)
    subject, place = expand_runs((sizes.cumsum() - sizes)[cluster], sizes[cluster])
    mate = order[place]
    others = np.maximum(weights[mate] - (mate == subject), 0) * (entry[mate] > origin)

    def within(inner: Any) -> Any:
        if isinstance(inner, CauseCurves):
            return replace(inner, causes=tuple(map(within, inner.causes)))
        if isinstance(inner, MarginalCurves):
            return replace(inner, inner=within(inner.inner))
        return _WithMates(inner, inner.take(mate), sizes[cluster], entry[mate], others)

    return Cohort(within(curves.inner), np.full((1, 1, 1), origin))
