"""The NumPy call for each PyTensor operation.

PyTensor's own Python mode holds the interpreter lock through checks on every call, and loops in
Python over several operations that likelihoods lean on.
"""

import pkgutil
from collections.abc import Callable
from functools import partial, reduce
from operator import matmul
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayessurv.graphs.maps import Product, picker

type Kernel = Callable[..., Any]


def kernel_for(node: Apply) -> tuple[Kernel, bool]:
    """The function that computes the node, and whether its result is a new array."""
    op = node.op
    if isinstance(op, Elemwise) and (kernel := _elementwise(node)):
        return kernel, not isinstance(op.scalar_op, ps.Second | ps.Identity)
    if isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot):
        return np.matmul, True
    if isinstance(op, Product):
        return matmul, True
    if isinstance(op, AdvancedSubtensor) and (axis := indexed_axis(node)) is not None:
        return partial(np.take, axis=axis), True
    if isinstance(op, AdvancedIncSubtensor) and not (op.set_instead_of_inc or op.ignore_duplicates):
        axis = indexed_axis(node)
        if axis is not None:
            return partial(_add_at, axis), True
    return partial(_perform, node), False


def _elementwise(node: Apply) -> Kernel | None:
    op = node.op.scalar_op
    if isinstance(op, ps.Cast):
        return partial(np.array, dtype=node.outputs[0].dtype)
    if type(op) in _WITHOUT_UFUNC:
        return _WITHOUT_UFUNC[type(op)]
    if not getattr(op, "nfunc_spec", None):
        return None
    path, arity, _ = op.nfunc_spec
    module, _, name = path.rpartition(".")
    function = pkgutil.resolve_name(f"{module or 'numpy'}:{name}")
    if len(node.inputs) != arity:
        return lambda *terms: reduce(function, terms) if len(terms) > 1 else np.array(terms[0])
    if node.outputs[0].dtype.startswith("float") and node.inputs[0].dtype.startswith("int"):
        # PyTensor stores small constants as int8, which NumPy would take to half precision.
        return lambda first, *rest: function(first.astype(np.float64), *rest)
    return function


def _softplus(x: np.ndarray) -> np.ndarray:
    if np.ndim(x) and x.size and x.max() < 700:
        grown = np.exp(x)
        return np.log1p(grown, out=grown)
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_WITHOUT_UFUNC: dict[type, Kernel] = {
    ps.Clip: np.clip,
    ps.Identity: lambda x: x,
    ps.Log1mexp: _log1mexp,
    ps.Second: lambda like, value: np.broadcast_to(value, np.broadcast(like, value).shape),
    ps.Softplus: _softplus,
}


def indexed_axis(node: Apply) -> int | None:
    """The axis, if one array of integers indexes it and the other axes are whole."""
    axes = [axis for axis, entry in enumerate(node.op.idx_list) if entry != slice(None)]
    is_array = len(axes) == 1 and not isinstance(node.op.idx_list[axes[0]], slice)
    return axes[0] if is_array and node.inputs[-1].dtype != "bool" else None


def _add_at(axis: int, total: np.ndarray, terms: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`total[index] += terms` with repeats, as a sparse product."""
    if index.ndim == 1 and len(index) and index[0] >= 0 and (index[1:] > index[:-1]).all():
        total = np.array(total, float)
        total[(slice(None),) * axis + (index,)] += terms
        return total
    before, after = total.shape[:axis], total.shape[axis + 1 :]
    terms = np.broadcast_to(terms, (*before, *index.shape, *after))
    terms = np.moveaxis(terms.reshape(*before, index.size, *after), axis, 0)
    adding = picker(index.ravel(), total.shape[axis]).T
    sums = adding @ terms.reshape(index.size, int(np.prod(before + after)))
    return total + np.moveaxis(sums.reshape(total.shape[axis], *before, *after), 0, axis)


def _perform(node: Apply, *inputs: Any) -> Any:
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), cells)
    return cells[0][0] if len(cells) == 1 else [cell[0] for cell in cells]
