"""What the plots draw, what the HTML views say, and how the notebooks are stored."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from scipy import stats

import bayessurv as bsv
from bayessurv.plots.densities import plot_densities
from bayessurv.posterior.estimate import Estimate

from support import fit, inject, mixed_outcomes, plausible

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
FORMULA = "Surv(week, arrest) ~ fin + age + prio"
WEEKS = [0, 13, 26, 52]


def quick(model):
    return inject(model, plausible(model, draws=40))


@pytest.fixture(scope="module")
def model(rossi):
    return bsv.Cox(FORMULA, rossi, priors={"fin": bsv.priors.dist("Normal", mu=0, sigma=0.5)})


@pytest.fixture(scope="module")
def fitted(model):
    return fit(model)


@pytest.fixture(scope="module")
def weibull(rossi):
    return quick(bsv.AFT(FORMULA, rossi))


@pytest.fixture(scope="module")
def arms(weibull):
    return weibull.standardize({"fin": [0, 1]})


def given(draws, times=None, labels=None):
    """An estimate with these draws, by time, row and draw."""
    draws = np.asarray(draws, float)
    rows = pd.DataFrame(index=labels or range(draws.shape[1]))
    axis = None if times is None else pd.Index(times, name="time")
    return Estimate("hazard", lambda r: draws[:, r], rows, axis, (1, draws.shape[2]))


def texts(items):
    return [item.get_text() for item in items]


def legend(ax):
    return texts(ax.get_legend().get_texts())


def bars(ax):
    return np.concatenate([collection.get_segments() for collection in ax.collections])


def rendered(ax):
    ax.figure.canvas.draw()
    return ax


def test_curves_are_the_summary_in_order_of_time(arms):
    _, own = plt.subplots()
    ax = arms.survival([52, 0, 26, 13]).plot(own, ci_prob=0.8)
    table = arms.survival(WEEKS).summary(0.8)
    assert ax is own
    assert legend(ax) == ["fin=0", "fin=1"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Time", "Survival")
    assert ax.get_title("right") == "Prior mean and 80% interval"
    assert_allclose(ax.get_ylim(), (0, 1), atol=0.03)
    for line, band, (_, rows) in zip(ax.lines, ax.collections, table.groupby("row"), strict=True):
        assert_allclose(line.get_xydata(), rows[["time", "mean"]])
        assert set(band.get_paths()[0].vertices[:, 1]) == {*rows["lower"], *rows["upper"]}


def test_extrapolation_is_dashed_from_the_last_time_within_follow_up(weibull, rossi):
    ax = weibull.predict(rossi.head(1)).survival([26, 52, 60, 70]).plot()
    drawn = {line.get_linestyle(): line.get_xdata().tolist() for line in ax.lines}
    assert drawn == {"-": [26, 52], "--": [52, 60, 70]}
    assert legend(ax) == ["Extrapolated"]


@pytest.mark.parametrize(("kind", "null"), [("difference", 0), ("ratio", 1)])
def test_contrasts_have_a_line_of_no_effect(arms, kind, null):
    ax = arms.survival(WEEKS).contrast(kind, reference=1).plot()
    assert list(ax.lines[0].get_ydata()) == [null, null]
    assert legend(ax) == ["fin=0", "fin=1 (reference)"]
    estimate = arms.rmst(52).contrast(kind)
    ax, table = estimate.plot(), estimate.summary()
    assert list(ax.lines[0].get_xdata()) == [null, null]
    assert ax.get_xlabel() == f"RMST {kind}"
    assert texts(ax.get_yticklabels()) == ["fin=0 (reference)", "fin=1"]
    assert_allclose(ax.lines[1].get_xdata(), table["mean"])
    assert_allclose(bars(ax)[..., 0], table[["lower", "upper"]])


def test_axes_name_the_clock_the_time_and_the_frailty(weibull, rossi):
    ahead = weibull.predict(rossi.head(2), given=10, clock="ahead")
    assert ahead.survival([1, 5]).plot().get_xlabel() == "Time ahead"
    assert ahead.survival(5).plot().get_xlabel() == "Survival at time 5 ahead"
    assert ahead.quantile([0.1, 0.2]).plot().get_xlabel() == "Share who have had the event"
    frail = bsv.AFT("Surv(week, arrest) ~ fin + (1 | prio)", rossi).sample_prior(20, 1)
    ax = frail.predict(rossi.head(1), frailty="typical").survival(WEEKS).plot()
    assert ax.get_title("right").endswith("frailty: typical")


def test_one_varying_number_gets_ordered_colours(weibull):
    values = [4, 0, 10, 2, 8, 6]
    ax = weibull.standardize({"prio": values, "fin": 1}).survival(WEEKS).plot()
    lightness = [np.dot(to_rgb(line.get_color()), [0.3, 0.6, 0.1]) for line in ax.lines]
    assert np.argsort(lightness).tolist() == np.argsort(values).tolist()
    ax = weibull.standardize({"age": range(20, 40)}).survival(WEEKS).plot()
    assert ax.figure.axes[1].get_ylabel() == "age"


def test_many_rows_are_one_artist(weibull):
    estimate = weibull.predict().survival(WEEKS)
    ax = rendered(estimate.plot())
    assert len(ax.collections) == 1
    assert_allclose(bars(ax)[..., 1].ravel(), estimate.summary()["mean"])
    assert "means of 432 rows" in ax.get_title("right")
    ax = weibull.predict().survival(52).plot()
    assert not ax.get_yticklabels()
    assert (np.diff(ax.lines[0].get_xdata()) <= 0).all()


def test_infinite_values_run_to_the_edge():
    draws = np.array([[1, 2, 3], [1, 2, np.inf], [np.inf] * 3])
    ax = rendered(given(draws[None]).plot())
    assert_allclose(bars(ax)[1:, 1, 0], ax.get_xlim()[1])
    assert [line.get_ydata().tolist() for line in ax.lines if line.get_marker() == ">"] == [[1, 2]]
    ax = rendered(given(draws[:, None], [1, 2, 3]).plot())
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == ax.get_ylim()[1]
    assert "infinite means left out" in ax.get_title("right")
    for rows in (1, 60):
        rendered(given(np.full((2, rows, 3), np.inf), [1, 2]).plot())
        rendered(given(np.full((1, rows, 3), np.inf)).plot())


def test_users_text_stays_text():
    labels, draws = ["_first", r"$\nonsense$"], np.ones((2, 2, 3))
    shown = ["_first", r"\$\nonsense\$"]
    assert legend(rendered(given(draws, [1, 2], labels).plot())) == shown
    assert texts(rendered(given(draws[:1], None, labels).plot()).get_yticklabels()) == shown


def test_numbers_at_risk_honour_weights_and_delayed_entry():
    data = pd.DataFrame(
        {
            "start": [0, 0, 2, 0, 3],
            "stop": [2, 5, 6, 4, 6],
            "event": [1, 0, 1, 1, 0],
            "arm": list("aaabb"),
            "w": [1, 2, 4, 8, 16],
        }
    )
    result = quick(bsv.AFT("Surv(start, stop, event) ~ arm", data, weights="w"))
    ax = result.standardize({"arm": ["b", "a"]}).survival([0, 6]).plot(at_risk=[0, 3, 5])
    assert texts(ax.texts) == ["At risk", "arm=b", "8", "8", "16", "arm=a", "3", "6", "6"]
    assert [ax.texts[i].get_color() for i in (1, 5)] == [line.get_color() for line in ax.lines]
    ax = result.predict().survival([0, 6]).plot(at_risk=[0, 3, 5])
    assert texts(ax.texts) == ["At risk", "All", "11", "14", "22"]


def test_numbers_at_risk_are_by_group_only_for_few_values(weibull, arms, rossi):
    ax = arms.survival(WEEKS).plot(at_risk=True)
    curves = bsv.kaplan_meier("Surv(week, arrest) ~ fin", rossi).summary(ax.get_xticks())
    assert [int(text) for text in texts(ax.texts) if text.isdigit()] == list(curves["at_risk"])
    ax = weibull.standardize({"prio": [0, 2]}).survival(WEEKS).plot(at_risk=True)
    assert texts(ax.texts)[:3] == ["At risk", "All", "432"]
    assert ax.texts[1].get_color() == "black"


def test_numbers_at_risk_are_refused_where_they_mean_nothing(weibull, arms):
    with pytest.raises(ValueError, match="two or more times"):
        arms.median().plot(at_risk=True)
    with pytest.raises(ValueError, match='clock="origin"'):
        weibull.predict(given=5, clock="ahead").survival([1, 2]).plot(at_risk=True)
    coarse = quick(bsv.AFT("Interval(lower, upper) ~ x", mixed_outcomes()))
    with pytest.raises(bsv.DataError, match="Interval-censored"):
        coarse.standardize().survival([1, 2]).plot(at_risk=True)
    assert not plt.get_fignums()


@pytest.mark.parametrize(("closed", "counts"), [("left", "5 4 2 0"), ("right", "5 5 3 1")])
def test_discrete_time_is_points_with_the_periods_own_risk_sets(closed, counts):
    data = pd.DataFrame({"t": [1, 2, 3, 4, 5], "event": [1, 1, 1, 1, 1]})
    result = quick(bsv.DiscreteHazard("Surv(t, event) ~ 1", data, cuts=[0, 2, 4, 6], closed=closed))
    ax = result.standardize().survival([0, 2, 4, 6]).plot(at_risk=True)
    assert [(line.get_marker(), line.get_linestyle()) for line in ax.lines] == [("o", "None")]
    assert texts(ax.texts)[2:] == counts.split()
    ax = result.standardize(constant_hazard=True).survival(np.linspace(0, 6, 13)).plot()
    assert ax.lines[0].get_linestyle() == "-"


def test_rows_in_discrete_time_stand_side_by_side(rossi):
    result = quick(bsv.DiscreteHazard(FORMULA, rossi, cuts=[0, 26, 53]))
    ax = rendered(result.standardize({"fin": [0, 1]}).survival([26, 53]).plot())
    first, second = (line.get_window_extent() for line in ax.lines)
    assert 3 < second.x0 - first.x0 < 10
    assert all(ax.bbox.contains(*corner) for box in (first, second) for corner in box.corners())
    assert_allclose(ax.lines[1].get_xdata(), [26, 53])


def test_numbers_at_risk_stand_under_ticks(rossi, arms):
    for curves in (bsv.kaplan_meier("Surv(week, arrest) ~ fin", rossi), arms.survival(WEEKS)):
        assert list(curves.plot(at_risk=WEEKS).get_xticks()) == WEEKS


def test_the_key_to_many_checked_curves_is_beside_them(rossi):
    result = quick(bsv.AFT(FORMULA, rossi.assign(site=np.arange(432) % 6)))
    ax = rendered(result.check.kaplan_meier(by="site", replicates=20).plot())
    key = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 <= key.x0 < key.x1 <= ax.figure.bbox.x1


def test_calibration_names_a_time_only_if_there_is_one(rossi, weibull):
    binary = quick(bsv.RareEvent("arrest ~ age", rossi))
    assert binary.check.calibration().plot().get_xlabel() == "Predicted risk"
    assert weibull.check.calibration(26).plot().get_xlabel() == "Predicted risk by time 26"


def test_caterpillars_are_sorted_within_each_term(rossi):
    data = rossi.assign(site=np.resize(list("abcde"), 432), home=np.arange(432) // 2)
    prior = bsv.AFT("Surv(week, arrest) ~ (1 | site) + (1 | home)", data).sample_prior(30, 1)
    ax = rendered(prior.frailties().plot())
    assert sorted(legend(ax)) == ["home (216 clusters)", "site (5 clusters)"]
    sites = prior.frailties("site").summary().sort_values("mean", ascending=False)
    assert texts(ax.get_yticklabels()) == list(sites["row"])
    assert all((np.diff(line.get_xdata()) <= 0).all() for line in ax.lines[1:])
    assert ax.lines[1].get_color() != ax.lines[2].get_color()
    assert prior.frailties("site").plot().get_ylabel() == "site (5 clusters)"


@pytest.mark.parametrize("kind", [None, "hazard ratio"])
def test_forest_shows_one_kind_of_ratio_on_a_log_axis(weibull, kind):
    ax, table = rendered(weibull.plot.forest(kind)), weibull.effects(kind=kind or "time ratio")
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", (kind or "time ratio").capitalize())
    assert list(ax.lines[0].get_xdata()) == [1, 1]
    assert texts(ax.get_yticklabels()) == ["fin", "age", "prio"]
    assert_allclose(ax.lines[1].get_xdata(), table["median"])
    assert_allclose(bars(ax)[..., 0], table[["lower", "upper"]])
    assert_allclose([float(text) for text in texts(ax.get_xticklabels())], ax.get_xticks())
    assert float(ax.texts[0].get_text().split()[0]) == pytest.approx(table["median"]["fin"], 0.01)


def test_forest_of_differences_is_linear(rossi):
    ax = quick(bsv.AFT(FORMULA, rossi, family="logistic")).plot.forest()
    assert (ax.get_xscale(), ax.get_xlabel()) == ("linear", "Time difference")
    assert list(ax.lines[0].get_xdata()) == [0, 0]


def test_prior_against_posterior(fitted):
    ax = fitted.plot.prior_posterior("fin")
    assert (legend(ax), ax.get_xlabel()) == (["Prior", "Posterior"], "fin")
    (x, prior), (y, posterior) = (line.get_data() for line in ax.lines)
    assert_allclose(prior, stats.norm.pdf(x, 0, 0.5), atol=0.04)
    assert np.trapezoid(posterior, y) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(y * posterior, y) == pytest.approx(fitted.summary()["mean"]["fin"], 0.02)
    assert [ax.get_xlabel() for ax in fitted.plot.prior_posterior()] == ["fin", "age", "prio"]
    with pytest.raises(ValueError, match="Did you mean 'prio'"):
        fitted.plot.prior_posterior("prior")
    with pytest.raises(ValueError, match="each of the 2 labels"):
        fitted.plot.prior_posterior(["fin", "age"], ax)


def test_a_density_keeps_its_bound_and_ignores_far_tails():
    x, density = (
        plot_densities(np.abs(stats.cauchy.rvs(size=20_000, random_state=1)), None, "sd")
        .lines[0]
        .get_data()
    )
    assert x.min() >= 0
    assert_allclose(density, stats.halfcauchy.pdf(x), atol=0.07)


def test_html_views_hold_the_priors_and_the_summary(model, fitted):
    rows = re.findall(r"<tr><td[^>]*>(.*?)</td><td[^>]*>(.*?)</td>", model._repr_html_())
    printed = repr(model).split("Priors:\n")[1].splitlines()
    assert rows == [tuple(re.split(r"\s{2,}", line.strip())) for line in printed]
    html = fitted._repr_html_()
    assert f">{fitted.summary()['mean']['fin']:#.4g}<" in html
    assert "432 subjects" in html
    assert "alert" not in html


def test_html_escapes_users_text(rossi):
    data = rossi.assign(**{"<b>": np.where(rossi.fin, "<i>&", "0")})
    model = bsv.AFT("Surv(week, arrest) ~ `<b>`", data)
    for html in (model._repr_html_(), quick(model)._repr_html_()):
        assert "&lt;b&gt;" in html
        assert "&lt;i&gt;&amp;" in html
        assert not re.search("<b>|<i>", html)


def test_doubtful_draws_are_marked_wherever_they_show(model, fitted, rossi):
    with pytest.warns(bsv.ConvergenceWarning):
        short = model.wrap(fitted.idata.isel(draw=slice(10)))
    html = short._repr_html_()
    assert html.index("Not converged") < html.index("<table")
    curve = short.predict(rossi.head(1)).survival(WEEKS)
    for ax in (curve.plot(), short.plot.forest(), short.plot.prior_posterior("fin")):
        assert "NOT CONVERGED" in ax.get_title("right")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_clean_outputs(path):
    """`notebooks/run.py` executes them."""
    text = path.read_text(encoding="utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert '"image/png"' in text
    assert not re.search(r'"stderr"|"traceback"|site-packages|NOT CONVERGED', text)
    assert len(text) < 600_000
