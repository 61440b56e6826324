"""Sharing NumPy work between cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_shares: list[int] = []


def cores() -> int:
    return min([_all_cores(), *_shares])


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """For a process that shares the machine with others like it. None sets no limit."""
    _shares.append(count or _all_cores())
    try:
        yield
    finally:
        _shares.pop()


@cache
def _all_cores() -> int:
    # Beyond a few threads, they only wait for the interpreter lock.
    return min(int(cpu_count()), 8)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops returning smaller ones to the system.

    Faulting the same pages back in for every batch took 40% of some likelihoods' time.
    """
    np.empty(30 * 2**20, np.uint8)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS threads would fight ours for the same cores."""
    return _libraries().limit(limits=1, user_api="blas")


def in_parallel[T](function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
    """Results in order. Few calls run ahead, which bounds memory and lets Ctrl-C act at once."""
    _keep_freed_memory()
    if len(calls) == 1 or cores() == 1:
        yield from (function(*arguments) for arguments in calls)
        return
    with one_blas_thread(), ThreadPoolExecutor(cores()) as pool:
        running: deque[Future[T]] = deque()
        for arguments in calls:
            running.append(pool.submit(function, *arguments))
            if len(running) > 2 * cores():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
