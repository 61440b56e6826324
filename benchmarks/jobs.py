"""The fits that are timed, each beside the hand-written PyMC model that does the same job."""

from collections.abc import Callable
from dataclasses import dataclass

import baselines
import pandas as pd
import pymc as pm

import bayessurv as bsv
from bayessurv.builders.model import Model

X = [f"x{i}" for i in range(10)]
SIMULATED = f"Surv(time, event) ~ {' + '.join(X)}"
MONTHS = [0.0, 1, 6, 12, 24, 61]
ROSSI = ["fin", "age", "race", "wexp", "mar", "paro", "prio"]


@dataclass(frozen=True)
class Job:
    title: str
    data: Callable[[], pd.DataFrame]
    ours: Callable[[pd.DataFrame], Model]
    baseline: Callable[[pd.DataFrame], pm.Model]
    baseline_is_slow: bool = False  # it is then timed once, after a warm-up on a few rows


JOBS = {
    "rossi": Job(
        "Piecewise Cox, Rossi, 432 x 7",
        lambda: bsv.datasets.load("rossi").rename(columns={"week": "time", "arrest": "event"}),
        lambda data: bsv.Cox(f"Surv(time, event) ~ {' + '.join(ROSSI)}", data),
        lambda data: baselines.piecewise(data, ROSSI),
    ),
    "piecewise": Job(
        "Piecewise Cox, 20,000 x 10",
        lambda: baselines.simulate(20_000, 10, seed=2027),
        lambda data: bsv.Cox(SIMULATED, data),
        lambda data: baselines.piecewise(data, X),
    ),
    "guatemala": Job(
        "Cloglog with frailty, Guatemala, 851 mothers",
        lambda: bsv.datasets.load("guatemala").rename(columns={"death": "event"}),
        lambda data: bsv.DiscreteHazard(
            "Surv(time, event) ~ sex + mage + (1 | momid)",
            data,
            cuts=MONTHS,
            censored_period="survived",
        ),
        lambda data: baselines.cloglog_frailty(data, ["sex", "mage"], MONTHS, "momid"),
    ),
    "weibull": Job(
        "Weibull AFT, 100,000 x 10",
        lambda: baselines.simulate(100_000, 10, seed=2027),
        lambda data: bsv.AFT(SIMULATED, data),
        lambda data: baselines.weibull(data, X),
        baseline_is_slow=True,
    ),
}
