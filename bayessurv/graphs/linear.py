"""Rewrites that spare a likelihood most of its passes over the (row, draw) cells.

An expression that is linear in the parameters becomes one matrix product. A weighted sum over the
rows moves inside such an expression, where it is taken once, over the data alone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import repeat
from operator import add, mul

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayessurv.graphs import maps
from bayessurv.graphs.functions import applies
from bayessurv.graphs.kernels import indexed_axis
from bayessurv.graphs.trees import Tensor, Values


@dataclass(frozen=True)
class _Term:
    """`matrix @ operand`, where only the operand depends on the parameters."""

    matrix: Variable
    operand: Tensor
    is_lookup: bool = False  # these are kept apart, as their matrices are sparse


def simplified(outputs: list[Tensor], values: Values, *others: Tensor) -> list[Tensor]:
    """The same expressions, given that only `values` and `others` change between calls."""
    rewriter = _Rewriter(moving := [*values.values(), *others])
    for node in toposort(outputs, blockers=moving):
        rewriter.visit(node)
    return [rewriter.value(output) for output in outputs]


class _Rewriter:
    def __init__(self, moving: list[Tensor]) -> None:
        self._moving = {variable: variable for variable in moving}
        self._linear: dict[Tensor, list[_Term]] = {}
        self._dense = cache(maps.dense)
        self._one = pt.ones((1, moving[0].shape[1]))
        self._ones = maps.dense(pt.constant(np.ones((1, 1))))

    def value(self, variable: Tensor) -> Tensor:
        return self._moving.get(variable, variable)

    def visit(self, node: Apply) -> None:
        if not any(variable in self._moving for variable in node.inputs):
            return
        result, found = node.outputs[0], None
        if weighting := self._weighting(node):
            found = self._summed(*weighting)
        elif _is_cells(result) and (terms := self._terms_of(node)):
            self._linear[result] = terms
            if isinstance(node.op, Dot) or any(map(self._linear.__contains__, _operands(node))):
                found = _evaluated(terms)
        if found is None:
            twin = node.clone_with_new_inputs([*map(self.value, node.inputs)], strict=False)
            self._moving.update(zip(node.outputs, twin.outputs, strict=True))
        else:
            self._moving[result] = result.type.filter_variable(found)

    def _terms(self, variable: Tensor) -> list[_Term] | None:
        if self._is_by_row(variable):
            return [_Term(self._dense(variable), self._one)]
        if self._is_by_draw(variable):
            return [_Term(self._ones, self.value(variable))]
        return self._linear.get(variable)

    def _terms_of(self, node: Apply) -> list[_Term] | None:
        """The node's result as a sum of terms, if it is linear."""
        first, last = node.inputs[0], node.inputs[-1]
        if isinstance(node.op, Dot) and first not in self._moving:
            return [_Term(self._dense(first), self.value(last))]
        if isinstance(node.op, AdvancedSubtensor) and self._has_fixed_rows(node):
            return self._looked_up(first, last)
        if addends := _addends(node):
            parts = [self._terms(addend) for addend, _ in addends]
            signs = (sign for _, sign in addends)
            if all(parts):
                return [
                    term if sign > 0 else replace(term, operand=-term.operand)
                    for part, sign in zip(parts, signs, strict=True)
                    for term in part or ()
                ]
        by_row, by_draw, rest = self._factors(node)
        if len(rest) > 1 or by_row is by_draw is None:
            return None
        terms = self._terms(rest[0]) if rest else [_Term(self._ones, self._one)]
        return terms and [
            _Term(
                term.matrix if by_row is None else maps.scaled(term.matrix, by_row),
                term.operand if by_draw is None else term.operand * by_draw,
                term.is_lookup,
            )
            for term in terms
        ]

    def _looked_up(self, table: Tensor, index: Tensor) -> list[_Term]:
        distinct, which = pt.unique(index, return_inverse=True)
        return [_Term(maps.picking(which, distinct.shape[0]), self.value(table)[distinct], True)]

    def _factors(self, node: Apply | None) -> tuple[Tensor | None, Tensor | None, list[Tensor]]:
        """A product's factors: those of the data alone, of the parameters alone, and the rest."""
        if node is None or not (applies(node, ps.mul) or applies(node, ps.true_div)):
            return None, None, []
        by_row: list[Tensor] = []
        by_draw: list[Tensor] = []
        rest = []
        for place, factor in enumerate(node.inputs):
            is_divisor = place and applies(node, ps.true_div)
            if self._is_by_row(factor) or self._is_by_draw(factor):
                value = self.value(factor).astype("float64")
                (by_draw if factor in self._moving else by_row).append(
                    1 / value if is_divisor else value
                )
            elif is_divisor:
                return None, None, []
            else:
                rest.append(factor)
        return _product(by_row), _product(by_draw), rest

    def _weighting(self, node: Apply) -> tuple[Variable, Tensor, bool] | None:
        """The map and the cells that it sums, and whether it sums them all into one row."""
        if isinstance(node.op, Dot):
            weights, cells = node.inputs
            if weights not in self._moving and weights.broadcastable[0] and _is_cells(cells):
                return maps.dense(weights), cells, True
        if isinstance(node.op, AdvancedIncSubtensor) and self._has_fixed_rows(node):
            start, cells, index = node.inputs
            is_sum = not (node.op.set_instead_of_inc or node.op.ignore_duplicates)
            if is_sum and _is_cells(cells) and (count := self._rows_of_zeros(start)) is not None:
                return maps.transposed(maps.picking(index, count)), cells, False
        return None

    def _summed(self, weights: Variable, cells: Tensor, is_total: bool) -> Tensor:
        if terms := self._terms(cells):
            moved = [
                _Term(maps.composed(weights, t.matrix), t.operand, t.is_lookup and not is_total)
                for t in terms
            ]
            return _evaluated(moved)
        if cells in self._moving and (addends := _addends(cells.owner)):
            parts = [(self._summed(weights, addend, is_total), sign) for addend, sign in addends]
            return reduce(add, (part if sign > 0 else -part for part, sign in parts))
        by_row, by_draw, rest = self._factors(cells.owner if cells in self._moving else None)
        if by_row is not None:
            weights = maps.transposed(maps.scaled(maps.transposed(weights), by_row))
        linear = [factor for factor in rest if factor in self._linear]
        if len(rest) == 1:
            found = self._summed(weights, rest[0], is_total)
        elif len(rest) == 2 and linear and is_total:
            other = self.value(rest[rest[0] is linear[0]])
            found = reduce(add, _paired(weights, self._linear[linear[0]], other))
        else:
            found = maps.product(weights, reduce(mul, map(self.value, rest or [cells])))
        return found if by_draw is None else found * by_draw

    def _rows_of_zeros(self, variable: Tensor) -> Tensor | None:
        if not (variable.owner and isinstance(variable.owner.op, Alloc) and variable.ndim == 2):
            return None
        fill, count, _ = variable.owner.inputs
        return count if getattr(fill, "data", 1) == 0 and count not in self._moving else None

    def _has_fixed_rows(self, node: Apply) -> bool:
        index = node.inputs[-1]
        return indexed_axis(node) == 0 and index.ndim == 1 and index not in self._moving

    def _is_by_row(self, variable: Tensor) -> bool:
        return variable not in self._moving and variable.ndim == 2 and variable.broadcastable[1]

    def _is_by_draw(self, variable: Tensor) -> bool:
        return variable in self._moving and variable.broadcastable == (True, False)


def _evaluated(terms: list[_Term]) -> Tensor:
    return reduce(add, (maps.product(term.matrix, term.operand) for term in _joined(terms)))


def _paired(weights: Variable, terms: list[_Term], cells: Tensor) -> Iterator[Tensor]:
    """The weighted sums of each term times the cells, with no pass to compute the term."""
    for term in _joined(terms):
        weighted = maps.scaled(term.matrix, maps.transposed(weights))
        sums = maps.product(maps.transposed(weighted), cells)
        yield (term.operand * sums).sum(axis=0, keepdims=True)


def _joined(terms: list[_Term]) -> Iterator[_Term]:
    for is_lookup in (False, True):
        operands = defaultdict(list)
        for term in terms:
            if term.is_lookup == is_lookup:
                operands[term.matrix].append(term.operand)
        if operands:
            stacked = pt.concatenate([reduce(add, own) for own in operands.values()])
            yield _Term(maps.side_by_side(*operands), stacked, is_lookup)


def _addends(node: Apply | None) -> list[tuple[Tensor, int]]:
    """The terms of a sum, difference or negation, with their signs."""
    for kind, signs in ((ps.add, repeat(1)), (ps.sub, (1, -1)), (ps.neg, (-1,))):
        if node is not None and applies(node, kind):
            return list(zip(node.inputs, signs, strict=False))
    return []


def _product(factors: list[Tensor]) -> Tensor | None:
    return reduce(mul, factors) if factors else None


def _operands(node: Apply) -> list[Tensor]:
    return node.inputs if isinstance(node.op, Elemwise) else []


def _is_cells(variable: Variable) -> bool:
    kind = variable.type
    return getattr(kind, "broadcastable", None) == (False, False) and kind.dtype == "float64"
