"""Competing risks at fixed parameters, against values that are worked out in other ways."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayessurv as bsv
from bayessurv.inference.density import LogDensity
from bayessurv.inference.explicit import explicit_density
from bayessurv.likelihoods.integrated import IntegratedLikelihood

from support import fixed, inject, numbers, plausible, pointwise

SPREADS = {"correlated": [0.8, 1.1, -0.5], "shared": [0.8, -1.1], "independent": [0.8, 1.1]}
ROWS = pd.DataFrame({"x": [0.3, -1.0], "g": ["a", "b"], "age": [0.4, 0.0]})


def table(rows=48, causes=2, seed=0):
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, 0.5, rows) * (rng.random(rows) < 0.5)
    return pd.DataFrame(
        {
            "start": start,
            "stop": start + rng.exponential(1, rows),
            "cause": np.arange(rows) % (causes + 1),
            "x": rng.normal(size=rows),
            "z": rng.normal(size=rows),
            "g": rng.choice(["a", "b"], rows),
            "c": rng.permutation(rows) % 4,
            "w": rng.integers(1, 3, rows),
            "id": np.arange(rows),
        }
    )


def constant(dependence=None, left="Surv(stop, cause)", group="c", data=None, **options):
    """Causes with rates 1 and 2, at one draw."""
    right = "1" if dependence is None else f"(1 | {group})"
    options |= {"dependence": dependence or "correlated", "baseline": "exponential"}
    model = bsv.CompetingRisks(f"{left} ~ {right}", table() if data is None else data, **options)
    spread = {f.spread: SPREADS[dependence] for f in model._spec.frailties}
    return model, fixed(model, **{"Intercept(1)": 0, "Intercept(2)": np.log(2)}, **spread)


def frailty_nodes(dependence, count=120):
    """The causes' hazard ratios at each node of a plain Gauss-Hermite rule, and its weights."""
    nodes, weights = hermegauss(count)
    a, b = (grid.ravel() for grid in np.meshgrid(nodes, nodes))
    rho = {"correlated": -0.5, "shared": -1.0, "independent": 0.0}[dependence]
    ratios = np.exp([0.8 * a, 1.1 * (rho * a + np.sqrt(1 - rho**2) * b)])
    return ratios, np.outer(weights, weights).ravel() / (2 * np.pi)


def test_causes_with_rates_one_and_two():
    prediction = inject(*constant()).predict(ROWS[:1])
    assert_allclose(numbers(prediction.incidence(1)), [0.3167, 0.6335], atol=5e-5)
    assert_allclose(numbers(prediction.hazard(1)), [1, 2])
    assert numbers(prediction.survival(1)) == pytest.approx(np.exp(-3))
    lost = 1 + np.expm1(-3) / 3
    assert_allclose(numbers(prediction.time_lost(1)), [lost / 3, 2 * lost / 3])
    assert prediction.incidence([1, 2]).draws.dims == ("chain", "draw", "row", "time", "cause")
    summary = prediction.incidence([1, 9]).summary()
    assert summary[["time", "cause"]].to_numpy().tolist() == [[1, 1], [1, 2], [9, 1], [9, 2]]
    assert summary.extrapolated.tolist() == [False, False, True, True]
    assert_allclose(prediction.incidence([1, 9]).cause(2).summary()["mean"], summary["mean"][1::2])


@pytest.mark.parametrize("baseline", ["piecewise", "spline", "gompertz"])
def test_without_frailty_it_is_one_cox_model_for_each_cause(baseline):
    data, rights = table(causes=3), {1: "x", 2: "z + offset(x)", 3: "1"}
    formulas = {k: f"Surv(start, stop, cause) ~ {r} + strata(g)" for k, r in rights.items()}
    model = bsv.CompetingRisks(formulas, data, baseline=baseline, weights="w")
    values, expected = plausible(model), 0
    for k, right in rights.items():
        formula = f"Surv(start, stop, cause == {k}) ~ {right} + strata(g)"
        cox = bsv.Cox(formula, data, baseline=baseline, weights="w")
        own = {p.name: values[f"{p.name}({k})"] for p in cox._spec.parameters}
        expected += pointwise(cox, own)
    assert_allclose(pointwise(model, values), expected)


@pytest.mark.parametrize("dependence", SPREADS)
def test_frailties_are_integrated_out(dependence):
    data = table()
    model, values = constant(dependence, "Surv(start, stop, cause)", weights="w")
    (ratios, weights), expected = frailty_nodes(dependence, 300), []
    for _, rows in data.groupby("c"):
        events = np.array([rows.w @ (rows.cause == k) for k in (1, 2)])
        rates = ratios * [[1], [2]]
        logs = events @ np.log(rates) - rows.w @ (rows.stop - rows.start) * rates.sum(axis=0)
        expected.append(np.log(weights @ np.exp(logs)))
    ((_, found),) = IntegratedLikelihood(model._likelihood).by_unit(values)
    assert_allclose(found[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("dependence", SPREADS)
def test_a_lone_subject_who_enters_late_is_one_of_the_survivors(dependence):
    data = table(rows=12)
    model, values = constant(dependence, "Surv(start, stop, cause)", "id", data)
    ratios, weights = frailty_nodes(dependence)
    rates = np.vstack([np.ones(len(weights)), ratios * [[1], [2]]])
    seen, entered = (np.exp(-np.outer(t, rates[1:].sum(axis=0))) for t in (data.stop, data.start))
    ((_, found),) = IntegratedLikelihood(model._likelihood).by_unit(values)
    expected = np.log((rates[data.cause] * seen) @ weights / (entered @ weights))
    assert_allclose(found[:, 0], expected, atol=1e-5)


def test_independent_gamma_frailties_are_those_of_each_cause():
    data, options = table(), {"baseline": "exponential", "frailty_family": "gamma"}
    data["c"] = np.where(data.id < 24, data.c, data.id)
    model, values = constant("independent", "Surv(start, stop, cause)", data=data, **options)
    expected = 0
    for k, variance in zip((1, 2), SPREADS["independent"], strict=True):
        cox = bsv.Cox(f"Surv(start, stop, cause == {k}) ~ (1 | c)", data, **options)
        own = fixed(cox, Intercept=np.log(k), **{"var(c)": variance})
        expected += IntegratedLikelihood(cox._likelihood).total(own)
    assert_allclose(IntegratedLikelihood(model._likelihood).total(values), expected)
    survival = inject(model, values).predict(ROWS[:1]).survival(1)
    assert numbers(survival) == pytest.approx(1.8 ** (-1 / 0.8) * 3.2 ** (-1 / 1.1))


@pytest.mark.parametrize("dependence", ["correlated", "shared"])
def test_the_integrals_gradient(dependence):
    model = bsv.CompetingRisks(
        "Surv(stop, cause) ~ x + (1 | c)", table(causes=3), cuts=2, dependence=dependence
    )
    target = LogDensity(model._spec.parameters, IntegratedLikelihood(model._likelihood))
    position = np.random.default_rng(0).normal(0.2, 0.2, (target.size, 1))
    steps = 1e-5 * np.eye(target.size)
    expected = (target(position + steps) - target(position - steps)) / 2e-5
    assert_allclose(target.with_gradient(position)[1][:, 0], expected, rtol=1e-4, atol=1e-5)


def test_effects_are_drawn_from_their_posterior():
    model, values = constant("correlated")
    many = {name: value.repeat(20_000, axis=1) for name, value in values.items()}
    effects = IntegratedLikelihood(model._likelihood).draw_effects(many, seed=0)[:2]
    rows, (ratios, weights) = table().query("c == 0"), frailty_nodes("correlated", 300)
    events = np.array([(rows.cause == k).sum() for k in (1, 2)])
    weights = weights * np.exp(events @ np.log(ratios) - rows.stop.sum() * ([1, 2] @ ratios))
    assert_allclose(effects.mean(axis=1), np.log(ratios) @ weights / weights.sum(), atol=0.01)
    assert_allclose(np.cov(effects), np.cov(np.log(ratios), aweights=weights, ddof=0), atol=0.006)


def test_sampled_effects_have_their_prior_in_any_coordinates():
    data = table().assign(site=lambda d: d.c // 2)
    model = bsv.CompetingRisks("Surv(stop, cause) ~ (1 | site/c)", data, baseline="exponential")
    target, whitening = explicit_density(model._spec.parameters, model._likelihood)
    count, frailties = len(whitening.centre), model._spec.frailties
    position = whitening.position(np.random.default_rng(0).normal(size=(target.size, 1)))
    values, log_prior = target.constrain(position)
    expected = LogDensity(model._spec.parameters, model._likelihood).constrain(position[:count])[1]
    for frailty in frailties:
        covariance = np.array(frailty.covariance(values))[..., 0]
        effects = values[frailty.key].reshape(-1, 2)
        expected += stats.multivariate_normal(cov=covariance).logpdf(effects).sum()
    moved, _ = target.constrain(position + np.eye(target.size)[:, count:])
    jacobian = np.vstack([moved[f.key] - values[f.key] for f in frailties])
    assert_allclose(log_prior, expected + np.linalg.slogdet(jacobian)[1])


@pytest.mark.parametrize("dependence", SPREADS)
def test_marginal_incidence_is_that_of_the_survivors(dependence):
    prediction = inject(*constant(dependence)).predict(ROWS[:1], given=0.5, clock="ahead")
    ratios, weights = frailty_nodes(dependence)
    rates = ratios * [[1], [2]]
    total = rates.sum(axis=0)
    weights = weights * np.exp(-0.5 * total)
    expected = (rates / total * -np.expm1(-total)) @ weights / weights.sum()
    assert_allclose(numbers(prediction.incidence(1)), expected, atol=2e-5)
    alive = weights * np.exp(-total)
    assert_allclose(numbers(prediction.hazard(1)), rates @ alive / alive.sum(), rtol=1e-3)


@pytest.mark.parametrize("shapes", [(0.4, 3.0), (1.5, 0.8), (6.0, 1.0)])
def test_incidence_under_smooth_hazards(shapes):
    model = bsv.CompetingRisks("Surv(stop, cause) ~ 1", table(), baseline="weibull")
    a, b = shapes
    values = {"Intercept(1)": 0, "Intercept(2)": 0, "shape(1)": a, "shape(2)": b}
    prediction = inject(model, **values).predict(ROWS[:1])

    def density(t):
        return a * t ** (a - 1) * np.exp(-(t**a) - t**b)

    for horizon in (0.01, 1, 30):
        options = {"points": [1e-3, horizon / 10]}
        incidence = integrate.quad(density, 0, horizon, **options)[0]
        lost = integrate.quad(lambda t, h=horizon: (h - t) * density(t), 0, horizon, **options)[0]
        assert numbers(prediction.incidence(horizon))[0] == pytest.approx(incidence, abs=2e-5)
        assert numbers(prediction.time_lost(horizon))[0] == pytest.approx(lost, abs=2e-5 * horizon)


@pytest.mark.parametrize("frailty", ["marginal", "cluster", "new", "typical"])
@pytest.mark.parametrize(
    ("baseline", "dependence", "causes"),
    [("piecewise", "correlated", 3), ("spline", "shared", 2), ("weibull", "independent", 2)],
)
def test_incidences_and_survival_sum_to_one(baseline, dependence, causes, frailty):
    formula = "Surv(stop, cause) ~ x + strata(g) + (1 | c)"
    data = table(causes=causes)
    model = bsv.CompetingRisks(formula, data, baseline=baseline, dependence=dependence)
    fit, rows = inject(model, plausible(model, draws=2)), ROWS.assign(c=[0, 1])
    path = rows.assign(id=1, start=[0, 0.7], stop=[0.7, 2], c=1)
    for prediction in (
        fit.predict(path, id="id", given=0.2, frailty=frailty),
        fit.standardize({"x": [0, 1]}, over=rows, given="age", clock="ahead", frailty=frailty),
    ):
        times = [0, 0.1, 1, 5]
        incidence = prediction.incidence(times).draws
        assert_allclose(incidence.sum("cause") + prediction.survival(times).draws, 1, rtol=1e-12)
        assert (incidence.diff("time") >= 0).all()
        lost = prediction.time_lost(2).draws.sum("cause")
        assert_allclose(lost + prediction.rmst(2).draws, 2, rtol=1e-4)
        rise = prediction.incidence([0.61, 0.6101]).draws.diff("time") / 1e-4
        density = prediction.hazard([0.6101]).draws * prediction.survival([0.6101]).draws
        assert_allclose(rise, density, rtol=2e-3)


def test_simulated_causes_come_in_their_shares():
    model, values = constant()
    fit = inject(model, {name: value.repeat(6000, axis=1) for name, value in values.items()})
    times = numbers(fit.predict(ROWS[:1]).simulate(random_seed=0, by_cause=True))
    assert (np.isfinite(times).sum(axis=1) == 1).all()
    assert_allclose((times < 1).mean(axis=0), [0.3167, 0.6335], atol=0.02)


@pytest.mark.parametrize("baseline", ["piecewise", "weibull"])
def test_a_common_baseline_makes_the_causes_proportional(baseline):
    data = table().assign(cause=lambda d: d.cause.map({0: "none", 1: "a/b", 2: "é"}))
    options = {"censored": "none", "baseline": baseline, "common_baseline": True}
    model = bsv.CompetingRisks("Surv(stop, cause) ~ x", data, **options)
    hazards = numbers(inject(model, plausible(model, 1)).predict(ROWS[:1]).hazard([0.1, 1, 2]))
    assert np.ptp(hazards[:, 0] / hazards[:, 1]) < 1e-12
    moved = bsv.CompetingRisks("Surv(stop, cause) ~ x", data.assign(x=500 + 10 * data.x), **options)
    assert_allclose(pointwise(moved, plausible(moved)), pointwise(model, plausible(model)))
    assert {"a/b ~ x", "é ~ x", "é ~ Intercept"} <= set(model._spec.labels)


def test_priors_reach_a_cause_or_all_of_them():
    priors = {
        "2 ~ x": bsv.priors.dist("Normal", mu=1, sigma=2),
        "baseline": bsv.priors.random_walk(0.7),
        "1 ~ baseline": bsv.priors.random_walk(0.2),
        "sd(c)": bsv.priors.dist("HalfNormal", sigma=3),
    }
    model = bsv.CompetingRisks("Surv(stop, cause) ~ x + (1 | c)", table(), priors=priors)
    shown = {label.split("(0,")[0]: text for label, text in model._prior_rows()}
    assert shown["2 ~ x"] == "Normal(mu=1, sigma=2)"
    assert "scale=0.2" in shown["1 ~ baseline"]
    assert "scale=0.7" in shown["2 ~ baseline"]
    assert shown["1 ~ sd(c)"] == shown["2 ~ sd(c)"] == "HalfNormal(sigma=3)"
    assert shown["corr(c)[1, 2]"].startswith("TruncatedNormal")


@pytest.mark.parametrize("include_data", [False, True])
def test_saving(include_data, tmp_path):
    data = table().assign(cause=lambda d: d.cause.map({0: "none", 1: "a/b", 2: "é"}))
    formulas = {"a/b": "Surv(stop, cause) ~ x + (1 | c)", "é": "Surv(stop, cause) ~ g + (1 | c)"}
    model = bsv.CompetingRisks(formulas, data, censored="none", common_baseline=True)
    fit = model.sample_prior(20, random_seed=0)
    fit.save(tmp_path / "fit.nc", include_data=include_data)
    loaded = bsv.load(tmp_path / "fit.nc", data=None if include_data else data)
    assert repr(loaded) == repr(fit)
    assert loaded.predict().incidence(1).draws.equals(fit.predict().incidence(1).draws)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("Surv(stop, cause) ~ x", {}, {"censored": 9}, "censored=9 never occurs in 'cause'"),
        ("Surv(stop, cause) ~ x", {"w": lambda d: d.cause != 2}, {"weights": "w"}, "2 has no ev"),
        (dict.fromkeys((1, 2, 3), "Surv(stop, cause) ~ x"), {}, {}, "cause with no events: 3"),
        ({1: "Surv(stop, cause) ~ x"}, {}, {}, "one formula for each cause"),
        ({1: "Surv(stop, cause) ~ (1 | c)", 2: "Surv(stop, cause) ~ x"}, {}, {}, "same strata"),
        ("Interval(start, stop) ~ x", {}, {}, r"takes Surv\(time, cause\)"),
        ("Surv(stop, cause) ~ (x | c)", {}, {}, "no random slopes"),
        ("Surv(stop, cause) ~ (1 | c)", {}, {"frailty_family": "gamma"}, "cannot be correlated"),
        ("Surv(stop, cause) ~ x", {"id": 1}, {"id": "id"}, "overlap in time"),
    ],
)
def test_bad_input(formula, change, options, message):
    with pytest.raises(ValueError, match=message):
        bsv.CompetingRisks(formula, table().assign(**change), **options)


@pytest.mark.parametrize("dependence", ["correlated", "shared"])
def test_the_pymc_model_has_the_same_density(dependence):
    model, _ = constant(dependence)
    built = model.build()
    with built:
        found = pm.logp(built["outcome"], built.rvs_to_values[built["outcome"]])
    values = plausible(model, 1)
    values["frailty(c)"] = np.random.default_rng(0).normal(size=(8, 1))
    given = {
        built[name]: v.reshape(built[name].shape.eval(mode="FAST_COMPILE"))
        for name, v in values.items()
    }
    assert_allclose(found.eval(given, mode="FAST_COMPILE"), pointwise(model, values)[:, 0])
