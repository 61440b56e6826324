"""Predictions on injected draws, against values worked out by hand or by SciPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import quad

import bayessurv as bsv

from support import BUILDERS, inject, numbers, plausible

DATA = pd.DataFrame(
    {
        "start": 0,
        "stop": [2.0, 4, 6, 10],
        "event": [1, 1, 0, 1],
        "x": [0, 1, 0, 1],
        "c": [1, 1, 2, 2],
    }
)
ZERO = pd.DataFrame({"x": [0]})


def exact(name, groups="", options=None, **parameters):
    model = BUILDERS[name](f"Surv(start, stop, event) ~ x {groups}", DATA, **(options or {}))
    return inject(model, **{"beta": 0, "Intercept": 0} | parameters)


def gamma_frailty(name="cox-exponential", variance=1.0, **parameters):
    return exact(
        name, "+ (1 | c)", {"frailty_family": "gamma"}, **{"var(c)": variance}, **parameters
    )


def test_conditional_survival_on_either_clock():
    result = exact("aft-weibull", shape=2)
    assert_allclose(
        numbers(result.predict(ZERO, given=1).survival([0.5, 1, 1.5])), [1, 1, 0.2865], atol=1e-4
    )
    ahead = result.predict(pd.DataFrame({"x": 0, "tenure": [1, 30]}), given="tenure", clock="ahead")
    assert_allclose(numbers(ahead.survival(0.5)), np.exp([-1.25, -30.25]))
    assert_allclose(numbers(ahead.median()), np.sqrt(np.array([1, 900]) + np.log(2)) - [1, 30])
    assert ahead.survival(0.5).summary().extrapolated.tolist() == [False, True]


def test_a_row_is_predicted_the_same_alone_and_among_others():
    result = exact("aft-weibull", shape=2, beta=0.4)
    rows = pd.DataFrame({"x": [1, 0, 3]}, index=[7, 7, 2])
    table = result.predict(rows).survival([0.5, 1, 2]).summary()
    assert table.row.tolist() == [7] * 6 + [2] * 3
    alone = [numbers(result.predict(rows.iloc[[i]]).survival([0.5, 1, 2])) for i in range(3)]
    assert_allclose(table["mean"], np.ravel(alone))


def test_paths():
    path = pd.DataFrame({"id": [5, 2, 5], "start": [1, 0, 0], "stop": [2, 1, 1], "x": [1, 0, 0]})
    along = exact("cox-exponential", beta=np.log(0.5)).predict(path, id="id")
    assert along.survival(3).summary().row.tolist() == [5, 2]
    assert_allclose(numbers(along.survival(3)), [0.1353, np.exp(-3)], atol=1e-4)
    assert_allclose(numbers(along.hazard([0, 1, 1.5]))[0], [1, 1, 0.5])
    assert_allclose(numbers(along.mean()), [1 + np.exp(-1), 1])
    accelerated = exact("aft-weibull", shape=2, beta=-np.log(2)).predict(path, id="id")
    assert_allclose(numbers(accelerated.cumulative_hazard([1, 2, 3])), [[1, 9, 25], [1, 4, 9]])


def test_standardising_mixes_survival_and_not_hazards():
    result = exact("cox-exponential", beta=np.log(3))
    everyone = result.standardize()
    table = everyone.survival(1).summary()
    assert_allclose(table[["mean", "lower", "upper"]], 0.2088, atol=1e-4)
    assert numbers(everyone.hazard(1)) == pytest.approx(1.2384, abs=1e-4)
    assert numbers(everyone.hazard(2000)) == pytest.approx(1)
    assert numbers(everyone.mean()) == pytest.approx(2 / 3)
    scenarios = result.standardize({"x": [0, 1]})
    assert_allclose(numbers(scenarios.hazard([1, 2]).contrast("ratio")), [[1, 1], [3, 3]])
    difference = scenarios.rmst(1).contrast().summary()
    assert difference.x.tolist() == [0, 1]
    assert_allclose(difference["mean"], [0, (1 - np.exp(-3)) / 3 - 0.632121], atol=1e-6)
    assert scenarios.rmst(1).contrast(reference="x=1").prob(above=0.3).prob.tolist() == [1, 0]


def test_standardising_counts_subjects_by_their_weights_and_not_their_rows():
    data = pd.DataFrame(
        {
            "id": [1, 1, 2],
            "a": [0, 1, 0],
            "b": [1, 2, 2],
            "e": [0, 1, 1],
            "x": [0, 0, 1],
            "w": [1, 1, 3],
        }
    )
    model = bsv.Cox("Surv(a, b, e) ~ x", data, baseline="exponential", id="id", weights="w")
    result = inject(model, Intercept=0, beta=np.log(3))
    for over in (None, data):
        survival = result.standardize(over=over).survival(1)
        assert numbers(survival) == pytest.approx((np.exp(-1) + 3 * np.exp(-3)) / 4)
    assert numbers(result.predict(id="id").events(1000)) == 4
    with pytest.raises(bsv.DataError, match="each would count as a subject"):
        result.predict().events(1000)


def test_restricted_mean_of_an_exponential():
    assert numbers(exact("cox-exponential").baseline().rmst(1)) == pytest.approx(0.6321, abs=1e-4)


def test_extrapolation_is_marked():
    prediction = exact("cox-exponential", Intercept=np.log(0.01)).baseline()
    median = prediction.median().summary()
    assert median["mean"].item() == pytest.approx(69.31, abs=0.01)
    assert median.extrapolated.item()
    assert not prediction.quantile(0.01).summary().extrapolated.item()
    assert prediction.survival([10, 11]).summary().extrapolated.tolist() == [False, True]


def test_gamma_frailty_modes():
    result = gamma_frailty()
    assert result.predict(ZERO).frailty == "marginal"
    assert result.predict(DATA).survival(1).summary().frailty.eq("cluster").all()
    assert numbers(result.predict(ZERO).survival(1)) == pytest.approx(0.5)
    assert numbers(result.predict(ZERO, frailty="typical").survival(1)) == pytest.approx(
        0.3679, abs=1e-4
    )
    assert numbers(result.predict(ZERO, given=1).survival(3)) == pytest.approx(2 / 4)
    assert numbers(result.predict(ZERO).hazard(3)) == pytest.approx(1 / 4)


@pytest.mark.parametrize("sd", [1e-8, 0.5, 3])
@pytest.mark.parametrize(
    ("name", "own"), [("cox-weibull", {"shape": 2}), ("aft-lognormal", {"sigma": 0.2})]
)
def test_marginal_survival_against_scipy(name, own, sd):
    result = exact(name, "+ (1 | c)", **own, **{"sd(c)": sd})

    def survival(t):
        if name == "aft-lognormal":
            return stats.lognorm.sf(t, np.hypot(0.2, sd))
        return stats.norm.expect(lambda w: np.exp(-(t**2) * np.exp(sd * w)), lb=-9, ub=9)

    actual = numbers(result.predict(ZERO, given=1.2).survival(1.5))
    assert actual == pytest.approx(survival(1.5) / survival(1.2), abs=1e-6)


def test_random_slopes_and_crossed_groups_add_their_variances():
    spreads = {"sd(c)": [0.5, 0.3, -0.4], "sd(stop)": 0.7}
    result = exact("aft-lognormal", "+ (1 + x | c) + (1 | stop)", sigma=1, **spreads)
    variance = 1 + 0.7**2 + 0.5**2 + (2 * 0.3) ** 2 - 2 * 0.4 * 0.5 * 2 * 0.3
    prediction = result.predict(pd.DataFrame({"x": [2]}))
    assert numbers(prediction.survival(3)) == pytest.approx(stats.lognorm.sf(3, np.sqrt(variance)))
    assert numbers(prediction.mean()) == pytest.approx(np.exp(variance / 2))


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
def test_a_new_cluster_spreads_around_the_marginal_curve(family):
    model = bsv.AFT("Surv(stop, event) ~ x + (1 | c)", DATA, frailty_family=family)
    values = {name: value.repeat(20_000, 1) for name, value in plausible(model, 1).items()}
    values[model._spec.frailties[0].spread][:] = 1.0
    result = inject(model, values)
    new, marginal = (
        result.predict(ZERO, frailty=m).survival(5).summary() for m in ("new", "marginal")
    )
    assert new["mean"].item() == pytest.approx(marginal["mean"].item(), abs=0.01)
    assert marginal.sd.item() < 1e-9 < 0.2 < new.sd.item()


@pytest.mark.parametrize(
    ("result", "mean"),
    [
        (lambda: exact("aft-loglogistic", shape=0.99), np.inf),
        (lambda: exact("aft-loglogistic", shape=1.01), stats.fisk.mean(1.01)),
        (lambda: exact("aft-lognormal", sigma=4), np.exp(8)),
        (lambda: exact("aft-weibull", shape=0.1), 3628800),
        (lambda: exact("cox-weibull", shape=30), stats.weibull_min.mean(30)),
        (lambda: exact("aft-gengamma", sigma=0.6, Q=-2), np.inf),
        (
            lambda: exact("aft-gengamma", sigma=0.4, Q=-2),
            stats.gengamma.mean(1 / 4, -5, scale=4**-0.2),
        ),
        (lambda: exact("aft-gengamma", sigma=0.4, Q=0), np.exp(0.08)),
        (lambda: exact("cox-gompertz", shape=-0.1), np.inf),
        (lambda: exact("cox-gompertz", shape=0.5), stats.gompertz.mean(2, scale=2)),
        (lambda: gamma_frailty(variance=1.0), np.inf),
        (lambda: gamma_frailty(variance=0.9), 10),
        (lambda: gamma_frailty("cox-weibull", 3.0, shape=2), np.inf),
    ],
)
def test_only_what_is_truly_infinite_is_infinite(result, mean):
    for given in (None, 0):  # the second has no closed form to use
        table = result().predict(ZERO, given=given).mean().summary()
        assert_allclose(table[["mean", "lower", "upper"]], mean, rtol=1e-5)


def test_a_quantile_that_is_never_reached_is_infinite():
    prediction = exact("cox-gompertz", shape=-1).baseline()
    assert_allclose(numbers(prediction.quantile([0.5, 0.7])), [-np.log(1 - np.log(2)), np.inf])


def test_a_horizon_far_past_the_last_survivor():
    assert numbers(exact("aft-weibull", shape=2).baseline().rmst(1e12)) == pytest.approx(
        np.sqrt(np.pi) / 2
    )


def test_the_logistic_has_mass_below_zero():
    prediction = exact("aft-logistic", Intercept=1, scale=2).baseline()
    reference = stats.logistic(1, 2)
    assert numbers(prediction.quantile(0.1)) == pytest.approx(reference.ppf(0.1))
    assert numbers(prediction.mean()) == pytest.approx(1)
    assert numbers(prediction.rmst(3)) == pytest.approx(quad(reference.sf, 0, 3)[0])


@pytest.mark.parametrize(
    ("name", "own", "hazard"),
    [
        ("aft-weibull", {"shape": 0.5}, np.inf),
        ("aft-weibull", {"shape": 1}, 1),
        ("aft-lognormal", {"sigma": 1}, 0),
        ("aft-gamma", {"shape": 2}, 0),
        ("aft-gamma", {"shape": 0.5}, np.inf),
    ],
)
def test_time_zero_is_a_limit(name, own, hazard):
    prediction = exact(name, **own).baseline()
    assert numbers(prediction.survival(0)) == 1
    assert numbers(prediction.hazard(0)) == pytest.approx(hazard)


@pytest.mark.parametrize("weight", [1, 5])
def test_event_forecasts_are_binomial_and_never_fall(weight):
    model = bsv.Cox("Surv(stop, event) ~ x", DATA.assign(w=1), baseline="exponential", weights="w")
    result = inject(
        model, {"beta": np.full((1, 20_000), np.log(2)), "Intercept": np.zeros((1, 20_000))}
    )
    cohort = pd.DataFrame({"x": [0, 1] * (100 // weight), "w": weight})
    counts = numbers(result.predict(cohort).events([1, 0.2], by="x"))
    chance = 1 - np.exp(-np.outer([1, 2], [1, 0.2]))
    assert_allclose(counts.mean(axis=0), 100 * chance, rtol=0.01)
    assert_allclose(counts.var(axis=0), 100 * chance * (1 - chance), rtol=0.05)
    assert (counts[..., 0] >= counts[..., 1]).all()


def test_simulated_times_follow_the_curve_and_the_seed():
    model = bsv.AFT("Surv(stop, event) ~ 1", DATA, family="gamma")
    result = inject(model, {"Intercept": np.zeros((1, 5000)), "shape": np.full((1, 5000), 2.5)})
    simulated = [numbers(result.predict(DATA.head(2)).simulate(random_seed=1)) for _ in range(2)]
    assert_array_equal(*simulated)
    assert stats.kstest(simulated[0].ravel(), stats.gamma(2.5).cdf).pvalue > 1e-3


def test_memory_is_bounded_and_draws_that_cannot_fit_are_refused():
    model = bsv.AFT("Surv(stop, event) ~ x", DATA)
    result = inject(model, plausible(model, 1000))
    rows, times = pd.DataFrame({"x": np.linspace(0, 1, 1000)}), np.linspace(0, 9, 40)
    tracemalloc.start()
    result.standardize(over=rows).survival(times).summary()
    result.predict(rows).survival(times).summary()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1000 * 1000 * 40 * 8 / 3
    huge = result.predict(pd.DataFrame({"x": np.zeros(10**6)})).survival(np.arange(10**4))
    with pytest.raises(MemoryError, match=r"80,000\.0 GB.*summary"):
        _ = huge.draws


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.predict(DATA.drop(columns="x")), "no column 'x'"),
        (lambda r: r.predict(DATA.assign(x=[0, np.nan, 1, 1])), "missing from 'x' in row 1"),
        (lambda r: r.predict(DATA.assign(x="high")), "'x' must be numbers"),
        (
            lambda r: r.predict(DATA.assign(c=[1, 2, 2, 9])),
            r"not seen \(9\) in row 3.*\"marginal\"",
        ),
        (lambda r: r.predict(ZERO, frailty="cluster"), "no column 'c'"),
        (lambda r: r.predict(ZERO, frailty="mean"), "not one of"),
        (lambda r: r.predict(ZERO, clock="ahead"), "counts from given="),
        (lambda r: r.predict(ZERO, given="tenure"), "no column 'tenure'"),
        (lambda r: r.predict(DATA, id="c"), "overlap in time"),
        (lambda r: r.predict(ZERO.head(0)), "no rows"),
        (lambda r: r.predict(ZERO).survival(-1), "negative"),
        (lambda r: r.predict(ZERO).quantile(50), "between 0 and 1"),
        (lambda r: r.predict(ZERO).cure_probability(), "means nothing.*survival"),
        (lambda r: r.standardize({"y": [0, 1]}), "'y' is not a covariate"),
    ],
)
def test_bad_requests(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(gamma_frailty())
