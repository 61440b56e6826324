"""Linear maps that are built once from the data, as dense or sparse matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy.sparse as sp
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.c.type import Generic

from bayessurv.graphs.trees import Tensor

type Matrix = np.ndarray | sp.sparray

MAP = Generic()  # the type of a variable that holds one
_SPARSE = 0.08  # the share of entries below which skipping the zeros beats BLAS


class _Build(Op):
    __props__ = ("function",)

    def __init__(self, function: Callable[..., Matrix]) -> None:
        self.function = function

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [MAP()])

    def perform(self, _: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.function(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]


class Product(Op):
    """A map times an (element, draw) tensor."""

    __props__ = ()

    def make_node(self, matrix: Variable, operand: Tensor) -> Apply:
        return Apply(self, [matrix, operand], [pt.dmatrix()])

    def perform(self, _: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0] @ inputs[1]

    def connection_pattern(self, _: Apply) -> list[list[bool]]:
        return [[False], [True]]

    def pullback(self, inputs: list[Tensor], _: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        gradient = self(transposed(inputs[0]), grads[0])
        return [DisconnectedType()(), inputs[1].type.filter_variable(gradient)]


product = Product()


@_Build
def dense(matrix: np.ndarray) -> Matrix:
    """A single row stands for as many like it as are needed."""
    return np.atleast_2d(np.asarray(matrix, float))


def picker(index: np.ndarray, count: np.ndarray | int) -> Matrix:
    """The map from a table of `count` rows to `table[index]`."""
    entries = np.ones(len(index)), index % max(count, 1), np.arange(len(index) + 1)
    return sp.csr_array(entries, shape=(len(index), int(count)))


picking = _Build(picker)


@_Build
def transposed(matrix: Matrix) -> Matrix:
    return matrix.T


@_Build
def scaled(matrix: Matrix, by_row: np.ndarray) -> Matrix:
    """Each row times a number. A single row or number stands for many."""
    if not sp.issparse(matrix):
        return matrix * by_row
    result = sp.csr_array(matrix, copy=True)
    result.data *= np.broadcast_to(by_row[:, 0], matrix.shape[0]).repeat(np.diff(result.indptr))
    return result


@_Build
def composed(outer: Matrix, inner: Matrix) -> Matrix:
    if inner.shape[0] != outer.shape[1]:
        inner = np.broadcast_to(inner, (outer.shape[1], inner.shape[1]))
    return outer @ inner


@_Build
def side_by_side(*matrices: Matrix) -> Matrix:
    """In whichever form multiplies faster."""
    if any(map(sp.issparse, matrices)):
        whole = sp.hstack(matrices, "csr")
        return whole if whole.nnz < _SPARSE * np.prod(whole.shape) else whole.toarray()
    rows = np.broadcast_shapes(*(matrix.shape[:1] for matrix in matrices))
    parts = [np.broadcast_to(matrix, (*rows, matrix.shape[1])) for matrix in matrices]
    whole = np.hstack(parts) if len(parts) > 1 else matrices[0]
    is_sparse = whole.shape[1] * _SPARSE > 2 and np.count_nonzero(whole) < _SPARSE * whole.size
    return sp.csr_array(whole) if is_sparse else whole
