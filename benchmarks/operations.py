"""The time of everything that is done with a model."""

import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from zoo import FRAILTIES, MODELS, SHAPES, ZOO

import bayessurv as bsv

LIMIT = 60  # seconds for any one operation
TIMES = np.array([1.0, 2, 3])
COLUMNS = ("fit", "ESS", "mle", "predict", "standardize", "loo", "check", "save", "load")
# The arguments of each prediction and check. One that means nothing for a model raises.
PREDICTIONS = {
    **dict.fromkeys(("survival", "hazard", "cumulative_hazard", "density", "incidence"), (TIMES,)),
    **dict.fromkeys(("rmst", "time_lost", "events"), (3.0,)),
    **dict.fromkeys(("median", "mean", "simulate", "cure_probability", "probability"), ()),
}
CHECKS = {
    **dict.fromkeys(("kaplan_meier", "aalen_johansen", "residuals", "concordance"), ()),
    **dict.fromkeys(("proportional_hazards", "rootogram", "prior_sensitivity", "sampler"), ()),
}


def table(rows: int, names: tuple[str, ...] = (*MODELS, *FRAILTIES, *SHAPES)) -> Iterator[str]:
    yield f"| Model | {' | '.join(COLUMNS)} |"
    yield "|---|" + "--:|" * len(COLUMNS)
    for name in names:
        yield f"| {ZOO[name].title} | {' | '.join(measure(name, rows))} |"


def measure(name: str, rows: int) -> list[str]:
    warnings.simplefilter("ignore")
    entry, data = ZOO[name], ZOO[name].data(rows)
    seconds, fit = _timed(partial(entry.fit, data))
    if fit is None:
        return [_shown(seconds), *[""] * (len(COLUMNS) - 1)]
    ess = fit.summary()[["ess_bulk", "ess_tail"]].to_numpy().min()
    model = entry.model(data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.nc")
        steps = [
            {"": getattr(model, "mle", _refused)},
            _predictions(fit, data),
            {"": partial(_standardized, fit)},
            {"": fit.loo},
            _checks(fit),
            {"": partial(fit.save, path)},
            {"": partial(bsv.load, path, data)},
        ]
        cells = [*map(_slowest, steps)]
    return [_shown(seconds), f"{ess:,.0f}" + "*" * bool(fit.warning), *cells]


def _predictions(fit: bsv.Fit, data: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    def ask(name: str, *arguments: object) -> pd.DataFrame:
        return getattr(fit.predict(data.head(100)), name)(*arguments).summary()

    calls = {**PREDICTIONS, "expected_count": (TIMES,) if "start" in data else ()}
    return {name: partial(ask, name, *arguments) for name, arguments in calls.items()}


def _standardized(fit: bsv.Fit) -> pd.DataFrame:
    try:
        return fit.standardize().incidence(TIMES).summary()
    except ValueError:
        return fit.standardize().probability().summary()


def _checks(fit: bsv.Fit) -> dict[str, Callable[[], Any]]:
    when = () if "y ~" in repr(fit).partition("\n")[0] else (2.0,)
    calls = {**CHECKS, "brier": when, "calibration": when}
    return {name: partial(getattr(fit.check, name), *own) for name, own in calls.items()}


def _slowest(calls: dict[str, Callable[[], Any]]) -> str:
    timings = {}
    for name, call in calls.items():
        try:
            timings[name] = _timed(call)[0]
        except ValueError:
            continue
    slowest = max(timings, key=timings.__getitem__, default=None)
    return "" if slowest is None else f"{_shown(timings[slowest])} {slowest}".strip()


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    signal.signal(signal.SIGALRM, _expire)
    signal.alarm(LIMIT)
    start = time.perf_counter()
    try:
        result = call()
    except TimeoutError:
        return np.inf, None
    finally:
        signal.alarm(0)
    return time.perf_counter() - start, result


def _expire(*_: object) -> None:
    raise TimeoutError


def _refused() -> None:
    raise ValueError


def _shown(seconds: float) -> str:
    return f"over {LIMIT}" if np.isinf(seconds) else f"{seconds:.{1 + (seconds < 1)}f}"
