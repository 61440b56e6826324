from dataclasses import replace
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayessurv as bsv
from bayessurv.graphs import evaluate
from bayessurv.inference.explicit import explicit_density, widened
from bayessurv.priors import (
    dist,
    from_fit,
    horseshoe,
    median_survival,
    prevalence,
    ratio,
    survival_at,
)
from bayessurv.priors.parameters import coordinates
from bayessurv.priors.sources import TraceSource

from support import BUILDERS, density, fit, inject, numbers

ROSSI = "Surv(week, arrest) ~ fin + age + prio"
PLAIN = "Surv(t, e) ~ x + z"
CUTS = [0, 2, 4, 6, 8, 12, 60]
SCORES = stats.norm.ppf([0.025, 0.5, 0.975])
SURVIVAL, MEDIAN, SHARE = survival_at(8, 0.6, 0.4, 0.9), median_survival(8, 4, 12), (0.1, 0.2, 0.3)
Exponential = partial(bsv.Cox, baseline="exponential")


def simulated(n=200):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "x": rng.normal(50, 10, n),
            "z": rng.integers(0, 2, n),
            "o": rng.normal(1, 0.3, n),
            "g": rng.choice(["a", "b"], n),
            "c": rng.integers(0, 10, n),
            "t": rng.weibull(1.3, n) * 10 + 0.1,
            "e": rng.binomial(1, 0.7, n),
            "seen": rng.binomial(1, 0.8, n),
        }
    )
    return data.assign(cause=data.e * rng.integers(1, 3, n), n=data.e * rng.poisson(2, n))


DATA = simulated()


def average(data=DATA):
    return data[["x", "z", "o"]].mean().to_frame().T


def at_scores(model):
    """Draws with each belief at its 2.5%, 50% and 97.5% points, and the rest at random."""
    target = density(model)
    position = np.random.default_rng(0).normal(0, 0.5, (target.size, 3))
    for p in (p for p in target.parameters if p.belief):
        strata, start = p.belief.strata, coordinates(target.parameters)[p.name].start
        each = 1 if p.smoothing else len(p.labels) // strata
        own = position[start : start + strata * each].reshape(strata, each, 3)
        own += SCORES / np.sqrt(each) - own.mean(axis=1, keepdims=True)
    return target.constrain(position)[0]


def assert_beliefs_hold(builder, rows=None, unit=1, **options):
    rows = average() if rows is None else rows
    for belief in survival_at(8 * unit, 0.6, 0.4, 0.9), median_survival(*unit * np.r_[8, 4, 12]):
        model = builder(priors={"baseline": belief})
        curve = inject(model, at_scores(model)).predict(rows, **options)
        found = numbers(curve.survival(8 * unit) if belief.time else curve.median())
        assert_allclose(found.T / [belief.lower, belief.value, belief.upper], 1, rtol=1e-6)


@pytest.mark.parametrize("name", BUILDERS)
def test_a_belief_holds_for_every_family_in_far_off_units(name):
    data = DATA.assign(t=DATA.t * 1e7, x=DATA.x + 2e4)
    assert_beliefs_hold(partial(BUILDERS[name], PLAIN, data), average(data), unit=1e7)


@pytest.mark.parametrize(
    "link, baseline",
    [("cloglog", "interval"), ("logit", "smooth"), ("probit", "spline"), ("scobit", "cubic")],
)
def test_a_belief_holds_in_discrete_time(link, baseline):
    builder = partial(bsv.DiscreteHazard, PLAIN, DATA, cuts=CUTS, link=link, baseline=baseline)
    assert_beliefs_hold(builder)


def test_the_level_is_found_where_the_hazard_underflows():
    options = {"cuts": CUTS, "link": "loglog", "baseline": "spline"}
    model = bsv.DiscreteHazard(PLAIN, DATA, priors={"baseline": SURVIVAL}, **options)
    found = numbers(model.sample_prior(4000, random_seed=0).predict(average()).survival(8))
    assert_allclose(np.quantile(found, [0.025, 0.5, 0.975]), [0.4, 0.6, 0.9], atol=0.015)


def test_a_belief_holds_in_each_stratum_with_an_offset_a_frailty_or_a_shape():
    rows = DATA.groupby("g")[["x", "z", "o"]].mean().reset_index()
    formula = f"{PLAIN} + strata(g) + offset(o)"
    assert_beliefs_hold(partial(bsv.Cox, f"{formula} + (1 | c)", DATA), rows, frailty="typical")
    assert_beliefs_hold(partial(bsv.AFT, formula, DATA, shape="~ x"), rows)


def test_the_average_under_selection_is_of_those_whose_covariates_are_known():
    builder = partial(bsv.Selection, PLAIN, DATA, selection="seen ~ o")
    assert_beliefs_hold(builder, average(DATA[DATA.seen == 1]))


def test_a_subject_with_many_events_counts_once_in_the_average():
    again = DATA[(DATA.e == 1) & (DATA.z == 1)].assign(start=lambda d: d.t, t=lambda d: d.t + 3)
    data = pd.concat([DATA.assign(start=0.0), again]).reset_index(names="id")
    assert_beliefs_hold(partial(bsv.Recurrent, "Surv(start, t, e) ~ x + z", data, id="id"))


def test_beliefs_in_a_cure_model_are_of_the_uncured_and_of_the_cured_share():
    priors = {"Intercept": SURVIVAL, "cure ~ Intercept": prevalence(0.2, 0.1, 0.3)}
    model = bsv.Cure(PLAIN, DATA, cure="~ x", priors=priors)
    curve = inject(model, at_scores(model)).predict(average())
    assert_allclose(cured := numbers(curve.cure_probability()), SHARE)
    assert_allclose((numbers(curve.survival(8)) - cured) / (1 - cured), [0.4, 0.6, 0.9])
    assert "survival_at(8, 0.6, 0.4, 0.9) for an uncured subject" in str(model)


def test_a_belief_about_one_cause_is_of_its_own_hazard():
    priors = {"2 ~ baseline": SURVIVAL}
    model = bsv.CompetingRisks("Surv(t, cause) ~ x + z", DATA, cuts=[5], priors=priors)
    rates = numbers(inject(model, at_scores(model)).predict(average()).hazard([2, 6]))
    assert_allclose(np.exp(-rates[..., 1] @ [5, 3]), [0.4, 0.6, 0.9])
    assert "if no other cause acted" in str(model)


def test_a_prevalence_sets_an_intercept_that_is_a_log_odds():
    share = prevalence(0.2, 0.1, 0.3)
    values = at_scores(bsv.RareEvent("e ~ x", DATA, priors={"Intercept": share}))
    assert_allclose(expit(values["Intercept"] + values["beta"] * DATA.x.mean())[0], SHARE)
    priors = {"zero ~ Intercept": share}
    values = at_scores(bsv.Count("n ~ z", DATA, zeros="hurdle", zero="~ x", priors=priors))
    log_odds = values["Intercept(zero)"] + values["beta(zero)"] * DATA.x.mean()
    assert_allclose(expit(log_odds)[0], SHARE)


def test_a_ratio_has_the_stated_quantiles_even_if_lopsided():
    priors = {"x": ratio(1.02, 1.01, 1.04), "z": ratio(3, 1.5, 6)}
    draws = bsv.AFT(PLAIN, DATA, priors=priors).sample_prior(40_000, random_seed=0).idata.prior.beta
    found = np.quantile(draws[0], [0.025, 0.5, 0.975], axis=0).T
    assert_allclose(found, np.log([[1.01, 1.02, 1.04], [1.5, 3, 6]]), rtol=0.05)


@pytest.mark.parametrize("name", ["aft-weibull", "aft-gamma", "cox-gompertz", "cox-piecewise"])
@pytest.mark.parametrize("belief", [SURVIVAL, MEDIAN], ids=str)
def test_the_gradient_through_the_level_matches_differences(name, belief):
    target = density(BUILDERS[name](PLAIN, DATA, priors={"baseline": belief}))
    position = np.random.default_rng(0).normal(0, 0.2, (target.size, 1))
    steps = 1e-5 * np.eye(target.size)
    differences = (target(position + steps) - target(position - steps)) / 2e-5
    assert_allclose(target.with_gradient(position)[1][:, 0], differences, rtol=1e-3, atol=1e-4)


@pytest.fixture(scope="module")
def earlier():
    return fit(Exponential(PLAIN, DATA.assign(x=DATA.x + 20 * DATA.z)))


def slopes(result, group="posterior"):
    return result.idata[group].beta.to_numpy().reshape(-1, result.idata[group].sizes["term"]).T


def test_an_earlier_fit_keeps_its_correlations_and_is_discounted(earlier):
    prior = from_fit(earlier, discount=0.25)
    assert list(prior) == ["x", "z"]
    model = bsv.Cox("Surv(t, e) ~ z + o + x", DATA, priors={**prior, "o": ratio(2, 1, 4)})
    draws, before = slopes(model.sample_prior(40_000, random_seed=0), "prior"), slopes(earlier)
    assert np.corrcoef(before)[0, 1] < -0.5
    assert_allclose(np.cov(draws[[2, 0]]), 4 * np.cov(before), rtol=0.04)
    assert_allclose(
        (draws[[2, 0]].mean(axis=1) - before.mean(axis=1)) / before.std(1), 0, atol=0.04
    )


def test_one_label_of_a_loaded_fit_is_carried_alone(earlier, tmp_path):
    earlier.save(tmp_path / "earlier.nc")
    model = bsv.Cox(PLAIN, DATA, priors={"z": from_fit(bsv.load(tmp_path / "earlier.nc"))})
    z, rows = slopes(earlier)[1], dict(model._prior_rows())
    assert rows["z"] == f"Normal(mu={z.mean():.4g}, sigma={z.std(ddof=1):.4g}) from an earlier fit"
    assert rows["x"].startswith("Normal(mu=0,")


def test_carrying_a_fit_is_about_the_same_as_pooling_the_data(rossi):
    prior = from_fit(fit(Exponential(ROSSI, rossi.iloc[::2])))
    carried = slopes(fit(Exponential(ROSSI, rossi.iloc[1::2], priors=prior)))
    pooled = slopes(fit(Exponential(f"{ROSSI} + strata(half)", rossi.assign(half=rossi.index % 2))))
    assert_allclose((carried.mean(axis=1) - pooled.mean(axis=1)) / pooled.std(axis=1), 0, atol=0.2)
    assert_allclose(carried.std(axis=1), pooled.std(axis=1), rtol=0.1)


def test_another_scale_or_coding_is_refused(earlier):
    prior = from_fit(earlier)
    for builder, formula, message in [
        (bsv.AFT, PLAIN, "a hazard ratio, and here it is a time ratio"),
        (bsv.RareEvent, "e ~ x + z", "a hazard ratio, and here it is an odds ratio"),
        (bsv.Cox, "Surv(t, e) ~ x * z", "here it is a term beside x:z"),
        (bsv.Cox, f"{PLAIN} + I(x**2)", r"here it is a term beside I\(x \*\* 2\)"),
        (bsv.Cox, "Surv(t, e) ~ x", "earlier fit has 'z'.*terms="),
    ]:
        with pytest.raises(ValueError, match=message):
            builder(formula, DATA, priors=prior)
    formula, data = "Surv(t, e) ~ scale(x) + g", DATA.assign(g=np.resize(["a", "b", "c"], 200))
    prior = from_fit(fit(Exponential(formula, data)))
    with pytest.raises(ValueError, match=r"'scale\(x\)' was coded as"):
        bsv.Cox(formula, data.iloc[:100], priors=prior)
    with pytest.raises(ValueError, match="g against a, and here it is g against b"):
        bsv.Cox(formula, data.replace({"g": {"a": "b"}}), priors={"g[T.c]": prior})


def trial(log_ratio, n=400):
    z, times = np.arange(n) % 2, -np.log((np.arange(n) // 2 + 0.5) / (n // 2))
    return pd.DataFrame({"z": z, "t": times / np.exp(log_ratio * z), "e": 1})


@pytest.fixture(scope="module")
def no_effect():
    return from_fit(fit(Exponential("Surv(t, e) ~ z", trial(0, 4000))), robust=0.2)


@pytest.mark.parametrize("log_ratio, vague", [(0, (0, 0.02)), (0.32, (0.3, 0.7)), (0.8, (0.99, 1))])
def test_the_robust_posterior_is_the_exact_mixture(no_effect, log_ratio, vague):
    data = trial(log_ratio)
    draws = slopes(fit(Exponential("Surv(t, e) ~ z", data, priors=no_effect)))[0]
    # The intercept's prior is all but flat, and a flat one integrates out in closed form.
    grid, (untreated, treated) = np.linspace(-1, 2, 6001), data.groupby("z").t.sum()
    log_likelihood = 200 * grid - 400 * np.log(untreated + treated * np.exp(grid))
    sds = np.array([[np.sqrt(no_effect.covariance.item())], [2.5]])
    parts = [[0.8], [0.2]] * stats.norm.pdf(grid, no_effect.mean, sds)
    parts *= np.exp(log_likelihood - log_likelihood.max())
    assert vague[0] <= parts[1].sum() / parts.sum() <= vague[1]
    exact = partial(np.interp, xp=grid, fp=parts.sum(axis=0).cumsum() / parts.sum())
    assert stats.kstest(draws, exact).statistic < 0.035


def test_walkers_cross_between_components_that_lie_far_apart():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("x")
    data = x.assign(t=rng.exponential(size=200), e=1, c=np.arange(200) % 4, h=np.arange(200) % 3)
    formula = "Surv(t, e) ~ x0 + x1 + x2 + x3"
    plain = from_fit(fit(Exponential(formula, data)), robust=0.2)
    prior = replace(plain, mean=plain.mean + 0.2, covariance=plain.covariance / 40)
    model = Exponential(formula, data, priors=prior)
    weighed, walked = (
        np.mean((slopes(fit(model, draws=400, sampler=sampler)).T - plain.mean).mean(axis=1) < 0.12)
        for sampler in ("auto", "hmc")
    )
    assert 0.1 < weighed < 0.9
    assert walked == pytest.approx(weighed, abs=0.06)

    frail = Exponential(f"{formula} + (1 | c) + (1 | h)", data, priors=prior)
    start = widened(*explicit_density(frail._spec.parameters, frail._likelihood))
    assert len(start.masses) == 2
    assert start.masses.min() > 0.05


def sparse(n, count):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(n, count))).add_prefix("x")
    times = rng.exponential(size=n) / np.exp(0.8 * x.x0 - 0.6 * x.x1 + 0.5 * x.x2)
    return f"Surv(t, e) ~ {' + '.join(x)}", x.assign(t=times, e=1)


def test_the_horseshoe_is_that_of_piironen_and_vehtari():
    formula, data = sparse(100, 10)
    model = Exponential(formula, data.assign(x0=1000 * data.x0), priors=horseshoe(2))
    units = 2.5 / model._defaults[0].scale[:2, None]
    draws = slopes(model.sample_prior(20_000, random_seed=0), "prior")[:2] * units
    rng = np.random.default_rng(1)
    tau = 2 / (10 - 2) / np.sqrt(100) * np.abs(rng.standard_cauchy(20_000))
    local, slab = rng.standard_cauchy((2, 20_000)) ** 2, 2**2 * 4 / rng.chisquare(4, 20_000)
    expected = rng.normal(0, tau * np.sqrt(slab * local / (slab + tau**2 * local)))
    for statistic in (lambda b: b[0], lambda b: np.abs(b[0] * b[1]), lambda b: np.abs(b[0] / b[1])):
        assert stats.ks_2samp(statistic(draws), statistic(expected)).statistic < 0.02


def test_the_horseshoe_shrinks_the_nulls_and_keeps_the_signals():
    model = Exponential(*sparse(150, 30), priors=horseshoe(3))
    result = fit(model, draws=500)
    found, unshrunk = slopes(result).mean(axis=1), model.mle().summary().estimate.to_numpy()
    assert result.check.sampler().passed
    assert_allclose(found[:3], [0.8, -0.6, 0.5], atol=0.25)
    assert np.abs(found[3:]).mean() < np.abs(unshrunk[3:30]).mean() / 3


def test_each_predictor_has_its_own_horseshoe():
    priors = {"slopes": horseshoe(1), "cure ~ slopes": horseshoe(1)}
    rows = dict(bsv.Cure(PLAIN, DATA, cure="~ x + z + o", priors=priors)._prior_rows())
    assert rows["x"] == "horseshoe(expected=1) among 2 slopes"
    assert rows["cure ~ x"] == "horseshoe(expected=1) among 3 slopes"


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # within ArviZ
def test_sensitivity_is_that_of_arviz_and_flags_a_conflict(rossi, tmp_path):
    result = fit(Exponential(ROSSI, rossi, priors={"fin": ratio(2, 1.6, 2.5)}))
    table, draws = result.check.prior_sensitivity(), result.idata.posterior.to_dataset()
    beta, fin = slopes(result), stats.norm(np.log(2), np.log(1.25) / SCORES[2])
    log_rate = rossi[["fin", "age", "prio"]].to_numpy() @ beta + draws.Intercept.values.ravel()
    total = rossi.arrest.to_numpy() @ log_rate - rossi.week.to_numpy() @ np.exp(log_rate)
    groups = {"log_prior": fin.logpdf(beta[0]), "log_likelihood": total}
    groups = {
        k: xr.Dataset({"y": (("chain", "draw"), v.reshape(4, -1))}) for k, v in groups.items()
    }
    tree = xr.DataTree.from_dict({"posterior": draws[["beta"]], **groups})
    assert_allclose(table.likelihood[:3], az.psense(tree, group="likelihood").beta, rtol=1e-3)
    assert_allclose(table.prior["fin"], az.psense(tree, group="prior").beta[0], rtol=0.02)
    assert list(table.finding[:3]) == ["prior and data conflict", "", ""]

    effect = result.standardize({"fin": [0, 1]}).survival([0, 52]).contrast(reference=1)
    moved = result.check.prior_sensitivity(effect)
    assert list(moved.fin) == [0, 0] and moved.prior[0] == moved.likelihood[0] == 0
    assert list(moved.finding) == ["", "prior and data conflict"]
    result.save(tmp_path / "fit.nc")
    loaded = bsv.load(tmp_path / "fit.nc", data=rossi)
    pd.testing.assert_frame_equal(loaded.check.prior_sensitivity(), table)
    with pytest.raises(ValueError, match="a prediction from this fit"):
        loaded.check.prior_sensitivity(effect)


def test_sensitivity_clears_the_defaults_and_flags_tight_priors(rossi):
    result = fit(bsv.Cox(ROSSI, rossi))
    assert set(result.check.prior_sensitivity().finding) == {""}
    assert set(result.check.prior_sensitivity(result.standardize().rmst(52)).finding) == {""}
    priors = {"fin": ratio(0.7, 0.68, 0.72)}
    table = fit(bsv.Cox(ROSSI, rossi, priors=priors)).check.prior_sensitivity()
    assert table.finding["fin"] == "rests on the prior"
    priors = {"fin": ratio(0.9, 0.63, 1.29)}  # as sure as the data, and within one sd
    table = fit(Exponential(ROSSI, rossi, priors=priors)).check.prior_sensitivity()
    assert table.finding["fin"] == "rests partly on the prior"


def test_only_the_variance_of_a_random_walk_is_power_scaled():
    steps = np.array([[0.1, -0.3, 0.2], [1.5, -2, 0.7]])
    source = TraceSource(lambda name: steps.T, 2)
    source.student("steps", 3, 4.0)
    given = [stats.invgamma(3.5, scale=2 + row @ row / 2) for row in steps]
    expected = [variance.expect(stats.invgamma(2, scale=2).logpdf) for variance in given]
    assert_allclose(np.diff(evaluate({"total": source.stated})["total"]), np.diff(expected))
    source.student("steps", 3, 1000.0)  # the variance is fixed, so the steps are the top level
    expected = stats.multivariate_t(np.zeros(3), df=1000).logpdf(steps)
    assert_allclose(evaluate({"total": source.stated})["total"], expected)


@pytest.fixture(scope="module")
def every_kind(earlier):
    priors = {
        **from_fit(earlier, robust=0.1),
        "o": ratio(2, 1, 5),
        "slopes": horseshoe(1),
        "Intercept": MEDIAN,
    }
    return partial(Exponential, data=DATA, priors=priors), f"{PLAIN} + o + g + seen"


def test_every_kind_prints_saves_and_is_ignored_by_mle(every_kind, tmp_path):
    builder, formula = every_kind
    rows = dict((model := builder(formula))._prior_rows())
    assert rows["o"] == "ratio(2, 1, 5)"
    assert rows["Intercept"] == "median_survival(8, 4, 12) for a subject with average covariates"
    assert "earlier fit, with its correlations; with probability 0.1" in rows["x"]
    model.sample_prior(50, random_seed=0).save(tmp_path / "prior.nc")
    loaded = bsv.load(tmp_path / "prior.nc", data=DATA)._posterior.spec.parameters
    assert dict(row for p in loaded for row in p.describe()) == rows
    position = np.random.default_rng(0).normal(0, 0.3, (density(model).size, 2))
    assert_allclose(density(model).with_parameters(loaded)(position), density(model)(position))
    assert_allclose(model.mle().summary(), Exponential(formula, DATA).mle().summary())


def test_pymc_has_the_same_density_and_a_wrapped_trace_the_same_prior(every_kind):
    builder, formula = every_kind
    model = builder(formula)
    built, target = model.build(), density(model)
    position = np.random.default_rng(0).normal(0, 0.1, (target.size, 8))
    ends = np.cumsum([variable.size.eval(mode="FAST_COMPILE") for variable in built.free_RVs])
    pieces = dict(
        zip((v.name for v in built.value_vars), np.split(position, ends[:-1]), strict=True)
    )
    height = built.compile_logp(mode="FAST_COMPILE")({k: v[:, 0] for k, v in pieces.items()})
    assert height == pytest.approx(target(position)[0])

    draws = model._spec.to_dataset(target.constrain(position)[0], chains=1)
    for name, piece in pieces.items():
        piece = np.exp(piece) if name.endswith("_log__") else piece
        draws[name.removesuffix("_log__")] = ("chain", "draw", f"{name}_element"), piece.T[None]
    with pytest.warns(bsv.ConvergenceWarning):
        wrapped = model.wrap(xr.DataTree.from_dict({"posterior": draws}))
    assert_allclose(wrapped.idata.log_prior.total[0], target.stated_log_prior(position))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ratio(1, 2, 4), "lower < value < upper"),
        (lambda: ratio("2", 1, 4), "single numbers"),
        (lambda: ratio(1.01, 1, 9), "four times as near"),
        (lambda: survival_at(5, 60, 40, 80), "upper < 1"),
        (lambda: survival_at(0, 0.6, 0.4, 0.8), "must be positive"),
        (lambda: horseshoe(0), "is positive"),
        (lambda: from_fit(bsv.Cox(PLAIN, DATA)), r"result of model.fit\(\)"),
        (lambda: from_fit(bsv.Cox(PLAIN, DATA).sample_prior(9)), "needs a posterior"),
        (lambda: bsv.Cox(PLAIN, DATA, priors=bsv.Cox(PLAIN, DATA).sample_prior(9)), "from_fit"),
        (lambda: bsv.Cox(PLAIN, DATA, priors={1: MEDIAN}), "by summary label"),
        (lambda: bsv.Cox(PLAIN, DATA, priors={"xx": ratio(2, 1, 4)}), "no such parameter"),
        (lambda: bsv.Cox(PLAIN, DATA, priors={"x": MEDIAN}), "Key it by 'baseline'"),
        (lambda: bsv.Cox(PLAIN, DATA, priors={"baseline": prevalence(0.2, 0.1, 0.3)}), "log odds"),
        (lambda: bsv.Cox(PLAIN, DATA, priors=horseshoe(2)), "covers only 2"),
        (lambda: bsv.AFT(PLAIN, DATA, priors={"shape": horseshoe(1)}), "is for slopes"),
        (lambda: bsv.AFT(PLAIN, DATA, priors={"Intercept": ratio(2, 1, 4)}), "log of a ratio"),
        (
            lambda: bsv.AFT(PLAIN, DATA, family="logistic", priors={"z": ratio(2, 1, 4)}),
            "a time difference",
        ),
        (
            lambda: bsv.DiscreteHazard(
                PLAIN, DATA, cuts=CUTS, link="probit", priors={"z": ratio(2, 1, 4)}
            ),
            "a probit difference",
        ),
        (
            lambda: bsv.Cox(
                PLAIN, DATA, cuts=[5], priors={"baseline": MEDIAN, "baseline(0, 5]": dist("Normal")}
            ),
            "none of them can have another prior",
        ),
        (
            lambda: bsv.Cure(
                PLAIN,
                DATA,
                latency="piecewise",
                priors={"baseline": survival_at(99, 0.2, 0.1, 0.3)},
            ),
            "none of the uncured outlast",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
