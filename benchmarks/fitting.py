"""Effective draws per second against hand-written PyMC: `uv run benchmarks/fitting.py [job ...]`.

Each side runs in fresh processes: one with an empty disk cache, then one that finds it filled and
goes on to repeat the call.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

type Timing = tuple[float, float]  # seconds, and the least bulk or tail ESS


def time_calls(name: str, side: str, calls: int) -> list[Timing]:
    import baselines
    from jobs import JOBS

    job = JOBS[name]
    data = job.data()
    if side == "baseline":
        if job.baseline_is_slow:
            baselines.measure(lambda: job.baseline(data.head(500)))
        return [baselines.measure(lambda: job.baseline(data)) for _ in range(calls)]
    timings = []
    for _ in range(calls):
        start = time.perf_counter()
        fit = job.ours(data).fit(progressbar=False)
        seconds = time.perf_counter() - start
        timings.append((seconds, fit.summary()[["ess_bulk", "ess_tail"]].to_numpy().min()))
    return timings


def in_new_process(name: str, side: str, calls: int, cache: str) -> list[Timing]:
    os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)
    os.environ.pop("OPENBLAS_NUM_THREADS", None)
    if side == "baseline":
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its best setting; ours gets the default
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(time_calls, name, side, calls).result()


def measure(name: str, side: str, once: bool) -> tuple[str, float]:
    """A table row's cells, and the median ESS per second of the repeat calls."""
    with tempfile.TemporaryDirectory() as cache:
        repeats = in_new_process(name, side, 1, cache)
        firsts = " | "
        if not once:
            cold = repeats[0]
            warm, *repeats = in_new_process(name, side, 4 if side == "bayessurv" else 2, cache)
            firsts = f"{cold[0]:.2f} | {warm[0]:.2f}"
    seconds, ess = (median(column) for column in zip(*repeats, strict=True))
    rate = median(ess / seconds for seconds, ess in repeats)
    return f"{side} | {firsts} | {seconds:.2f} | {ess:,.0f} | {rate:,.1f}", rate


def main() -> None:
    from jobs import JOBS

    print("| Job | Route | First, cold (s) | First, warm (s) | Repeat (s) | ESS | ESS/s | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in sys.argv[1:] or JOBS:
        ours, our_rate = measure(name, "bayessurv", once=False)
        if JOBS[name].baseline is None:
            print(f"| {JOBS[name].title} | {ours} | |", flush=True)
            continue
        theirs, their_rate = measure(name, "baseline", once=JOBS[name].baseline_is_slow)
        print(f"| {JOBS[name].title} | {ours} | **{our_rate / their_rate:.1f}** |")
        print(f"| | {theirs} | |", flush=True)


if __name__ == "__main__":
    main()
