import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayessurv as bsv
from bayessurv.priors import dist, random_walk

from support import density, fit

ROSSI = "Surv(week, arrest) ~ fin + age + prio"


def prior_draws(model):
    return model.sample_prior(20_000, random_seed=0).idata.prior


def test_the_prior_is_centred_on_events_over_time_at_risk():
    data = pd.DataFrame({"entry": [0, 3, 4], "exit": [2, 5, 6], "event": [1, 1, 0]})
    model = bsv.Cox("Surv(entry, exit, event) ~ 1", data, baseline="exponential")
    assert f"Normal(mu={np.log(2 / 6):.4g}, sigma=2.5)" in str(model)


def test_printing_shows_every_prior_in_the_users_units(rossi):
    text = str(
        bsv.Cox(ROSSI, rossi, cuts=[20, 40], priors={"age": dist("Normal", mu=0, sigma=0.1)})
    )
    assert ROSSI in text
    assert "432 subjects, 114 events" in text
    lines = {line.split()[0]: line for line in text.splitlines()}
    assert lines["fin"].endswith("Normal(mu=0, sigma=2.5)")
    assert lines["age"].endswith("Normal(mu=0, sigma=0.1)")
    assert "random_walk(scale=1.5, df=4)" in lines["baseline(0,"]


def test_a_chosen_prior_is_on_the_summary_row_itself(rossi):
    priors = {
        "age": dist("Uniform", lower=0.1, upper=0.2),
        "Intercept": dist("Normal", mu=3, sigma=0.5),
        "shape": dist("Gamma", alpha=4, beta=2),
    }
    draws = prior_draws(bsv.AFT(ROSSI, rossi, priors=priors))
    for values, reference in [
        (draws.beta.sel(term="age"), stats.uniform(0.1, 0.1)),
        (draws.beta.sel(term="fin"), stats.norm(0, 2.5)),
        (draws.Intercept, stats.norm(3, 0.5)),
        (draws["shape"], stats.gamma(4, scale=0.5)),
    ]:
        assert stats.kstest(values.values.ravel(), reference.cdf).statistic < 0.015


@pytest.mark.parametrize("count", [10, 40])
def test_the_walk_is_as_wide_whatever_the_number_of_intervals(rossi, count):
    data = rossi.assign(week=rossi.week + np.linspace(0, 0.5, len(rossi)))
    model = bsv.Cox(ROSSI, data, cuts=count, priors={"baseline": random_walk(0.7, df=1000)})
    levels = prior_draws(model).baseline.values[0]
    assert (levels[:, -1] - levels[:, 0]).std() == pytest.approx(
        0.7 * np.sqrt(1 - 1 / count), rel=0.02
    )


def test_a_prior_on_one_level_takes_it_out_of_the_walk(rossi):
    priors = {"baseline(20, 40][fin=1]": dist("Normal", mu=-7, sigma=0.1)}
    model = bsv.Cox("Surv(week, arrest) ~ age + strata(fin)", rossi, cuts=[20, 40], priors=priors)
    levels = prior_draws(model).baseline.values[0]
    assert_allclose([levels[:, 4].mean(), levels[:, 4].std()], [-7, 0.1], atol=0.003)
    assert np.corrcoef(levels[:, 3], levels[:, 5])[0, 1] > 0.9


def test_a_prior_on_one_stratums_intercept(rossi):
    priors = {"Intercept[fin=0]": dist("Normal", mu=-5, sigma=0.01)}
    formula = "Surv(week, arrest) ~ age + strata(fin)"
    table = fit(bsv.Cox(formula, rossi, baseline="weibull", priors=priors)).summary()
    assert table["mean"]["Intercept[fin=0]"] == pytest.approx(-5, abs=0.002)
    assert table.sd["Intercept[fin=1]"] > 0.3


@pytest.mark.parametrize("unit", [1, 3e7])
def test_an_informative_prior_gives_the_precision_weighted_mean(rossi, unit):
    data = rossi.assign(prio=rossi.prio * unit)
    priors = {"prio": dist("Normal", mu=0.05 / unit, sigma=0.005 / unit)}
    row = fit(bsv.Cox(ROSSI, data, priors=priors)).summary().loc["prio"]
    assert row["mean"] * unit == pytest.approx(0.051, abs=0.0006)


def test_a_bounded_prior_holds_in_any_units(rossi):
    data = rossi.assign(age=rossi.age * 3e7)
    result = fit(bsv.AFT(ROSSI, data, priors={"age": dist("HalfNormal", sigma=10)}))
    assert result.summary()["mean"]["age"] * 3e7 == pytest.approx(0.0510, abs=0.002)


def test_the_density_integrates_the_chosen_prior_with_its_jacobian(rossi):
    model = bsv.Cox("Surv(week, arrest) ~ 1", rossi, baseline="exponential", priors={
        "Intercept": dist("Uniform", lower=-6, upper=-4)
    })  # fmt: skip
    grid = np.linspace(-30, 30, 2001)
    values, log_prior = density(model).constrain(grid[None])
    assert np.trapezoid(np.exp(log_prior), grid) == pytest.approx(1)
    assert np.trapezoid(np.exp(log_prior) * values["Intercept"][0], grid) == pytest.approx(-5)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        (lambda: {"aeg": dist("Normal")}, "no such parameter. Did you mean 'age'"),
        (lambda: {"age": 0.5}, "must be a distribution"),
        (lambda: {"age": random_walk()}, "must be a distribution"),
        (lambda: {"shape": dist("Normal", mu=1, sigma=0.1)}, "'shape' is positive"),
        (lambda: {"age": dist("Nromal")}, "Did you mean 'Normal'"),
        (lambda: {"age": dist("Poisson", mu=1)}, "no continuous"),
        (lambda: {"age": dist("Normal", sd=1)}, "Cannot make a Normal prior"),
        (lambda: {"age": dist("Normal", sigma=-1)}, "Cannot make a Normal prior"),
    ],
)
def test_bad_priors(rossi, priors, message):
    with pytest.raises(ValueError, match=message):
        bsv.AFT(ROSSI, rossi, priors=priors())


@pytest.mark.parametrize(
    ("builder", "terms", "options"),
    [
        (bsv.Cox, "age * fin", {}),
        (bsv.Cox, "I(age**2) + age", {}),
        (bsv.Cox, "age + age:fin + strata(fin)", {}),
        (bsv.AFT, "age * prio * C(wexp)", {"shape": "~ age * fin"}),
    ],
)
def test_priors_of_products_and_powers_do_not_depend_on_the_origin(rossi, builder, terms, options):
    curves = []
    for data in (rossi, rossi.assign(age=20000 + 10 * rossi.age)):
        prior = builder(f"Surv(week, arrest) ~ {terms}", data, **options).sample_prior(20, 0)
        curves.append(prior.predict(data.head(9)).survival(30).draws)
    assert_allclose(*curves, atol=1e-5)


def test_an_interaction_with_a_calendar_year_survives_the_prior(rossi):
    model = bsv.Cox("Surv(week, arrest) ~ year * fin", rossi.assign(year=1950 + rossi.age))
    estimate, se = model.mle().summary().loc["year:fin"]
    assert fit(model).summary()["mean"]["year:fin"] == pytest.approx(estimate, abs=0.3 * se)
