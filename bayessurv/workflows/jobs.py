"""Running independent jobs on an executor, so that one which goes wrong loses no other."""

import os
import pickle
import signal
import threading
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from bayessurv.errors import warn
from bayessurv.graphs.threads import using_cores
from bayessurv.workflows.sending import pack

type Job = Callable[[], Any]
type _Finished = Iterator[tuple[int, "Report"]]

_ATTEMPTS = 2  # a worker may be killed for what another did, but seldom twice
_POLL = 0.5  # seconds; on Windows, Ctrl-C cannot end a wait
# The filters of warnings and the number of BLAS threads belong to a whole process.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Report:
    """What a job returned or else raised, and what it warned of."""

    value: Any = None
    error: BaseException | None = None
    warnings: tuple[tuple[str, type[Warning]], ...] = ()

    def repeat_warnings(self, name: str) -> None:
        for message, category in self.warnings:
            warn(f"{name}: {message}", category)


def run_jobs(
    jobs: Sequence[Job], executor: Any, workers: int | None, progressbar: bool
) -> list[Report]:
    """The jobs' reports, in order. With no executor, they run in new local processes."""
    executor, reports = _checked(executor, workers), dict[int, Report]()
    with tqdm(desc="Fitting", total=len(jobs), unit=" fits", disable=not progressbar) as bar:

        def collect(finished: Any) -> None:
            with closing(finished):  # on Ctrl-C, this stops the work at once
                for number, report in finished:
                    reports[number] = report
                    bar.update()

        if executor is not None:
            collect(_on_executor(jobs, executor))
        left = {number: job for number, job in enumerate(jobs) if number not in reports}
        collect(_on_processes(left, workers or cpu_count()))
    if executor is not None and left:
        warn(
            f"The executor broke, as it does when a worker is killed, so {len(left):,} of "
            f"{len(jobs):,} fits ran in local processes. Start a new one.",
            RuntimeWarning,
        )
    return [reports[number] for number in range(len(jobs))]


def _checked(executor: Any, workers: int | None) -> Executor | None:
    if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
        raise ValueError(f"workers must be a whole number of at least 1, not {workers!r}.")
    if executor is not None and workers is not None:
        raise ValueError("An executor has its own workers. Leave out workers=.")
    if hasattr(executor, "get_executor"):  # a Dask client
        return executor.get_executor(pure=False)
    if not isinstance(executor, Executor | None):
        raise ValueError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}. "
            "For a number of local processes, pass workers=."
        )
    return executor


def _on_executor(jobs: Sequence[Job], executor: Executor) -> _Finished:
    """It leaves out the jobs that were unfinished if the executor breaks."""
    running: dict[Future[bytes], int] = {}
    try:
        for number, job in enumerate(jobs):
            try:
                running[executor.submit(_work, pack(job), 1, _process())] = number
            except BrokenExecutor:
                break
        while running:
            for future in wait(running, _POLL, FIRST_COMPLETED).done:
                number, report = running.pop(future), _report(future)
                if not isinstance(report.error, BrokenExecutor):
                    yield number, report
    finally:
        for future in running:
            future.cancel()


def _on_processes(jobs: Mapping[int, Job], workers: int) -> _Finished:
    """Each process is a pool of its own, since a pool that loses one fails all of its jobs."""
    waiting, attempts = deque(jobs), Counter[int]()
    workers = min(workers, len(jobs))
    threads = max(cpu_count() // max(workers, 1), 1)
    pools = [_new_pool(threads) for _ in range(workers)]
    running: dict[Future[bytes], tuple[int, int]] = {}
    try:
        while waiting or running:
            idle = set(range(workers)) - {slot for _, slot in running.values()}
            for slot in list(idle)[: len(waiting)]:
                number = waiting.popleft()
                running[_submit(pools[slot], jobs[number], threads)] = number, slot
            for future in wait(running, _POLL, FIRST_COMPLETED).done:
                (number, slot), report = running.pop(future), _report(future)
                attempts[number] += 1
                if is_killed := isinstance(report.error, BrokenExecutor):
                    pools[slot].shutdown(kill_workers=True)
                    pools[slot] = _new_pool(threads)
                if is_killed and attempts[number] < _ATTEMPTS:
                    waiting.append(number)
                else:
                    yield number, report
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _new_pool(threads: int) -> ProcessPoolExecutor:
    """Unlike those of the standard library, these processes do not run the user's script again."""
    limits = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}
    return ProcessPoolExecutor(1, initializer=_start_worker, env=limits)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller answers Ctrl-C, by killing workers
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak


def _submit(pool: Executor, job: Job, threads: int) -> Future[bytes]:
    try:
        return pool.submit(_work, pack(job), threads, _process())
    except BrokenExecutor as error:  # the process was killed between jobs
        failed = Future[bytes]()
        failed.set_exception(error)
        return failed


def _report(future: Future[bytes]) -> Report:
    try:
        return pickle.loads(future.result())
    except Exception as error:
        return Report(error=error)


def _process() -> tuple[int, float]:
    """This process, told apart from one with the same id on another machine."""
    return os.getpid(), psutil.Process().create_time()


def _work(packed: bytes, threads: int, caller: tuple[int, float]) -> bytes:
    value = error = None
    cores = using_cores(None if caller == _process() else threads)
    with _one_at_a_time, cores, warnings.catch_warnings(record=True, action="default") as caught:
        try:
            value = pickle.loads(packed)()
        except Exception as raised:
            error = raised  # a traceback cannot be pickled, but its text can
            error.add_note("".join(["In the worker:\n", *traceback.format_tb(error.__traceback__)]))
    return pack(Report(value, error, tuple((str(w.message), w.category) for w in caught)))
