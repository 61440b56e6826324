"""A log-likelihood as a sum over blocks of rows, each small enough to stay in the CPU's cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.graphs.linear import simplified
from bayessurv.graphs.threads import in_parallel

_BLOCK_ROWS = 4096
_CELLS = 2**18  # rows times draws in one call


class Block(Protocol):
    """A frozen dataclass of the data of some whole independent units."""

    def total(self, values: Values) -> Tensor:
        """The log-likelihood, with one entry per draw."""

    def by_unit(self, values: Values) -> Tensor:
        """The log-likelihood, with axes (unit, draw)."""


@dataclass(frozen=True)
class Evaluator:
    """A block's NumPy functions of the parameters."""

    total: Callable[[Values], np.ndarray]
    by_unit: Callable[[Values], np.ndarray]
    with_gradient: Callable[[Values], tuple[np.ndarray, ...]]

    @classmethod
    def of(cls, block: Block) -> "Evaluator":
        return cls(*(Bound(function, block) for function in (_total, _by_unit, _with_gradient)))


def gradients(total: Tensor, values: Values) -> tuple[Tensor, ...]:
    # Draws do not interact, so the gradient of the sum holds each draw's own gradient.
    found = pytensor.grad(total.sum(), list(values.values()), disconnected_inputs="ignore")
    return tuple(map(pt.as_tensor, found))


def _total(block: Block, values: Values) -> Tensor:
    return simplified([block.total(values)], values)[0]


def _by_unit(block: Block, values: Values) -> Tensor:
    return simplified([block.by_unit(values)], values)[0]


def _with_gradient(block: Block, values: Values) -> tuple[Tensor, ...]:
    total = _total(block, values)
    return total, *gradients(total, values)


@dataclass(frozen=True)
class Part:
    units: slice
    draws_per_call: int
    block: Any
    evaluator: Evaluator

    def batches(self, values: Values) -> list[tuple["Part", slice, Values]]:
        starts = range(0, count_draws(values), self.draws_per_call)
        runs = [slice(start, start + self.draws_per_call) for start in starts]
        return [
            (self, run, {name: value[:, run] for name, value in values.items()}) for run in runs
        ]


class Likelihood(ABC):
    """Subclasses say what the units are and how to make a block of them."""

    @property
    @abstractmethod
    def row_units(self) -> np.ndarray:
        """Each row's independent unit, numbered from zero."""

    @property
    @abstractmethod
    def cells_per_row(self) -> int:
        """About how many numbers a row takes in the largest intermediate array, for one draw."""

    @abstractmethod
    def block(self, rows: np.ndarray) -> Any:
        """The block of these rows, which are a run of whole units in order."""

    def evaluator(self, block: Any) -> Evaluator:
        return Evaluator.of(block)

    def whole(self) -> Any:
        return self.block(np.argsort(self.row_units, kind="stable"))

    def total(self, values: Values) -> np.ndarray:
        return self._add_up(lambda part, some: (part.evaluator.total(some),), values, [])[0]

    def total_and_gradient(self, values: Values) -> tuple[np.ndarray, Values]:
        zeros = [np.zeros(value.shape) for value in values.values()]
        total, *sums = self._add_up(
            lambda part, some: part.evaluator.with_gradient(some), values, zeros
        )
        return total, dict(zip(values, sums, strict=True))

    def by_unit(self, values: Values) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of units and their (unit, draw) log-likelihoods, one run in memory at a time."""
        for part in self.parts:
            results = in_parallel(
                lambda p, _, some: p.evaluator.by_unit(some), part.batches(values)
            )
            yield part.units, np.concatenate(list(results), axis=1)

    @cached_property
    def parts(self) -> list[Part]:
        order = np.argsort(self.row_units, kind="stable")
        units, cells = self.row_units[order], self.cells_per_row
        starts = np.unique(np.searchsorted(units, units[:: max(_BLOCK_ROWS // cells, 512)]))
        parts = []
        for rows in np.split(order, starts[1:]):
            block = self.block(rows)
            run = slice(self.row_units[rows[0]], self.row_units[rows[-1]] + 1)
            parts.append(
                Part(run, max(_CELLS // (len(rows) * cells), 1), block, self.evaluator(block))
            )
        return parts

    def _add_up(
        self, compute: Callable[[Part, Values], Any], values: Values, zeros: list[np.ndarray]
    ) -> list[np.ndarray]:
        sums = [np.zeros(count_draws(values)), *zeros]
        calls = [call for part in self.parts for call in part.batches(values)]
        results = in_parallel(lambda part, _, some: compute(part, some), calls)
        for (_, draws, _), terms in zip(calls, results, strict=True):
            for total, term in zip(sums, terms, strict=True):
                total[..., draws] += term
        return sums


def count_draws(values: Values) -> int:
    return int(next(iter(values.values())).shape[1])
