"""The integrated likelihood and the effects' coordinates, at fixed parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayessurv as bsv
from bayessurv.inference.density import LogDensity
from bayessurv.inference.explicit import explicit_density
from bayessurv.likelihoods.integrated import IntegratedLikelihood

from support import BUILDERS, fixed, mixed_outcomes, plausible, pointwise, split_follow_up

SIZES = [2, 2, 3, 8, 400]
INTERVAL = "Interval(lower, upper, entry=entry) ~ x + offset(o) + (1 | c)"
SURV = "Surv(entry, time, event) ~ x + offset(o) + (1 | c)"
MODELS = {
    "collapsed": lambda d, **k: bsv.Cox(SURV, d, **k),
    "collapsed AFT": lambda d, **k: bsv.AFT(SURV, d, **k),
    "intervals": lambda d, **k: bsv.Cox(INTERVAL, d, baseline="weibull", **k),
    "paths": lambda d, **k: bsv.AFT(INTERVAL, split_follow_up(d), family="lognormal", id="id", **k),
    "cloglog": lambda d, **k: bsv.DiscreteHazard(SURV, d, cuts=[0, 1, 2, 20], **k),
    "logit": lambda d, **k: bsv.DiscreteHazard(SURV, d, cuts=[0, 1, 2, 20], link="logit", **k),
}


def clustered():
    data = mixed_outcomes(sum(SIZES))
    time, c = data.upper.fillna(data.lower), np.repeat(range(len(SIZES)), SIZES)
    return data.assign(time=time, event=data.upper.notna() & (c > 0), c=c, w=data.w.clip(1))


def by_cluster(model, values):
    return np.concatenate(
        [run for _, run in IntegratedLikelihood(model._likelihood).by_unit(values)]
    )


def with_spread(model, sd):
    (frailty,) = model._spec.frailties
    return plausible(model, draws=1) | {frailty.spread: np.array([[sd ** (1 + frailty.is_gamma)]])}


def on_a_grid(model, values, sd):
    """A fine grid of effects, and the log joint density of each cluster at each."""
    (frailty,) = model._spec.frailties
    u = sd * np.sinh(np.linspace(-5.5, 3.2, 2500))
    prior = stats.loggamma(sd**-2, 2 * np.log(sd)) if frailty.is_gamma else stats.norm(0, sd)
    grid = {name: value.repeat(len(u), axis=1) for name, value in values.items()}
    by_subject = pointwise(model, grid | {frailty.key: np.tile(u, (len(SIZES), 1))})
    summed = pd.DataFrame(by_subject).groupby(clustered().c).sum(skipna=False).to_numpy()
    return u, np.nan_to_num(summed + prior.logpdf(u), nan=-np.inf) + np.log(np.gradient(u))


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
@pytest.mark.parametrize("sd", [0.01, 0.6, 2.0])
@pytest.mark.parametrize("name", MODELS)
def test_the_integral_matches_a_fine_grid_for_uneven_clusters(name, sd, family):
    model = MODELS[name](clustered(), weights="w", frailty_family=family)
    values = with_spread(model, sd)
    actual = by_cluster(model, values)
    assert_allclose(actual[:, 0], logsumexp(on_a_grid(model, values, sd)[1], axis=1), atol=1e-4)


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
@pytest.mark.parametrize("name", ["collapsed", "intervals", "logit"])
def test_the_integrals_gradient_matches_differences(name, family):
    model = MODELS[name](clustered(), frailty_family=family)
    target = LogDensity(model._spec.parameters, IntegratedLikelihood(model._likelihood))
    position = np.append(np.full(target.size - 1, 0.05), 4.0)[:, None]
    steps = 1e-4 * np.eye(target.size)
    expected = (target(position + steps) - target(position - steps)) / 2e-4
    assert_allclose(target.with_gradient(position)[1][:, 0], expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
def test_a_vanishing_frailty_is_no_frailty(family):
    model = MODELS["collapsed"](clustered(), frailty_family=family)
    values = with_spread(model, 1e-9)
    integrated = IntegratedLikelihood(model._likelihood).total(values)
    assert integrated.item() == pytest.approx(model._likelihood.total(values).item(), abs=1e-6)


def test_a_harder_integral_gets_a_finer_rule():
    model = MODELS["cloglog"](clustered())
    counts = []
    for sds in ([0.1, 0.3], [0.1, 6.0]):
        low, high = (with_spread(model, sd) for sd in sds)
        values = {name: np.hstack([low[name], high[name]]) for name in low}
        counts.append(
            len(IntegratedLikelihood(model._likelihood).accurate_at(values, 1e-3).rule.nodes)
        )
    assert counts[0] < counts[1]


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
def test_effects_are_drawn_from_their_conditional_posterior(family):
    model = MODELS["cloglog"](clustered(), frailty_family=family)
    values = with_spread(model, 1.5)
    u, log_joint = on_a_grid(model, values, 1.5)
    masses = np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))
    many = {name: value.repeat(3000, axis=1) for name, value in values.items()}
    effects = IntegratedLikelihood(model._likelihood).draw_effects(many, seed=0)
    for draws, mass in zip(effects, masses, strict=True):
        assert stats.kstest(np.interp(draws, u, mass.cumsum() - mass / 2), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("name", ["cox-exponential", "aft-exponential"])
@pytest.mark.parametrize("family", ["lognormal", "gamma"])
@pytest.mark.parametrize("clusters", [[0, 1, 2, 3], [0, 1, 2, 2]])
def test_survival_to_entry_conditions_the_frailty_if_all_are_alone(name, family, clusters):
    data = pd.DataFrame({"entry": 2.0, "exit": 3.0, "event": [0, 1, 0, 0], "c": clusters})
    model = BUILDERS[name]("Surv(entry, exit, event) ~ (1 | c)", data, frailty_family=family)
    values = fixed(model, Intercept=0, **{model._spec.frailties[0].spread: 1.0})
    effect = stats.loggamma(1) if family == "gamma" else stats.norm()
    sign = 1 if name.startswith("cox") else -1

    def mean(t, events=0):
        return effect.expect(
            lambda u: np.exp(events * sign * u - t * np.exp(sign * u)), lb=-30, ub=8
        )

    alone = np.array([mean(3), mean(3, 1), mean(3), mean(3)]) / mean(2)
    expected = alone if max(clusters) == 3 else [mean(1), mean(1, 1), mean(2)]
    assert_allclose(np.exp(by_cluster(model, values)[:, 0]), expected, rtol=1e-5)


@pytest.mark.parametrize("groups", ["(1 | c)", "(1 + x + z | c)", "(1 | g/c) + (0 + x | g)"])
def test_the_explicit_density_is_the_plain_hierarchical_one(groups):
    model = bsv.AFT(
        f"Surv(time, event) ~ x + z + {groups}", clustered().assign(x=lambda d: d.x + 3)
    )
    target, whitening = explicit_density(model._spec.parameters, model._likelihood)
    count = len(whitening.centre)
    position = whitening.position(np.random.default_rng(0).normal(size=(target.size, 1)))
    values, log_prior = target.constrain(position)
    expected = LogDensity(model._spec.parameters, model._likelihood).constrain(position[:count])[1]
    for frailty in model._spec.frailties:
        normal = stats.multivariate_normal(cov=np.array(frailty.covariance(values))[..., 0])
        expected += normal.logpdf(values[frailty.key].reshape(-1, frailty.width)).sum()
    moved = target.constrain(position + np.eye(target.size)[:, count:])[0]
    jacobian = np.vstack([moved[f.key] - values[f.key] for f in model._spec.frailties])
    assert log_prior == pytest.approx(expected + np.linalg.slogdet(jacobian)[1])


def test_random_slope_priors_do_not_depend_on_the_covariates_origin_or_unit():
    curves = []
    for data in (clustered(), clustered().assign(x=lambda d: 2000 + 10 * d.x)):
        prior = bsv.Cox("Surv(time, event) ~ x + (1 + x | c)", data).sample_prior(20, random_seed=0)
        curves.append(prior.predict(data.head(3), frailty="marginal").survival(1).draws)
    assert_allclose(*curves, atol=1e-6)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ("(1 | gap)", {}, "missing from 'gap' in row 3"),
        ("(1 | one)", {}, "'one' has a single cluster"),
        ("(1 | cc)", {}, "no column 'cc'"),
        ("(1 | c) + strata(c)", {}, "strata absorb the frailty"),
        ("(1 | c) + (x | c)", {}, "same group twice"),
        ("(x || c)", {}, r"write \(1 \| g\) \+ \(0 \+ x \| g\)"),
        ("(1 | c + g)", {}, "Cannot group by"),
        ("(x | c)", {"frailty_family": "gamma"}, "no random slopes"),
        ("x", {"frailty_family": "gamma"}, r"needs a \(1 \| g\) term"),
        ("(1 | c)", {"priors": {"sd(c)": bsv.priors.dist("Normal")}}, r"'sd\(c\)' is positive"),
    ],
)
def test_bad_input(groups, options, message):
    data = clustered().assign(one=1, gap=lambda d: d.c.mask(d.index == 3))
    with pytest.raises(ValueError, match=message):
        bsv.Cox(f"Surv(time, event) ~ {groups}", data, **options)
