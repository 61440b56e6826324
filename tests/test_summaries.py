import numpy as np
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose

import bayessurv as bsv
from bayessurv.inference.diagnostics import Diagnostics

from support import fit, inject, plausible

ROSSI = "Surv(week, arrest) ~ fin + age"


def test_summary_has_equal_tailed_intervals(rossi):
    result = fit(bsv.AFT(ROSSI, rossi))
    table, draws = result.summary(0.9, threshold=0), result.idata.posterior["beta"].sel(term="fin")
    assert list(table.index) == ["fin", "age", "Intercept", "shape"]
    assert list(result.summary()) == [
        "mean",
        "sd",
        "lower",
        "upper",
        "ess_bulk",
        "ess_tail",
        "r_hat",
    ]
    expected = [
        draws.mean(),
        draws.std(ddof=1),
        *np.quantile(draws, [0.05, 0.95]),
        (draws > 0).mean(),
    ]
    assert_allclose(table.loc["fin", ["mean", "sd", "lower", "upper", "p_above"]], expected)


def test_weibull_effects_are_both_ratios_draw_by_draw(rossi):
    model = bsv.AFT(ROSSI, rossi)
    values = plausible(model, draws=50)
    result = inject(model, values)
    table = result.effects()
    assert table.effect.tolist() == 2 * ["time ratio"] + 2 * ["hazard ratio"]
    assert table["mean"]["fin"] == pytest.approx(np.exp(values["beta"][0]).mean())
    hazard_ratio = np.exp(-values["beta"][0] * values["shape"]).mean()
    assert table["mean"]["fin (hazard ratio)"] == pytest.approx(hazard_ratio)
    assert result.effects(kind="hazard ratio")["mean"]["fin"] == pytest.approx(hazard_ratio)


@pytest.mark.parametrize(
    ("builder", "options", "kinds"),
    [
        (bsv.Cox, {}, {"hazard ratio"}),
        (bsv.Cox, {"baseline": "weibull"}, {"hazard ratio", "time ratio"}),
        (bsv.AFT, {"family": "exponential"}, {"hazard ratio", "time ratio"}),
        (bsv.AFT, {"shape": "~ fin"}, {"time ratio"}),
        (bsv.AFT, {"family": "lognormal"}, {"time ratio"}),
        (bsv.AFT, {"family": "logistic"}, {"time difference"}),
    ],
)
def test_effects_are_only_those_that_the_model_implies(rossi, builder, options, kinds):
    assert set(builder(ROSSI, rossi, **options).sample_prior(10).effects().effect) == kinds


@pytest.mark.parametrize("draws", [1, 3, 50])
def test_a_trace_of_few_or_constant_draws_is_summarised_and_marked(rossi, draws):
    model = bsv.AFT(ROSSI, rossi)
    values = {name: value.repeat(draws, 1) for name, value in plausible(model, 1).items()}
    trace = xr.DataTree.from_dict({"posterior": model._spec.to_dataset(values, chains=1)})
    with pytest.warns(bsv.ConvergenceWarning):
        result = model.wrap(trace)
    assert_allclose(result.summary().lower, result.summary().upper)
    assert "NOT CONVERGED" in str(result.baseline().survival(1).summary())


def test_a_trace_of_another_model_with_the_same_names_is_refused(rossi):
    trace = bsv.Cox(ROSSI, rossi, baseline="weibull").sample_prior(10).idata
    with pytest.raises(ValueError, match="another family"):
        bsv.AFT(ROSSI, rossi).wrap(trace)


@pytest.mark.parametrize("length", [200, 201])
def test_diagnostics_are_arvizs_with_ties_and_a_stray_chain(length):
    draws = np.random.default_rng(0).standard_normal((3, 4, length)).cumsum(axis=2).round(1)
    draws[1, 0] *= 5
    expected = [
        array_stats.ess(draws, method="bulk"),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        array_stats.rhat(draws),
    ]
    np.testing.assert_allclose(Diagnostics.of(draws, "abc", 0).table.T, expected, rtol=1e-3)
