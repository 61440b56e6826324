"""Competing risks through the sampler, and their checks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayessurv as bsv
from validation.published import PUBLISHED

from references import assert_posterior
from support import fit, inject

MGUS2 = PUBLISHED["mgus2"].slopes


def simulated(clusters, size, correlation=0.0, sd=0.8, seed=0):
    rng = np.random.default_rng(seed)
    covariance = sd**2 * np.array([[1, correlation], [correlation, 1]])
    frailty = rng.multivariate_normal([0, 0], covariance, clusters).repeat(size, axis=0)
    x = rng.normal(size=len(frailty))
    times = rng.exponential(size=frailty.shape) / np.exp(frailty + np.outer(x, [0.7, -0.4]))
    times = np.column_stack([rng.uniform(0, 4, len(x)), times])
    cluster = np.arange(clusters).repeat(size)
    return pd.DataFrame({"t": times.min(1), "cause": times.argmin(1), "x": x, "c": cluster})


@pytest.mark.parametrize("baseline", ["piecewise", "spline"])
def test_mgus2(baseline):
    fitted = fit(PUBLISHED["mgus2"].model(baseline=baseline))
    assert_posterior(fitted, MGUS2, within=0.6)
    assert list(fitted.effects().index) == list(MGUS2)
    if baseline == "piecewise":
        table = fitted.standardize().incidence([120, 240]).summary()
        assert (abs(table["mean"] - [0.063722, 0.531818, 0.099814, 0.724028]) < table.sd).all()


@pytest.mark.parametrize("correlation", [-0.6, 0.0, 0.6])
def test_the_correlation_is_recovered(correlation):
    formula, data = "Surv(t, cause) ~ x + (1 | c)", simulated(150, 16, correlation)
    fitted = fit(bsv.CompetingRisks(formula, data, baseline="exponential"))
    table = fitted.summary()
    truth = pd.Series({"corr(c)[1, 2]": correlation, "1 ~ sd(c)": 0.8, "2 ~ x": -0.4})
    assert ((table["mean"] - truth) / table.sd).abs().max() < 3
    assert table.sd["corr(c)[1, 2]"] < 0.12
    assert not fitted.cautions
    assert not fitted.idata.sample_stats.diverging.any()
    assert "2 ~ median hazard ratio(c)" in fitted.frailty_summary().index
    assert len(fitted.frailties(effect="2")) == 150


def test_a_shared_frailty_that_one_cause_lacks_has_one_mode():
    data = simulated(60, 16)
    data["cause"] = np.where(data.cause == 1, 0, data.cause)
    other = np.random.default_rng(0).exponential(2, len(data))
    data = data.assign(cause=data.cause.where(data.t < other, 1), t=np.minimum(data.t, other))
    model = bsv.CompetingRisks(
        "Surv(t, cause) ~ x + (1 | c)", data, baseline="exponential", dependence="shared"
    )
    table = fit(model).summary()
    assert table.lower["1 ~ loading(c)"] < 0 < table.upper["1 ~ loading(c)"]
    assert table.lower["2 ~ loading(c)"] > 0.4


def test_one_frailty_for_each_subject_says_little_of_the_correlation(tmp_path):
    data = simulated(80, 1, sd=0.4)
    model = bsv.CompetingRisks("Surv(t, cause) ~ x + (1 | c)", data, baseline="exponential")
    with pytest.warns(bsv.IdentificationWarning, match=r"corr\(c\)\[1, 2\] has hardly moved"):
        fitted = fit(model, chains=2)
    fitted.save(tmp_path / "fit.nc")
    assert "hardly moved" in repr(bsv.load(tmp_path / "fit.nc"))
    assert "hardly moved" in fitted._repr_html_()


def test_the_checks_tell_the_right_causes_from_the_wrong():
    data = simulated(1, 1500, sd=0).assign(high=lambda d: d.x > 0)
    model = bsv.CompetingRisks("Surv(t, cause) ~ x", data, baseline="exponential")
    levels = {"Intercept(1)": 0, "Intercept(2)": 0}
    # With the slopes swapped, survival from all causes is the same.
    right, wrong = (
        inject(model, **levels, **{"beta(1)": a, "beta(2)": b}).check
        for a, b in ((0.7, -0.4), (-0.4, 0.7))
    )
    options = {"by": "high", "replicates": 100}
    assert right.aalen_johansen(**options).p_values.min() > 0.01
    assert wrong.aalen_johansen(**options).p_values.max() < 0.01
    assert wrong.kaplan_meier(**options).p_values.min() > 0.01
    assert right.concordance(cause=1) > 0.6 > 0.4 > wrong.concordance(cause=1)
    assert right.brier(1, cause=2).skill[0] > 0.1 > 0 > wrong.brier(1, cause=2).skill[0]
    table = right.calibration(1, cause=1).summary()
    assert_allclose(table.observed, table.predicted, atol=0.07)
    assert abs(right.residuals(cause=2).martingale("x", groups=2)["mean"]).max() < 0.06
    assert abs(wrong.residuals(cause=2).martingale("x", groups=2)["mean"]).min() > 0.15

    check = right.aalen_johansen(replicates=20)
    observed = check.summary().query("cause == 2")
    expected = bsv.aalen_johansen("Surv(t, cause) ~ 1", data).summary(observed.time[:-1])
    assert_allclose(observed.observed[:-1], expected.query("cause == 2").incidence)
    assert check.plot().get_ylabel() == "Incidence"


def test_plots_name_the_causes_as_text():
    data = simulated(1, 50).assign(cause=lambda d: d.cause.map({0: "", 1: "$a$", 2: "_b"}))
    prior = bsv.CompetingRisks("Surv(t, cause) ~ x", data, censored="").sample_prior(50, 0)
    incidence = prior.standardize({"x": [0, 1]}).incidence([0, 0.5, 1])
    assert len(incidence.plot().get_legend().get_texts()) == 4
    first, second = incidence.plot(stacked=True)
    assert [first.get_title(), second.get_title()] == ["x=0", "x=1"]
    assert r"\$a\$" in [text.get_text() for text in second.get_legend().get_texts()]
    with pytest.raises(ValueError, match="stacked= is for the incidence"):
        prior.baseline().hazard([0, 1]).plot(stacked=True)
