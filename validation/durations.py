"""Cases for `Cox`, `AFT` and `DiscreteHazard`, whose true values are drawn from the priors."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import stats
from scipy.integrate import quad
from scipy.interpolate import BSpline
from scipy.special import expit

import bayessurv as bsv
from bayessurv.builders.model import Model
from validation.worlds import END, PROFILE, World, normal_mean

PLAIN, LATE = "Surv(time, event) ~ x", "Surv(entry, time, event) ~ x"
INSPECTED = "Interval(lower, upper, entry=entry) ~ x"


def cox_piecewise(w: World) -> Model:
    """Piecewise `Cox`, 60 subjects before late entry"""
    data, b, edges = w.subjects(60), w.normal("x"), np.array([0, 0.5, 1, END])
    rates = np.exp([w.normal(f"baseline{s}", -0.5) for s in ("(0, 0.5]", "(0.5, 1]", "(1, 2]")])

    def baseline(t: np.ndarray | float) -> np.ndarray:
        return np.interp(t, edges, np.append(0, np.cumsum(rates * np.diff(edges))))

    time = w.times(lambda t: baseline(t) * np.exp(b * data.x.to_numpy()), len(data))
    rmst, _ = quad(lambda t: np.exp(-baseline(t) * np.exp(b)), 0, END, points=edges)
    w.asks("RMST(2)", rmst, lambda fit: fit.predict(PROFILE).rmst(END))
    return bsv.Cox(LATE, w.censored(data, time, late=True), cuts=edges, priors=w.priors)


def cox_spline(w: World) -> Model:
    """Spline `Cox`, 50 subjects"""
    data, b = w.subjects(50), w.normal("x")
    weights = np.exp([w.normal(f"baseline[{k}]", -0.5) for k in range(1, 6)])
    baseline = BSpline([0] * 4 + [1] + [END] * 4, weights, 3).antiderivative()
    ratios = np.exp(b * data.x.to_numpy())
    time = w.times(lambda t: baseline(t) * ratios, len(data))
    average = np.exp(-baseline(1) * ratios).mean()
    w.asks("standardised S(1)", average, lambda fit: fit.standardize().survival(1))
    return bsv.Cox(PLAIN, w.censored(data, time), baseline="spline", cuts=[1, END], priors=w.priors)


def cox_small(w: World) -> Model:
    """Gompertz `Cox`, 8 subjects"""
    data, a, b = w.subjects(8), w.normal("Intercept", -0.5, 1), w.normal("x", 0, 1)
    shape = w.normal("shape", 0, 1)
    rates = np.exp(a + b * data.x.to_numpy())
    time = w.times(lambda t: rates * np.expm1(shape * t) / shape, len(data))
    w.asks("h(1)", np.exp(a + b + shape), lambda fit: fit.predict(PROFILE).hazard(1))
    return bsv.Cox(PLAIN, w.censored(data, time), baseline="gompertz", priors=w.priors)


def cox_gamma_frailty(w: World) -> Model:
    """Weibull `Cox`, gamma frailty, 15 clusters of 4"""
    data, a, b = w.subjects(60, 4), w.normal("Intercept"), w.normal("x")
    shape, variance = w.lognormal("shape"), w.half_normal("var(g)")
    effects = w.gamma_effects(variance, 15)
    time = w.rng.weibull(shape, 60) * (effects[data.g] * np.exp(a + b * data.x)) ** (-1 / shape)
    w.asks_survival((1 + variance * np.exp(a + b)) ** (-1 / variance))
    own = PROFILE.assign(g=0)
    w.asks(
        "a cluster's h(1)", effects[0] * np.exp(a + b) * shape, lambda f: f.predict(own).hazard(1)
    )
    options = {"baseline": "weibull", "frailty_family": "gamma", "priors": w.priors}
    return bsv.Cox(f"{PLAIN} + (1 | g)", w.censored(data, time), **options)


def cox_selected_frailty(w: World) -> Model:
    """Exponential `Cox`, a frailty for each of 60 subjects before late entry"""
    data, a, b, sd = w.subjects(60), w.normal("Intercept"), w.normal("x"), w.half_normal("sd(id)")
    time = w.rng.exponential(np.exp(-a - b * data.x - w.rng.normal(0, sd, 60)))
    w.asks_survival(normal_mean(lambda u: np.exp(-np.exp(a + b + u)), sd))
    data = w.censored(data, time, late=True)
    return bsv.Cox(f"{LATE} + (1 | id)", data, baseline="exponential", priors=w.priors)


def cox_complete_pairs(w: World) -> Model:
    """Weibull `Cox`, frailty, those of 60 pairs who are both alive at late entry"""
    data, a, b = w.subjects(120, 2), w.normal("Intercept", -0.5), w.normal("x")
    shape, sd = w.lognormal("shape"), w.half_normal("sd(g)")
    log_rates = a + b * data.x + w.rng.normal(0, sd, 60)[data.g]
    w.asks_survival(normal_mean(lambda u: np.exp(-np.exp(a + b + u)), sd))
    data = w.censored(data, w.rng.weibull(shape, 120) * np.exp(-log_rates / shape), late=True)
    options = {"baseline": "weibull", "cluster_entry": "complete", "priors": w.priors}
    return bsv.Cox(f"{LATE} + (1 | g)", data[data.g.duplicated(keep=False)], **options)


def cox_by_nuts(w: World) -> Model:
    """Weibull `Cox` by `sampler="nuts"`, frailty, 5 clusters of 4"""
    data, a, b = w.subjects(20, 4), w.normal("Intercept"), w.normal("x")
    shape, sd = w.lognormal("shape"), w.half_normal("sd(g)")
    w.sampler, w.effects["g"] = "nuts", w.rng.normal(0, sd, 5)
    time = w.rng.weibull(shape, 20) * np.exp(-(a + b * data.x + w.effects["g"][data.g]) / shape)
    w.asks_survival(normal_mean(lambda u: np.exp(-np.exp(a + b + u)), sd))
    w.asks("a cluster's effect", w.effects["g"][0], lambda fit: fit.frailties())
    formula = f"{PLAIN} + (1 | g)"
    return bsv.Cox(formula, w.censored(data, time), baseline="weibull", priors=w.priors)


def aft_intervals(w: World) -> Model:
    """Weibull `AFT`, interval-censored, 50 subjects before late entry"""
    data, a, b, shape = w.subjects(50), w.normal("Intercept"), w.normal("x"), w.lognormal("shape")
    time = w.rng.weibull(shape, 50) * np.exp(a + b * data.x)
    median = stats.weibull_min(shape, scale=np.exp(a + b)).median()
    w.asks("median", median, lambda fit: fit.predict(PROFILE).median())
    return bsv.AFT(INSPECTED, w.inspected(data, time, late=True), priors=w.priors)


def aft_frailty(w: World) -> Model:
    """Log-normal `AFT`, frailty, 12 clusters of 3"""
    data, a, b = w.subjects(36, 3), w.normal("Intercept"), w.normal("x")
    sigma, sd = w.lognormal("sigma"), w.half_normal("sd(g)")
    effects = w.rng.normal(0, sd, 12)
    time = w.rng.lognormal(a + b * data.x + effects[data.g], sigma)
    w.asks_survival(stats.norm.sf(0, a + b, np.hypot(sigma, sd)))
    w.asks("a cluster's effect", effects[0], lambda fit: fit.frailties())
    data = w.censored(data, time)
    return bsv.AFT(f"{PLAIN} + (1 | g)", data, family="lognormal", priors=w.priors)


def aft_paths(w: World) -> Model:
    """Log-logistic `AFT`, 15 subjects whose covariate changes"""
    data, a, b, shape = w.subjects(15), w.normal("Intercept"), w.normal("x"), w.lognormal("shape")
    change, later = w.rng.uniform(0.1, 0.8, 15), w.subjects(15).x
    life = stats.fisk(shape, scale=np.exp(a)).rvs(15, w.rng)
    left = life - change * np.exp(-b * data.x)
    time = np.where(left < 0, life * np.exp(b * data.x), change + left * np.exp(b * later))
    data = w.censored(data, time)
    goes_on = data.time > change
    before = data.assign(time=np.minimum(data.time, change), event=data.event & ~goes_on)
    rows = pd.concat([before, data.assign(entry=change, x=later)[goes_on]])
    curve = stats.fisk(shape, scale=np.exp(a + b))
    w.asks_survival(curve.sf(1) / curve.sf(0.5), given=0.5)
    return bsv.AFT(LATE, rows, family="loglogistic", id="id", priors=w.priors)


def aft_gengamma(w: World) -> Model:
    """Generalised gamma `AFT`, 30 subjects"""
    data, a, b = w.subjects(30), w.normal("Intercept"), w.normal("x")
    sigma, q = w.lognormal("sigma"), w.normal("Q", 0.5, 0.7)
    errors = np.log(q**2 * w.rng.gamma(q**-2, size=30)) / q
    gamma, at_one = stats.gamma(q**-2), np.exp(-q * (a + b) / sigma) / q**2
    w.asks_survival(gamma.sf(at_one) if q > 0 else gamma.cdf(at_one))
    data = w.censored(data, np.exp(a + b * data.x + sigma * errors))
    return bsv.AFT(PLAIN, data, family="gengamma", priors=w.priors)


def in_periods(w: World, data: pd.DataFrame, chances: np.ndarray) -> pd.DataFrame:
    """Each subject is followed for a whole number of periods."""
    hits = w.rng.random(chances.shape) < chances
    first = np.where(hits.any(axis=1), hits.argmax(axis=1) + 1, np.inf)
    last = w.rng.integers(2, chances.shape[1] + 1, len(data))
    return data.assign(time=np.minimum(first, last), event=first <= last)


def discrete_frailty(w: World) -> Model:
    """Cloglog `DiscreteHazard`, frailty, 15 clusters of 3"""
    data, b, sd = w.subjects(45, 3), w.normal("x"), w.half_normal("sd(g)")
    levels = np.array([w.normal(f"baseline({k}, {k + 1}]", -1.2) for k in range(3)])
    eta = b * data.x.to_numpy() + w.rng.normal(0, sd, 15)[data.g]
    data = in_periods(w, data, -np.expm1(-np.exp(eta[:, None] + levels)))
    survival = normal_mean(lambda u: np.exp(-np.exp(levels[:2] + b).sum() * np.exp(u)), sd)
    w.asks("S(2)", survival, lambda fit: fit.predict(PROFILE).survival(2))
    formula = f"{PLAIN} + (1 | g)"
    return bsv.DiscreteHazard(formula, data, cuts=range(4), closed="right", priors=w.priors)


def discrete_small(w: World) -> Model:
    """Logit `DiscreteHazard`, 12 subjects"""
    data, b = w.subjects(12), w.normal("x", 0, 1)
    levels = np.array([w.normal(f"baseline({k}, {k + 1}]", -1, 1) for k in range(3)])
    data = in_periods(w, data, expit(b * data.x.to_numpy()[:, None] + levels))
    w.asks("S(3)", expit(-levels - b).prod(), lambda fit: fit.predict(PROFILE).survival(3))
    options = {"cuts": range(4), "closed": "right", "link": "logit"}
    return bsv.DiscreteHazard(PLAIN, data, priors=w.priors, **options)


_WRONG = bsv.Family("wrong", lambda t: pt.zeros_like(t), lambda t: 1.1 * t)


def broken(w: World) -> Model:
    """Exponential `AFT`, 100 subjects, with a cumulative hazard that is 10% too large"""
    data, a, b = w.subjects(100), w.normal("Intercept"), w.normal("x")
    data = w.censored(data, w.rng.exponential(np.exp(a + b * data.x)))
    return bsv.AFT(PLAIN, data, family=_WRONG, priors=w.priors)


CASES = (
    *(cox_piecewise, cox_spline, cox_small, cox_gamma_frailty, cox_selected_frailty, cox_by_nuts),
    cox_complete_pairs,
    *(aft_intervals, aft_frailty, aft_paths, aft_gengamma),
    *(discrete_frailty, discrete_small),
)
