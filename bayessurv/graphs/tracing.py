"""The cache of traced and compiled graphs, keyed by the structure of their arguments."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import MergeOptimizer, in2out
from pytensor.graph.traversal import toposort

from bayessurv.graphs.program import Program
from bayessurv.graphs.trees import flatten, map_numbers

_traces: dict[Hashable, "_Trace"] = {}
_lock = threading.RLock()


@dataclass
class _Trace:
    """A graph cut in two: what depends only on the fixed arguments, and the rest."""

    prepare: Program
    inputs: list[Variable]
    outputs: list[Variable]
    names: list[str] | None
    is_single: bool

    @cached_property
    def program(self) -> Program:
        return Program(self.inputs, self.outputs)

    @cached_property
    def native(self) -> Callable[..., Any]:
        stand_ins = {variable: variable.type() for variable in self.inputs}
        outputs = clone_replace(self.outputs, stand_ins)
        function = pytensor.function(
            list(stand_ins.values()), outputs, mode="NUMBA", on_unused_input="ignore"
        ).vm.jit_fn
        # Releasing the interpreter lock lets chains run side by side.
        return numba.njit(nogil=True)(lambda arguments: function(*arguments))


class Bound:
    """`function(*fixed, *varying)` as a NumPy function of `varying`.

    The function builds PyTensor expressions from trees of tensors, and returns a tensor, or a
    tuple or dict of them. It is traced once for each structure of its arguments. Whatever depends
    on `fixed` alone, such as the logarithms of the times, is computed once.
    """

    def __init__(self, function: Callable[..., Any], *fixed: Any) -> None:
        self._function, self._fixed = function, fixed
        self._prepared: dict[Hashable, tuple[_Trace, list[np.ndarray]]] = {}

    def __call__(self, *varying: Any) -> Any:
        numbers: list[np.ndarray] = []
        key = flatten(varying, numbers)
        if key not in self._prepared:
            self._prepared[key] = _prepare(self._function, self._fixed, varying)
        trace, prepared = self._prepared[key]
        results = trace.program(*prepared, *numbers)
        if trace.names is not None:
            return dict(zip(trace.names, results, strict=True))
        return results[0] if trace.is_single else tuple(results)


def compile_native(
    function: Callable[..., Any], *fixed: Any, example: np.ndarray
) -> Callable[[np.ndarray], tuple[np.ndarray, ...]]:
    """`function(*fixed, array)` as machine code, for callers that cannot batch their calls."""
    trace, prepared = _prepare(function, fixed, (example,))
    # Numba compiles again for each memory layout, and for read-only arrays.
    arrays = [np.require(array, requirements=["C", "W"]) for array in prepared]
    with _lock:
        native = trace.native
        native((*arrays, example))
    return lambda array: native((*arrays, array))


def _prepare(
    function: Callable[..., Any], fixed: tuple[Any, ...], varying: tuple[Any, ...]
) -> tuple[_Trace, list[np.ndarray]]:
    numbers: list[np.ndarray] = []
    key = function, flatten(fixed, numbers), flatten(varying, [])
    with _lock:
        if key not in _traces:
            _traces[key] = _trace(function, fixed, varying)
    return _traces[key], _traces[key].prepare(*numbers)


def _trace(function: Callable[..., Any], fixed: Any, varying: Any) -> _Trace:
    fixed_inputs: list[Variable] = []
    varying_inputs: list[Variable] = []
    result = function(*_symbolic(fixed, fixed_inputs), *_symbolic(varying, varying_inputs))
    names = list(result) if isinstance(result, dict) else None
    is_single = not isinstance(result, dict | tuple)
    outputs = [result] if is_single else list(result if names is None else result.values())
    graph = FunctionGraph(fixed_inputs + varying_inputs, [*map(pt.as_tensor, outputs)], clone=False)
    in2out(local_remove_check_parameter).rewrite(graph)  # priors are checked when they are made
    MergeOptimizer().rewrite(graph)

    prepared = _frontier(graph.outputs, varying_inputs)
    prepare = Program(fixed_inputs, prepared)
    return _Trace(prepare, [*prepared, *varying_inputs], graph.outputs, names, is_single)


def _symbolic(tree: Any, inputs: list[Variable]) -> Any:
    def stand_in(array: np.ndarray) -> Variable:
        inputs.append(pt.tensor(dtype=array.dtype.name, shape=(None,) * array.ndim))
        return inputs[-1]

    return map_numbers(stand_in, tree)


def _frontier(outputs: list[Variable], varying: list[Variable]) -> list[Variable]:
    """The last values on the way to `outputs` that do not depend on `varying`."""
    moving = set(varying)
    needed = list(outputs)
    for node in toposort(outputs):
        # Only arrays can be handed to compiled code, so bare scalars are made on the far side.
        if not (moving.isdisjoint(node.inputs) and isinstance(node.outputs[0].type, pt.TensorType)):
            moving.update(node.outputs)
            needed.extend(node.inputs)
    fixed = [variable for variable in needed if variable not in moving]
    return [variable for variable in dict.fromkeys(fixed) if not isinstance(variable, Constant)]
