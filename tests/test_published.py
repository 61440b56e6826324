"""Values from R (survival, flexsurv) and from Zelig's manual, as (estimate, standard error)."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import bayessurv as bsv
from validation.published import PUBLISHED

from references import assert_posterior, assert_published
from support import fit


@pytest.mark.parametrize("name", [name for name in PUBLISHED if name.startswith("rossi ")])
def test_parametric_models_of_rossi(name):
    model, _ = assert_published(published := PUBLISHED[name])
    assert_posterior(fit(model), published.slopes, published.others)


@pytest.mark.usefixtures("dataset")
@pytest.mark.parametrize("family", ["weibull", "lognormal", "exponential"])
def test_cabinets(family):
    model, maximum = assert_published(published := PUBLISHED[f"cabinets {family}"])
    errors = maximum.summary().se
    slopes = {k: (np.ravel(v)[0], errors[k]) for k, v in published.slopes.items()}
    assert_posterior(fit(model), slopes, published.others)


def test_interval_censored_breast_cosmesis():
    model, _ = assert_published(published := PUBLISHED["bcdeter"])
    assert_posterior(fit(model), published.slopes, published.others)


FLEXIBLE = [{}, {"cuts": 5}, {"cuts": 40}, {"baseline": "spline"}]


@pytest.mark.parametrize("options", FLEXIBLE, ids=str)
def test_flexible_baselines_agree_with_the_partial_likelihood_on_rossi(rossi, options):
    efron = PUBLISHED["efron"].slopes
    model = bsv.Cox(f"Surv(week, arrest) ~ {' + '.join(efron)}", rossi, **options)
    assert_posterior(fit(model), efron, within=0.6)


@pytest.mark.parametrize("options", FLEXIBLE, ids=str)
def test_flexible_baselines_follow_the_steep_early_hazard_of_heart(heart, options):
    efron = PUBLISHED["heart"].slopes
    model = bsv.Cox(f"Surv(start, stop, event) ~ {' + '.join(efron)}", heart, id="id", **options)
    assert_posterior(fit(model), efron, within=0.6)


@pytest.mark.parametrize("baseline", ["piecewise", "spline"])
@pytest.mark.parametrize(("shape", "effect"), [(0.5, 1), (3, 1), (1.4, 2)])
@pytest.mark.filterwarnings("ignore:The likelihood has no maximum in baseline")
def test_default_cuts_track_the_partial_likelihood_for_strong_effects(baseline, shape, effect):
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    time = rng.weibull(shape, 5000) * np.exp(-effect * x / shape)
    latest_first = x[np.argsort(-time)]
    partial = minimize_scalar(
        lambda b: (np.logaddexp.accumulate(b * latest_first) - b * latest_first).sum()
    )
    model = bsv.Cox("Surv(time) ~ x", pd.DataFrame({"time": time, "x": x}), baseline=baseline)
    estimate, se = model.mle().summary().loc["x"]
    assert abs(estimate - partial.x) < 0.6 * se
