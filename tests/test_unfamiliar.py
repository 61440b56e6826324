"""The defaults on data that they were not tuned for, and on times that are coarsely rounded."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayessurv as bsv
from validation import unfamiliar
from validation.unfamiliar_cases import STUDIES

from support import density, fit, fixed, inject, pointwise

FORMULA = "Surv(time, event) ~ x"


def rounded(how=np.ceil, rows=400, shape=1):
    """A log hazard ratio of 0.7, in periods that each take about half of those at risk."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    time = how(1.5 * (rng.exponential(size=rows) * np.exp(-0.7 * x)) ** (1 / shape))
    return pd.DataFrame({"x": x, "time": np.minimum(time, 4), "event": time <= 4, "start": 0.0})


def test_the_page_has_a_row_for_each_study():
    page = unfamiliar.PAGE.read_text("utf-8")
    assert [study.data for study in STUDIES if f"| `{study.data}` |" not in page] == []


def test_a_refused_study_is_fitted_once_the_message_is_heeded(tmp_path):
    study = next(study for study in STUDIES if study.data == "KMsurv::channing")
    result = unfamiliar.kept(study, tmp_path)
    assert "in 4 rows" in result.refusal
    assert unfamiliar.row(study, result)["Result"] == "refused, then fitted"


@pytest.mark.parametrize("how", [np.ceil, np.round, np.floor])
def test_rounding_does_not_bias_a_slope(how):
    slope = bsv.Cox(FORMULA, rounded(how, 5000)).mle().summary().loc["x"]
    assert slope.estimate == pytest.approx(0.7, abs=3 * slope.se)
    assert slope.se < 0.02


def assert_slope(model, label="x"):
    with warnings.catch_warnings():
        # A level that nobody is at risk of, or a spline's weight at zero, has no maximum.
        warnings.filterwarnings("ignore", r"The likelihood has no maximum in (\d ~ )?baseline")
        slope = model.mle().summary().loc[label]
    assert slope.estimate == pytest.approx(0.7, abs=3 * slope.se)
    assert slope.se < 0.025


@pytest.mark.parametrize(("how", "shape"), [(np.ceil, 1), (np.floor, 1), (np.round, 3)])
def test_rounding_does_not_bias_a_splines_slope(how, shape):
    assert_slope(bsv.Cox(FORMULA, rounded(how, 5000, shape), baseline="spline"))


def test_rounding_does_not_bias_a_causes_slope_under_a_spline():
    data = rounded(rows=5000)
    other = np.ceil(np.random.default_rng(1).exponential(6, len(data)))
    causes = data.assign(
        time=np.minimum(data.time, other), event=np.where(other < data.time, 2, data.event)
    )
    assert_slope(bsv.CompetingRisks(FORMULA, causes, baseline="spline"), "1 ~ x")


def test_rounding_to_zero_does_not_bias_a_latencys_slope():
    rng = np.random.default_rng(0)
    x, is_cured = rng.normal(size=10_000), rng.random(10_000) < 0.3
    time = np.where(is_cured, 30, np.round(1.5 * rng.exponential(size=len(x)) * np.exp(-0.7 * x)))
    data = pd.DataFrame({"x": x, "time": time.clip(max=30), "event": time < 30})
    assert_slope(bsv.Cure(FORMULA, data, latency="piecewise"))


def rounded_repeats(apart=None, subjects=1200):
    """Poisson processes, recorded at the end of each period: once, or each a step `apart`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=subjects)
    counts = rng.poisson(0.5 * np.exp(0.7 * x)[:, None], (subjects, 6))
    cells = np.arange(counts.size).repeat((counts if apart else counts > 0).ravel())
    stop = cells % 6 + 1 + (apart or 0) * (np.arange(len(cells)) - np.searchsorted(cells, cells))
    events = pd.DataFrame({"id": cells // 6, "stop": stop, "event": True})
    ends = pd.DataFrame({"id": range(subjects), "stop": 6.5 if apart else 6, "event": False})
    rows = pd.concat([events, ends], ignore_index=True).drop_duplicates(["id", "stop"])
    return rows.assign(start=rows.groupby("id").stop.shift(fill_value=0), x=x[rows.id])


@pytest.mark.parametrize(
    ("apart", "options"),
    [
        (None, {}),
        (None, {"timescale": "gap"}),
        (None, {"timescale": "total", "risk_set": "restricted", "pool_from": 3}),
        (0.001, {}),
        (0.001, {"timescale": "gap"}),
    ],
)
def test_rounding_does_not_bias_the_slope_of_repeated_events(apart, options):
    data = rounded_repeats(apart)
    assert_slope(bsv.Recurrent("Surv(start, stop, event) ~ x", data, id="id", **options))


def test_rounded_repeats_give_the_rate_of_the_events_that_ties_hide():
    model = bsv.Recurrent("Surv(start, stop, event) ~ x", rounded_repeats(), id="id")
    levels = model.mle().summary().drop("x")
    assert (abs(levels.estimate - np.log(0.5)) < 3 * levels.se).all()


@pytest.mark.parametrize("how", [np.ceil, np.floor])
def test_rounded_times_give_the_kaplan_meier_curve(how):
    data = rounded(how)
    model = bsv.Cox("Surv(time, event) ~ 1", data)
    at_maximum = inject(model, baseline=model.mle().estimates.to_numpy())
    expected = [((data.time > t) | ~data.event).mean() for t in (1, 2, 3, 4)]
    found = at_maximum.baseline().survival([1, 2, 3, 4]).summary()["mean"]
    assert_allclose(found, expected, rtol=1e-4)


def test_tied_causes_share_their_period():
    data = pd.DataFrame({"time": 1, "cause": [1, 2, 0], "n": [30, 20, 50]})
    model = bsv.CompetingRisks("Surv(time, cause) ~ 1", data, weights="n")
    first, second = (parameter.name for parameter in model._spec.parameters)
    values = fixed(model, **{first: np.log(0.4), second: np.log(0.2)})
    exact = np.log([2 / 3 * -np.expm1(-0.6), 1 / 3 * -np.expm1(-0.6), np.exp(-0.6)])
    # Ending the other cause's risk half-way is right to within 0.6² / 24.
    assert_allclose(pointwise(model, values)[:, 0] / data.n, exact, atol=0.015)


def test_rounded_times_keep_the_invariances():
    formula = "Surv(start, time, event) ~ x"
    data = rounded().assign(id=np.arange(400), w=np.arange(400) % 3)
    data["start"] = np.where(data.id % 4, 0, 0.7 * data.time)
    cut = data.start + np.random.default_rng(1).random(400) * (data.time - data.start)
    pieces = pd.concat([data.assign(start=cut), data.assign(time=cut, event=False)])
    whole = bsv.Cox(formula, data, weights="w")
    assert "taken as rounded" in repr(whole)
    position = np.random.default_rng(2).normal(0, 0.1, (density(whole).size, 2))
    for same in (
        bsv.Cox(formula, pieces.sample(frac=1, random_state=0), weights="w", id="id"),
        bsv.Cox(formula, data.loc[data.index.repeat(data.w)]),
        bsv.Cox(formula, data.assign(start=data.start * 30, time=data.time * 30), weights="w"),
    ):
        assert_allclose(density(same)(position), density(whole)(position), rtol=1e-9)


def test_light_ties_and_given_cuts_leave_times_exact(rossi):
    assert "taken as rounded" not in repr(bsv.Cox("Surv(week, arrest) ~ fin", rossi))
    data = rounded()
    rate = bsv.Cox("Surv(time, event) ~ 1", data, cuts=1).mle().estimates.item()
    assert rate == pytest.approx(np.log(data.event.sum() / data.time.sum()))


def test_a_fit_of_rounded_times_is_checked_saved_and_compared(tmp_path):
    data = rounded()
    result = fit(bsv.Cox(FORMULA, data), draws=400)
    assert abs(result.check.residuals().summary().martingale.mean()) < 0.02
    result.save(tmp_path / "fit.nc")
    assert bsv.load(tmp_path / "fit.nc", data).loo().elpd == pytest.approx(result.loo().elpd)
    with pytest.raises(bsv.DataError, match="as rounded"):
        bsv.compare({"rounded": result, "exact": fit(bsv.Cox(FORMULA, data, cuts=2), draws=400)})
