"""Leave-one-out cross-validation, against ArviZ on a dense array, and what cannot be compared."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import logsumexp

import bayessurv as bsv
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.posterior.importance import leave_out

from support import fit, pointwise

FORMULA = "Surv(t, d) ~ x"


def cohort(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=rows), rng.integers(0, rows // 3, rows)
    t = rng.weibull(2, rows) * np.exp(-0.4 * x + rng.normal(0, 0.2, rows)[g])
    columns = {"t": np.minimum(t, 1.5), "d": t < 1.5, "x": x, "g": g, "w": rng.integers(0, 4, rows)}
    return pd.DataFrame(columns).assign(id=rng.permutation(rows))


DATA = cohort()


@pytest.fixture(scope="module")
def weibull():
    return fit(bsv.AFT(FORMULA, DATA))


def assert_matches_arviz(found, fitted, dense):
    posterior = fitted.idata["posterior"].to_dataset()
    terms = dense.T.reshape(posterior.sizes["chain"], -1, len(dense))
    likelihood = xr.Dataset({"y": (("chain", "draw", "unit"), terms)})
    tree = xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": likelihood})
    expected = az.loo(tree, pointwise=True)
    assert type(found) is type(expected)
    for name in ("elpd", "se", "p", "elpd_i", "pareto_k", "n_data_points", "good_k"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, atol=1e-6)


def test_equals_arviz_by_subject(weibull):
    dense = pointwise(bsv.AFT(FORMULA, DATA), weibull._posterior.values)
    assert_matches_arviz(weibull.loo(), weibull, dense)


def test_equals_arviz_by_clusters_that_span_runs():
    data = cohort(9000).assign(g=lambda frame: frame.g % 60)
    model = bsv.AFT(FORMULA, data)
    fitted = fit(model, draws=500, chains=2)
    assert len(model._likelihood.parts) > 2
    dense = pd.DataFrame(pointwise(model, fitted._posterior.values)).groupby(data.g, sort=False)
    found = fitted.loo("g")
    assert_matches_arviz(found, fitted, dense.sum().to_numpy())
    assert list(found.elpd_i.cluster) == list(data.g.unique())


def test_weights_equal_repeated_rows(weibull):
    repeated = DATA.loc[DATA.index.repeat(DATA.w)]
    weighted = fit(bsv.AFT(FORMULA, DATA, weights="w"))
    same_draws = bsv.AFT(FORMULA, repeated).wrap(weighted.idata)
    one, other = weighted.loo(), same_draws.loo()
    np.testing.assert_allclose([one.elpd, one.se, one.p], [other.elpd, other.se, other.p])
    table = bsv.compare({"weighted": weighted, "repeated": same_draws})
    np.testing.assert_allclose(table.elpd_diff, 0, atol=1e-8)


def test_a_subjects_own_frailty_is_integrated_out():
    model = bsv.Cox(f"{FORMULA} + (1 | id)", DATA, baseline="exponential", frailty_family="gamma")
    fitted = fit(model)
    runs = IntegratedLikelihood(model._likelihood).by_unit(fitted._posterior.parameters)
    dense = np.concatenate([terms for _, terms in runs])[DATA.id]
    found = fitted.loo()
    np.testing.assert_allclose(found.elpd_i, fitted.loo("id").elpd_i)
    lppd = np.log(np.exp(dense).mean(axis=1))
    np.testing.assert_allclose(found.elpd_i + found.p_loo_i, lppd)


@pytest.mark.filterwarnings("ignore:Cross-validation is unreliable")  # it can be, by subject
def test_a_shared_frailty_is_conditioned_on_or_left_out_whole():
    model = bsv.Cox(f"{FORMULA} + (1 | g)", DATA, baseline="weibull", frailty_family="gamma")
    fitted = fit(model)
    assert fitted.loo("g").n_data_points == DATA.g.nunique()
    dense, found = pointwise(model, fitted._posterior.with_effects()), fitted.loo()
    np.testing.assert_allclose(found.elpd_i + found.p_loo_i, np.log(np.exp(dense).mean(axis=1)))


def test_the_right_family_wins(weibull):
    wrong = fit(bsv.AFT(FORMULA, DATA, family="exponential"))
    table = bsv.compare({"exponential": wrong, "weibull": weibull})
    expected = az.compare({"exponential": wrong.loo(), "weibull": weibull.loo()}, round_to="none")
    assert list(table.index) == ["weibull", "exponential"]
    assert -table.elpd_diff.iloc[1] > 2 * table.dse.iloc[1]
    columns = ["elpd", "se", "p", "elpd_diff", "dse", "weight"]
    np.testing.assert_allclose(table[columns], expected[columns], atol=1e-6)


def test_split_follow_up_is_comparable(weibull):
    halves = [DATA.assign(s=0, t=DATA.t / 2, d=False), DATA.assign(s=DATA.t / 2)]
    split = bsv.AFT("Surv(s, t, d) ~ x", pd.concat(halves), id="id").wrap(weibull.idata)
    table = bsv.compare({"whole": weibull, "split": split})
    np.testing.assert_allclose(table.elpd_diff, 0, atol=1e-7)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA[1:], "120 units"),
        (DATA[::-1], "different orders"),
        (DATA[::-1].reset_index(drop=True), "outcomes of"),
        (DATA.assign(t=DATA.t * 12), "units of time"),
        (DATA.assign(d=DATA.d ^ (DATA.index == 7)), "outcomes of 7 differ"),
    ],
)
def test_other_data_are_refused(weibull, data, message):
    with pytest.raises(bsv.DataError, match=message):
        bsv.compare({"a": weibull, "b": bsv.AFT(FORMULA, data).wrap(weibull.idata)})


def test_other_likelihoods_are_refused(weibull):
    a, b = (fit(bsv.DiscreteHazard(FORMULA, DATA, cuts=[0, c, 1.5])) for c in (0.5, 1))
    with pytest.raises(bsv.DataError, match="continuous time"):
        bsv.compare({"a": a, "weibull": weibull})
    with pytest.raises(bsv.DataError, match="cuts differ"):
        bsv.compare({"a": a, "b": b})


def test_bad_requests(weibull):
    model = bsv.AFT(FORMULA, DATA)
    with pytest.raises(ValueError, match="prior draws"):
        model.sample_prior().loo()
    with pytest.raises(ValueError, match="not a Fit"):
        bsv.compare({"a": weibull, "b": model})
    with pytest.raises(ValueError, match="two or more"):
        bsv.compare({"a": weibull})
    with pytest.raises(bsv.DataError, match="'w' is not a whole number"):
        bsv.AFT(FORMULA, DATA.assign(w=0.5), weights="w").wrap(weibull.idata).loo()


@pytest.mark.parametrize(("draws", "efficiency"), [(4000, 0.7), (100, 1.0)])
def test_smoothing_gives_arvizs_numbers_for_light_and_heavy_tails(draws, efficiency):
    rng = np.random.default_rng(0)
    terms = -np.geomspace(1e-4, 8, 12)[:, None] * rng.exponential(size=(12, draws)) - 500
    terms[:, 1::7] = terms[:, ::7][:, : terms[:, 1::7].shape[1]]  # as after a rejected step
    log_weights, k = array_stats.psislw(terms, r_eff=efficiency)
    elpd = logsumexp(log_weights + terms, axis=1)
    expected = elpd, logsumexp(terms, axis=1, b=1 / draws) - elpd, k
    np.testing.assert_allclose(leave_out(terms, efficiency), expected, rtol=1e-7, atol=1e-9)
