"""Nested frozen dataclasses, tuples and dicts, split into their structure and their numbers."""

import copy
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

# A NumPy array, or the PyTensor variable that stands in for it while a graph is traced.
type Tensor = Any
# Parameter values by name, each with axes (element, draw).
type Values = dict[str, Tensor]

_NUMBERS = (np.ndarray, float)


def flatten(tree: Any, numbers: list[np.ndarray]) -> Any:
    """Append the tree's arrays and floats to `numbers`, and return all the rest as a key.

    Fields declared with `compare=False`, such as labels, are no part of either.
    """
    if isinstance(tree, _NUMBERS):
        array = np.asarray(tree)
        numbers.append(array)
        return array.dtype.char, array.ndim
    if isinstance(tree, dict):
        return tuple((key, flatten(value, numbers)) for key, value in tree.items())
    if isinstance(tree, tuple):
        return tuple(flatten(item, numbers) for item in tree)
    if is_dataclass(tree):
        return type(tree), *(flatten(getattr(tree, name), numbers) for name in _compared(tree))
    return tree


def map_numbers(change: Callable[[np.ndarray], Any], tree: Any) -> Any:
    """A copy of the tree with each array and float changed, in the order of `flatten`."""
    if isinstance(tree, _NUMBERS):
        return change(np.asarray(tree))
    if isinstance(tree, dict):
        return {key: map_numbers(change, value) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_numbers(change, item) for item in tree)
    if is_dataclass(tree):
        twin = copy.copy(tree)
        for name in _compared(tree):
            object.__setattr__(twin, name, map_numbers(change, getattr(tree, name)))
        return twin
    return tree


def _compared(record: Any) -> list[str]:
    return [field.name for field in fields(record) if field.compare]
