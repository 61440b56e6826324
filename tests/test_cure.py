"""Cure models: likelihoods and predictions against SciPy, published fits, and short follow-up."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from scipy.interpolate import BSpline

import bayessurv as bsv
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from validation.published import PUBLISHED

from references import assert_posterior, assert_published
from support import (
    density,
    fit,
    inject,
    mixed_outcomes,
    numbers,
    plausible,
    pointwise,
    split_follow_up,
)

KINDS = ["mixture", "promotion"]
MIXED = "Interval(lower, upper, entry=entry) ~ "
FAMILIES = {
    "exponential": ({}, stats.expon()),
    "weibull": ({"shape": 1.7}, stats.weibull_min(1.7)),
    "lognormal": ({"sigma": 0.6}, stats.lognorm(0.6)),
    "loglogistic": ({"shape": 1.7}, stats.fisk(1.7)),
    "gamma": ({"shape": 0.4}, stats.gamma(0.4)),
    "gengamma": ({"sigma": 0.5, "Q": 2}, stats.gengamma(1 / 4, 4, scale=4 ** (1 / 4))),
    "logistic": ({"scale": 1.7}, stats.logistic(0, 1.7)),
}


def one_draw(model, cure, **latency):
    """`cure` lists the slopes of the log odds of cure, and then its intercept."""
    values, cure = {}, iter(cure)
    for p in model._spec.parameters:
        own = [next(cure) for _ in p.labels] if p.labels[0].startswith("cure ~") else None
        values[p.name] = np.full(len(p.labels), own or latency[p.name], dtype=float)[:, None]
    return values


def survival(kind, p, uncured):
    return p + (1 - p) * uncured if kind == "mixture" else p ** (1 - uncured)


def log_likelihoods(data, kind, p, sf, pdf, start=0.0):
    def overall(t):
        return survival(kind, p, sf(t.to_numpy()))

    entry = data.entry.where(data.entry > 0, start)
    lower = data.lower.fillna(entry)
    upper = data.upper.fillna(lower)
    factor = 1 - p if kind == "mixture" else -np.log(p) * overall(upper)
    chance = np.select(
        [data.upper.isna(), lower == upper],
        [overall(lower), factor * pdf(upper.to_numpy())],
        overall(lower) - overall(upper),
    )
    return np.log(chance / overall(entry))


def simulated(rows, end, seed=0, log_odds=-0.5):
    rng = np.random.default_rng(seed)
    x, censored = rng.normal(size=rows), rng.uniform(end / 2, end, rows)
    time = rng.weibull(1.3, rows) * np.exp(0.3 * x)
    time[rng.random(rows) < special.expit(log_odds + 0.7 * x)] = np.inf
    return pd.DataFrame({"t": np.minimum(time, censored), "d": time < censored, "x": x})


@pytest.fixture(scope="module")
def ample():
    return bsv.Cure("Surv(t, d) ~ x", simulated(600, 8), cure="~ x")


@pytest.fixture(scope="module")
def ample_fit(ample):
    return fit(ample)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_against_scipy(family, kind):
    data, (shapes, standard) = mixed_outcomes(24, entry=family != "logistic"), FAMILIES[family]
    model = bsv.Cure(MIXED + "x", data, cure="~ z", latency=family, kind=kind)
    values = one_draw(model, [0.8, -0.5], beta=0.3, Intercept=0.4, **shapes)
    eta, p = 0.4 + 0.3 * data.x.to_numpy(), special.expit(0.8 * data.z.to_numpy() - 0.5)
    shift, scale, start = (eta, 1, -np.inf) if family == "logistic" else (0, np.exp(eta), 0)
    expected = log_likelihoods(
        data,
        kind,
        p,
        lambda t: standard.sf((t - shift) / scale),
        lambda t: standard.pdf((t - shift) / scale) / scale,
        start,
    )
    assert_allclose(pointwise(model, values)[:, 0], expected, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("latency", ["piecewise", "spline"])
def test_flexible_latencies_with_strata_and_weights_against_scipy(latency, kind):
    data = mixed_outcomes(40).assign(w=lambda rows: rows.w + 1)
    end = data.upper.max()
    data.loc[[1, 5], "lower"] = end + 1
    model = bsv.Cure(
        MIXED + "x + strata(g)", data, cure="~ z", latency=latency, kind=kind, cuts=[1], weights="w"
    )
    degree = 3 * (latency == "spline")
    levels = np.linspace(-1.5, 0, 2 * (degree + 2)).reshape(2, -1)
    hazard = BSpline(np.pad([0, 1, end], degree, "edge"), np.exp(levels.T), degree)
    own, ratio = (np.arange(40), (data.g == "b").astype(int)), np.exp(0.3 * data.x.to_numpy())

    def sf(t):
        return np.where(t > end, 0, np.exp(-hazard.antiderivative()(t)[own] * ratio))

    p = special.expit(0.8 * data.z.to_numpy() - 0.5)
    expected = log_likelihoods(data, kind, p, sf, lambda t: hazard(t)[own] * ratio * sf(t))
    values = one_draw(model, [0.8, -0.5], beta=0.3, baseline=levels.ravel())
    assert_allclose(pointwise(model, values)[:, 0], data.w * expected, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("latency", ["lognormal", "piecewise"])
def test_splitting_follow_up_changes_nothing(latency, kind):
    data, cuts = mixed_outcomes(), [1, 2] if latency == "piecewise" else None
    whole, split = (
        bsv.Cure(MIXED + "x", rows, cure="~ z", latency=latency, kind=kind, cuts=cuts, id="id")
        for rows in (data, split_follow_up(data))
    )
    values = plausible(whole)
    assert_allclose(pointwise(split, values), pointwise(whole, values), rtol=1e-9)


PATH = pd.DataFrame(
    {"id": [1, 1, 2], "start": [0, 1, 0], "stop": [1, 2, 3], "d": [0, 1, 1], "x": [0, 1, 0]}
)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "latency", "reached", "hazard"),
    [
        ({"latency": "weibull"}, {"Intercept": 0, "shape": 2, "beta": -np.log(2)}, 9, 12),
        ({"latency": "piecewise", "cuts": [1.5]}, {"baseline": [0, 0], "beta": np.log(2)}, 3, 2),
    ],
)
def test_a_changing_covariate_accumulates(kind, options, latency, reached, hazard):
    model = bsv.Cure("Surv(start, stop, d) ~ x", PATH, id="id", kind=kind, **options)
    values, alive = one_draw(model, [0], **latency), survival(kind, 0.5, np.exp(-reached))
    factor = 0.5 if kind == "mixture" else np.log(2) * alive
    assert pointwise(model, values)[0, 0] == pytest.approx(np.log(factor * hazard) - reached)
    drawn = inject(model, values)
    assert numbers(drawn.predict(PATH[:2], id="id").survival(2)) == pytest.approx(alive)
    cured = drawn.predict(PATH[:2], id="id", given=2).cure_probability()
    assert numbers(cured) == pytest.approx(0.5 / alive)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("log_odds", [-800, -30, 0, 30, 800])
def test_tails_and_their_gradients_stay_finite(kind, log_odds):
    tiny, nan = np.exp(-200), np.nan
    data = pd.DataFrame(
        [(0, 10, nan), (0, 10, 10), (0, nan, tiny), (0, 10, 11), (9, 10, nan), (0, 0, nan)],
        columns=["entry", "lower", "upper"],
    )
    model = bsv.Cure(MIXED + "1", data, kind=kind)
    values = one_draw(model, [log_odds], Intercept=0, shape=4)
    total, gradients = model._likelihood.total_and_gradient(values)
    assert np.isfinite(total).all()
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    heights = pointwise(model, values)[:, 0]
    assert heights[0] == pytest.approx(special.log_expit(log_odds))
    if kind == "mixture":
        expected = np.array([np.log(4000) - 10000, -800, -10000]) + special.log_expit(-log_odds)
        assert_allclose(heights[1:4], expected)


def test_the_exact_case():
    model = bsv.Cure("Surv(stop, d) ~ 1", PATH, latency="exponential")
    drawn = inject(model, one_draw(model, [special.logit(0.3)], Intercept=0))
    row = drawn.predict(PATH[:1])
    assert numbers(row.survival(1)) == pytest.approx(0.5575, abs=1e-4)
    assert numbers(row.median()) == pytest.approx(1.2528, abs=1e-4)
    assert numbers(row.mean()) == numbers(row.quantile(0.71)) == np.inf
    assert numbers(row.rmst(2)) == pytest.approx(0.6 + 0.7 * -np.expm1(-2))
    assert numbers(row.cure_probability()) == pytest.approx(0.3)
    later = drawn.predict(PATH[:1], given=2)
    assert numbers(later.cure_probability()) == pytest.approx(0.76, abs=1e-4)
    assert numbers(later.mean()) == np.inf


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("latency", ["weibull", "gamma", "piecewise"])
def test_quantiles_areas_and_simulations_follow_the_survival(latency, kind):
    data = simulated(80, 6)
    model = bsv.Cure("Surv(t, d) ~ x", data, latency=latency, kind=kind)
    values = plausible(model, 1)
    row = inject(model, values).predict(data[:1], given=0.2)
    times = numbers(row.quantile([0.05, 0.3]))
    assert_allclose(numbers(row.survival(times)), [0.95, 0.7])
    grid = np.linspace(0, 8, 8001)
    area = integrate.trapezoid(numbers(row.survival(grid)), grid)
    assert numbers(row.rmst(8)) == pytest.approx(area, abs=1e-3)
    cured = numbers(row.cure_probability())
    assert numbers(row.survival(1e4)) == pytest.approx(cured)
    many = inject(model, {name: value.repeat(2000, 1) for name, value in values.items()})
    drawn = numbers(many.predict(data[:1], given=0.2).simulate(0))
    assert np.isinf(drawn).mean() == pytest.approx(cured, abs=0.04)
    assert (drawn <= times[1]).mean() == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize(("family", "kind"), [("lognormal", "mixture"), ("gamma", "promotion")])
def test_frailty_against_quadrature(family, kind):
    data = mixed_outcomes(16, entry=False)
    model = bsv.Cure(MIXED + "(1 | g)", data, cure="~ z", kind=kind, frailty_family=family)
    spread = model._spec.frailties[0].spread
    values = one_draw(model, [0.8, -0.5], Intercept=0.4, shape=1.5, **{spread: 0.5})
    p, effects = special.expit(0.8 * data.z.to_numpy() - 0.5), np.linspace(-8, 4, 601)
    if family == "gamma":
        variance = model._spec.to_dataset(values, 1)[spread].item()
        weights = stats.gamma.pdf(np.exp(effects), 1 / variance, scale=variance) * np.exp(effects)
    else:
        weights = stats.norm.pdf(effects, 0, 0.5)
    weights /= weights.sum()

    def uncured(effect):
        return stats.weibull_min(1.5, scale=np.exp(0.4 + effect))

    with np.errstate(divide="ignore"):
        rows = [log_likelihoods(data, kind, p, u.sf, u.pdf) for u in map(uncured, effects)]
    clusters = [weights @ np.exp(np.array(rows)[:, data.g == g].sum(axis=1)) for g in "ab"]
    integrated = IntegratedLikelihood.of(model._likelihood)
    assert integrated.total_and_gradient(values)[0] == pytest.approx(np.log(clusters).sum(), 1e-3)

    drawn = inject(model, values)
    for mode, alive in {
        "marginal": weights @ survival(kind, p[0], uncured(effects).sf(2)),
        "typical": survival(kind, p[0], uncured(0).sf(2)),
    }.items():
        cured = drawn.predict(data[:1], given=2, frailty=mode).cure_probability()
        assert numbers(cured) == pytest.approx(p[0] / alive, rel=1e-5)
    prior = model.sample_prior(5, random_seed=0)
    for mode in ("marginal", "cluster", "new", "typical"):
        rows = prior.predict(given=2, frailty=mode)
        cured = numbers(rows.cure_probability())
        assert_allclose(cured, numbers(rows.survival(1e200)), rtol=1e-4)
        average = prior.standardize(given=2, frailty=mode).cure_probability()
        assert_allclose(numbers(average), cured.mean(axis=1), rtol=1e-4)


def test_gbsg_matches_stata():
    weibull, _ = assert_published(PUBLISHED["cure weibull"])
    assert_published(PUBLISHED["cure lognormal"])
    assert_published(PUBLISHED["cure promotion"])
    assert_posterior(fit(weibull), {}, PUBLISHED["cure weibull"].others)


@pytest.mark.usefixtures("dataset")
def test_e1684_agrees_with_smcure():
    data = pd.read_csv(Path(os.environ["BAYESSURV_DATA"], "e1684.csv")).dropna()
    right = "~ TRT + SEX + AGE"
    model = bsv.Cure(f"Surv(FAILTIME, FAILCENS) {right}", data, cure=right, latency="piecewise")
    cure = {"Intercept": -1.36493, "TRT": 0.58848, "SEX": 0.08696, "AGE": -0.02034}
    assert_posterior(fit(model), {}, {f"cure ~ {k}": v for k, v in cure.items()} | {"TRT": -0.1536})


def test_the_cure_fraction_is_recovered(ample_fit):
    assert_posterior(ample_fit, {}, {"cure ~ Intercept": -0.5, "cure ~ x": 0.7, "x": 0.3})
    assert not ample_fit.idata.sample_stats.diverging.any()
    assert ample_fit.cautions == ()
    effects = ample_fit.effects()
    assert effects.effect[["x", "cure ~ x"]].tolist() == ["time ratio", "odds ratio"]


def test_checks_and_comparison(ample_fit):
    plain = fit(bsv.AFT("Surv(t, d) ~ x", simulated(600, 8)), draws=500)
    assert bsv.compare({"plain": plain, "cure": ample_fit}).index[0] == "cure"
    assert (ample_fit.check.brier([1, 3]).skill > 0).all()
    assert ample_fit.check.concordance() > 0.6


@pytest.mark.parametrize("latency", ["weibull", "piecewise"])
def test_short_follow_up_is_cautioned_and_saved(latency, tmp_path):
    data = simulated(300, 0.8)
    with pytest.warns(bsv.IdentificationWarning, match="too short"):
        short = fit(bsv.Cure("Surv(t, d) ~ 1", data, latency=latency))
    assert "too short" in repr(short)
    for include_data in (False, True):
        short.save(tmp_path / "fit.nc", include_data=include_data)
        loaded = bsv.load(tmp_path / "fit.nc", data=None if include_data else data)
        assert loaded.cautions == short.cautions
        cured = (f.standardize(given=0.5).cure_probability() for f in (loaded, short))
        assert_allclose(*map(numbers, cured))


def test_one_long_follow_up_makes_no_plateau():
    data = simulated(300, 0.8)
    data.loc[data.t.where(~data.d).idxmax(), "t"] = 20
    with pytest.warns(bsv.IdentificationWarning, match="too short"):
        fit(bsv.Cure("Surv(t, d) ~ 1", data, latency="piecewise"), draws=500)


@pytest.mark.parametrize("latency", ["weibull", "spline"])
def test_units_do_not_matter(latency):
    data = simulated(100, 6)
    other = data.assign(t=data.t * 86400, x=20000 + 10 * data.x)
    first, second = (
        bsv.Cure("Surv(t, d) ~ x", rows, cure="~ x", latency=latency)
        .sample_prior(20, random_seed=0)
        .predict(rows[:3], given="t")
        .cure_probability()
        for rows in (data, other)
    )
    assert_allclose(numbers(first), numbers(second), rtol=1e-6)


@pytest.mark.parametrize(("latency", "kind"), [("weibull", "mixture"), ("spline", "promotion")])
def test_both_routes_have_one_log_density(latency, kind):
    model = bsv.Cure(MIXED + "x", mixed_outcomes(), cure="~ z", latency=latency, kind=kind)
    built, target = model.build(), density(model)
    position = np.random.default_rng(0).normal(0, 0.1, target.size)
    ends = np.cumsum([variable.size.eval(mode="FAST_COMPILE") for variable in built.free_RVs])
    names = (variable.name for variable in built.value_vars)
    point = dict(zip(names, np.split(position, ends[:-1]), strict=True))
    height = built.compile_logp(mode="FAST_COMPILE")(point)
    assert height == pytest.approx(target(position[:, None])[0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kind": "split"}, ValueError, "promotion"),
        ({"latency": "gompertz"}, ValueError, "piecewise"),
        ({"cuts": [1]}, ValueError, "no cuts"),
        ({"cure": "~ nothing"}, ValueError, "nothing"),
        ({"cure": "~ (1 | id)"}, bsv.FormulaError, "cure"),
        ({"cure": "~ x", "id": "id"}, bsv.DataError, "changes within a subject"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        bsv.Cure("Surv(start, stop, d) ~ 1", PATH, **options)
