"""Log-likelihoods at fixed parameters, against values worked out elsewhere."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayessurv as bsv
from bayessurv.graphs import loggamma

from support import BUILDERS, fixed, pointwise

NAN = np.nan


def first_row(name, lower, upper, entry=0.0, weight=1, **parameters):
    """The log-likelihood of one row. A second row is there so that the data have an event."""
    data = pd.DataFrame({"l": [lower, 1], "u": [upper, 1], "e": [entry, 0], "w": [weight, 1]})
    model = BUILDERS[name]("Interval(l, u, entry=e) ~ 1", data, weights="w")
    values = fixed(model, Intercept=0, **parameters)
    _, gradients = model._likelihood.total_and_gradient(values)
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    return pointwise(model, values)[0, 0]


@pytest.mark.parametrize(
    ("name", "row", "parameters", "expected"),
    [
        ("aft-weibull", (10, NAN), {"shape": 4}, -10000),
        ("cox-weibull", (10, NAN), {"shape": 4}, -10000),
        ("aft-lognormal", (np.exp(40), NAN), {"sigma": 1}, -804.6084),
        ("aft-lognormal", (NAN, np.exp(-40)), {"sigma": 1}, -804.6084),
        ("aft-gengamma", (np.exp(40), NAN), {"sigma": 1, "Q": 0}, -804.6084),
        ("aft-gengamma", (np.exp(-50), np.exp(-40)), {"sigma": 1, "Q": 0}, -804.6084),
        ("aft-weibull", (NAN, np.exp(-200)), {"shape": 4}, -800),
        ("aft-loglogistic", (NAN, np.exp(-200)), {"shape": 4}, -800),
        ("aft-gamma", (42, NAN), {"shape": 2}, -38.2388),
        ("aft-gamma", (2000, NAN), {"shape": 2}, -2000 + np.log(2001)),
        ("aft-exponential", (800, 801), {}, -800.4587),
        ("cox-exponential", (800, 801), {}, -800.4587),
        ("aft-exponential", (NAN, 3, 2), {}, -0.4587),
        ("cox-exponential", (0, 3, 2), {}, -0.4587),
        ("aft-exponential", (3, 3, 1, 2), {}, -4),
        ("aft-weibull", (0, NAN), {"shape": 0.5}, 0),
        ("aft-exponential", (0, 0), {}, 0),
        ("cox-gompertz", (0, 0), {"shape": 0.3}, 0),
        ("aft-logistic", (0, NAN), {"scale": 1}, np.log(0.5)),
        ("aft-logistic", (NAN, 0), {"scale": 1}, np.log(0.5)),
    ],
)
def test_exact_small_cases(name, row, parameters, expected):
    assert first_row(name, *row, **parameters) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("aft-exponential", {}, stats.expon()),
        ("aft-weibull", {"shape": 1.7}, stats.weibull_min(1.7)),
        ("aft-lognormal", {"sigma": 0.6}, stats.lognorm(0.6)),
        ("aft-loglogistic", {"shape": 1.7}, stats.fisk(1.7)),
        ("aft-gamma", {"shape": 0.4}, stats.gamma(0.4)),
        ("aft-gengamma", {"sigma": 0.5, "Q": 2}, stats.gengamma(1 / 4, 4, scale=4 ** (1 / 4))),
        ("aft-gengamma", {"sigma": 0.5, "Q": -2}, stats.gengamma(1 / 4, -4, scale=4 ** (-1 / 4))),
        ("aft-logistic", {"scale": 1.7}, stats.logistic(0, 1.7)),
        ("cox-gompertz", {"shape": 0.5}, stats.gompertz(2, scale=2)),
    ],
)
def test_each_kind_of_censoring_against_scipy(name, parameters, reference):
    rows = [(1.3, 1.3), (1.3, NAN), (NAN, 1.3), (0.4, 1.3)]
    between = np.log(reference.cdf(1.3) - reference.cdf(0.4))
    expected = [reference.logpdf(1.3), reference.logsf(1.3), reference.logcdf(1.3), between]
    assert_allclose([first_row(name, *row, **parameters) for row in rows], expected, rtol=1e-10)


@pytest.mark.parametrize("q", [-6, -1, -0.3, -0.051, -0.049, -0.01, 0.01, 0.049, 0.051, 0.3, 1, 6])
def test_log_gamma_tails_against_arbitrary_precision(q):
    for w in (-30, -6, -1, -0.1, 0.0, 0.1, 1, 6, 30):
        with mpmath.workdps(110):
            a = 1 / mpmath.mpf(q) ** 2
            x = a * mpmath.exp(mpmath.mpf(q) * w)
            small = mpmath.gammainc(a, *((0, x) if x < a else (x,)), regularized=True)
            log_survival = mpmath.log(small) if (x < a) == (q < 0) else mpmath.log1p(-small)
            log_density = mpmath.log(abs(q)) + a * mpmath.log(x) - x - mpmath.loggamma(a)
            expected = [float(log_survival), float(log_density - log_survival)]
        assert_allclose(loggamma.log_survival_ufunc(w, float(q)), expected[0], 1e-9, 1e-300)
        # An absolute error in the log hazard is a relative error in the hazard.
        assert_allclose(loggamma.log_hazard_ufunc(w, float(q)), expected[1], 1e-9, 1e-12)


def test_the_aft_clock_runs_on_across_a_subjects_rows():
    data = pd.DataFrame(
        {"id": [1, 1, 2], "start": [0, 1, 0], "stop": [1, 2, 1], "event": [0, 0, 1], "x": [0, 1, 0]}
    )
    linked, apart = (bsv.AFT("Surv(start, stop, event) ~ x", data, id=id) for id in ("id", None))
    values = fixed(linked, Intercept=0, shape=2, beta=-np.log(2))
    assert pointwise(linked, values)[0, 0] == pytest.approx(-9)
    assert pointwise(apart, values)[:2].sum() == pytest.approx(-13)


def test_a_long_path_with_late_entry_and_a_gap():
    start, stop = np.r_[1:6, 7:12], np.r_[2:7, 8:13]
    x = np.linspace(-1, 1, 10)
    data = pd.DataFrame({"id": 1, "start": start, "stop": stop, "event": stop == 12, "x": x})
    model = bsv.AFT("Surv(start, stop, event) ~ x", data[::-1], id="id")
    speed = np.exp(-1 - 0.5 * x)
    at_stop = np.cumsum(np.diff(stop, prepend=0) * speed)
    expected = np.log(2 * at_stop[-1] * speed[-1]) - (at_stop**2 - (at_stop - speed) ** 2).sum()
    values = fixed(model, Intercept=1, shape=2, beta=0.5)
    assert pointwise(model, values).item() == pytest.approx(expected)


def test_a_time_on_a_cut_belongs_to_the_interval_that_ends_there():
    data = pd.DataFrame({"start": [0, 1, 2, 0], "stop": [2, 2, 4, 5], "event": [1, 0, 1, 0]})
    model = bsv.Cox("Surv(start, stop, event) ~ 1", data, cuts=[2, 4])
    expected = [np.log(1) - 2, -1, np.log(10) - 20, -122]
    assert_allclose(pointwise(model, fixed(model, baseline=np.log([1, 10, 100])))[:, 0], expected)
    assert model._spec.labels == ["baseline(0, 2]", "baseline(2, 4]", "baseline(4, 5]"]


def test_an_event_at_zero_is_in_the_first_interval():
    data = pd.DataFrame({"time": [0, 0, 3], "event": [1, 0, 1]})
    model = bsv.Cox("Surv(time, event) ~ 1", data, cuts=[1])
    assert_allclose(pointwise(model, fixed(model, baseline=[-1, 0]))[:2, 0], [-1, 0])


def test_shape_formula_strata_and_offset_against_scipy():
    data = pd.DataFrame(
        {"t": [1.0, 2, 3, 4], "x": [0, 1, 3, 2], "g": list("abab"), "o": [0.1, 0, -0.2, 0.3]}
    )
    model = bsv.AFT("Surv(t) ~ x + strata(g) + offset(o)", data, shape="~ x")
    values = fixed(model, beta=0.2, Intercept=[0, 1], shape_intercept=[0.3, -0.1], shape_beta=0.1)
    b = data.g == "b"
    shape, scale = np.exp(0.3 - 0.4 * b + 0.1 * data.x), np.exp(b + 0.2 * data.x + data.o)
    assert_allclose(
        pointwise(model, values)[:, 0], stats.weibull_min.logpdf(data.t, shape, 0, scale)
    )
    assert model._spec.labels[1:] == [
        *("Intercept[g=a]", "Intercept[g=b]"),
        *("shape ~ Intercept[g=a]", "shape ~ Intercept[g=b]", "shape ~ x"),
    ]


@pytest.mark.parametrize("name", ["cox-weibull", "cox-piecewise", "aft-lognormal"])
def test_strata_are_separate_baselines(rossi, name):
    options = {"cuts": [15, 30]} if name == "cox-piecewise" else {}
    together = BUILDERS[name]("Surv(week, arrest) ~ strata(fin)", rossi, **options).mle()
    apart = [
        BUILDERS[name]("Surv(week, arrest) ~ 1", rows, **options).mle().log_likelihood
        for _, rows in rossi.groupby("fin")
    ]
    assert together.log_likelihood == pytest.approx(sum(apart))
