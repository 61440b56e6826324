"""Curves under competing risks: survival from every cause, and each cause's share of the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import qmc

from bayessurv.graphs.quadrature import Rule, normal_average
from bayessurv.posterior.curves.base import Curves, Timeline
from bayessurv.posterior.curves.grids import Grid, extrapolate, mean_survival

_MOST_NODES = 4096


@dataclass(frozen=True)
class Mixing:
    """Normal frailties for all of the causes, to be averaged over."""

    root: np.ndarray  # (cause, dimension, draw)
    rule: Rule

    @classmethod
    def of(cls, covariance: np.ndarray, rank: int) -> "Mixing":
        """From a covariance with axes (draw, cause, cause)."""
        variances, directions = np.linalg.eigh(covariance)
        root = (directions * np.sqrt(variances.clip(0))[:, None]).transpose(1, 2, 0)[:, -rank:]
        # The trapezoid rule's error is near exp(-pi² / (sd step)), so a cheap rule is finer.
        sds = np.quantile(np.abs(root).max(axis=0), 0.99, axis=1)
        steps = np.clip((0.4 if rank == 1 else 0.8) / np.maximum(sds, 1e-9), 0.1 * rank, 1.0)
        if np.prod(12 / steps) < 2 * _MOST_NODES:
            return cls(root, normal_average(steps))
        nodes = qmc.MultivariateNormalQMC(np.zeros(len(steps)), seed=0).random(_MOST_NODES)
        return cls(root, Rule(nodes, np.full(len(nodes), -np.log(len(nodes)))))


@dataclass(frozen=True)
class CauseCurves(Curves):
    """Results by cause have a first axis for it."""

    causes: tuple[Curves, ...]
    mixing: Mixing | None = None

    @property
    def timeline(self) -> Timeline:
        return self.causes[0].timeline

    @property
    def shape(self) -> tuple[int, int]:
        return self.causes[0].shape

    @property
    def cells(self) -> int:
        return 2 * len(self.causes) * self.causes[0].cells

    @cached_property
    def breaks(self) -> np.ndarray:
        return np.unique(np.sort(np.concatenate([c.breaks for c in self.causes]), axis=0), axis=0)

    @property
    def is_stepwise(self) -> bool:
        return self.mixing is None and self.causes[0].is_stepwise

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, causes=tuple(curves.take(rows) for curves in self.causes))

    def at_draws(self, draws: slice) -> Self:
        mixing = self.mixing and replace(self.mixing, root=self.mixing.root[..., draws])
        return type(self)(tuple(curves.at_draws(draws) for curves in self.causes), mixing)

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        return self._averaged(self._typical(t))

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        return logsumexp(self.log_hazards(t), axis=0)

    def log_hazards(self, t: np.ndarray) -> np.ndarray:
        logs = np.array([curves.log_hazard(t) for curves in self.causes])
        if self.mixing is None:
            return logs
        typical = self._typical(t)
        spent = self._averaged(typical)
        means = sum(
            ratios * np.exp(log_weight + spent - (typical * ratios).sum(axis=0))
            for log_weight, ratios in self._nodes()
        )
        return logs + np.log(means)

    def time_alive(self, begin: np.ndarray, end: np.ndarray | None) -> np.ndarray:
        if end is None or self.is_stepwise:
            return super().time_alive(begin, end)
        return end - begin - self.time_lost(begin, end).sum(axis=0)

    def incidence(self, begin: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The chance of each cause between `begin` and each end, for one event-free at `begin`."""
        grid = self._grid(begin, ends)
        return grid.totals(self._cells(grid, with_losses=False)[0])

    def time_lost(self, begin: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The area under the incidence."""
        grid = self._grid(begin, ends)
        falls, losses = self._cells(grid, with_losses=True)
        return grid.totals((falls.cumsum(axis=1) - falls) * np.diff(grid.edges, axis=0) + losses)

    def _grid(self, begin: np.ndarray, ends: np.ndarray) -> Grid:
        scale = None if self.causes[0].is_stepwise else self.timeline.scale
        return Grid.through(begin, ends, self.breaks, scale)

    def _cells(self, grid: Grid, with_losses: bool) -> tuple[np.ndarray, np.ndarray]:
        """By cause and cell: the fall in survival, and the time lost to it within the cell.

        The falls add up to survival's own, however coarse the grid.
        """
        is_exact = self.causes[0].is_stepwise
        edges = grid.edges if is_exact else grid.halved
        typical = self._typical(edges)
        falls, losses = self._stepwise(typical, edges, with_losses)
        if is_exact:
            return falls, losses
        coarse = self._stepwise(typical[:, ::2], grid.edges, with_losses)
        if with_losses:
            carried = falls[:, ::2] * np.diff(edges, axis=0)[1::2]
            losses = extrapolate(losses[:, ::2] + losses[:, 1::2] + carried, coarse[1])
        falls = falls[:, ::2] + falls[:, 1::2]
        shares = extrapolate(falls, coarse[0]).clip(0)
        return falls.sum(axis=0) * shares / np.maximum(shares.sum(axis=0), 1e-300), losses

    def _stepwise(
        self, typical: np.ndarray, edges: np.ndarray, with_losses: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same, if each hazard were constant within each cell."""
        spent, gains = self._averaged(typical[:, :1]), np.diff(typical, axis=1)
        np.maximum(gains, 0, out=gains)
        falls, losses = np.zeros(gains.shape), np.zeros(gains.shape if with_losses else ())
        for log_weight, ratios in self._nodes():
            own, reached = gains, typical[:, :-1]
            if self.mixing is not None:
                own, reached = own * ratios, reached * ratios
            total = np.maximum(own.sum(axis=0), 1e-300)
            alive = np.exp(log_weight + spent - reached.sum(axis=0))
            alive /= total
            falls -= own * (alive * np.expm1(-total))
            if with_losses:
                losses += own * (alive * (1 - mean_survival(total)))
        return falls, losses * np.diff(edges, axis=0)

    def _typical(self, t: np.ndarray) -> np.ndarray:
        # A ceiling keeps differences defined where survival has long been zero.
        return np.minimum([curves.cumulative_hazard(t) for curves in self.causes], 1e200)

    def _averaged(self, typical: np.ndarray) -> np.ndarray:
        if self.mixing is None:
            return typical.sum(axis=0)

        def exponents() -> Iterator[np.ndarray]:
            return (weight - (typical * ratios).sum(axis=0) for weight, ratios in self._nodes())

        top = reduce(np.maximum, exponents())
        averaged = -top - np.log(sum(np.exp(exponent - top) for exponent in exponents()))
        return np.where(typical.any(axis=0), averaged.clip(0), 0)

    def _nodes(self) -> Iterator[tuple[float, np.ndarray]]:
        """The log of each node's weight, and the causes' hazard ratios there."""
        if self.mixing is None:
            yield 0.0, np.ones((1, 1, 1, 1))
            return
        root, rule = self.mixing.root, self.mixing.rule
        for node, log_weight in zip(rule.nodes, rule.log_weights, strict=True):
            yield log_weight, np.exp(np.minimum(node @ root, 200))[:, None, None]


def draw_cause(curves: Any, time: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The cause of an event at each time, whose axes are (1, row, draw)."""
    logs = curves.log_hazards(np.where(np.isfinite(time), time, 1))
    return (softmax(logs, axis=0).cumsum(axis=0)[:-1] < uniform).sum(axis=0)
