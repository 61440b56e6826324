"""What every family and baseline must satisfy. A new family is enrolled by being there."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec

import bayessurv as bsv
from bayessurv.graphs import Bound
from bayessurv.likelihoods.blocks import gradients

from support import (
    BUILDERS,
    FROM_ZERO,
    ON_TIME,
    density,
    fit,
    fixed,
    mixed_outcomes,
    plausible,
    pointwise,
    split_follow_up,
)

EVERYTHING = "Interval(lower, upper, entry=entry) ~ x + z + strata(g) + offset(o)"


def build(name, data, formula=EVERYTHING, **options):
    return BUILDERS[name](formula, data, **options)


def data_for(name, **options):
    return mixed_outcomes(entry=name not in ON_TIME, **options)


def every_formula(hazard, values, rows, t):
    curve = hazard.curve(values, rows)
    names = ("log_hazard", "cumulative_hazard", "log_density", "log_cumulative_hazard")
    return {name: getattr(curve, name)(t[:, None]) for name in names}


def curves(model, values):
    rows = model._sample.covariates
    evaluate = Bound(every_formula, model._spec.hazard, values, rows)
    return lambda t: evaluate(np.full(len(rows.x), t, dtype=float))


@pytest.mark.parametrize("name", BUILDERS)
def test_hazard_integrates_to_the_cumulative_hazard(name):
    model = build(name, data_for(name))
    at = curves(model, plausible(model))
    for start, stop in [(0.1, 0.7), (0.7, 3.0), (3.0, 12.0)]:
        area, _ = quad_vec(lambda t: np.exp(at(t)["log_hazard"]), start, stop, epsrel=1e-9)
        gain = at(stop)["cumulative_hazard"] - at(start)["cumulative_hazard"]
        assert_allclose(area, gain, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("t", [1e-3, 0.5, 20.0])
def test_shortcuts_agree_with_the_two_required_formulas(name, t):
    model = build(name, data_for(name))
    at = curves(model, plausible(model))(t)
    assert_allclose(at["log_density"], at["log_hazard"] - at["cumulative_hazard"], rtol=1e-9)
    assert_allclose(np.exp(at["log_cumulative_hazard"]), at["cumulative_hazard"], rtol=1e-9)


@pytest.mark.parametrize("name", BUILDERS)
def test_likelihood_is_the_probability_of_each_outcome_given_entry(name):
    data = data_for(name)
    model = build(name, data, weights="w")
    values = plausible(model)
    at = curves(model, values)

    def survival(times, when_open):
        known = np.exp(-at(times.fillna(1.0))["cumulative_hazard"])
        return np.where(times.isna().to_numpy()[:, None], when_open, known)

    entered = survival(data.entry.where(data.entry > 0), 1.0)
    between = survival(data.lower, entered) - survival(data.upper, 0.0)
    exact = np.exp(at(data.lower.fillna(1.0))["log_hazard"]) * survival(data.lower, 1.0)
    chance = np.where((data.lower == data.upper).to_numpy()[:, None], exact, between)
    expected = data.w.to_numpy()[:, None] * np.log(chance / entered)
    assert_allclose(pointwise(model, values), expected, rtol=1e-7)
    assert_allclose(model._likelihood.total(values), expected.sum(axis=0), rtol=1e-7)


@pytest.mark.parametrize("name", BUILDERS)
def test_gradient_matches_differences(name):
    data = data_for(name) if name in ON_TIME else split_follow_up(data_for(name))
    data["x"] += np.linspace(0, 1, len(data))
    target = density(build(name, data, weights="w", id="id"))
    position = np.random.default_rng(1).normal(0, 0.1, (target.size, 1))
    steps = 1e-6 * np.eye(target.size)
    expected = (target(position + steps) - target(position - steps)) / 2e-6
    assert_allclose(target.with_gradient(position)[1][:, 0], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("shift", [-60.0, -15.0, 15.0, 60.0])
def test_value_and_gradient_are_finite_far_into_the_tails(name, shift):
    model = build(name, data_for(name))
    values = plausible(model)
    values["Intercept" if "Intercept" in values else "baseline"] += shift * (
        1 + 9 * (name in ON_TIME)
    )
    total, gradients = model._likelihood.total_and_gradient(values)
    assert np.isfinite(total).all()
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())


@pytest.mark.parametrize("name", BUILDERS)
@given(seed=st.integers(0, 1000))
def test_weights_equal_repeated_rows_in_likelihood_and_prior(name, seed):
    data = data_for(name, seed=seed)
    weighted = density(build(name, data, weights="w"))
    repeated = density(build(name, data.loc[data.index.repeat(data.w)]))
    position = np.random.default_rng(seed).normal(0, 0.1, (weighted.size, 2))
    assert_allclose(weighted(position), repeated(position), rtol=1e-9)


@pytest.mark.parametrize("name", FROM_ZERO)
@given(seed=st.integers(0, 1000))
def test_splitting_and_shuffling_follow_up_changes_nothing(name, seed):
    data = data_for(name, seed=seed)
    pieces = split_follow_up(split_follow_up(data, seed), seed + 1)
    whole, split = (build(name, rows, weights="w", id="id") for rows in (data, pieces))
    values = plausible(whole)
    assert_allclose(pointwise(split, values), pointwise(whole, values), rtol=1e-7, atol=1e-9)
    shuffled = density(build(name, pieces.sample(frac=1, random_state=seed), weights="w", id="id"))
    position = np.random.default_rng(seed).normal(0, 0.1, (shuffled.size, 2))
    assert_allclose(shuffled(position), density(whole)(position), rtol=1e-9)


@pytest.mark.parametrize("name", BUILDERS)
def test_units_change_nothing(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    failure = np.exp(0.3 * x) * rng.weibull(1.5, 600)
    data = pd.DataFrame({"x": x, "time": np.minimum(failure, 2), "event": failure < 2})
    rescaled = data.assign(x=20000 + 10 * x, time=data.time * 3.15e7)
    curves = []
    for rows, unit in ((data, 1), (rescaled, 3.15e7)):
        result = fit(build(name, rows, "Surv(time, event) ~ x"))
        curves.append(result.predict(rows.head(3)).survival(np.array([0.3, 1.5]) * unit).draws)
    assert_allclose(*curves, atol=1e-5)


@pytest.mark.parametrize("link", ["cloglog", "logit"])
def test_a_far_origin_changes_nothing_in_discrete_time(rossi, link):
    slopes = [
        bsv.DiscreteHazard("Surv(week, arrest) ~ prio", rows, cuts=[0, 20, 53], link=link).mle()
        for rows in (rossi, rossi.assign(prio=rossi.prio + 1e5))
    ]
    assert_allclose(*(maximum.summary().loc["prio"] for maximum in slopes), rtol=1e-4)


def test_a_gompertz_hazard_in_calendar_time(rossi):
    data = rossi.assign(start=1e5, stop=1e5 + rossi.week)
    maximum = bsv.Cox(
        "Surv(start, stop, arrest) ~ fin + age + prio", data, baseline="gompertz"
    ).mle()
    assert maximum.log_likelihood == pytest.approx(-683.2338, abs=1e-3)


SHAPE, SIGMA = 1.7, 0.6


@pytest.mark.parametrize(
    ("wide", "at", "narrow", "equivalent"),
    [
        ("aft-gengamma", {"sigma": SIGMA, "Q": 0}, "aft-lognormal", {"sigma": SIGMA}),
        ("aft-gengamma", {"sigma": SIGMA, "Q": 1e-12}, "aft-lognormal", {"sigma": SIGMA}),
        ("aft-gengamma", {"sigma": SIGMA, "Q": 1}, "aft-weibull", {"shape": 1 / SIGMA}),
        (
            "aft-gengamma",
            {"sigma": SIGMA, "Q": SIGMA},
            "aft-gamma",
            {"shape": SIGMA**-2, "Intercept": 0.4 + 2 * np.log(SIGMA)},
        ),
        ("aft-gamma", {"shape": 1}, "aft-exponential", {}),
        ("aft-weibull", {"shape": 1}, "aft-exponential", {}),
        ("cox-gompertz", {"shape": 0}, "cox-exponential", {}),
        ("cox-piecewise", {"baseline": 0.4}, "cox-exponential", {}),
        ("cox-spline", {"baseline": 0.4}, "cox-exponential", {}),
        (
            "aft-weibull",
            {"shape": SHAPE},
            "cox-weibull",
            {"shape": SHAPE, "Intercept": -0.4 * SHAPE, "beta": -0.3 * SHAPE},
        ),
    ],
)
def test_wide_families_reduce_to_narrow_ones(wide, at, narrow, equivalent):
    results = []
    for name, own in ((wide, at), (narrow, equivalent)):
        model = build(name, mixed_outcomes(), "Interval(lower, upper, entry=entry) ~ x")
        common = {"beta": 0.3} if "baseline" in own else {"beta": 0.3, "Intercept": 0.4}
        results.append(pointwise(model, fixed(model, **common | own)))
    assert_allclose(*results, rtol=1e-9)


@pytest.mark.parametrize("name", ["cox-piecewise", "aft-weibull"])
def test_blocks_add_up_to_the_whole(name):
    data = split_follow_up(split_follow_up(mixed_outcomes(6000))).sample(frac=1, random_state=0)
    data["x"] = np.random.default_rng(0).normal(size=len(data))
    model = build(name, data, id="id", weights="w")
    values = plausible(model, draws=70)
    whole = Bound(lambda block, values: block.by_unit(values), model._likelihood.whole())(values)
    assert len(model._likelihood.parts) > 2
    assert_allclose(pointwise(model, values), whole, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", BUILDERS)
def test_rewriting_the_linear_parts_keeps_the_total_and_its_gradient(name):
    def plain(block, values):
        return block.total(values), *gradients(block.total(values), values)

    data = data_for(name, rows=400).assign(site=lambda rows: rows.id % 60)
    outcome = "Interval(lower, upper, entry=entry)"
    model = BUILDERS[name](f"{outcome} ~ x + C(site) + offset(o) + strata(g)", data, weights="w")
    values = plausible(model)
    total, slopes = model._likelihood.total_and_gradient(values)
    expected = Bound(plain, model._likelihood.whole())(values)
    for found, wanted in zip((total, *slopes.values()), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-7, atol=1e-7)


def test_a_family_of_ones_own_needs_two_formulas(rossi):
    rayleigh = bsv.Family("rayleigh", lambda t: np.log(2 * t), lambda t: t**2)
    maximum = bsv.AFT("Surv(week, arrest) ~ 1", rossi, family=rayleigh).mle()
    expected = np.log((rossi.week**2).sum() / rossi.arrest.sum()) / 2
    assert maximum.estimates["Intercept"] == pytest.approx(expected)
