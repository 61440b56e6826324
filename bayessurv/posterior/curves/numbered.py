"""Curves in numbered periods, where an event time is the number of its period."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayessurv.posterior.curves.base import Curves, Wrapper


@dataclass(frozen=True)
class NumberedCurves(Wrapper):
    inner: Curves
    edges: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, inner=self.inner.take(rows))

    def at_draws(self, draws: slice) -> Self:
        return replace(self, inner=self.inner.at_draws(draws))

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return self.inner.cumulative_hazard(self._round(t, np.floor))

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        return self.inner.log_hazard(t)

    def time_at(self, target: np.ndarray) -> np.ndarray:
        return self._round(self.inner.time_at(target), np.ceil)

    def time_alive(self, begin: np.ndarray, end: np.ndarray | None) -> np.ndarray:
        edges = np.clip(self.edges[:, None, None], begin, end)
        reached = self.inner.cumulative_hazard(edges[:-1])
        return (np.exp(reached[:1] - reached) * np.diff(edges, axis=0)).sum(axis=0)[None]

    def _round(self, t: np.ndarray, direction: np.ufunc) -> np.ndarray:
        """To the edge of a period. Past the last, periods go on at its length."""
        last, length, numbers = self.edges[-1], np.diff(self.edges)[-1], np.arange(len(self.edges))
        count = np.interp(t, self.edges, numbers) + np.maximum(t - last, 0) / length
        count = direction(np.round(count, 9))
        return np.interp(count, numbers, self.edges) + np.maximum(count - numbers[-1], 0) * length
