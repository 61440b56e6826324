"""Cases for the other builders, whose true values are drawn from the priors."""

import numpy as np
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit

import bayessurv as bsv
from bayessurv.builders.model import Model
from validation.durations import INSPECTED, LATE, PLAIN
from validation.worlds import PROFILE, World

REPEATED = "Surv(start, stop, event) ~ x"


def competing(w: World) -> Model:
    """Weibull `CompetingRisks`, 80 subjects before late entry"""
    data, times, curves = w.subjects(80), [], []
    for k in (1, 2):
        a, b, shape = (
            w.normal(f"{k} ~ Intercept", -1),
            w.normal(f"{k} ~ x"),
            w.lognormal(f"{k} ~ shape"),
        )
        times.append(w.rng.weibull(shape, 80) * np.exp(-(a + b * data.x) / shape))
        curves.append((np.exp(a + b), shape))
    (rate, shape), (other, power) = curves
    # Over the first cause's cumulative hazard, the integrand has no pole.
    incidence, _ = quad(lambda h: np.exp(-h - other * (h / rate) ** (power / shape)), 0, rate)
    w.asks("incidence", incidence, lambda fit: fit.predict(PROFILE).incidence(1).cause(1))
    data = w.censored(data.assign(cause=np.argmin(times, 0) + 1), np.min(times, 0), late=True)
    data["event"] *= data.cause
    return bsv.CompetingRisks(LATE, data, baseline="weibull", priors=w.priors)


def competing_frailty(w: World) -> Model:
    """Exponential `CompetingRisks`, correlated frailties, 8 clusters of 8"""
    data = w.subjects(64, 8)
    a, b = (np.array([w.normal(f"{k} ~ {term}") for k in (1, 2)]) for term in ("Intercept", "x"))
    sds, rho = (
        np.array([w.half_normal(f"{k} ~ sd(g)") for k in (1, 2)]),
        w.correlation("corr(g)[1, 2]"),
    )
    effects = sds * w.rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 8)
    times = w.rng.exponential(np.exp(-a - np.outer(data.x, b) - effects[data.g]))
    rates, own = np.exp(a + b + effects[0]), PROFILE.assign(g=0)
    incidence = rates[0] / rates.sum() * -np.expm1(-rates.sum())
    w.asks("a cluster's incidence", incidence, lambda fit: fit.predict(own).incidence(1).cause(1))
    data = w.censored(data.assign(cause=times.argmin(axis=1) + 1), times.min(axis=1))
    data["event"] *= data.cause
    return bsv.CompetingRisks(f"{PLAIN} + (1 | g)", data, baseline="exponential", priors=w.priors)


def cure_mixture(w: World) -> Model:
    """Weibull mixture `Cure`, 80 subjects before late entry"""
    data, a, b, shape = (
        w.subjects(80),
        w.normal("Intercept", -0.3),
        w.normal("x"),
        w.lognormal("shape"),
    )
    c, d = w.normal("cure ~ Intercept", -0.5, 0.8), w.normal("cure ~ x")
    time = w.rng.weibull(shape, 80) * np.exp(a + b * data.x)
    time = np.where(w.rng.random(80) < expit(c + d * data.x), np.inf, time)
    cured = expit(c + d + np.exp(-shape * (a + b)))
    w.asks("cured, given 1", cured, lambda fit: fit.predict(PROFILE, given=1).cure_probability())
    return bsv.Cure(LATE, w.censored(data, time, late=True), cure="~ x", priors=w.priors)


def cure_promotion(w: World) -> Model:
    """Log-normal promotion-time `Cure`, interval-censored, 50 subjects"""
    data, a, b, sigma = w.subjects(50), w.normal("Intercept"), w.normal("x"), w.lognormal("sigma")
    cured = expit(w.normal("cure ~ Intercept", -0.5, 0.8))
    lesions = w.rng.poisson(-np.log(cured), 50)  # the first of them to surface is the event
    pairs = zip(data.x, lesions, strict=True)
    time = np.array([w.rng.lognormal(a + b * x, sigma, n).min(initial=np.inf) for x, n in pairs])
    w.asks_survival(cured ** stats.norm.cdf(0, a + b, sigma))
    options = {"latency": "lognormal", "kind": "promotion", "priors": w.priors}
    return bsv.Cure(INSPECTED, w.inspected(data, time), **options)


def recurrent_frailty(w: World) -> Model:
    """Weibull `Recurrent`, counting clock, gamma frailty, 20 subjects"""
    data, a, b = w.subjects(20), w.normal("Intercept", -0.3), w.normal("x", 0, 0.3)
    shape, variance = w.lognormal("shape"), w.half_normal("var(id)")
    data["rate"] = np.exp(a + b * data.x) * w.gamma_effects(variance, 20)
    rows = w.repeated(
        data, lambda d: (d.start**shape + w.rng.exponential(size=len(d)) / d.rate) ** (1 / shape)
    )
    w.asks("count", np.exp(a + b) * 2**shape, lambda fit: fit.predict(PROFILE).expected_count(2))
    options = {"baseline": "weibull", "frailty_family": "gamma", "priors": w.priors}
    return bsv.Recurrent(f"{REPEATED} + (1 | id)", rows, id="id", **options)


def recurrent_gaps(w: World) -> Model:
    """Weibull `Recurrent`, gap clock, `robust=False`, 12 subjects"""
    data, a, b = w.subjects(12), w.normal("Intercept", -0.3), w.normal("x", 0, 0.3)
    shape = w.lognormal("shape", 0.2, 0.2)
    rows = w.repeated(
        data, lambda d: d.start + w.rng.weibull(shape, len(d)) * np.exp(-(a + b * d.x) / shape)
    )
    w.asks_survival(np.exp(-np.exp(a + b)))
    options = {"timescale": "gap", "baseline": "weibull", "robust": False, "priors": w.priors}
    return bsv.Recurrent(REPEATED, rows, id="id", **options)


def selection(w: World) -> Model:
    """Weibull `Selection`, censored, 80 subjects"""
    data = w.subjects(80).assign(z=w.rng.normal(size=80))
    a, b, shape = w.normal("Intercept", -0.5), w.normal("x"), w.lognormal("shape")
    c, d = w.normal("selection ~ Intercept", 0.3, 0.3), w.normal("selection ~ z", 0.8, 0.3)
    rho = w.correlation("rho")
    u, score = w.rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 80).T
    time = stats.weibull_min(shape).isf(stats.norm.sf(score)) * np.exp(a + b * data.x)
    data = w.censored(data.assign(seen=c + d * data.z + u > 0), time)
    data["time"] = data.time.where(data.seen)
    w.asks_survival(np.exp(-np.exp(-shape * (a + b))))
    return bsv.Selection(PLAIN, data, selection="seen ~ z", family="weibull", priors=w.priors)


def rare_event(w: World) -> Model:
    """`RareEvent`, 100 rows with about 5 events"""
    data, a, b = w.subjects(100), w.normal("Intercept", -3.5, 0.7), w.normal("x", 0, 1)
    data["y"] = w.rng.random(100) < expit(a + b * data.x)
    w.asks("probability", expit(a + b), lambda fit: fit.predict(PROFILE).probability())
    return bsv.RareEvent("y ~ x", data, priors=w.priors)


def count_inflated(w: World) -> Model:
    """Zero-inflated negative binomial `Count`, with exposure, 50 rows"""
    data = w.subjects(50).assign(t=w.rng.uniform(0.5, 2, 50))
    a, b, shape = w.normal("Intercept", 0.7), w.normal("x"), w.lognormal("shape", 0.7, 0.6)
    zeros = expit(w.normal("zero ~ Intercept", -1, 0.8))
    mean = data.t * np.exp(a + b * data.x) * w.gamma_effects(1 / shape, 50)
    data["y"] = w.rng.poisson(mean) * (w.rng.random(50) > zeros)
    count = (1 - zeros) * np.exp(a + b)
    w.asks("count", count, lambda fit: fit.predict(PROFILE.assign(t=1)).expected_count())
    options = {"family": "negbinomial", "zeros": "inflated", "exposure": "t"}
    return bsv.Count("y ~ x", data, priors=w.priors, **options)


def count_hurdle(w: World) -> Model:
    """Hurdle Poisson `Count`, 15 rows"""
    data, a, b = w.subjects(15), w.normal("Intercept", 0.7), w.normal("x")
    zeros, counts = (
        expit(w.normal("zero ~ Intercept", -0.5, 0.8)),
        stats.poisson(np.exp(a + b * data.x)),
    )
    data["y"] = counts.ppf(w.rng.uniform(counts.pmf(0), 1)) * (w.rng.random(15) > zeros)
    count = (1 - zeros) * np.exp(a + b) / -np.expm1(-np.exp(a + b))
    w.asks("count", count, lambda fit: fit.predict(PROFILE).expected_count())
    return bsv.Count("y ~ x", data, zeros="hurdle", priors=w.priors)


CASES = (
    *(competing, competing_frailty, cure_mixture, cure_promotion, recurrent_frailty),
    *(recurrent_gaps, selection, rare_event, count_inflated, count_hurdle),
)
