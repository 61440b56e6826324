"""Curves on the clock that a user asks about: for each row, or averaged over a population."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior.curves.base import TIMES_AT_ONCE, Curves, Timeline, Wrapper

type Ahead = Callable[[Any, np.ndarray, np.ndarray], np.ndarray]  # of curves, a start and ends

_CELLS = 2**19


@dataclass(frozen=True)
class Cohort(Wrapper):
    """Rows that may be known to be event-free until `given`, and may count time from then."""

    inner: Any
    given: np.ndarray | None = None  # (1, row or 1, 1)
    is_ahead: bool = False

    @property
    def timeline(self) -> Timeline:
        timeline = self.inner.timeline
        return replace(timeline, start=0.0) if self.is_ahead else timeline

    @property
    def offset(self) -> np.ndarray:
        """What turns a time on this clock into one on the model's."""
        return self.given if self.is_ahead and self.given is not None else np.zeros((1, 1, 1))

    def take(self, rows: np.ndarray) -> Self:
        given = self.given if self.given is None or self.given.size == 1 else self.given[:, rows]
        return replace(self, inner=self.inner.take(rows), given=given)

    def at_draws(self, draws: slice) -> Self:
        return replace(self, inner=self.inner.at_draws(draws))

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        if self.given is None:
            return self.inner.cumulative_hazard(t)
        reached = self.inner.cumulative_hazard(np.maximum(t + self.offset, self.given))
        gain = np.where(np.isinf(reached), np.inf, np.maximum(reached - self._spent, 0))
        return np.where(t + self.offset > self.given, gain, 0)

    def total_survival(self, t: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.given is None:
            return self.inner.total_survival(t, weights)
        return super().total_survival(t, weights)

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        return self._after_given(t, self.inner.log_hazard(t + self.offset))

    def log_hazards(self, t: np.ndarray) -> np.ndarray:
        """By cause."""
        return self._after_given(t, self.inner.log_hazards(t + self.offset))

    def expect(self, quantity: Ahead, t: np.ndarray, depth: int = 1) -> np.ndarray:
        """A quantity between `given` and each time, for those event-free at `given`."""
        begin = self._begin
        ends = np.maximum(t + self.offset, begin)
        return self.inner.among_survivors(begin, lambda curves: quantity(curves, begin, ends))

    def cure_probability(self) -> np.ndarray:
        """It does not depend on a frailty, which is the latency's."""
        curves = self.inner
        while isinstance(curves, Wrapper):
            curves = curves.inner
        at_start = curves.formula("cure_probability")
        return at_start if self.given is None else np.minimum(at_start * np.exp(self._spent), 1)

    def time_at(self, target: np.ndarray) -> np.ndarray:
        if self.given is None:
            return self.inner.time_at(target)
        return np.maximum(self.inner.time_at(target + self._spent), self.given) - self.offset

    def restricted_mean(self, horizons: np.ndarray) -> np.ndarray:
        begin, alive = self._begin, np.ones(1)
        if self.given is None and np.isinf(self.timeline.start):
            alive = self.inner.survival(begin)
        ends = [horizon + self.offset for horizon in horizons]
        areas = [
            np.minimum(begin, e) + alive * self.inner.time_alive(begin, np.maximum(e, begin))
            for e in ends
        ]
        return np.concatenate(areas) - self.offset

    def mean(self) -> np.ndarray:
        if self.given is None and (closed := self.inner.closed_mean()) is not None:
            return closed
        if self.given is None and np.isinf(self.timeline.start):
            raise ValueError("A family with mass below zero needs its own `mean` formula.")
        return self._begin + self.inner.time_alive(self._begin, None) - self.offset

    def _after_given(self, t: np.ndarray, logs: np.ndarray) -> np.ndarray:
        return logs if self.given is None else np.where(t + self.offset < self.given, -np.inf, logs)

    @property
    def _begin(self) -> np.ndarray:
        start = self.inner.timeline.start
        if self.given is not None:
            return np.maximum(self.given, start)
        return np.full((1, 1, 1), 0.0 if np.isinf(start) else start)

    @cached_property
    def _spent(self) -> np.ndarray:
        return self.inner.cumulative_hazard(self._begin)


@dataclass(frozen=True)
class Populations(Curves):
    """One row for each cohort: the mixture of its rows, within each draw."""

    cohorts: tuple[Cohort, ...]
    weights: np.ndarray  # they sum to one
    tilts: tuple[np.ndarray, np.ndarray] | None = None  # rows' strata; (stratum, draw) factors

    @property
    def timeline(self) -> Timeline:
        return self.cohorts[0].timeline

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cohorts), self.cohorts[0].shape[1]

    @property
    def offset(self) -> np.ndarray:
        return self.cohorts[0].offset

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, cohorts=tuple(self.cohorts[row] for row in rows))

    def at_draws(self, draws: slice) -> Self:
        tilts = self.tilts and (self.tilts[0], self.tilts[1][:, draws])
        return replace(self, cohorts=tuple(c.at_draws(draws) for c in self.cohorts), tilts=tilts)

    def survival(self, t: np.ndarray) -> np.ndarray:
        return np.minimum(self._reduce(t, Cohort.total_survival, np.add, TIMES_AT_ONCE), 1)

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        survival = self.survival(t)
        return -np.log(survival) if survival.min() > 1e-250 else -self._log_mean(t, _log_survival)

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        return self._log_mean(t, _log_density) + self.cumulative_hazard(t)

    def log_hazards(self, t: np.ndarray) -> np.ndarray:
        densities = self._log_mean(
            t, lambda c, times: c.log_hazards(times) + _log_survival(c, times)
        )
        return densities + self.cumulative_hazard(t)

    def expect(self, quantity: Ahead, t: np.ndarray, depth: int = 1) -> np.ndarray:
        """`depth` is how many times the quantity works at, beside those asked for."""
        return self._mean(t, lambda cohort, times: cohort.expect(quantity, times), len(t) + depth)

    def cure_probability(self) -> np.ndarray:
        return self._mean(np.zeros((1, 1, 1)), lambda cohort, _: cohort.cure_probability())

    def restricted_mean(self, horizons: np.ndarray) -> np.ndarray:
        return self._mean(horizons, Cohort.restricted_mean, depth=len(self.cohorts[0].inner.breaks))

    def mean(self) -> np.ndarray:
        depth = len(self.cohorts[0].inner.breaks)
        return self._mean(np.zeros((1, 1, 1)), lambda cohort, _: cohort.mean(), depth)

    def _mean(self, t: np.ndarray, quantity: "_Quantity", depth: int = 0) -> np.ndarray:
        def total(part: Cohort, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
            found = quantity(part, times)
            return weights @ found if weights.ndim == 1 else (weights * found).sum(axis=-2)

        return self._reduce(t, total, np.add, max(len(t), depth))

    def _weights(self, rows: np.ndarray, draws: slice) -> np.ndarray:
        if self.tilts is None:
            return self.weights[rows]
        return self.weights[rows, None] * self.tilts[1][self.tilts[0][rows], draws]

    def _log_mean(self, t: np.ndarray, quantity: "_Quantity") -> np.ndarray:
        def log_sum(part: Cohort, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
            logs = quantity(part, times)
            top = np.nan_to_num(logs.max(axis=-2), posinf=0, neginf=0)
            return top + np.log(weights @ np.exp(logs - top[..., None, :]))

        return self._reduce(t, log_sum, np.logaddexp, len(t))

    def _reduce(
        self, t: np.ndarray, within: Callable[..., np.ndarray], combine: np.ufunc, depth: int
    ) -> np.ndarray:
        """Go through the rows and draws in tiles, so that memory does not grow with either.

        `within` holds `depth` numbers at once for each row and draw.
        """
        rows, draws = self.cohorts[0].shape
        cells = max(_CELLS // (depth * self.cohorts[0].cells), 1)
        width = min(max(cells // rows, 128), draws)
        groups = np.array_split(np.arange(rows), min(-(-rows * width // cells), rows))
        t = np.broadcast_to(t, (len(t), len(self.cohorts), t.shape[2]))

        def tile(parts: list[Cohort], times: np.ndarray, run: slice) -> np.ndarray:
            times = times if times.shape[2] == 1 else times[..., run]
            with np.errstate(all="ignore"):
                sums = (
                    within(p.at_draws(run), times, self._weights(g, run))
                    for p, g in zip(parts, groups, strict=True)
                )
                return reduce(combine, sums)

        results = []
        for position, cohort in enumerate(self.cohorts):
            parts = [cohort.take(group) for group in groups]
            calls = [(parts, t[:, [position]], slice(s, s + width)) for s in range(0, draws, width)]
            results.append(np.concatenate(list(in_parallel(tile, calls)), axis=-1))
        return np.stack(results, axis=-2)


type _Quantity = Callable[[Cohort, np.ndarray], np.ndarray]


def _log_survival(cohort: Cohort, t: np.ndarray) -> np.ndarray:
    return -cohort.cumulative_hazard(t)


def _log_density(cohort: Cohort, t: np.ndarray) -> np.ndarray:
    return cohort.log_hazard(t) - cohort.cumulative_hazard(t)
