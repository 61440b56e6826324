"""Curves averaged over a frailty. Those who survive are the less frail, and that is allowed for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayessurv.data.groups import Membership
from bayessurv.graphs import Bound, Tensor, Values, map_numbers
from bayessurv.hazards.frailty import Frailty, draw_log_gamma
from bayessurv.posterior.curves.base import Wrapper

# The trapezoid rule converges so fast that halving a step this close leaves an error near 1e-7.
_CLOSE = 3e-4


def _log_weights(frailty: Frailty, nodes: Tensor, sd: Tensor) -> Tensor:
    return frailty.log_density(nodes[:, None], sd[0][None])


@dataclass(frozen=True)
class MarginalCurves(Wrapper):
    inner: Any  # curves that can be `shifted`
    terms: tuple[tuple[Frailty, Membership], ...]  # any number of normal terms, or one gamma term
    spreads: Values

    @property
    def cells(self) -> int:
        return 2 * self.inner.cells

    @property
    def breaks(self) -> np.ndarray:
        return self.inner.breaks

    @property
    def is_proportional(self) -> bool:
        return False

    def take(self, rows: np.ndarray) -> Self:
        terms = tuple((f, map_numbers(lambda array: array[rows], own)) for f, own in self.terms)
        return replace(self, inner=self.inner.take(rows), terms=terms)

    def at_draws(self, draws: slice) -> Self:
        spreads = {name: value[:, draws] for name, value in self.spreads.items()}
        return replace(self, inner=self.inner.at_draws(draws), spreads=spreads)

    def shifted(self, shift: np.ndarray) -> Self:
        return replace(self, inner=self.inner.shifted(shift))

    def having_had(self, events: int) -> Self:
        """With each frailty u weighted by u^events, which leaves it in its own family."""
        inner, frailty = self.inner, self.terms[0][0]
        inner = inner.having_had(events) if isinstance(inner, MarginalCurves) else inner
        tilt = events * self._sd**2
        if not frailty.is_gamma:
            return replace(self, inner=inner.shifted(tilt))
        spreads = {frailty.spread: self._sd**2 / (1 + tilt)}
        return replace(self, inner=inner.shifted(np.log1p(tilt)), spreads=self.spreads | spreads)

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return self._log_thinning(t) / self._sd**2 if self._has_closed_form else self._average(t)[0]

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        if self._has_closed_form:
            return self.inner.log_hazard(t) - self._log_thinning(t)
        return np.log(self._average(t, lambda curves: np.exp(curves.log_hazard(t)))[1])

    def time_at(self, target: np.ndarray) -> np.ndarray:
        if self._has_closed_form:
            return self.inner.time_at(np.expm1(target * self._sd**2) / self._sd**2)
        return super().time_at(target)

    def time_alive(self, begin: np.ndarray, end: np.ndarray | None) -> np.ndarray:
        # A gamma mixture has a heavier tail than any one frailty. And where the inner areas have
        # no closed form, one integral of the average costs less than the average of many.
        if self._has_closed_form or not self.inner.is_stepwise:
            return super().time_alive(begin, end)
        return self._average(begin, lambda curves: curves.time_alive(begin, end))[1]

    def within_clusters(self, rng: np.random.Generator) -> Any:
        """The curves with a frailty drawn for each row."""
        if self.terms[0][0].is_gamma:
            shape = np.broadcast_to(self._sd**-2, self.shape)
            return self.inner.shifted(draw_log_gamma(shape, shape, rng)).within_clusters(rng)
        return self.inner.shifted(self._sd * rng.standard_normal(self.shape))

    def among_survivors(self, t: np.ndarray, quantity: Callable[[Any], np.ndarray]) -> np.ndarray:
        return self._average(t, lambda curves: curves.among_survivors(t, quantity))[1]

    def closed_mean(self) -> np.ndarray | None:
        if self.inner.closed_mean() is None:
            return None
        return self._average(np.full((1, 1, 1), self.timeline.start), lambda c: c.closed_mean())[1]

    @property
    def mean_variance(self) -> np.ndarray:
        """The frailty's variance, over the draws."""
        return (self._sd**2).mean(axis=1)

    @cached_property
    def _sd(self) -> np.ndarray:
        variance = sum(frailty.row_variance(self.spreads, own) for frailty, own in self.terms)
        return np.sqrt(np.maximum(np.atleast_2d(variance), 1e-100))

    @property
    def _has_closed_form(self) -> bool:
        return bool(self.terms[0][0].is_gamma and self.inner.is_proportional)

    def _log_thinning(self, t: np.ndarray) -> np.ndarray:
        """log(1 + variance H), by which the survivors' mean frailty has fallen."""
        return np.logaddexp(0, 2 * np.log(self._sd) + self.inner.log_cumulative_hazard(t))

    def _average(
        self, t: np.ndarray, quantity: Callable[[Any], np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The marginal cumulative hazard, and the mean of a quantity among those alive at t."""
        frailty, step = self.terms[0][0], 1.4
        typical = self.inner.cumulative_hazard(t) if self.inner.is_proportional else None

        def cumulative_hazard(w: float) -> np.ndarray:
            if typical is not None:
                return typical * np.exp(self._sd * w)
            return self.inner.shifted(self._sd * w).cumulative_hazard(t)

        least = np.minimum(*map(cumulative_hazard, frailty.rule(step).nodes[[0, -1]]))
        floor = np.where(np.isinf(least), 0, least)  # taken out so that survival cannot underflow
        mass, alive, total = np.zeros(self.shape[1]), np.zeros(least.shape), np.zeros(least.shape)
        before = None
        for level in range(8):
            rule = frailty.rule(step)
            is_new = (np.arange(len(rule.nodes)) - len(rule.nodes) // 2) % 2 >= min(level, 1)
            weights = np.exp(Bound(_log_weights, frailty)(rule.nodes[is_new], self._sd))
            weights = weights * np.exp(rule.log_weights[is_new, None]) / step
            for w, weight in zip(rule.nodes[is_new], weights, strict=True):
                if weight.max() < 1e-30:
                    continue
                share = weight * np.exp(np.fmin(floor - cumulative_hazard(w), 0))
                mass, alive = mass + weight, alive + share
                if quantity is not None:
                    total = total + np.where(
                        share > 0, share * quantity(self.inner.shifted(self._sd * w)), 0
                    )
            now = floor - np.log(alive / mass), total / alive
            if before is not None and not _differ(before, now):
                break
            before, step = now, step / 2
        return np.maximum(now[0], 0), now[1]


def _differ(before: tuple[np.ndarray, np.ndarray], now: tuple[np.ndarray, np.ndarray]) -> bool:
    moved = (np.abs(now[0] - before[0]) > _CLOSE) | (
        np.abs(now[1] - before[1]) > _CLOSE * np.abs(now[1])
    )
    return bool((moved & (now[0] < 15)).any())
