import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayessurv as bsv
from bayessurv.inference import sampling
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from validation.published import PUBLISHED

from references import assert_maximum, assert_posterior, assert_published
from support import fit, inject

STATA = {"cuts": [0, 1, 6, 12, 24, 61], "censored_period": "survived"}
GUATEMALA = "Surv(time, death) ~ sex + mage"


def xtcloglog(data):
    return bsv.DiscreteHazard(f"{GUATEMALA} + (1 | momid)", data, **STATA)


def simulate(sizes, sd, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, u = rng.normal(size=len(g)), sd * rng.normal(size=len(sizes))
    return pd.DataFrame({"g": g, "x": x, "eta": 0.5 * x + u[g]}), u


def with_times(data, seed=1):
    rng = np.random.default_rng(seed)
    failure, censoring = rng.exponential(np.exp(-data.eta)), rng.uniform(0, 4, len(data))
    return data.assign(time=np.minimum(failure, censoring), event=failure < censoring)


def exponential(terms, data, **options):
    return bsv.Cox(f"Surv(time, event) ~ x + {terms}", data, baseline="exponential", **options)


def assert_recovers(result, truth):
    table = result.summary()
    for label, value in truth.items():
        assert abs(table["mean"][label] - value) < 3.5 * table.sd[label], label


@pytest.mark.usefixtures("dataset")
def test_stata_xtcloglog():
    model, _ = assert_published(published := PUBLISHED["xtcloglog"])
    integrated = fit(model)
    assert_posterior(integrated, published.slopes, published.others)
    assert integrated.idata.posterior.attrs["frailty"] == "integrated out"
    evidence = integrated.frailty_evidence()
    assert evidence.likelihood_ratio == pytest.approx(8.99, abs=0.005)
    assert evidence.p_value == pytest.approx(stats.chi2.sf(8.99, 1) / 2, rel=0.01)
    at_stata = inject(model, beta=0, baseline=0, **{"sd(momid)": 0.5340022}).frailty_summary()
    assert_allclose(at_stata["mean"], [0.1477433, np.exp(0.9538726 * 0.5340022)], rtol=1e-6)


def test_integrated_and_sampled_effects_give_one_posterior(dataset, monkeypatch):
    monkeypatch.setattr(sampling, "_CHEAP_QUADRATURE", 0)
    data = dataset("guatemala")
    model = xtcloglog(data[data.momid.isin(data.momid.unique()[:150])])
    integrated, sampled = fit(model, draws=2500), fit(model, draws=2000, sampler="hmc")
    assert integrated.idata.posterior.attrs["frailty"] == "integrated out"
    assert sampled.idata.posterior.attrs["frailty"] == "sampled"
    ours, theirs = (result.idata.posterior["sd(momid)"].values for result in (integrated, sampled))
    levels = np.array([0.01, 0.025, 0.5, 0.975, 0.99])
    shares = np.array([(ours < quantile).mean() for quantile in np.quantile(theirs, levels)])
    ess = sum(1 / result.summary().ess_tail["sd(momid)"] for result in (integrated, sampled)) ** -1
    assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / ess)).all()
    drawn, kept = (result.frailties().summary() for result in (integrated, sampled))
    gaps = (
        drawn[["mean", "sd", "lower", "upper"]] - kept[["mean", "sd", "lower", "upper"]]
    ).to_numpy()
    assert (np.abs(gaps / kept[["sd"]].to_numpy()).mean(axis=0) < [0.02, 0.02, 0.05, 0.05]).all()


def test_rodriguez_gamma_frailty(dataset):
    script = runpy.run_path(str(Path(__file__).parents[1] / "models/gamma_frailty.py"))
    ratios = {"pdead": np.log(0.9272842), "p0014": np.log(1.7738)}
    assert_maximum(script["maximum"], {"var(momid)": (0.214228, 0.13547), **ratios})
    slopes = {
        label: (value, script["maximum"].summary().se[label]) for label, value in ratios.items()
    }
    assert_posterior(script["fit"], slopes, {"var(momid)": 0.214228})


@pytest.mark.parametrize("sd", [0, 3])
@pytest.mark.parametrize(
    "sizes",
    [[2000] * 5, [2] * 600, [1] * 300 + [10] * 30 + [3000]],
    ids=["few", "pairs", "uneven"],
)
def test_hard_designs_converge_and_recover_the_truth(sizes, sd):
    data, effects = simulate(sizes, sd)
    model = exponential("(1 | g)", with_times(data))
    result = fit(model)
    assert_recovers(result, {"x": 0.5, "Intercept": 0, "sd(g)": sd})
    # Drawing every cluster's effect costs more than the fit, and a few draws show enough.
    with warnings.catch_warnings(action="ignore", category=bsv.ConvergenceWarning):
        thinned = model.wrap(result.idata.isel(draw=slice(None, None, 10)))
        largest = thinned.frailties().summary().iloc[-1]
    assert abs(largest["mean"] - effects[-1]) < 3.5 * largest.sd


def on_a_grid(sd):
    """A model, the upper edges of cells of its sd, and masses that sum to the Bayes factor."""
    data = with_times(simulate([20] * 8, sd)[0])
    priors = {"Intercept": bsv.priors.dist("Normal"), "sd(g)": bsv.priors.dist("HalfNormal")}
    model = bsv.Cox("Surv(time, event) ~ (1 | g)", data, baseline="exponential", priors=priors)
    levels, sds = np.linspace(-2.5, 2.5, 101), np.append(1e-9, np.arange(0.01, 3, 0.02))
    grid = {"Intercept": np.tile(levels, len(sds))[None], "sd(g)": sds.repeat(len(levels))[None]}
    joint = IntegratedLikelihood(model._likelihood).total(grid).reshape(len(sds), -1)
    by_sd = logsumexp(joint + stats.norm.logpdf(levels), axis=1)
    masses = np.exp(by_sd[1:] - by_sd[0]) * stats.halfnorm.pdf(sds[1:]) * 0.02
    return model, sds[1:] + 0.01, masses


def test_the_sd_and_the_bayes_factor_match_a_grid():
    model, edges, masses = on_a_grid(0.4)
    result = fit(model, draws=5000)
    assert result.frailty_evidence().bayes_factor == pytest.approx(masses.sum(), rel=0.03)
    draws = result.idata.posterior["sd(g)"].values.ravel()
    assert_allclose(
        [(draws < sd).mean() for sd in edges], masses.cumsum() / masses.sum(), atol=0.015
    )


@pytest.mark.parametrize("frailty", ["integrated out", "sampled"])
def test_hamiltonian_draws_of_an_sd_near_zero_match_a_grid_in_the_tails(frailty, monkeypatch):
    if frailty == "sampled":
        monkeypatch.setattr(sampling, "_CHEAP_QUADRATURE", 0)
    model, edges, masses = on_a_grid(0)
    result = fit(model, draws=3000, sampler="hmc")
    assert result.idata.posterior.attrs["frailty"] == frailty
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    quantiles = np.interp(levels, np.append(0, masses.cumsum() / masses.sum()), np.append(0, edges))
    shares = (result.idata.posterior["sd(g)"].values.reshape(-1, 1) < quantiles).mean(axis=0)
    ess = result.summary().ess_tail["sd(g)"]
    assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / ess)).all()


def test_a_maximum_at_no_frailty():
    data = pd.DataFrame({"g": np.arange(60) // 3, "time": np.tile([1.0, 2, 3], 20), "event": 1})
    frail, plain = (
        bsv.Cox(f"Surv(time, event) ~ {terms}", data, baseline="exponential").mle()
        for terms in ("(1 | g)", "1")
    )
    assert frail.estimates["sd(g)"] == 0
    assert frail.lr_test(plain) == (0, 1, 1)


def test_nested_groups_with_a_correlated_slope():
    data, effects = simulate([120] * 25, 0.7)
    rng = np.random.default_rng(2)
    slopes = 0.6 * effects / 0.7 * 0.5 + 0.8 * rng.normal(0, 0.5, 25)
    data["h"] = rng.integers(0, 6, len(data))
    data["eta"] += slopes[data.g] * data.x + rng.normal(0, 0.4, (25, 6))[data.g, data.h]
    model = exponential("(1 + x | g) + (1 | g:h)", with_times(data))
    result = fit(model)
    truth = {"sd(g)[Intercept]": 0.7, "sd(g)[x]": 0.5, "corr(g)[Intercept, x]": 0.6, "sd(g:h)": 0.4}
    assert_recovers(result, {"x": 0.5, **truth})
    assert np.corrcoef(result.frailties("g", "x").summary()["mean"], slopes)[0, 1] > 0.9
    with pytest.raises(bsv.FormulaError, match="single"):
        model.mle()


def test_late_entry_of_lone_subjects_is_unbiased():
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=20_000), rng.uniform(0, 2, 20_000)
    failure = rng.exponential(np.exp(-x) / rng.gamma(1, 1, 20_000))
    data = pd.DataFrame({"x": x, "entry": entry, "exit": failure.clip(max=6), "event": failure < 6})
    data = data[failure > entry].reset_index()
    formula = "Surv(entry, exit, event) ~ x + (1 | index)"
    table = bsv.Cox(formula, data, baseline="exponential", frailty_family="gamma").mle().summary()
    assert ((table.estimate - [1, 0, 1]).abs() < 3.5 * table.se).all()


def test_a_built_frailty_model_samples_in_pymc_and_wraps():
    model = exponential("(1 | g)", with_times(simulate([15] * 30, 0.7)[0]))
    trace = pm.sample(
        model=model.build(), chains=4, cores=2, random_seed=1, progressbar=False, quiet=True
    )
    wrapped, tuned = model.wrap(trace), fit(model)
    for table in (lambda result: result.summary(), lambda result: result.frailties().summary()):
        assert (
            (table(wrapped)["mean"] - table(tuned)["mean"]).abs() < 0.15 * table(tuned).sd
        ).all()


def test_robust_sds_match_the_sandwich_when_clustering_is_ignored():
    data = with_times(simulate([20] * 200, 0.8)[0]).assign(x=lambda d: d.g % 2)
    result = fit(bsv.Cox("Surv(time, event) ~ x", data, baseline="exponential"))
    table = result.summary(cluster="g")
    design = np.column_stack([data.x, np.ones(len(data))])
    expected = data.time.to_numpy() * np.exp(design @ table["mean"])
    scores = (
        pd.DataFrame(design * (data.event - expected).to_numpy()[:, None]).groupby(data.g).sum()
    )
    bread = np.linalg.inv(design.T * expected @ design)
    assert_allclose(
        table.robust_sd, np.sqrt(np.diag(bread @ (scores.T @ scores) @ bread)), rtol=0.1
    )
    assert (table.robust_sd > 2 * table.sd).all()
