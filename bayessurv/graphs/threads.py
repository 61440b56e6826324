"""Sharing NumPy work between cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController


@cache
def cores() -> int:
    # Beyond a few threads, they only wait for the interpreter lock.
    return min(int(cpu_count()), 8)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS threads would fight ours for the same cores."""
    return _libraries().limit(limits=1, user_api="blas")


def in_parallel[T](function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
    """Results in order. Few calls run ahead, which bounds memory and lets Ctrl-C act at once."""
    if len(calls) == 1:
        yield function(*calls[0])
        return
    with one_blas_thread(), ThreadPoolExecutor(cores()) as pool:
        running: deque[Future[T]] = deque()
        for arguments in calls:
            running.append(pool.submit(function, *arguments))
            if len(running) > 2 * cores():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
