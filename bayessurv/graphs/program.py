"""A PyTensor graph run through NumPy, with no compiling and from any thread."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from scipy.sparse import issparse

from bayessurv.graphs.kernels import Kernel, kernel_for


@dataclass(frozen=True)
class _Step:
    kernel: Kernel
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    reusable: int | None  # an input that nothing needs afterwards, to write the result into
    finished: tuple[int, ...]


class Program:
    """Computes `outputs` from `inputs`, freeing and reusing arrays so that they stay in cache."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        nodes = list(toposort(outputs, blockers=inputs))
        self._slots = {variable: slot for slot, variable in enumerate(inputs)}
        for variable in [*(v for node in nodes for v in (*node.inputs, *node.outputs)), *outputs]:
            self._slots.setdefault(variable, len(self._slots))
        self._constants = [getattr(v, "data", None) for v in list(self._slots)[len(inputs) :]]
        self._outputs = [self._slots[variable] for variable in outputs]
        self._steps = self._plan(nodes, outputs)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        values: list[Any] = [*inputs, *self._constants]
        with np.errstate(all="ignore"):
            for step in self._steps:
                result = _run(step, values)
                if len(step.outputs) == 1:
                    values[step.outputs[0]] = result
                else:
                    for slot, value in zip(step.outputs, result, strict=True):
                        values[slot] = value
                for slot in step.finished:
                    values[slot] = None
        return [_as_array(values[slot]) for slot in self._outputs]

    def _plan(self, nodes: list[Apply], outputs: Sequence[Variable]) -> list[_Step]:
        uses = Counter([*(variable for node in nodes for variable in node.inputs), *outputs])
        owned: set[Variable] = set()
        steps = []
        for node in nodes:
            kernel, is_new = kernel_for(node)
            if is_new:
                owned.update(node.outputs)
            else:
                owned.difference_update(node.inputs)  # the result may be a view of them
            uses.subtract(node.inputs)
            finished = [variable for variable in node.inputs if not uses[variable]]
            spare = [v for v in finished if v in owned and _can_hold(v, node.outputs[0])]
            steps.append(
                _Step(
                    kernel,
                    tuple(self._slots[variable] for variable in node.inputs),
                    tuple(self._slots[variable] for variable in node.outputs),
                    self._slots[spare[0]] if spare and isinstance(kernel, np.ufunc) else None,
                    tuple(self._slots[variable] for variable in finished),
                )
            )
        return steps


def evaluate(expressions: dict[str, Variable]) -> dict[str, np.ndarray]:
    """The values of expressions that have no inputs."""
    return dict(zip(expressions, Program([], list(expressions.values()))(), strict=True))


def _as_array(value: Any) -> Any:
    return value if issparse(value) else np.asarray(value)


def _can_hold(spare: Variable, result: Variable) -> bool:
    same_layout = (spare.dtype, spare.broadcastable) == (result.dtype, result.broadcastable)
    return bool(same_layout and spare.ndim >= 2)


def _run(step: _Step, values: list[Any]) -> Any:
    arguments = [values[slot] for slot in step.inputs]
    if step.reusable is not None and step.kernel is not np.matmul:
        spare = values[step.reusable]
        if spare.shape == np.broadcast(*arguments).shape:
            return step.kernel(*arguments, out=spare)
    return step.kernel(*arguments)
