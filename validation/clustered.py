"""Cases whose cluster effects cannot be integrated out, and so are sampled."""

import numpy as np
from scipy import stats

import bayessurv as bsv
from bayessurv.builders.model import Model
from validation.durations import PLAIN
from validation.worlds import PROFILE, World, normal_mean


def random_slope(w: World) -> Model:
    """Exponential `Cox`, a correlated random slope, 8 clusters of 8"""
    data, a, b = w.subjects(64, 8), w.normal("Intercept"), w.normal("x")
    sds = np.array([w.half_normal(f"sd(g)[{effect}]") for effect in ("Intercept", "x")])
    rho = w.correlation("corr(g)[Intercept, x]")
    covariance = np.outer(sds, sds) * [[1, rho], [rho, 1]]
    w.effects["g"] = w.rng.multivariate_normal([0, 0], covariance, 8)
    level, slope = w.effects["g"].T
    time = w.rng.exponential(np.exp(-a - level[data.g] - (b + slope[data.g]) * data.x))
    w.asks_survival(normal_mean(lambda u: np.exp(-np.exp(a + b + u)), np.sqrt(covariance.sum())))
    hazard, own = np.exp(a + level[0] + 2 * (b + slope[0])), PROFILE.assign(x=2.0, g=0)
    w.asks("a cluster's h(1)", hazard, lambda fit: fit.predict(own).hazard(1))
    w.asks("a cluster's slope", slope[0], lambda fit: fit.frailties(effect="x"))
    formula = f"{PLAIN} + (1 + x | g)"
    return bsv.Cox(formula, w.censored(data, time), baseline="exponential", priors=w.priors)


def crossed(w: World) -> Model:
    """Log-normal `AFT`, crossed frailties, 8 by 5 clusters with one subject in each cell"""
    data, a, b = w.subjects(40, 5), w.normal("Intercept"), w.normal("x")
    data["h"] = data.id % 5
    sigma, sds = w.lognormal("sigma"), [w.half_normal(f"sd({group})") for group in "gh"]
    w.effects["g"], w.effects["h"] = g, h = w.rng.normal(0, sds[0], 8), w.rng.normal(0, sds[1], 5)
    time = w.rng.lognormal(a + b * data.x + g[data.g] + h[data.h], sigma)
    w.asks_survival(stats.norm.sf(0, a + b, np.linalg.norm([sigma, *sds])))
    own = PROFILE.assign(g=2, h=3)
    w.asks("a cell's median", np.exp(a + b + g[2] + h[3]), lambda fit: fit.predict(own).median())
    formula = f"{PLAIN} + (1 | g) + (1 | h)"
    return bsv.AFT(formula, w.censored(data, time), family="lognormal", priors=w.priors)


def nested(w: World) -> Model:
    """Exponential `Cox`, nested gamma frailties, 5 clusters of 3 clusters of 4"""
    data, a, b = w.subjects(60, 12), w.normal("Intercept"), w.normal("x")
    data["h"] = data.id // 4 % 3  # the same labels recur in each cluster
    outer, inner = w.half_normal("var(g)", 0.5), w.half_normal("var(g:h)", 0.5)
    g, h = w.gamma_effects(outer, 5), w.gamma_effects(inner, 15).reshape(5, 3)
    w.effects["g"], w.effects["g:h"] = np.log(g), np.log(h)
    time = w.rng.exponential(np.exp(-a - b * data.x) / (g[data.g] * h[data.g, data.h]))
    shared = stats.gamma(1 / outer, scale=outer).ppf((np.arange(4000) + 0.5) / 4000)
    w.asks_survival(np.mean((1 + inner * shared * np.exp(a + b)) ** (-1 / inner)))
    hazard, own = g[1] * h[1, 2] * np.exp(a + b), PROFILE.assign(g=1, h=2)
    w.asks("a cluster's h(1)", hazard, lambda fit: fit.predict(own).hazard(1))
    options = {"baseline": "exponential", "frailty_family": "gamma", "priors": w.priors}
    return bsv.Cox(f"{PLAIN} + (1 | g/h)", w.censored(data, time), **options)


CASES = (random_slope, crossed, nested)
