"""The fits that are timed, each beside the hand-written PyMC model that does the same job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import baselines
import pandas as pd
import pymc as pm
import selection
import untimed
from competing import piecewise_causes, simulate_causes
from cox import partial_likelihood
from cure import simulate_cure, weibull_mixture
from recurrent import andersen_gill, simulate_repeats

import bayessurv as bsv
from bayessurv.builders.model import Model

X = [f"x{i}" for i in range(10)]
SIMULATED = f"Surv(time, event) ~ {' + '.join(X)}"
FEW = X[:3]
RIGHT = " + ".join(FEW)
MONTHS = [0.0, 1, 6, 12, 24, 61]
ROSSI = ["fin", "age", "race", "wexp", "mar", "paro", "prio"]


@dataclass(frozen=True)
class Job:
    title: str
    data: Callable[[], pd.DataFrame]
    ours: Callable[[pd.DataFrame], Model]
    baseline: Callable[[pd.DataFrame], pm.Model] | None
    baseline_is_slow: bool = False  # it is then timed once, after a warm-up on a few rows


def at_two_sizes(
    name: str,
    title: str,
    simulate: Callable[..., pd.DataFrame],
    ours: Callable[[pd.DataFrame], Model],
    baseline: Callable[[pd.DataFrame, list[str]], pm.Model] | None,
    large: int = 50_000,
) -> dict[str, Job]:
    return {
        f"{name}-{size}": Job(
            f"{title}, {rows:,} rows",
            partial(simulate, rows, seed=2027),
            ours,
            baseline and (lambda data: baseline(data, FEW)),
            baseline_is_slow=size == "large",
        )
        for size, rows in (("small", 500), ("large", large))
    }


def curved(name: str, title: str, term: str) -> dict[str, Job]:
    formula = f"Surv(time, event) ~ {term} + x1 + x2"

    def simulate(rows: int, seed: int) -> pd.DataFrame:
        return baselines.simulate(rows, 3, seed).assign(arm=lambda data: 1 * (data.x0 > 0))

    return at_two_sizes(name, title, simulate, lambda data: bsv.Cox(formula, data), None, 100_000)


def frail_causes(dependence: str) -> Job:
    formula = f"Surv(time, cause) ~ {RIGHT} + (1 | cluster)"
    return Job(
        f"Competing risks, {dependence} frailty, 10,000 rows, 500 clusters",
        lambda: simulate_causes(10_000, seed=2027, clusters=500),
        lambda data: bsv.CompetingRisks(formula, data, dependence=dependence),
        lambda data: piecewise_causes(data, FEW, dependence),
        baseline_is_slow=True,
    )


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
    "correlated": frail_causes("correlated"),
    "shared": frail_causes("shared"),
    **at_two_sizes(
        "competing",
        "Competing risks",
        simulate_causes,
        lambda data: bsv.CompetingRisks(f"Surv(time, cause) ~ {RIGHT}", data),
        piecewise_causes,
    ),
    **at_two_sizes(
        "cure",
        "Weibull mixture cure",
        simulate_cure,
        lambda data: bsv.Cure(f"Surv(time, event) ~ {RIGHT}", data, cure=f"~ {RIGHT}"),
        weibull_mixture,
    ),
    **at_two_sizes(
        "recurrent",
        "Andersen-Gill",
        simulate_repeats,
        lambda data: bsv.Recurrent(f"Surv(start, stop, event) ~ {RIGHT}", data, id="id"),
        andersen_gill,
    ),
    **at_two_sizes(
        "selection",
        "Log-normal selection",
        selection.simulate_selection,
        lambda data: bsv.Selection(selection.FORMULA, data, selection=selection.SELECTION),
        lambda data, _: selection.heckman(data),
    ),
    **at_two_sizes(
        "rare",
        "Case-control logit",
        untimed.simulate_rare,
        lambda data: bsv.RareEvent(f"y ~ {RIGHT}", data, prevalence=0.005),
        untimed.logit,
    ),
    **at_two_sizes(
        "count",
        "Zero-inflated negative binomial",
        untimed.simulate_counts,
        lambda data: bsv.Count(
            f"y ~ {RIGHT}", data, family="negbinomial", zeros="inflated", zero="~ x0"
        ),
        untimed.inflated_negbinomial,
    ),
    **at_two_sizes(
        "partial",
        "Partial likelihood, 10 covariates",
        lambda rows, seed: baselines.simulate(rows, 10, seed),
        lambda data: bsv.Cox(SIMULATED, data, baseline="partial"),
        lambda data, _: partial_likelihood(data, X),
        large=100_000,
    ),
    "piecewise-large": Job(
        "Piecewise Cox, 10 covariates, 100,000 rows",
        lambda: baselines.simulate(100_000, 10, seed=2027),
        lambda data: bsv.Cox(SIMULATED, data),
        None,
    ),
    **curved("tve", "Cox with a smooth `tve` of a binary covariate", "tve(arm)"),
    **curved("smooth", "Cox with `s(x)`", "s(x0)"),
}
