"""Scalar functions as machine code, for special functions that SciPy lacks."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

jit = numba.njit(cache=True, fastmath=False, error_model="numpy")


def on_arrays(function: Callable[..., float]) -> Callable[..., np.ndarray]:
    """A ufunc that is compiled at its first call, by one thread."""
    signature = f"f8({', '.join(['f8'] * function.__code__.co_argcount)})"
    compiled = cache(lambda: numba.vectorize([signature], cache=True)(function))

    def call(*arrays: np.ndarray) -> np.ndarray:
        with global_compiler_lock:
            ufunc = compiled()
        return ufunc(*arrays)

    return call
