"""What follows from a cumulative hazard: quantiles and areas, exactly where it is stepwise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.integrate import quad_vec

from bayessurv.posterior.curves.grids import mean_survival

TIMES_AT_ONCE = 8
_FAR = 230.0  # the log of how many typical times stand in for infinity


@dataclass(frozen=True)
class Timeline:
    start: float
    scale: float  # a typical length of time


class Curves(ABC):
    """The distributions of some rows' event times, at some draws."""

    @property
    @abstractmethod
    def timeline(self) -> Timeline: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of draws."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def at_draws(self, draws: slice) -> Self: ...

    @abstractmethod
    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_hazard(self, t: np.ndarray) -> np.ndarray: ...

    def survival(self, t: np.ndarray) -> np.ndarray:
        values = np.negative(self.cumulative_hazard(t))
        return np.exp(values, out=values)

    def total_survival(self, t: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum over the rows, holding only a few times in memory at once."""
        blocks = np.split(t, range(TIMES_AT_ONCE, len(t), TIMES_AT_ONCE))
        return np.concatenate([weights @ self.survival(block) for block in blocks])

    @property
    def cells(self) -> int:
        """About how many numbers a row takes, for one time and one draw."""
        return 1

    @property
    def breaks(self) -> np.ndarray:
        """The times, in order, at which the hazard is not smooth."""
        return np.empty((0, 1, 1))

    @property
    def is_stepwise(self) -> bool:
        return False

    def among_survivors(self, t: np.ndarray, quantity: Callable[[Any], np.ndarray]) -> np.ndarray:
        """The mean, over those event-free at t, of a quantity of curves with a given frailty."""
        return quantity(self)

    def closed_mean(self) -> np.ndarray | None:
        return None

    def time_at(self, target: np.ndarray) -> np.ndarray:
        """When the cumulative hazard reaches `target`. It is infinite if it never does."""
        target = np.broadcast_to(target, (len(target), *self.shape))
        return self._interpolate(target) if self.is_stepwise else self._search(target)

    def time_alive(self, begin: np.ndarray, end: np.ndarray | None) -> np.ndarray:
        """The expected time event-free between `begin` and `end`, for one event-free at `begin`.

        Both have one time. An `end` of None is never.
        """
        last = np.maximum(begin, self.breaks[-1:]) if len(self.breaks) else begin
        stop = last if end is None else end
        bounds = np.broadcast_shapes(begin.shape, stop.shape, (1, *self.breaks.shape[1:]))
        inner = np.clip(self.breaks, begin, stop)
        inner = inner[((inner > begin) & (inner < stop)).any(axis=(1, 2))]
        edges = np.concatenate(
            [np.broadcast_to(e, (len(e), *bounds[1:])) for e in (begin, inner, stop)]
        )
        at_edges = self.cumulative_hazard(edges)
        area = self._area(edges, at_edges)
        if end is not None:
            return area
        tail = self._tail(last, at_edges[-1:])
        return area + np.where(np.isinf(tail), np.inf, np.exp(at_edges[:1] - at_edges[-1:]) * tail)

    def _area(self, edges: np.ndarray, at_edges: np.ndarray) -> np.ndarray:
        widths = np.diff(edges, axis=0)
        if self.is_stepwise or not widths.any():
            shares = mean_survival(np.diff(at_edges, axis=0))
            return (np.exp(at_edges[:1] - at_edges[:-1]) * shares * widths).sum(axis=0)[None]
        # A horizon far beyond the last survivor would hide the curve between the nodes.
        if (at_edges[-1] - at_edges[0] > 50).any():
            widths = np.diff(np.minimum(edges, self.time_at(at_edges[:1] + 50)), axis=0)
        span = np.maximum(widths.sum(axis=0), np.finfo(float).tiny)

        def integrand(x: float) -> np.ndarray:
            # The cube smooths a hazard that is infinite at zero.
            alive = np.exp(at_edges[:1] - self.cumulative_hazard(edges[:-1] + x**3 * widths))
            return 3 * x**2 * (alive * widths).sum(axis=0) / span

        return (span * quad_vec(integrand, 0, 1, epsabs=1e-8, norm="max", limit=30)[0])[None]

    def _tail(self, begin: np.ndarray, reached: np.ndarray) -> np.ndarray:
        level = self.log_hazard(begin + self.timeline.scale)
        far = begin + self.timeline.scale * np.exp(_FAR)
        if self.is_stepwise or (len(self.breaks) and (level == self.log_hazard(far)).all()):
            return np.exp(-level)
        far_alive = np.exp(reached - self.cumulative_hazard(far))
        # Out there survival falls as t^-power, whose area is finite only for a power above one.
        power = np.exp(self.log_hazard(far) + np.log(far))
        is_infinite = (far_alive > 0) & ~(power > 1 + 1e-9)
        scale = np.where(is_infinite, 1, self.time_at(reached + 0.7) - begin)

        def integrand(x: float) -> np.ndarray:
            ahead = self.timeline.scale * np.exp(_FAR) / scale
            stretch = np.exp(np.sinh(x) * np.where(x > 0, np.log(ahead) / _FAR, 1))
            alive = np.exp(reached - self.cumulative_hazard(begin + scale * stretch))
            slope = np.cosh(x) * np.where(x > 0, np.log(ahead) / _FAR, 1)
            return np.where(is_infinite | np.isnan(alive), 0, alive * stretch * slope)

        bounds = np.arcsinh([-25, _FAR])
        body, _ = quad_vec(integrand, *bounds, 1e-7, 1e-9, norm="max", limit=40, points=[0])
        beyond = np.where(far_alive > 0, far * far_alive / (power - 1), 0)
        return np.where(is_infinite, np.inf, scale * body + beyond)

    def _interpolate(self, target: np.ndarray) -> np.ndarray:
        first = np.full((1, *self.breaks.shape[1:]), self.timeline.start)
        edges = np.concatenate([first, self.breaks])
        edges = np.concatenate([edges, edges[-1:] + self.timeline.scale])
        reached = self.cumulative_hazard(edges)
        piece = (reached[1:-1, None] < target).sum(axis=0, dtype=np.int32)
        edges = np.broadcast_to(edges, reached.shape)
        t0, t1, h0, h1 = (
            np.take_along_axis(a, piece + k, 0) for a in (edges, reached) for k in (0, 1)
        )
        return t0 + np.where(target > h0, (target - h0) / (h1 - h0), 0) * (t1 - t0)

    def _search(self, target: np.ndarray) -> np.ndarray:
        """False position on log H against log t, which is nearly a line, guarded by bisection."""
        start, scale = self.timeline.start, self.timeline.scale

        def time(y: np.ndarray) -> np.ndarray:
            return scale * np.sinh(y) if np.isinf(start) else start + scale * np.exp(y)

        def miss(y: np.ndarray) -> np.ndarray:
            return np.log(np.maximum(self.cumulative_hazard(time(y)), 0) / target)

        low, high = np.full(target.shape, -2.0), np.full(target.shape, 1.0)
        for _ in range(6):
            below, above = miss(low), miss(high)
            if not ((below > 0) | (above < 0)).any():
                break
            wider_low, wider_high = np.maximum(3 * low - 1, -650), np.minimum(3 * high + 1, 650)
            low, high = (
                np.select([below > 0, above < 0], [wider_low, high], low),
                np.select([below > 0, above < 0], [low, wider_high], high),
            )
        below, above = miss(low), miss(high)
        never, at_once = above < 0, below > 0
        settled, was_high = (
            never | at_once | ~np.isfinite(np.log(target)),
            np.zeros(target.shape, bool),
        )
        for step in range(200):
            y = (low * above - high * below) / (above - below)
            y = np.where((y > low) & (y < high) & (step % 4 != 3), y, (low + high) / 2)
            y = np.where(settled, high, y)
            missed = miss(y)
            is_exact = np.abs(missed) < 1e-12
            is_high = (missed >= 0) | is_exact | settled
            # Halving the end that stays put keeps it from slowing the other (the Illinois rule).
            damping = np.where(is_high == was_high, 0.5, 1)
            low, below = np.where(is_high, low, y), np.where(is_high, below * damping, missed)
            high, above = np.where(is_high, y, high), np.where(is_high, missed, above * damping)
            settled, was_high = settled | is_exact | (high - low < 1e-11), is_high
            if settled.all():
                break
        return np.select([never, at_once], [np.inf, start], time(high))


class Wrapper(Curves):
    """Curves made from other curves, row for row."""

    inner: Any

    @property
    def timeline(self) -> Timeline:
        return self.inner.timeline

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape

    @property
    def cells(self) -> int:
        return self.inner.cells
