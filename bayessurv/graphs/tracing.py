"""The cache of traced and compiled graphs, keyed by the structure of their arguments."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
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
from pytensor.link.c.type import Generic

from bayessurv.graphs.program import Program
from bayessurv.graphs.trees import flatten, map_numbers

_traces: dict[Hashable, "_Trace"] = {}
_lock = threading.RLock()


@dataclass
class _Trace:
    """A graph cut into stages, each of which takes what the last found and some more arguments."""

    early: list[Program]
    inputs: list[Variable]
    outputs: list[Variable]
    names: list[str] | None
    is_single: bool

    def run(self, numbers: list[np.ndarray]) -> Any:
        results = self.program(*numbers)
        if self.names is not None:
            return dict(zip(self.names, results, strict=True))
        return results[0] if self.is_single else tuple(results)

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
        trace, prepared = self._trace(flatten(varying, numbers), varying)
        return trace.run([*prepared, *numbers])

    def given(self, held: Any, example: np.ndarray) -> Callable[[np.ndarray], Any]:
        """The function of a last array, with whatever depends on `held` too computed once."""
        numbers: list[np.ndarray] = []
        key = flatten(held, numbers), flatten(example, []), "given"
        trace, prepared = self._trace(key, (held,), (example,))
        ready = trace.early[1](*prepared, *numbers)
        return lambda array: trace.run([*ready, array])

    def _trace(self, key: Hashable, *stages: tuple[Any, ...]) -> tuple[_Trace, list[np.ndarray]]:
        if key not in self._prepared:
            self._prepared[key] = _prepare(self._function, self._fixed, *stages)
        return self._prepared[key]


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
    function: Callable[..., Any], fixed: tuple[Any, ...], *stages: tuple[Any, ...]
) -> tuple[_Trace, list[np.ndarray]]:
    numbers: list[np.ndarray] = []
    key = function, flatten(fixed, numbers), flatten(stages, [])
    with _lock:
        if key not in _traces:
            _traces[key] = _trace(function, (fixed, *stages))
    return _traces[key], _traces[key].early[0](*numbers)


def _trace(function: Callable[..., Any], stages: tuple[tuple[Any, ...], ...]) -> _Trace:
    inputs: list[list[Variable]] = [[] for _ in stages]
    result = function(*chain.from_iterable(map(_symbolic, stages, inputs)))
    names = list(result) if isinstance(result, dict) else None
    is_single = not isinstance(result, dict | tuple)
    outputs = [result] if is_single else list(result if names is None else result.values())
    graph = FunctionGraph([*chain(*inputs)], [*map(pt.as_tensor, outputs)], clone=False)
    in2out(local_remove_check_parameter).rewrite(graph)  # priors are checked when they are made
    MergeOptimizer().rewrite(graph)

    results = [graph.outputs]
    for own in inputs[:0:-1]:
        results.insert(0, _frontier(results[0], own))
    taken = [inputs[0], *([*found, *own] for found, own in zip(results, inputs[1:], strict=False))]
    early = list(map(Program, taken[:-1], results))
    return _Trace(early, taken[-1], graph.outputs, names, is_single)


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
        is_array = isinstance(node.outputs[0].type, pt.TensorType | Generic)
        if not (is_array and moving.isdisjoint(node.inputs)):
            moving.update(node.outputs)
            needed.extend(node.inputs)
    fixed = [variable for variable in needed if variable not in moving]
    return [variable for variable in dict.fromkeys(fixed) if not isinstance(variable, Constant)]
