"""Cases for estimators that are not full posteriors. The truth is fixed, and priors are default."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import bayessurv as bsv
from bayessurv.builders.model import Model
from validation.durations import LATE, PLAIN
from validation.others import REPEATED
from validation.worlds import PROFILE, World, normal_mean

_PREVALENCE = 0.005


def _weibull_times(w: World, data: pd.DataFrame) -> np.ndarray:
    """H = t^1.5 exp(0.5 x - 0.5)."""
    w.asks_survival(np.exp(-1))
    return w.rng.weibull(1.5, len(data)) * np.exp((0.5 - 0.5 * data.x.to_numpy()) / 1.5)


def partial_likelihood(w: World) -> Model:
    """Partial `Cox` and its drawn baseline, 80 subjects before late entry"""
    data, _ = w.subjects(80), w.known("x", 0.5)
    return bsv.Cox(LATE, w.censored(data, _weibull_times(w, data), late=True), baseline="partial")


def default_cox(w: World) -> Model:
    """`Cox` with default cuts, for a Weibull hazard, 80 subjects"""
    data, _ = w.subjects(80), w.known("x", 0.5)
    return bsv.Cox(PLAIN, w.censored(data, _weibull_times(w, data)))


def part_periods(w: World) -> Model:
    """`DiscreteHazard` with periods censored part-way, 150 subjects"""
    data, _ = w.subjects(150), w.known("x", 0.5)
    data = w.censored(data, _weibull_times(w, data))
    return bsv.DiscreteHazard(PLAIN, data, cuts=[0, 0.5, 1, 1.5, 2], closed="right")


def _survivors(w: World, count: int, family: str) -> Model:
    sizes = w.rng.poisson(3, count)
    data = w.subjects(sizes.sum()).assign(g=np.arange(count).repeat(sizes))
    b, a = w.known("x", 0.7), w.known("Intercept", -0.3)
    if family == "gamma":
        effects = w.gamma_effects(w.known("var(g)", 1), count)
        w.asks_survival(1 / (1 + np.exp(a + b)))
    else:
        effects = np.exp(w.rng.normal(0, w.known("sd(g)", 1), count))
        w.asks_survival(normal_mean(lambda u: np.exp(-np.exp(a + b + u)), 1))
    time = w.rng.exponential(1 / (effects[data.g] * np.exp(a + b * data.x)))
    data = w.censored(data, time, late=True)
    options = {"baseline": "weibull", "frailty_family": family, "cluster_entry": "survivors"}
    return bsv.Cox(f"{LATE} + (1 | g)", data, **options)


def surviving_siblings(w: World) -> Model:
    """Weibull `Cox`, log-normal frailty, survivors to late entry from 300 families of about 3"""
    return _survivors(w, 300, "lognormal")


def surviving_siblings_small(w: World) -> Model:
    """The same with 60 families and a gamma frailty"""
    return _survivors(w, 60, "gamma")


def _dependent_events(w: World, count: int) -> Model:
    data, b = w.subjects(count), w.known("x", 0.5)
    data["rate"] = np.exp(b * data.x) * w.gamma_effects(0.7, count)
    rows = w.repeated(data, lambda d: d.start + w.rng.exponential(size=len(d)) / d.rate)
    w.asks("count", 2 * np.exp(b), lambda fit: fit.predict(PROFILE).expected_count(2))
    return bsv.Recurrent(REPEATED, rows, id="id", baseline="exponential")


def robust_recurrent(w: World) -> Model:
    """Robust `Recurrent` that leaves out a frailty of variance 0.7, 100 subjects"""
    return _dependent_events(w, 100)


def robust_recurrent_small(w: World) -> Model:
    """The same with 30 subjects"""
    return _dependent_events(w, 30)


def _case_control(w: World, controls: int, correction: str) -> Model:
    """The cases' covariates are the controls' tilted by exp(x b), so the logit holds exactly."""
    y = np.repeat([1, 0], [100, controls])
    b, c, share = w.known("x", 1), w.known("z", 0.7), 0.3
    z = w.rng.random(len(y)) < expit(logit(share) + c * y)
    data = pd.DataFrame({"y": y, "x": w.rng.normal(b * y), "z": 1 * z})
    a = w.known("Intercept", logit(_PREVALENCE) - b**2 / 2 - np.log1p(share * np.expm1(c)))
    low, high = pd.DataFrame({"x": [0], "z": 0}), pd.DataFrame({"x": [2], "z": 1})
    w.asks("low risk", expit(a), lambda fit: fit.predict(low).probability())
    w.asks("high risk", expit(a + 2 * b + c), lambda fit: fit.predict(high).probability())
    return bsv.RareEvent("y ~ x + z", data, prevalence=_PREVALENCE, correction=correction)


def rare_prior(w: World) -> Model:
    """`RareEvent`, prior correction, 100 cases and 100 controls"""
    return _case_control(w, 100, "prior")


def rare_weighting(w: World) -> Model:
    """`RareEvent`, weighting, 100 cases and 300 controls"""
    return _case_control(w, 300, "weighting")


def rare_weighting_small(w: World) -> Model:
    """The same with 100 controls"""
    return _case_control(w, 100, "weighting")


def _life_test(w: World, response: str) -> bsv.Fit:
    data = pd.DataFrame({"x": np.repeat([-1.0, 0, 1, 2], 30)})
    data = w.censored(data, _weibull_times(w, data))
    return bsv.virtual_response(PLAIN, data, response=response, random_seed=w.rng)


def virtual_hazard(w: World) -> bsv.Fit:
    """`virtual_response`, 4 levels of 30 units"""
    w.known("x", 0.5)
    return _life_test(w, "hazard")


def virtual_lifetime(w: World) -> bsv.Fit:
    """The same with `response="lifetime"`"""
    w.known("x", -0.5 / 1.5)
    return _life_test(w, "lifetime")


CASES = (
    *(partial_likelihood, default_cox, part_periods, robust_recurrent, robust_recurrent_small),
    *(surviving_siblings, surviving_siblings_small),
    *(rare_prior, rare_weighting, rare_weighting_small, virtual_hazard, virtual_lifetime),
)
