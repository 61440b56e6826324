"""Effective draws per second, against the same model written by hand in PyMC."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import median

import baselines
import pymc as pm
from isolation import new_process, peak_memory
from zoo import MODELS, ZOO

type Timing = tuple[float, float]  # seconds, and the least bulk or tail ESS

BEST_FOR_BASELINE = {"OPENBLAS_NUM_THREADS": "1"}  # bayessurv gets the default
PATIENCE = 75  # seconds, after which a baseline with a target of 5 is stopped
DRAWS = 4000

TARGETS = [("guatemala", 3120, 25), ("piecewise", 20_000, 25), ("weibull", 100_000, 100)]
TARGETS += [("correlated", 10_000, 5), ("shared", 10_000, 5)]
TARGETS += [
    (name, 20_000, 5)
    for name, entry in MODELS.items()
    if entry.baseline and name not in ("piecewise", "weibull")
]


def against_baselines() -> Iterator[str]:
    yield "| Model | Rows | Seconds | ESS | Baseline: seconds | ESS | Ratio of ESS/s | Target |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|"
    for name, rows, target in TARGETS:
        with new_process() as process:
            seconds, ess, rate = _medians(process.apply(_ours, (name, rows, 4))[1:])
        with new_process(**BEST_FOR_BASELINE) as process:
            process.apply(_compile_baseline, (name, rows))
            running = process.apply_async(_baseline, (name, rows, 1))
            try:
                their_seconds, their_ess, their_rate = _medians(
                    running.get(PATIENCE if target == 5 and name in MODELS else None)
                )
                theirs = f"{their_seconds:.1f} | {their_ess:,.0f} | **{rate / their_rate:.1f}**"
            except multiprocessing.TimeoutError:
                theirs = f"over {PATIENCE} | | **over {rate * PATIENCE / DRAWS:.0f}**"
        yield f"| {ZOO[name].title} | {rows:,} | {seconds:.2f} | {ess:,.0f} | {theirs} | {target} |"


def first_calls() -> Iterator[str]:
    yield "| Route | First, cold (s) | First, warm (s) | Repeat (s) | ESS |"
    yield "|---|--:|--:|--:|--:|"
    for route, calls, settings in (
        ("bayessurv", _ours, {}),
        ("Baseline", _baseline, BEST_FOR_BASELINE),
    ):
        with tempfile.TemporaryDirectory() as cache:
            own = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            timings: list[Timing] = []
            for count in (1, 6):
                with new_process(**own, **settings) as process:
                    timings += process.apply(calls, ("rossi", 432, count))
        (cold, _), (warm, _), *repeats = timings
        seconds, ess, _ = _medians(repeats)
        yield f"| {route} | {cold:.2f} | {warm:.2f} | {seconds:.2f} | {ess:,.0f} |"


def scaling(names: tuple[str, ...], sizes: tuple[int, ...]) -> Iterator[str]:
    yield "| Model | Rows | Seconds | ESS | Peak memory (MB) |"
    yield "|---|--:|--:|--:|--:|"
    for name in names:
        for rows in sizes:
            with new_process() as process:
                process.apply(_ours, (name, 10_000, 1))
                ((seconds, ess),) = process.apply(_ours, (name, rows, 1))
                memory = process.apply(peak_memory)
            yield f"| {ZOO[name].title} | {rows:,} | {seconds:.2f} | {ess:,.0f} | {memory:,.0f} |"


def _ours(name: str, rows: int, calls: int) -> list[Timing]:
    data, timings = ZOO[name].data(rows), []
    for _ in range(calls):
        start = time.perf_counter()
        fit = ZOO[name].fit(data)
        seconds = time.perf_counter() - start
        timings.append((seconds, fit.summary()[["ess_bulk", "ess_tail"]].to_numpy().min()))
    return timings


def _baseline(name: str, rows: int, calls: int) -> list[Timing]:
    build = _builder(name, rows)
    return [baselines.measure(build) for _ in range(calls)]


def _compile_baseline(name: str, rows: int) -> None:
    """A few draws on the same data, so that the timed call is a repeat call."""
    with _builder(name, rows)():
        pm.sample(1, tune=1, chains=1, nuts_sampler="nutpie", progressbar=False, quiet=True)


def _builder(name: str, rows: int) -> Callable[[], pm.Model]:
    data, build = ZOO[name].data(rows), ZOO[name].baseline
    assert build is not None
    return lambda: build(data)


def _medians(timings: list[Timing]) -> tuple[float, float, float]:
    seconds, ess = (median(column) for column in zip(*timings, strict=True))
    return seconds, ess, median(ess / seconds for seconds, ess in timings)
