"""The built model is a real PyMC model, with the same density as the tuned path."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayessurv as bsv
from bayessurv.priors import dist

from support import BUILDERS, ON_TIME, density, fit, mixed_outcomes, split_follow_up

ROSSI = "Surv(week, arrest) ~ fin + age"


def sample(model):
    return pm.sample(model=model, chains=4, cores=2, random_seed=1, progressbar=False, quiet=True)


@pytest.mark.parametrize("name", BUILDERS)
def test_both_routes_have_one_log_density(name):
    data = mixed_outcomes(entry=False) if name in ON_TIME else split_follow_up(mixed_outcomes())
    model = BUILDERS[name](
        "Interval(lower, upper, entry=entry) ~ x + z + strata(g) + offset(o)",
        data,
        weights="w",
        id="id",
        priors={"x": dist("Gamma", alpha=2, beta=3)},
    )
    built, target = model.build(), density(model)
    position = np.random.default_rng(0).normal(0, 0.1, target.size)
    ends = np.cumsum([variable.size.eval(mode="FAST_COMPILE") for variable in built.free_RVs])
    point = dict(
        zip((v.name for v in built.value_vars), np.split(position, ends[:-1]), strict=True)
    )
    assert built.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(
        target(position[:, None])[0]
    )


def test_a_user_extends_the_model_samples_it_and_wraps_the_trace(rossi):
    # The default baseline is far slower to compile.
    cox = partial(bsv.Cox, data=rossi, baseline="weibull")
    model = cox(ROSSI)
    with model.build() as built:
        effect = built["beta"][0]
        pm.Deterministic("percent", 100 * pm.math.expm1(effect))
        pm.Normal("earlier_trial", effect, 0.05, observed=0.2)
    trace = sample(built)
    pm.compute_log_likelihood(trace, model=built, progressbar=False)
    assert trace.log_likelihood["outcome"].sizes == {"chain": 4, "draw": 1000, "subject": 432}

    wrapped = model.wrap(trace)
    same = fit(cox(ROSSI, priors={"fin": dist("Normal", mu=0.2, sigma=0.05)})).summary()
    assert ((wrapped.summary()["mean"] - same["mean"]).abs() < 0.12 * same.sd).all()
    assert "percent" in wrapped.idata.posterior
    assert wrapped.predict(rossi.head(2)).survival(26).draws.shape == (4, 1000, 2, 1)
    with pytest.raises(ValueError, match="The trace has no 'beta'"):
        cox(f"{ROSSI} + prio").wrap(trace)


def test_an_extra_term_is_in_the_prediction_or_the_prediction_is_refused(rossi):
    model = bsv.AFT(ROSSI, rossi)
    built = model.build(extra=lambda rows: pm.Normal("b", 0, 1) * (rows.prio.to_numpy() - 3))
    wrapped = model.wrap(sample(built))
    reference = fit(bsv.AFT(f"{ROSSI} + prio", rossi))
    curves = [result.predict().survival(40).summary()["mean"] for result in (wrapped, reference)]
    assert_allclose(*curves, atol=0.01)
    with pytest.raises(bsv.DataError, match="extra term"):
        wrapped.predict(rossi.head())


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_pymc_can_draw_event_times_from_the_built_model(rossi):
    priors = {"Intercept": dist("Normal", mu=np.log(5), sigma=1e-6)}
    model = bsv.AFT(
        "Surv(a, week, arrest) ~ 1", rossi.assign(a=0.5), family="exponential", priors=priors
    )
    trace = pm.sample_prior_predictive(50, model=model.build(), random_seed=1)
    with pytest.raises(ValueError, match="another family"):
        bsv.Cox("Surv(week, arrest) ~ 1", rossi, baseline="exponential").wrap(trace)
    assert trace.prior_predictive["outcome"].mean() == pytest.approx(5.5, abs=0.15)
    assert model.wrap(trace).summary()["mean"].item() == pytest.approx(np.log(5), abs=1e-4)
