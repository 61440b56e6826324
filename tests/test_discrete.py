import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayessurv as bsv
from validation.published import PUBLISHED

from references import assert_posterior, assert_published
from support import density, fit, fixed, inject, numbers, plausible, pointwise

PROBABILITY = {
    "cloglog": lambda eta: 1 - np.exp(-np.exp(eta)),
    "logit": expit,
    "expit": expit,
    "probit": stats.norm.cdf,
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
    "scobit": lambda eta: 1 - (1 + np.exp(eta)) ** -0.6,
}
CUTS = [0, 1, 2.5, 3, 5, 8]


def skew(link):
    return {"skew": 0.6} if link == "scobit" else {}


def subjects(seed=0, rows=80):
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, 3, rows) * (rng.random(rows) < 0.4)
    columns = {"x": rng.normal(size=rows), "g": rng.choice(list("ab"), rows), "id": range(rows)}
    stop, event = start + rng.uniform(0.1, 4.9, rows), rng.random(rows) < 0.6
    return pd.DataFrame(columns).assign(
        start=start, stop=stop, event=event, w=rng.integers(1, 3, rows)
    )


@pytest.mark.usefixtures("dataset")
def test_stata_cloglog():
    assert_published(PUBLISHED["life table"])
    model, _ = assert_published(published := PUBLISHED["cloglog"])
    result = fit(model)
    assert_posterior(result, published.slopes, published.others)
    robust = result.summary(cluster="momid").robust_sd[["sex", "mage"]]
    assert_allclose(robust, [0.1055175 / 1.026905, 0.0087612 / 1.00634], rtol=0.1)


@pytest.mark.usefixtures("dataset")
@pytest.mark.parametrize("name", ["logit", "probit", "gaming logistic"])
def test_other_links_and_a_logistic_aft(name):
    assert_published(PUBLISHED[name])


@pytest.mark.usefixtures("dataset")
def test_gaming_with_a_cubic_in_time():
    model, _ = assert_published(published := PUBLISHED["gaming cubic"])
    assert "362 rows" in str(model)
    assert_posterior(fit(model), published.slopes)


@pytest.mark.parametrize("baseline", ["interval", "smooth", "spline"])
def test_years_with_no_events_have_a_proper_posterior(dataset, baseline):
    options = {"period": "year", "id": "state", "link": "logit", "baseline": baseline}
    model = bsv.DiscreteHazard("adopt_ig ~ 1", dataset("gaming"), **options)
    survival = fit(model).baseline().survival(1999).summary()
    assert survival.lower.item() < 0.5 < survival.upper.item()
    assert survival["mean"].item() == pytest.approx(0.5, abs=0.04)


def test_with_one_level_per_year_no_maximum_exists(dataset):
    model = bsv.DiscreteHazard("adopt_ig ~ 1", dataset("gaming"), period="year", id="state")
    with pytest.warns(bsv.ConvergenceWarning, match=r"no maximum in baseline\[1989\], "):
        assert model.mle().estimates.isna().sum() == 5


@pytest.mark.parametrize("link", PROBABILITY)
def test_likelihood_and_predictions_by_hand(link):
    data = pd.DataFrame(
        {"a": [0, 0, 2, 3.0], "b": [4, 4, 7, 5.0], "e": [1, 0, 1, 1], "x": [1, 1, 0, 2]}
    )
    model = bsv.DiscreteHazard("Surv(a, b, e) ~ x", data, cuts=[0, 2, 6, 8], link=link)
    values = fixed(model, beta=0.3, baseline=[-1, -0.5, -2], **skew(link))
    p = PROBABILITY[link](np.array([-1, -0.5, -2]) + 0.3 * data.x.to_numpy()[:, None])
    expected = [
        (1 - p[0, 0]) * p[0, 1],
        (1 - p[1, 0]) * (1 - p[1, 1]) ** 0.5,
        (1 - p[2, 1]) * p[2, 2],
        1 - (1 - p[3, 1]) ** 0.75,
    ]
    assert_allclose(np.exp(pointwise(model, values)[:, 0]), expected)
    prediction, survival = inject(model, values).predict(), np.cumprod(1 - p, axis=1)
    assert_allclose(numbers(prediction.survival([2, 6, 8])), survival)
    assert_allclose(numbers(prediction.hazard([0, 2, 6])), p)
    assert_allclose(numbers(prediction.density([2, 6])), survival[:, :2] * p[:, 1:])
    assert prediction.hazard([6, 8]).summary().extrapolated.tolist()[:2] == [False, True]
    for time in (3, 9):
        with pytest.raises(bsv.DataError, match=f"nothing of the time {time}.*constant_hazard"):
            prediction.survival(time)
    between = inject(model, values).predict(constant_hazard=True).survival([3, 10])
    assert_allclose(numbers(between), survival[:, [0, 2]] * (1 - p[:, 1:]) ** [0.25, 1])


@pytest.mark.parametrize(
    ("link", "event", "eta", "expected", "slope"),
    [
        ("cloglog", 1, -40, -40, 1),
        ("cloglog", 1, -900, -900, 1),
        ("cloglog", 0, 5, -148.4132, -148.4132),
        ("logit", 1, -900, -900, 1),
        ("logit", 0, 900, -900, -1),
        ("probit", 1, -40, -804.6084, 40.02497),
        ("loglog", 1, -7, -np.exp(7), np.exp(7)),
        ("loglog", 0, 900, -900, -1),
    ],
)
def test_links_far_into_the_tails(link, event, eta, expected, slope):
    data = pd.DataFrame({"y": [event, 1], "t": [2, 1]})
    model = bsv.DiscreteHazard("y ~ 1", data, period="t", link=link)
    values = fixed(model, baseline=[0, eta])
    assert pointwise(model, values)[0, 0] == pytest.approx(expected, abs=1e-4)
    assert model._likelihood.total_and_gradient(values)[1]["baseline"][1, 0] == pytest.approx(slope)


@pytest.mark.parametrize("censored_period", ["fraction", "survived"])
@pytest.mark.parametrize(
    ("link", "baseline"),
    [("cloglog", "smooth"), ("logit", "cubic"), ("scobit", "interval"), ("probit", "spline")],
)
@given(seed=st.integers(0, 1000))
def test_every_layout_gives_the_same_posterior(link, baseline, censored_period, seed):
    data = subjects(seed)
    shared = {"link": link, "baseline": baseline, "censored_period": censored_period}
    formula = "Surv(start, stop, event) ~ x + strata(g)"
    cut = data.start + (data.stop - data.start) * np.random.default_rng(seed).uniform(0.1, 0.9, 80)
    split = pd.concat([data.assign(start=cut), data.assign(stop=cut, event=False)])
    long = bsv.person_period(formula, data, cuts=CUTS, censored_period=censored_period, id="id")
    whole, *others = map(
        density,
        [
            bsv.DiscreteHazard(formula, data, cuts=CUTS, weights="w", **shared),
            bsv.DiscreteHazard(formula, data.loc[data.index.repeat(data.w)], cuts=CUTS, **shared),
            bsv.DiscreteHazard(formula, split, cuts=CUTS, weights="w", id="id", **shared),
            bsv.DiscreteHazard(
                "y ~ x + strata(g)", long, period="period", id="id", weights="w", **shared
            ),
        ],
    )
    position = np.random.default_rng(seed).normal(0, 0.1, (whole.size, 2))
    for other in others:
        assert_allclose(other(position), whole(position), rtol=1e-9)


def test_a_gap_in_follow_up_loses_no_period():
    data = pd.DataFrame({"id": 1, "a": [0, 8], "b": [3.5, 9], "e": [0, 1]})
    options = {"cuts": [0, 2, 4, 6, 8, 10], "censored_period": "survived", "id": "id"}
    assert bsv.person_period("Surv(a, b, e) ~ 1", data, **options).period.tolist() == [1, 2, 5]


def test_counting_by_fraction_removes_the_bias_of_the_textbook_recipe():
    rng = np.random.default_rng(0)
    failure, censoring = rng.exponential(1 / 0.3, 200_000), rng.uniform(0, 4, 200_000)
    data = pd.DataFrame({"time": np.minimum(failure, censoring), "event": failure < censoring})
    survival = {}
    for option in ("fraction", "survived"):
        model = bsv.DiscreteHazard(
            "Surv(time, event) ~ 1", data, cuts=range(5), censored_period=option
        )
        survival[option] = np.exp(-np.exp(model.mle().estimates).sum())
    assert survival["fraction"] == pytest.approx(np.exp(-1.2), abs=0.01)
    assert survival["survived"] > np.exp(-1.2) + 0.08


def test_whole_number_times_are_period_numbers():
    data = pd.DataFrame({"time": [1, 2, 3, 3], "event": [1, 0, 1, 0]})
    model = bsv.DiscreteHazard("Surv(time, event) ~ 1", data, link="logit")
    assert model._spec.labels == ["baseline[1]", "baseline[2]", "baseline[3]"]
    assert_allclose(
        np.exp(pointwise(model, fixed(model, baseline=0))[:, 0]), [1 / 2, 1 / 4, 1 / 8, 1 / 8]
    )
    prediction = inject(model, baseline=0).baseline()
    assert_allclose(numbers(prediction.survival([0, 1, 3])), [1, 1 / 2, 1 / 8])
    assert_allclose(numbers(prediction.hazard([1, 3])), 1 / 2)
    assert numbers(prediction.rmst(3)) == pytest.approx(1 + 1 / 2 + 1 / 4)
    assert_allclose(numbers(prediction.quantile([0.4, 0.6, 0.99])), [1, 2, 7])


def test_rows_after_the_event_are_left_out_and_covariates_can_vary():
    data = pd.DataFrame(
        {
            "id": [1, 1, 1, 2, 2],
            "t": [1, 2, 3, 2, 3],
            "y": [0, 1, np.nan, 0, 0],
            "x": [0, 1, np.nan, 2, 3],
        }
    )
    model = bsv.DiscreteHazard("y ~ x", data, period="t", id="id", link="logit")
    values = plausible(model, draws=1)
    p = expit(values["baseline"][[0, 1, 1, 2], 0] + values["beta"].item() * np.arange(4))
    expected = [(1 - p[0]) * p[1], (1 - p[2]) * (1 - p[3])]
    assert_allclose(np.exp(pointwise(model, values)[:, 0]), expected)
    along = inject(model, values).predict(data.tail(2), id="id", given=1).survival(3)
    assert numbers(along) == pytest.approx(expected[1])


def test_the_scobit_recovers_its_skew():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    data = pd.DataFrame({"x": x, "t": 1, "y": rng.random(4000) < 1 - (1 + np.exp(3 * x)) ** -0.3})
    row = fit(bsv.DiscreteHazard("y ~ x", data, period="t", link="scobit")).summary().loc["skew"]
    assert abs(row["mean"] - 0.3) < 3 * row.sd < 0.2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (
            "Surv(t, y) ~ 1",
            {"cuts": [0, 1, 2]},
            r"'t' is outside the cuts, which cover \[0, 2\), in row 2",
        ),
        ("Surv(t, y) ~ 1", {"cuts": [1.5, 4]}, r"outside the cuts.*2 rows \(0, 1\)"),
        ("Surv(t / 2, y) ~ 1", {}, "not a whole number.*cuts="),
        ("Surv(t, y) ~ 1", {"baseline": "cubic"}, "at least 4 periods"),
        ("y ~ 1", {"period": "t", "id": "id"}, "same 'id' has the same 't' again in row 1"),
        ("y ~ 1", {}, "with period= and id="),
        ("Interval(t, t) ~ 1", {}, "takes either"),
        ("t ~ 1", {"period": "t"}, "must be 1 for an event"),
    ],
)
def test_bad_input(formula, options, message):
    data = pd.DataFrame({"id": [1, 1, 2], "t": [1, 1, 3], "y": [0, 0, 1]})
    with pytest.raises((bsv.DataError, bsv.FormulaError), match=message):
        bsv.DiscreteHazard(formula, data, **options)


def test_periods_are_found_despite_rounding_and_none_comes_before_the_first():
    data = pd.DataFrame({"time": [0.1, 0.5, 0.75, 2], "k": [0, 1, 2, 2], "event": [0, 1, 1, 0]})
    model = bsv.DiscreteHazard("Surv(time, event) ~ 1", data, cuts=[0, 0.7, 0.8, 2.5], link="logit")
    ahead = inject(model, baseline=[-1, 0, 1]).baseline(given=0.7, clock="ahead")
    assert_allclose(numbers(ahead.hazard([0, 0.1])), expit([0, 1]))
    numbered = bsv.DiscreteHazard("Surv(k, event) ~ 1", data, link="logit")
    assert_allclose(
        numbers(inject(numbered, baseline=0).baseline().density([0, 1, 2])), [0, 0.5, 0.25]
    )
