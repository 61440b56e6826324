import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import bayessurv as bsv

CUTS = [0, 1, 6, 12, 24, 61]
OPTIONS = ["fraction", "survived"]
FUNCTIONS = [bsv.kaplan_meier, bsv.life_table, bsv.logrank, bsv.person_period]
LATE = "Surv(start, stop, event) ~ g"


def spells(*rows):
    return pd.DataFrame(rows, columns=["start", "stop", "event", "g", "w"][: len(rows[0])])


@st.composite
def samples(draw):
    row = st.tuples(*(st.integers(*r) for r in [(0, 4), (1, 6), (0, 1), (0, 2), (0, 3)]))
    data = spells((0, 5, 1, 0, 1), *draw(st.lists(row, min_size=1, max_size=15)))
    return data.assign(stop=data.start + data.stop)


def results(data, scale=1, **keywords):
    cuts = scale * np.array([0, 2.5, 4, 11])
    test = bsv.logrank(LATE, data, **keywords)
    return [
        bsv.kaplan_meier(LATE, data, **keywords).summary(),
        *(bsv.life_table(LATE, data, cuts, censored_period=o, **keywords) for o in OPTIONS),
        test.table.assign(statistic=test.statistic, df=test.df),
    ]


def censored_data(rows):
    return stats.CensoredData.right_censored(rows.week, rows.arrest == 0)


def test_guatemala_life_table_matches_stata(dataset):
    children = dataset("guatemala")
    table = bsv.life_table("Surv(time, death)", children, CUTS, censored_period="survived")
    assert table.at_risk.tolist() == [3120, 3002, 2816, 2624, 2292]
    assert table.events.tolist() == [109, 92, 66, 94, 42]
    assert table.censored.tolist() == [9, 94, 126, 238, 2250]
    assert table.survival.round(4).tolist() == [0.9651, 0.9355, 0.9136, 0.8808, 0.8647]
    assert table.se.round(4).tolist() == [0.0033, 0.0044, 0.0051, 0.0059, 0.0063]
    assert table.loc[0, ["lower", "upper"]].round(4).tolist() == [0.9580, 0.9710]
    right = bsv.life_table("Surv(time, death)", children, CUTS, closed="right")
    assert right.events.tolist() == [157, 54, 75, 81, 36]


def test_gaming_life_table_from_person_periods(dataset):
    states = dataset("gaming")
    table = bsv.life_table("adopt_ig ~ 1", states, period="year", id="state")
    assert table.period.tolist() == list(range(1989, 2000))
    assert table.events.tolist() == [0, 5, 2, 8, 4, 3, 2, 0, 0, 0, 0]
    assert table.at_risk.tolist() == [48, 48, 43, 41, 33, 29, 26, 24, 24, 24, 24]
    assert table.censored.tolist() == [0] * 10 + [24]
    assert table.survival.iloc[-1] == pytest.approx(0.5)
    unlinked = bsv.life_table("adopt_ig", states, period="year", missing="drop")
    assert_frame_equal(unlinked, table.assign(censored=np.nan))


def test_life_table_counts_the_observed_fraction():
    data = pd.DataFrame({"t": [1, 1, 3, 4, 6, 7], "d": [1, 0, 0, 0, 1, 0]})
    table = bsv.life_table("Surv(t, d)", data, [0, 4, 8, 12])
    assert table.at_risk.tolist() == [6, 3, 0]
    assert table.censored.tolist() == [2, 2, 0]
    assert_allclose(table.effective, [5, 1.75, 0])
    assert_allclose(table.survival, [0.8, 0.8 * 3 / 7, np.nan])


def test_late_entry_within_a_period_keeps_the_hazard_below_one():
    # With q = (1 - h)^(1/2), the likelihood is (1 - q) q^(1/2), which peaks at q = 1/3.
    data = spells((2, 3, 1), (0, 1, 0))
    assert_allclose(bsv.life_table("Surv(start, stop, event)", data, [0, 4]).hazard, [8 / 9])


@given(samples())
def test_life_table_of_whole_times_is_kaplan_meier(data):
    table = bsv.life_table(LATE, data, weights="w")
    curve = bsv.kaplan_meier(LATE, data, weights="w").summary(table.stop.unique())
    columns = curve.columns.drop("time")
    assert_frame_equal(table[columns], curve[columns], rtol=1e-10)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("option", OPTIONS)
def test_person_periods_give_the_same_fit_and_table(dataset, option, late):
    children, outcome = dataset("guatemala"), "Surv(time, death)"
    if late:
        children["entry"] = children.time * (children.kidid % 3) / 4
        outcome = "Surv(entry, time, death)"
    keywords = {"cuts": CUTS, "censored_period": option}
    rows = bsv.person_period(outcome, children, **keywords)
    assert late or option == "fraction" or len(rows) == 13_854
    wide = bsv.DiscreteHazard(f"{outcome} ~ sex + mage", children, **keywords).mle()
    long = bsv.DiscreteHazard("y ~ sex + mage", rows, period="period", id="id").mle()
    assert long.log_likelihood == pytest.approx(wide.log_likelihood, abs=1e-6)
    assert_allclose(long.summary().to_numpy(), wide.summary().to_numpy(), atol=1e-5)
    table = bsv.life_table(outcome, children, **keywords)
    assert_allclose(bsv.life_table("y", rows, period="period", id="id").hazard, table.hazard)
    levels = bsv.DiscreteHazard(f"{outcome} ~ 1", children, **keywords).mle().summary().estimate
    assert_allclose(np.log(-np.log1p(-table.hazard)), levels, atol=1e-5)


def test_person_period_rows():
    data = pd.DataFrame({"t": [5, np.nan, 3], "d": [True, True, False], "x": list("abc")})
    rows = bsv.person_period("Surv(t, d)", data.set_axis([7, 7, 2]), [0, 2, 6], missing="drop")
    assert rows.drop(columns="t").to_dict("list") == {
        "d": [0, 1, 0, 0],
        "x": ["a", "a", "c", "c"],
        "id": [0, 0, 2, 2],
        "period": [1, 2, 1, 2],
        "period_label": ["[0, 2)", "[2, 6)"] * 2,
        "y": [0, 1, 0, 0],
        "observed_fraction": [1, 1, 1, 0.25],
    }
    whole = bsv.person_period("Surv(start, stop, event == 2)", spells((1990, 1992, 2)))
    assert whole[["period", "y", "event"]].to_numpy().tolist() == [[1991, 0, 2], [1992, 1, 2]]


def test_person_period_with_rows_that_share_a_period():
    data = spells((3, 5, 1, "b"), (0, 3, 0, "a")).assign(who="p")
    with pytest.raises(bsv.DataError, match=r"same 'who'.* row 1\. .*survived"):
        bsv.person_period(LATE, data, [0, 2, 4, 6], id="who")
    for option in ("fraction", "survived"):  # the period of an event always goes to its row
        rows = bsv.person_period(LATE, data, [0, 2, 6], censored_period=option, id="who")
        assert rows[["id", "g", "y"]].to_numpy().tolist() == [["p", "a", 0], ["p", "b", 1]]


@pytest.mark.parametrize("name", ["id", "period", "period_label", "y", "observed_fraction"])
def test_person_period_overwrites_no_column(name):
    with pytest.raises(bsv.DataError, match=f"overwrite the column '{name}'"):
        bsv.person_period("Surv(stop, event)", spells((0, 2, 1)).assign(**{name: 1}))


def test_person_period_takes_its_own_names_in_their_own_roles():
    rows = bsv.person_period("Surv(t, y)", pd.DataFrame({"t": [2], "y": [1], "id": [9]}), id="id")
    assert rows[["id", "y"]].to_numpy().tolist() == [[9, 0], [9, 1]]


def test_kaplan_meier_matches_scipy(rossi):
    table = bsv.kaplan_meier("Surv(week, arrest) ~ fin", rossi, ci_prob=0.9).summary()
    for fin, rows in rossi.groupby("fin"):
        ours, theirs = table[table.fin == fin], stats.ecdf(censored_data(rows)).sf
        band = theirs.confidence_interval(0.9, method="log-log")
        assert_array_equal(ours.time, theirs.quantiles)
        assert_allclose(ours.survival, theirs.probabilities)
        assert_allclose(ours.lower, band.low.probabilities)
        assert_allclose(ours.upper, band.high.probabilities)


def test_kaplan_meier_at_given_times():
    data = pd.DataFrame({"t": [0, 2, 2, 4, 5], "d": [1, 1, 0, 1, 0]})
    table = bsv.kaplan_meier("Surv(t, d)", data).summary([5, 0, 3, 6])
    assert_allclose(table.survival, [0.3, 0.8, 0.6, np.nan])
    assert table.se[2] == pytest.approx(0.6 * np.sqrt(1 / 20 + 1 / 12))
    assert table.at_risk.tolist() == [1, 5, 2, 0]
    assert table.events.tolist() == [1, 1, 1, 0]
    assert table.censored.tolist() == [1, 0, 1, 0]


def test_nobody_is_at_risk_before_entry():
    data = spells((0, 2, 1), (3, 5, 1), (4, 6, 0)).assign(w=[0.1, 0.2, 0.7])
    curve = bsv.kaplan_meier("Surv(start, stop, event)", data)
    assert curve.summary().at_risk.tolist() == [1, 2, 1]
    assert curve.summary(np.arange(6) + 0.5).at_risk.sum() == 6
    weighted = bsv.kaplan_meier("Surv(start, stop, event)", data, weights="w")
    assert weighted.summary([1, 2, 99]).survival.tolist() == [1, 0, 0]


def test_median():
    data = pd.DataFrame({"t": [*range(1, 25), 3], "d": [1] * 24 + [0], "g": [0] * 24 + [1]})
    curve = bsv.kaplan_meier("Surv(t, d) ~ g", data)
    assert_array_equal(curve.median()["median"], [12, np.nan])
    steps, (lower, upper) = curve.summary(), curve.median().loc[0, ["lower", "upper"]]
    assert lower == steps.time[steps.lower <= 0.5].min() < 12
    assert upper == steps.time[steps.upper <= 0.5].min() > 12
    assert "median" in repr(curve)


def test_logrank_matches_scipy(rossi):
    test = bsv.logrank("Surv(week, arrest) ~ fin", rossi)
    theirs = stats.logrank(*(censored_data(rows) for _, rows in rossi.groupby("fin")))
    assert_allclose([test.statistic, test.p_value], [theirs.statistic**2, theirs.pvalue])
    assert (test.df, test.table.observed.tolist()) == (1, [66, 48])


def test_logrank_of_three_groups_by_hand():
    # For the first two groups, O - E = (2/3, 1/6) and V = [[2/9, -1/9], [-1/9, 17/36]].
    data = spells((0, 1, 1, "a"), (0, 2, 1, "b"), (0, 3, 1, "c"), (5, 6, 1, "never beside them"))
    test = bsv.logrank(LATE, data)
    assert_allclose(test.table.expected, [1 / 3, 5 / 6, 11 / 6, 1])
    assert_allclose([test.statistic, test.df, test.p_value], [2.6, 2, np.exp(-1.3)])
    assert "2.6 on 2 df" in repr(test)


def test_logrank_in_matched_pairs_is_the_sign_test():
    first = np.array([1] * 7 + [2] * 2)
    data = pd.DataFrame({"t": [*first, *(3 - first)], "g": [0] * 9 + [1] * 9, "s": [*range(9)] * 2})
    test = bsv.logrank("Surv(t) ~ g + strata(s)", data.assign(t=data.t + data.s))
    assert test.statistic == pytest.approx((7 - 2) ** 2 / 9)


@given(samples())
def test_weights_equal_repeated_rows_in_any_order(data):
    repeated = data.loc[data.index.repeat(data.w)][::-1]
    for ours, theirs in zip(results(data, weights="w"), results(repeated), strict=True):
        assert_frame_equal(ours, theirs, rtol=1e-10)


@given(samples())
def test_splitting_follow_up_changes_nothing(data):
    data = data.assign(who=data.index, middle=(data.start + data.stop) / 2)
    split = pd.concat([data.assign(start=data.middle), data.assign(stop=data.middle, event=0)])
    for ours, theirs in zip(results(split, id="who"), results(data), strict=True):
        assert_frame_equal(ours, theirs, rtol=1e-10)


@given(samples())
def test_units_do_not_matter(data):
    seconds = data.assign(start=data.start * 86400, stop=data.stop * 86400)
    for ours, theirs in zip(results(seconds, 86400), results(data), strict=True):
        columns = ours.columns.difference(["time", "start", "stop"])
        assert_frame_equal(ours[columns], theirs[columns], rtol=1e-10)


def test_data_without_events():
    data = spells((0, 2, 0, "a"), (0, 2, 0, "b"))
    for table in (bsv.kaplan_meier(LATE, data).summary(), bsv.life_table(LATE, data)):
        assert (table[["survival", "lower", "upper", "se"]] == [1, 1, 1, 0]).all(axis=None)
    test = bsv.logrank(LATE, data)
    assert (test.statistic, test.df, test.p_value) == (0, 0, 1)
    assert bsv.life_table("y", bsv.person_period(LATE, data), period="period").events.sum() == 0


@pytest.mark.parametrize(
    "levels",
    [
        [False, True],
        [0.5, 1.5],
        [1, "one"],
        pd.to_datetime(["2020-01-01", "2021-01-01"]),
        pd.Categorical(["low", "high"], ["low", "unused", "high"]),
        pd.cut([1, 3], [0, 2, 4]),
    ],
)
@pytest.mark.parametrize("right", ["`a b`", "C(`a b`)", "`a b` * same + strata(same)"])
def test_groups_of_any_type(levels, right):
    data = pd.DataFrame({"t": [1, 2], "lost": False, "a b": levels, "same": 1})
    table = bsv.kaplan_meier(f"Surv(t, ~lost) ~ {right}", data[::-1]).summary()
    assert dict(zip(table["a b"], table.time, strict=True)) == {levels[0]: 1, levels[1]: 2}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_bad_input(function):
    data = spells((0, 2, 1, "a", 1), (0, 3, 0, "b", -1), (1, 4, 1, None, 1))
    before = data.copy()
    function(LATE, data, missing="drop")
    assert_frame_equal(data, before)
    for formula, keywords, error, message in [
        (LATE, {}, bsv.DataError, "'g' in row 2"),
        ("Interval(start, stop) ~ w", {}, bsv.FormulaError, "Interval.*at risk"),
        ("event ~ w", {}, bsv.FormulaError, "Surv"),
        ("Surv(stop, event) ~ gg", {}, bsv.DataError, "no column 'gg'"),
        ("Surv(stop, event) ~ w", {"weights": "w"}, bsv.DataError, "negative in row 1"),
        ("Surv(stop, event) ~ w", {"id": "w"}, bsv.DataError, "overlap"),
    ]:
        with pytest.raises(error, match=message):
            function(formula, data, **keywords)


def test_bad_groups_and_times():
    data = spells((0, 2.5, 1, "a", 0))
    with pytest.raises(bsv.FormulaError, match="groups to compare"):
        bsv.logrank("Surv(stop, event)", data)
    with pytest.raises(bsv.FormulaError, match="names groups"):
        bsv.kaplan_meier("Surv(stop, event) ~ (1 | g)", data)
    with pytest.raises(bsv.DataError, match="'start' of its own"):
        bsv.life_table("Surv(stop, event) ~ start", data, [0, 3])
    with pytest.raises(bsv.DataError, match="whole number in row 0"):
        bsv.life_table(LATE, data)
    with pytest.raises(bsv.DataError, match="Every weight is zero"):
        bsv.kaplan_meier(LATE, data, weights="w")
    with pytest.raises(ValueError, match="ci_prob"):
        bsv.kaplan_meier(LATE, data, ci_prob=95)
    with pytest.raises(ValueError, match="from 0 up"):
        bsv.kaplan_meier(LATE, data).summary([np.nan])


def test_plot():
    data = spells((0, 1, 1, "$^$"), (0, 2, 0, "$^$"), (0, 3, 1, "$^$"), (0, 4, 0, "b"))
    curve = bsv.kaplan_meier(LATE, data)
    ax = curve.plot(at_risk=[0, 3], censored=True)
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_xydata(), [[0, 1], [1, 2 / 3], [2, 2 / 3], [3, 0]])
    assert_allclose(ax.lines[1].get_xydata(), [[2, 2 / 3]])
    assert ax.collections[0].get_paths()[0].vertices[:, 0].max() == 3
    assert [t.get_text() for t in ax.texts] == ["At risk", r"g=\$^\$", "3", "1", "g=b", "1", "1"]
    assert all(min(text.get_window_extent().min) >= 0 for text in ax.texts)
    _, own = plt.subplots()
    assert curve.plot(own, at_risk=True) is own
