"""A log-likelihood as a sum over blocks of rows, each small enough to stay in the CPU's cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.graphs.threads import in_parallel

BLOCK_ROWS = 2048
_CELLS = 2**17  # rows times draws in one call


class Block(Protocol):
    """A frozen dataclass of the data of some whole independent units."""

    def total(self, values: Values) -> Tensor:
        """The log-likelihood, with one entry per draw."""

    def by_unit(self, values: Values) -> Tensor:
        """The log-likelihood, with axes (unit, draw)."""


def _total(block: Block, values: Values) -> Tensor:
    return block.total(values)


def _by_unit(block: Block, values: Values) -> Tensor:
    return block.by_unit(values)


def _with_gradient(block: Block, values: Values) -> tuple[Tensor, ...]:
    total = block.total(values)
    # Draws do not interact, so the gradient of the sum holds each draw's own gradient.
    gradients = pytensor.grad(total.sum(), list(values.values()), disconnected_inputs="ignore")
    return total, *map(pt.as_tensor, gradients)


@dataclass(frozen=True)
class _Part:
    units: slice
    draws_per_call: int
    total: Bound
    by_unit: Bound
    with_gradient: Bound


class Likelihood(ABC):
    """Subclasses say what the units are and how to make a block of them."""

    @property
    @abstractmethod
    def row_units(self) -> np.ndarray:
        """Each row's independent unit, numbered from zero."""

    @abstractmethod
    def block(self, rows: np.ndarray) -> Block:
        """The block of these rows, which are a run of whole units in order."""

    @property
    def cells_per_row(self) -> int:
        """How many numbers a row takes in each intermediate array, for one draw."""
        return 1

    def whole(self) -> Block:
        return self.block(np.argsort(self.row_units, kind="stable"))

    def total(self, values: Values) -> np.ndarray:
        total = np.zeros(_count(values))
        calls = list(self._calls(values))
        results = in_parallel(lambda part, _, some: part.total(some), calls)
        for (_, draws, _), result in zip(calls, results, strict=True):
            total[draws] += result
        return total

    def total_and_gradient(self, values: Values) -> tuple[np.ndarray, Values]:
        sums = [np.zeros(_count(values)), *map(np.zeros_like, values.values())]
        calls = list(self._calls(values))
        results = in_parallel(lambda part, _, some: part.with_gradient(some), calls)
        for (_, draws, _), result in zip(calls, results, strict=True):
            for total, term in zip(sums, result, strict=True):
                total[..., draws] += term
        return sums[0], dict(zip(values, sums[1:], strict=True))

    def by_unit(self, values: Values) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of units and their (unit, draw) log-likelihoods, one run in memory at a time."""
        for part in self._parts:
            calls = self._calls(values, [part])
            results = in_parallel(lambda part, _, some: part.by_unit(some), list(calls))
            yield part.units, np.concatenate(list(results), axis=1)

    def _calls(
        self, values: Values, parts: list[_Part] | None = None
    ) -> Iterator[tuple[_Part, slice, Values]]:
        for part in parts or self._parts:
            for start in range(0, _count(values), part.draws_per_call):
                draws = slice(start, start + part.draws_per_call)
                yield part, draws, {name: value[:, draws] for name, value in values.items()}

    @cached_property
    def _parts(self) -> list[_Part]:
        order = np.argsort(self.row_units, kind="stable")
        units = self.row_units[order]
        size = max(BLOCK_ROWS // self.cells_per_row, 256)
        starts = np.unique(np.searchsorted(units, units[::size]))
        parts = []
        for rows in np.split(order, starts[1:]):
            block = self.block(rows)
            run = slice(self.row_units[rows[0]], self.row_units[rows[-1]] + 1)
            functions = (Bound(function, block) for function in (_total, _by_unit, _with_gradient))
            parts.append(_Part(run, max(_CELLS // (len(rows) * self.cells_per_row), 1), *functions))
        return parts


def _count(values: Values) -> int:
    return int(next(iter(values.values())).shape[1])
