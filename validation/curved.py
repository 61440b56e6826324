"""Cases for curves and their smoothing priors, built from what the manual says of them.

Each keeps to a design in which the knots, the centring and the prior owe nothing to the outcomes.
"""

import numpy as np
from scipy import stats
from scipy.interpolate import BSpline
from scipy.special import expit

import bayessurv as bsv
from bayessurv.builders.model import Model
from validation.durations import PLAIN, in_periods
from validation.worlds import END, PROFILE, World


def smooth_effect(w: World) -> Model:
    """Exponential `Cox`, `s(x)` with its default prior, 150 subjects"""
    data, a = w.subjects(150), w.normal("Intercept")
    x = data.x.to_numpy()
    knots = np.quantile(x, [0, 0, *np.linspace(0, 1, 11), 1, 1])
    slope = BSpline(knots, w.default_curve("s(x)", 12, scale=0.5) / x.std(), 2)
    curve = slope.antiderivative()
    centre = curve(x).mean()
    time = w.rng.exponential(np.exp(-a - curve(x) + centre))
    w.asks("g(1)", curve(1) - centre, lambda fit: fit.smooth(at=1))
    beyond = PROFILE.assign(x=x.max() + 0.5)
    hazard = np.exp(a + curve(x.max()) - centre + 0.5 * slope(x.max()))
    w.asks("h(1) past the last x", hazard, lambda fit: fit.predict(beyond).hazard(1))
    formula = "Surv(time, event) ~ s(x)"
    return bsv.Cox(formula, w.censored(data, time), baseline="exponential", priors=w.priors)


def varying_walk(w: World) -> Model:
    """Logit `DiscreteHazard`, `tve(x)` with its default prior, 4 periods, 80 subjects"""
    data = w.subjects(80).assign(x=lambda d: 1.0 * (d.x > 0))
    levels = np.array([w.normal(f"baseline({k}, {k + 1}]", -1.2) for k in range(4)])
    slopes, centre = w.default_curve("tve(x)", 4, scale=0.3), data.x.mean()
    data = in_periods(w, data, expit(levels + np.outer(data.x - centre, slopes)))
    survival = expit(-levels - (1 - centre) * slopes)[:3].prod()
    w.asks("S(3)", survival, lambda fit: fit.predict(PROFILE).survival(3))
    w.asks("odds ratio at 2", np.exp(slopes[1]), lambda fit: fit.tve(times=2))
    options = {"cuts": range(5), "closed": "right", "link": "logit", "priors": w.priors}
    return bsv.DiscreteHazard("Surv(time, event) ~ tve(x)", data, **options)


def varying_steps(w: World) -> Model:
    """Weibull `Cox`, `tve(x)` in three steps, 60 subjects"""
    data, a, shape = w.subjects(60), w.normal("Intercept", -0.5), w.lognormal("shape")
    edges, centre = np.array([0, 0.4, 1, END]), data.x.mean()
    slopes = np.array([w.normal(f"tve(x){span}") for span in ("(0, 0.4]", "(0.4, 1]", "(1, 2]")])

    def cumulative_hazard(t: np.ndarray | float, x: np.ndarray | float) -> np.ndarray:
        gains = np.diff(np.minimum.outer(t, edges) ** shape)
        return (gains * np.exp(a + np.multiply.outer(x - centre, slopes))).sum(axis=-1)

    time = w.times(lambda t: cumulative_hazard(t, data.x.to_numpy()), len(data))
    own, survival = PROFILE.assign(x=2.0), np.exp(-cumulative_hazard(1.5, 2.0))
    w.asks("S(1.5)", survival, lambda fit: fit.predict(own).survival(1.5))
    data = w.censored(data, time)
    if data.time.max() < END:
        raise bsv.DataError("The last step's label, and so its prior, needs follow-up to the end.")
    formula = "Surv(time, event) ~ tve(x, [0.4, 1])"
    return bsv.Cox(formula, data, baseline="weibull", priors=w.priors)


def baseline_walk(w: World) -> Model:
    """Spline `Cox`, the default random walk with `survival_at` for its level, 50 subjects"""
    data, b = w.subjects(50), w.normal("x")
    knots = [0] * 4 + [0.5, 1] + [END] * 4
    levels = w.walk(6, scale=1.5 / np.sqrt(6), df=4)  # each weight has a sixth of the walk
    belief = w.priors["baseline"] = bsv.priors.survival_at(1, 0.5, 0.2, 0.8)
    survival = expit(w.rng.normal(0, np.log(4) / stats.norm.ppf(0.975)))
    reached = BSpline(knots, np.exp(levels), 3).integrate(0, 1) * np.exp(b * data.x.mean())
    levels += np.log(-np.log(survival) / reached)
    for k, level in enumerate(levels, start=1):
        prior = f"random_walk(scale=1.5, df=4) with {belief} for a subject with average covariates"
        w.drawn(f"baseline[{k}]", level, prior)
    baseline = BSpline(knots, np.exp(levels), 3).antiderivative()
    time = w.times(lambda t: baseline(t) * np.exp(b * data.x.to_numpy()), len(data))
    w.asks_survival(np.exp(-baseline(1) * np.exp(b)))
    options = {"baseline": "spline", "cuts": [0.5, 1, END], "priors": w.priors}
    return bsv.Cox(PLAIN, w.censored(data, time), **options)


CASES = (smooth_effect, varying_walk, varying_steps, baseline_walk)
