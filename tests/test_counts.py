"""Counts: likelihoods, predictions and simulations against SciPy, and fits against R."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

import bayessurv as bsv
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from validation.published import PUBLISHED

from references import assert_published
from support import fit, inject, numbers, pointwise

MODELS = list(product(["poisson", "negbinomial"], [None, "inflated", "hurdle"]))
every_model = pytest.mark.parametrize(("family", "zeros"), MODELS)
GIVEN = {"x": 0.5, "Intercept[s=a]": 0.2, "Intercept[s=b]": 0.9, "Intercept": 0.4, "shape": 1.7}
GIVEN |= {"zero ~ x": -0.6, "zero ~ Intercept": -0.8, "sd(g)": 0.6, "var(g)": 0.5}


def counts(rows=48):
    rng = np.random.default_rng(0)
    columns = {"y": rng.poisson(1.5, rows), "x": rng.normal(size=rows), "g": np.arange(rows) % 6}
    more = {"t": rng.uniform(0.5, 2, rows), "w": rng.integers(1, 4, rows)}
    return pd.DataFrame(columns | more).assign(s=["a", "b"] * (rows // 2))


def build(formula, data, family, zeros, **options):
    zero = "~ x" if zeros else "~ 1"
    return bsv.Count(formula, data, family=family, zeros=zeros, zero=zero, exposure="t", **options)


def given(model, draws=1):
    return {
        p.name: np.array([[GIVEN[label]] * draws for label in p.labels])
        for p in model._spec.parameters
    }


def log_pmf(y, mean, x, family, zeros):
    plain = stats.poisson(mean) if family == "poisson" else stats.nbinom(1.7, 1.7 / (1.7 + mean))
    own, odds = plain.logpmf(y), -0.8 - 0.6 * x
    if zeros == "hurdle":
        positive = own - np.log(-np.expm1(plain.logpmf(0))) + log_expit(-odds)
        return np.where(y == 0, log_expit(odds), positive)
    if zeros == "inflated":
        own = own + log_expit(-odds)
        return np.where(y == 0, np.logaddexp(own, log_expit(odds)), own)
    return own


def frailty_grid(family):
    """Multipliers of the rate, and the logs of their weights."""
    u = np.linspace(-14, 5, 600)
    density = stats.norm(0, 0.6) if family == "lognormal" else stats.loggamma(2, np.log(0.5))
    return np.exp(u), density.logpdf(u) + np.log(u[1] - u[0])


@every_model
def test_biochemists_match_r(family, zeros):
    _, found = assert_published(published := PUBLISHED[f"{family} {zeros}" if zeros else family])
    if (family, zeros) == ("negbinomial", None):
        assert found.estimates["shape"] == pytest.approx(published.others["shape"], rel=1e-4)


@every_model
def test_likelihoods_match_scipy_far_into_the_tails(family, zeros):
    data = counts()
    data.loc[:5, "y"], data.loc[:5, "t"] = [0, 1, 5000, 0, 3, 10**6], [1e4, 1e4, 1, 1e-6, 1e-6, 1e6]
    model = build("y ~ x + strata(s)", data, family, zeros, weights="w")
    mean = data.t * np.exp(0.5 * data.x + np.where(data.s == "a", 0.2, 0.9))
    expected = data.w * log_pmf(data.y, mean, data.x, family, zeros)
    assert_allclose(pointwise(model, given(model))[:, 0], expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("frailty", ["lognormal", "gamma"])
@every_model
def test_frailty_likelihoods_and_marginal_predictions_match_quadrature(family, zeros, frailty):
    data, (z, log_weights) = counts(), frailty_grid(frailty)
    model = build("y ~ x + (1 | g)", data, family, zeros, frailty_family=frailty)
    y, x, t = (data[[name]].to_numpy() for name in "yxt")
    rows = log_pmf(y, t * np.exp(0.4 + 0.5 * x) * z, x, family, zeros)
    clusters = logsumexp(pd.DataFrame(rows).groupby(data.g).sum() + log_weights, axis=1)
    found = IntegratedLikelihood.of(model._likelihood).total(given(model))
    assert found.item() == pytest.approx(clusters.sum(), abs=1e-4)
    pmf = np.exp(log_pmf(np.arange(300)[:, None], 2 * np.exp(0.4) * z, 0, family, zeros))
    assert_predicts(model, pmf @ np.exp(log_weights))


@every_model
def test_predictions_and_simulations_follow_the_pmf(family, zeros):
    pmf = np.exp(log_pmf(np.arange(300), 2 * np.exp(0.4), 0, family, zeros))
    assert_predicts(build("y ~ x", counts(), family, zeros), pmf)


def assert_predicts(model, pmf, draws=4000):
    values = given(model, draws)
    values |= {frailty.key: np.zeros((6, draws)) for frailty in model._spec.frailties}
    row = inject(model, values).predict(pd.DataFrame({"x": [0], "t": [2]}))
    assert_allclose(numbers(row.expected_count()), pmf @ np.arange(len(pmf)), rtol=1e-3)
    assert_allclose(numbers(row.probability()), 1 - pmf[0], rtol=1e-3)
    seen = np.bincount(numbers(row.simulate(random_seed=1)).astype(int).clip(max=8))
    assert stats.chisquare(seen, draws * np.append(pmf[:8], 1 - pmf[:8].sum())).pvalue > 1e-4


def test_poisson_on_split_follow_up_has_the_maximum_of_piecewise_cox(rossi):
    cuts = [0, 13, 26, 39, 52]
    pieces = [
        rossi[rossi.week > start].assign(
            start=start,
            t=rossi.week.clip(upper=start + 13) - start,
            y=rossi.arrest * (rossi.week <= start + 13),
        )
        for start in cuts[:-1]
    ]
    rows = pd.concat(pieces, ignore_index=True)
    poisson = bsv.Count("y ~ fin + age + strata(start)", rows, exposure="t").mle()
    cox = bsv.Cox("Surv(week, arrest) ~ fin + age", rossi, cuts=cuts).mle()
    assert_allclose(poisson.summary(), cox.summary(), rtol=1e-4)
    assert poisson.log_likelihood == pytest.approx(cox.log_likelihood + rows.y @ np.log(rows.t))


@pytest.fixture(scope="module")
def overdispersed():
    data, rng = counts(600), np.random.default_rng(1)
    data["y"] = rng.poisson(data.t * np.exp(1 + 0.5 * data.x) * rng.gamma(1, 1, 600))
    families = "poisson", "negbinomial"
    return data, {name: fit(build("y ~ x", data, name, None), draws=500) for name in families}


def test_the_rootogram_flags_only_the_wrong_model(overdispersed):
    data, fits = overdispersed
    wrong, right = (found.check.rootogram().summary() for found in fits.values())
    assert wrong.observed[0] == (data.y == 0).sum() > wrong.upper[0]
    assert right.observed.between(right.lower, right.upper).mean() > 0.85
    assert_allclose([right.observed.sum(), right["mean"].sum()], len(data))
    bars = fits["negbinomial"].check.rootogram().plot().patches
    assert_allclose([bar.get_height() ** 2 for bar in bars], right.observed)


def test_loo_is_near_the_aic_and_picks_the_right_model(overdispersed):
    data, fits = overdispersed
    aic = build("y ~ x", data, "negbinomial", None).mle().aic
    assert fits["negbinomial"].loo().elpd == pytest.approx(-aic / 2, abs=1)
    assert bsv.compare(fits).index[0] == "negbinomial"


@pytest.mark.parametrize("include_data", [False, True])
def test_a_saved_fit_predicts_the_same(tmp_path, include_data):
    data = counts()
    prior = build("y ~ x + (1 | g)", data, "negbinomial", "hurdle").sample_prior(20, random_seed=1)
    prior.save(tmp_path / "fit.nc", include_data=include_data)
    both = prior, bsv.load(tmp_path / "fit.nc")
    assert_allclose(*(numbers(f.predict(data[["x", "t"]][:3]).expected_count()) for f in both))


def test_the_pymc_model_has_the_same_likelihood():
    data = counts()
    built = build("y ~ x", data, "poisson", "inflated").build()
    outputs = [built[name] for name in ("Intercept", "beta")]
    outputs = [*built.replace_rvs_by_values(outputs), built.observedlogp]
    point = built.initial_point()
    level, slope, found = built.compile_fn(
        outputs, inputs=built.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )(point)
    plain = stats.poisson.pmf(data.y, data.t * np.exp(level + slope * data.x.to_numpy()))
    assert found == pytest.approx(np.log(expit(0) * ((data.y == 0) + plain)).sum())


def test_what_means_nothing_names_what_applies(overdispersed):
    found = overdispersed[1]["poisson"]
    with pytest.raises(ValueError, match="Ask for expected_count, probability or simulate"):
        found.predict().median()
    with pytest.raises(ValueError, match="Ask for rootogram"):
        found.check.kaplan_meier()
    with pytest.raises(ValueError, match="give no times"):
        found.predict().expected_count(3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": -1}, {}, "'y' is negative"),
        ({"y": 0.5}, {}, "'y' is not a whole number"),
        ({"y": np.inf}, {}, "'y'"),
        ({"y": 1}, {"zeros": "hurdle"}, "no zeros"),
        ({"t": 0}, {"exposure": "t"}, "'t' is not positive"),
        ({}, {"zero": "~ x"}, "needs a model for the zeros"),
        ({}, {"priors": {"shape": bsv.priors.ratio(2, 1, 4)}}, "'shape'"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(ValueError, match=message):
        bsv.Count("y ~ x", counts().assign(**change), **options)
