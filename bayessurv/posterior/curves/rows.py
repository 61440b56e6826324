"""The curves of rows whose covariates are constant, or follow a path."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayessurv.data.covariates import Covariates
from bayessurv.data.runs import expand_runs
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.partial import drawn_breaks
from bayessurv.likelihoods.blocks import count_draws
from bayessurv.posterior.curves.base import Curves, Timeline


def _formula(
    hazard: Hazard, name: str, values: Values, rows: Covariates, shift: Tensor, t: Tensor
) -> Tensor:
    arguments = () if t is None else (t if t.ndim == 3 else t[..., None],)
    result = getattr(hazard.curve(values, rows, shift), name)(*arguments)
    return () if result is None else (result,)


@dataclass(frozen=True)
class RowCurves(Curves):
    hazard: Hazard
    values: Values
    covariates: Covariates
    scale: float
    shift: np.ndarray | None = None

    @property
    def timeline(self) -> Timeline:
        return Timeline(self.hazard.start, self.scale)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.covariates.x), count_draws(self.values)

    @property
    def breaks(self) -> np.ndarray:
        return np.union1d(self.hazard.breaks, drawn_breaks(self.values))[:, None, None]

    @property
    def is_stepwise(self) -> bool:
        return self.hazard.is_stepwise

    @property
    def is_proportional(self) -> bool:
        return self.hazard.is_proportional

    def take(self, rows: np.ndarray) -> Self:
        shift = self.shift if self.shift is None or len(self.shift) == 1 else self.shift[rows]
        return replace(self, covariates=self.covariates.take(rows), shift=shift)

    def at_draws(self, draws: slice) -> Self:
        values = {name: value[:, draws] for name, value in self.values.items()}
        return replace(
            self, values=values, shift=None if self.shift is None else self.shift[:, draws]
        )

    def shifted(self, shift: np.ndarray) -> Self:
        return replace(self, shift=shift if self.shift is None else self.shift + shift)

    def after_events(self, count: int) -> Self:
        """Of repeated events, the curves of the one that comes `count` later."""
        number = np.full(self.shape[0], count) + (
            0 if self.covariates.number is None else self.covariates.number
        )
        return replace(self, covariates=replace(self.covariates, number=number))

    def formula(self, name: str) -> np.ndarray:
        """One of the curve's methods that takes no time."""
        return self._everywhere(name, None)

    def within_clusters(self, rng: np.random.Generator) -> Self:
        return self

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        t = np.maximum(t, self.hazard.start)
        if len(t) > 2 and t.shape[1] == 1 and (ratios := self._hazard_ratios) is not None:
            return self.take(np.array([0])).cumulative_hazard(t) * ratios
        return self._everywhere("cumulative_hazard", t)

    def total_survival(self, t: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if (ratios := self._hazard_ratios) is None:
            return super().total_survival(t, weights)
        # One reused array stays in the cache, which leaves little but the exponential to pay for.
        work, firsts = np.empty_like(ratios[0]), self.take(np.array([0])).cumulative_hazard(t)
        terms = (np.exp(np.multiply(ratios[0], -first, out=work), out=work) for first in firsts)
        return np.array([weights @ survival for survival in terms])

    def log_cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return self._everywhere("log_cumulative_hazard", np.maximum(t, self.hazard.start))

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        values = self._everywhere("log_hazard", t)
        if np.isnan(values).any():  # at time zero, where the hazard is a limit
            near, nearer = (
                self._everywhere("log_hazard", np.maximum(t, e)) for e in (1e-100, 1e-200)
            )
            limit = np.where(np.abs(nearer - near) < 1e-6, near, np.sign(nearer - near) * np.inf)
            return np.where(np.isnan(values), limit, values)
        return values

    def time_at(self, target: np.ndarray) -> np.ndarray:
        closed = self._evaluate("time_at", target)
        if closed is not None:
            return closed
        if not self.is_stepwise or (ratios := self._hazard_ratios) is None:
            return super().time_at(target)
        scaled = target / ratios  # so that one row's steps serve them all
        found = self.take(np.array([0])).time_at(scaled.reshape(-1, 1, scaled.shape[-1]))
        return found.reshape(scaled.shape)

    def closed_mean(self) -> np.ndarray | None:
        return self._evaluate("mean", None)

    @cached_property
    def _hazard_ratios(self) -> np.ndarray | None:
        """Each row's hazard over the first row's, if that is constant over time."""
        if self.shape[0] == 1 or not self.hazard.shares_baseline(self.values, self.covariates):
            return None
        logs = self.log_cumulative_hazard(
            np.full((1, 1, 1), max(self.hazard.start, 0) + self.scale)
        )
        return np.exp(logs - logs[:, :1]) if np.abs(logs).max() < 100 else None

    def _everywhere(self, name: str, t: np.ndarray | None) -> np.ndarray:
        values = self._evaluate(name, t)
        assert values is not None
        return values

    def _evaluate(self, name: str, t: np.ndarray | None) -> np.ndarray | None:
        shape = (1 if t is None else len(t), *self.shape)
        t = t[..., 0] if t is not None and t.shape[-1] == 1 else t
        found = Bound(_formula, self.hazard, name)(self.values, self.covariates, self.shift, t)
        return np.broadcast_to(found[0], shape) if found else None


@dataclass(frozen=True)
class PathCurves(Curves):
    """One curve for each run of rows. A subject's last covariates hold for ever."""

    rows: RowCurves  # by subject, and then by time
    counts: np.ndarray  # of each subject's rows
    stop: np.ndarray

    @property
    def timeline(self) -> Timeline:
        return self.rows.timeline

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), self.rows.shape[1]

    @property
    def cells(self) -> int:
        return -(-len(self.stop) // len(self.counts))

    @property
    def is_stepwise(self) -> bool:
        return self.rows.is_stepwise

    @property
    def is_proportional(self) -> bool:
        return self.rows.is_proportional

    @cached_property
    def breaks(self) -> np.ndarray:
        steps = np.minimum(np.arange(1, self.counts.max())[:, None], self.counts - 1)
        changes = self._origin[self._first + steps][..., None]
        common = np.broadcast_to(self.rows.breaks, (len(self.rows.breaks), len(self.counts), 1))
        return np.sort(np.concatenate([changes, common]), axis=0)

    def take(self, rows: np.ndarray) -> Self:
        counts = self.counts[rows]
        _, own = expand_runs(self._first[rows], counts)
        return replace(self, rows=self.rows.take(own), counts=counts, stop=self.stop[own])

    def at_draws(self, draws: slice) -> Self:
        return replace(self, rows=self.rows.at_draws(draws))

    def shifted(self, shift: np.ndarray) -> Self:
        return replace(self, rows=self.rows.shifted(self._by_row(shift[None])[0]))

    def after_events(self, count: int) -> Self:
        return replace(self, rows=self.rows.after_events(count))

    def formula(self, name: str) -> np.ndarray:
        """At the start of each path."""
        return self.rows.take(self._first).formula(name)

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        at_origin = self._linked.cumulative_hazard(self._origin[None, :, None])
        within = self._linked.cumulative_hazard(self._within(t)) - at_origin
        return np.add.reduceat(np.where(np.isinf(at_origin), 0, within), self._first, axis=1)

    def log_cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return np.log(self.cumulative_hazard(t))

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        within = self._within(t)
        is_first = self._subjects.previous[:, None] < 0
        is_current = (within == self._by_row(t)) & (is_first | (within > self._origin[:, None]))
        own = np.where(is_current, self._linked.log_hazard(within), -np.inf)
        return np.maximum.reduceat(own, self._first, axis=1)

    @cached_property
    def _first(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    @cached_property
    def _subjects(self) -> Subjects:
        previous = np.arange(len(self.stop)) - 1
        previous[self._first] = -1
        subjects = pd.RangeIndex(len(self.counts))
        return Subjects(subjects, np.repeat(subjects.to_numpy(), self.counts), previous)

    @cached_property
    def _origin(self) -> np.ndarray:
        return self._subjects.origins(self.stop, np.arange(len(self.stop)), self.timeline.start)

    @cached_property
    def _linked(self) -> RowCurves:
        if not self.rows.hazard.remembers_history:
            return self.rows
        everyone = np.arange(len(self.stop))
        linked = self.rows.covariates.along_paths(everyone, self._subjects, self.stop)
        return replace(self.rows, covariates=linked)

    def _by_row(self, by_subject: np.ndarray) -> np.ndarray:
        return by_subject if by_subject.shape[1] == 1 else by_subject.repeat(self.counts, axis=1)

    def _within(self, t: np.ndarray) -> np.ndarray:
        end = self.stop.copy()
        end[self._first + self.counts - 1] = np.inf
        return np.clip(self._by_row(t), self._origin[:, None], end[:, None])
