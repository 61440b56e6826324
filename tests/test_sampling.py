import tracemalloc

import numpy as np
import pandas as pd
import pytensor
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayessurv as bsv
from bayessurv.graphs import tracing
from bayessurv.inference import independence
from bayessurv.inference.diagnostics import Diagnostics

from support import density, fit

ROSSI = "Surv(week, arrest) ~ fin + age + prio"


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    failure = np.exp(0.3 * x) * rng.weibull(1.5, rows)
    return pd.DataFrame({"x": x, "time": np.minimum(failure, 2), "event": failure < 2})


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_a_skewed_posterior_matches_its_closed_form(sampler):
    data = pd.DataFrame({"time": [1.0, 2, 3, 4], "event": [1, 0, 1, 0]})
    priors = {"Intercept": bsv.priors.dist("Normal", mu=0, sigma=1e4)}
    model = bsv.Cox("Surv(time, event) ~ 1", data, baseline="exponential", priors=priors)
    rates = np.exp(fit(model, draws=10_000, sampler=sampler).idata.posterior["Intercept"].values)
    levels = np.array([0.005, 0.025, 0.5, 0.975, 0.995])
    shares = [(rates < quantile).mean() for quantile in stats.gamma(2, scale=1 / 10).ppf(levels)]
    assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / 10_000)).all()


def test_the_two_samplers_agree_on_few_events_and_separation(rossi):
    data = pd.concat([rossi[rossi.arrest == 1].head(6), rossi[rossi.arrest == 0]])
    model = bsv.Cox("Surv(week, arrest) ~ age + old", data.assign(old=data.age > 35))
    auto, nuts = (
        fit(model, draws=4000, sampler=sampler, target_accept=0.98) for sampler in ("auto", "nuts")
    )
    assert auto.idata.posterior.attrs["sampler"] == "independence Metropolis"
    assert nuts.idata.posterior.attrs["sampler"] == "NUTS"
    gaps = (auto.summary() - nuts.summary())[["mean", "sd", "lower", "upper"]]
    assert (gaps.abs().div(nuts.summary().sd, axis=0) < [0.05, 0.05, 0.15, 0.15]).all(axis=None)


def test_weights_with_a_heavy_tail_fail_the_check():
    rng = np.random.default_rng(0)
    assert independence._weights_pass(rng.normal(0, 0.5, 8000), thinning=2)
    assert not independence._weights_pass(0.9 * rng.standard_exponential(8000), thinning=2)


def test_hamiltonian_takes_over_when_the_check_fails(rossi, monkeypatch):
    monkeypatch.setattr(independence, "_weights_pass", lambda *_: False)
    assert fit(bsv.Cox(ROSSI, rossi)).idata.posterior.attrs["sampler"] == "Hamiltonian Monte Carlo"


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_same_seed_same_numbers(rossi, sampler):
    first, again, other = (
        fit(bsv.Cox(ROSSI, rossi), random_seed=seed, sampler=sampler).idata.posterior["beta"]
        for seed in (5, 5, 6)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_new_data_of_the_same_structure_build_and_compile_nothing(sampler, monkeypatch):
    fit(bsv.Cox("Surv(time, event) ~ x", simulated(300)), sampler=sampler)
    monkeypatch.setattr(tracing, "_trace", lambda *_: pytest.fail("a graph was traced"))
    monkeypatch.setattr(pytensor, "function", lambda *_, **__: pytest.fail("a graph was compiled"))
    natives = [
        vars(trace)["native"] for trace in tracing._traces.values() if "native" in vars(trace)
    ]
    before = [len(native.signatures) for native in natives]
    result = fit(
        bsv.Cox("Surv(time, event) ~ x + z", simulated(900, 1).assign(z=range(900))),
        sampler=sampler,
    )
    assert [len(native.signatures) for native in natives] == before
    assert result.summary()["mean"]["x"] == pytest.approx(-0.45, abs=0.12)


def test_memory_does_not_grow_with_intervals_or_draws():
    def peak(cuts, draws):
        data = simulated(40_000)
        tracemalloc.start()
        target = density(bsv.Cox("Surv(time, event) ~ x", data, cuts=cuts))
        target(np.zeros((target.size, draws)))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    # Rows by intervals would add 30 MB to an array, and rows by draws 118 MB.
    assert peak(cuts=100, draws=500) < peak(cuts=4, draws=130) + 12e6


def test_a_doubtful_fit_is_tried_again_then_warns_and_marks_its_tables(rossi):
    with pytest.warns(
        bsv.ConvergenceWarning, match="too few effective draws.*Raise draws="
    ) as caught:
        result = fit(bsv.AFT(ROSSI, rossi), draws=20)
    assert caught[0].filename.endswith("support.py")
    assert result.idata.posterior.attrs["attempts"] == 2
    for table in (result.summary(), result.effects()):
        assert "NOT CONVERGED" in str(table)
        assert table.attrs["warning"] == result.warning


def test_diagnostics_see_each_fault():
    draws = np.random.default_rng(0).normal(size=(1, 4, 1000))
    assert Diagnostics.of(draws * 1e-20, ["a"], divergences=0).warning is None
    assert "3 draws diverged" in Diagnostics.of(draws, ["a"], divergences=3).warning
    apart = draws + np.arange(4)[:, None]
    assert "chains disagree on a" in Diagnostics.of(apart, ["a"], divergences=0).warning
    assert "chains disagree on a" in Diagnostics.of(apart.reshape(1, 1, -1), ["a"], 0).warning


def test_the_progress_bar_can_be_turned_off(rossi, capsys):
    fit(bsv.AFT(ROSSI, rossi), progressbar=True)
    assert "100%" in capsys.readouterr().err
    fit(bsv.AFT(ROSSI, rossi))
    assert capsys.readouterr() == ("", "")


def test_likelihood_ratio_and_aic(rossi):
    narrow, wide = (bsv.AFT(ROSSI, rossi, family=name).mle() for name in ("exponential", "weibull"))
    statistic = 2 * (688.3759 - 682.0413)
    assert_allclose(wide.lr_test(narrow), [statistic, 1, stats.chi2.sf(statistic, 1)], rtol=1e-3)
    assert wide.aic == pytest.approx(2 * 682.0413 + 10, abs=0.01)
    with pytest.raises(ValueError, match="not of the same data"):
        wide.lr_test(bsv.AFT(ROSSI, rossi.head(400), family="exponential").mle())


def test_a_maximum_that_does_not_exist_is_reported_as_missing(rossi):
    data = rossi.assign(safe=(rossi.arrest == 0) & (rossi.age > 35))
    with pytest.warns(bsv.ConvergenceWarning, match="no maximum in safe,"):
        table = bsv.AFT(f"{ROSSI} + safe", data).mle().summary()
    assert table.loc["safe"].isna().all()
    assert_allclose(table.drop("safe"), bsv.AFT(ROSSI, data[~data.safe]).mle().summary(), rtol=1e-3)
