"""The models that are timed, with their data and any hand-written PyMC model for the same job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import aft
import baselines
import cox
import discrete
import numpy as np
import pandas as pd
import pymc as pm
import selection
import untimed
from competing import piecewise_causes, simulate_causes
from cure import simulate_cure, weibull_mixture
from levels import simulate_levels
from recurrent import andersen_gill, simulate_repeats

import bayessurv as bsv

SEED = 2027
X = [f"x{i}" for i in range(10)]
FEW = X[:3]
RIGHT = " + ".join(FEW)
MONTHS = [0.0, 1, 6, 12, 24, 61]
ROSSI = ["fin", "age", "race", "wexp", "mar", "paro", "prio"]


@dataclass(frozen=True)
class Entry:
    title: str
    data: Callable[[int], pd.DataFrame]  # of about this many rows
    model: Callable[[pd.DataFrame], Any]
    baseline: Callable[[pd.DataFrame], pm.Model] | None = None

    def fit(self, data: pd.DataFrame) -> bsv.Fit:
        built = self.model(data)
        return built if isinstance(built, bsv.Fit) else built.fit(progressbar=False)


def surv(*terms: str) -> str:
    return f"Surv(time, event) ~ {' + '.join(terms)}"


def seeded(simulate: Callable[..., pd.DataFrame], **options: int) -> Callable[[int], pd.DataFrame]:
    return partial(simulate, seed=SEED, **options)


def clustered(rows: int, size: int = 20, uneven: bool = False) -> pd.DataFrame:
    """A normal frailty of sd 0.5 on log time. Uneven clusters have log-normal sizes, of sd 1.5."""
    rng, data = np.random.default_rng(SEED), baselines.simulate(rows, 3, SEED)
    shares = rng.lognormal(0, 1.5, rows // size)
    g = rng.choice(len(shares), rows, p=shares / shares.sum()) if uneven else data.index // size
    time = data.time * np.exp(rng.normal(0, 0.5, len(shares) + 1))[g]
    return data.assign(g=g, time=time.clip(upper=7.9), event=data.event * (time < 7.9))


def many_levels(rows: int) -> pd.DataFrame:
    data = baselines.simulate(rows, 3, SEED)
    return data.assign(site=data.index % 200)


def mostly_censored(rows: int) -> pd.DataFrame:
    data = TEN(rows)
    end = data.time[data.event == 1].nsmallest(rows // 20).max()
    return data.assign(time=data.time.clip(upper=end), event=data.event * (data.time <= end))


TEN, THREE = seeded(baselines.simulate, covariates=10), seeded(baselines.simulate, covariates=3)
TIMED = {"censored_period": "survived", "cuts": discrete.CUTS}

# Every builder, family, baseline and link.
MODELS = {
    "piecewise": Entry(
        "Cox, piecewise",
        TEN,
        partial(bsv.Cox, surv(*X)),
        partial(baselines.piecewise, covariates=X),
    ),
    "spline": Entry(
        "Cox, spline",
        TEN,
        partial(bsv.Cox, surv(*X), baseline="spline"),
        partial(cox.spline, covariates=X),
    ),
    "partial": Entry(
        "Cox, partial",
        TEN,
        partial(bsv.Cox, surv(*X), baseline="partial"),
        partial(cox.partial_likelihood, covariates=X),
    ),
    **{
        f"cox-{name}": Entry(
            f"Cox, {name}",
            TEN,
            partial(bsv.Cox, surv(*X), baseline=name),
            partial(cox.parametric, covariates=X, baseline=name),
        )
        for name in ("weibull", "gompertz", "exponential")
    },
    "weibull": Entry(
        "AFT, weibull", TEN, partial(bsv.AFT, surv(*X)), partial(baselines.weibull, covariates=X)
    ),
    **{
        name: Entry(
            f"AFT, {name}",
            TEN,
            partial(bsv.AFT, surv(*X), family=name),
            partial(aft.accelerated, covariates=X, family=name),
        )
        for name in ("exponential", "lognormal", "loglogistic", "logistic", "gamma", "gengamma")
    },
    **{
        link: Entry(
            f"Discrete, {link}",
            THREE,
            partial(bsv.DiscreteHazard, surv(RIGHT), link=link, **TIMED),
            partial(discrete.person_periods, covariates=FEW, link=link),
        )
        for link in ("cloglog", "logit", "probit", "loglog", "scobit")
    },
    "competing": Entry(
        "Competing risks",
        seeded(simulate_causes),
        partial(bsv.CompetingRisks, f"Surv(time, cause) ~ {RIGHT}"),
        partial(piecewise_causes, covariates=FEW),
    ),
    "cure": Entry(
        "Cure, Weibull mixture",
        seeded(simulate_cure),
        partial(bsv.Cure, surv(RIGHT), cure=f"~ {RIGHT}"),
        partial(weibull_mixture, covariates=FEW),
    ),
    "recurrent": Entry(
        "Recurrent, Andersen-Gill",
        seeded(simulate_repeats),
        partial(bsv.Recurrent, f"Surv(start, stop, event) ~ {RIGHT}", id="id"),
        partial(andersen_gill, covariates=FEW),
    ),
    "selection": Entry(
        "Selection, log-normal",
        seeded(selection.simulate_selection),
        partial(bsv.Selection, selection.FORMULA, selection=selection.SELECTION),
        selection.heckman,
    ),
    "rare": Entry(
        "Rare events, case-control",
        seeded(untimed.simulate_rare),
        partial(bsv.RareEvent, f"y ~ {RIGHT}", prevalence=untimed.PREVALENCE),
        partial(untimed.logit, covariates=FEW),
    ),
    **{
        family: Entry(
            f"Count, {family}",
            seeded(untimed.simulate_counts),
            partial(bsv.Count, f"y ~ {RIGHT}", family=family),
            partial(untimed.plain_counts, covariates=FEW, family=family),
        )
        for family in ("poisson", "negbinomial")
    },
    "inflated": Entry(
        "Count, zero-inflated negbinomial",
        seeded(untimed.simulate_counts),
        partial(bsv.Count, f"y ~ {RIGHT}", family="negbinomial", zeros="inflated", zero="~ x0"),
        partial(untimed.inflated_negbinomial, covariates=FEW),
    ),
    "tve": Entry(
        "Cox, `tve` of a binary covariate",
        lambda rows: THREE(rows).assign(arm=lambda data: 1 * (data.x0 > 0)),
        partial(bsv.Cox, surv("tve(arm) + x1 + x2")),
    ),
    "smooth": Entry("Cox, `s(x)`", THREE, partial(bsv.Cox, surv("s(x0) + x1 + x2"))),
    "virtual": Entry(
        "Virtual response, 8 levels",
        seeded(simulate_levels),
        partial(bsv.virtual_response, surv(RIGHT)),
    ),
}

FRAIL = surv(RIGHT, "(1 | g)")
# Clusters of 20 rows, unless the title says otherwise.
FRAILTIES = {
    "frailty": Entry("Cox, log-normal frailty", clustered, partial(bsv.Cox, FRAIL)),
    "gamma-frailty": Entry(
        "Cox, gamma frailty", clustered, partial(bsv.Cox, FRAIL, frailty_family="gamma")
    ),
    "uneven": Entry(
        "Cox, uneven clusters", partial(clustered, uneven=True), partial(bsv.Cox, FRAIL)
    ),
    "pairs": Entry("Cox, frailty on pairs", partial(clustered, size=2), partial(bsv.Cox, FRAIL)),
    "weibull-frailty": Entry("Weibull AFT, frailty", clustered, partial(bsv.AFT, FRAIL)),
    "lognormal-frailty": Entry(
        "Log-normal AFT, frailty", clustered, partial(bsv.AFT, FRAIL, family="lognormal")
    ),
    "cloglog-frailty": Entry(
        "Cloglog, frailty", clustered, partial(bsv.DiscreteHazard, FRAIL, **TIMED)
    ),
    "logit-frailty": Entry(
        "Logit, frailty", clustered, partial(bsv.DiscreteHazard, FRAIL, link="logit", **TIMED)
    ),
    "partial-frailty": Entry(
        "Cox, partial, frailty", clustered, partial(bsv.Cox, FRAIL, baseline="partial")
    ),
    **{
        dependence: Entry(
            f"Competing risks, {dependence} frailty",
            lambda rows: simulate_causes(rows, SEED, clusters=rows // 20),
            partial(
                bsv.CompetingRisks,
                f"Surv(time, cause) ~ {RIGHT} + (1 | cluster)",
                dependence=dependence,
            ),
            partial(piecewise_causes, covariates=FEW, dependence=dependence),
        )
        for dependence in ("correlated", "shared")
    },
}

SHAPES = {
    "wide": Entry(
        "Cox, 50 covariates",
        seeded(baselines.simulate, covariates=50),
        partial(bsv.Cox, surv(*(f"x{i}" for i in range(50)))),
    ),
    "levels": Entry(
        "Cox, a factor of 200 levels", many_levels, partial(bsv.Cox, surv(RIGHT, "C(site)"))
    ),
    "censored": Entry("Cox, 95% censored", mostly_censored, partial(bsv.Cox, surv(*X))),
    "tied": Entry(
        "Cox, partial, 8 distinct times",
        lambda rows: TEN(rows).assign(time=lambda data: np.ceil(data.time)),
        partial(bsv.Cox, surv(*X), baseline="partial"),
    ),
}

REAL = {
    "rossi": Entry(
        "Cox, piecewise, Rossi",
        lambda _: bsv.datasets.load("rossi").rename(columns={"week": "time", "arrest": "event"}),
        partial(bsv.Cox, surv(*ROSSI)),
        partial(baselines.piecewise, covariates=ROSSI),
    ),
    "guatemala": Entry(
        "Cloglog with frailty, Guatemala",
        lambda _: bsv.datasets.load("guatemala").rename(columns={"death": "event"}),
        partial(
            bsv.DiscreteHazard,
            surv("sex + mage + (1 | momid)"),
            cuts=MONTHS,
            censored_period="survived",
        ),
        lambda data: baselines.cloglog_frailty(data, ["sex", "mage"], MONTHS, "momid"),
    ),
}

ZOO = MODELS | FRAILTIES | SHAPES | REAL
