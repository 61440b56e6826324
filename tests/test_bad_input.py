"""Each fault gets an error that names it, from the constructor, before any graph is built."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bsv
from bayessurv.graphs import tracing

SURV = "Surv(time, event) ~ x"
SPELLS = "Surv(start, time, event) ~ x"


@pytest.fixture
def data():
    columns = {
        "start": [0.0, 0, 1, 0, 2, 0],
        "time": [1.0, 2, 3, 4, 5, 6],
        "event": [1, 0, 1, 1, 0, 1],
        "x": [0.3, -1, 2, 0.5, 1, -0.2],
        "g": list("ababab"),
    }
    return pd.DataFrame(columns, index=list("pqrstu"))


@pytest.fixture(autouse=True)
def no_graphs(monkeypatch):
    monkeypatch.setattr(tracing, "_prepare", lambda *_: pytest.fail("a graph was built"))


def put(column, value):
    return lambda data: data.assign(**{column: data[column].mask(data.index == "r", value)})


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        (SURV, put("x", np.nan), {}, r"missing from 'x' in row r.*missing=\"drop\""),
        (SURV, put("time", np.nan), {}, "missing from 'time' in row r"),
        ("Surv(time, event == 1) ~ x", put("event", np.nan), {}, "missing from 'event' in row r"),
        ("Surv(time, event) ~ scale(x)", put("x", np.nan), {}, "missing from 'x' in row r"),
        ("Surv(time, event) ~ strata(g)", put("g", None), {}, "missing from 'g' in row r"),
        (SURV, put("x", np.inf), {}, "'x' is infinite or undefined in row r"),
        ("Surv(time, event) ~ scale(x)", put("x", np.inf), {}, "'x' is infinite.* row r"),
        (SURV, put("time", np.inf), {}, "'time' is infinite or undefined in row r"),
        ("Surv(time, event) ~ log(x)", None, {}, r"'log\(x\)' is infinite.*2 rows \(q, u\)"),
        ("Surv(time, event) ~ offset(log(start))", None, {}, r"'log\(start\)' is infinite"),
        (SURV, put("time", -1), {}, "'time' is negative in row r"),
        (SPELLS, put("time", 1), {}, "'time' is not after 'start' in row r"),
        (SURV, lambda d: d.assign(event=d.event + 1), {}, r"4 rows \(p, r, s, u\).*event == 2"),
        (SURV, lambda d: d.assign(event=list("yynnyy")), {}, "event == 'y'"),
        (SURV, lambda d: d.assign(event=0), {}, "no events.*'event'"),
        (SURV, lambda d: d.assign(time=0), {}, "Every time in 'time' is zero"),
        (SURV, lambda d: d.assign(x=3), {}, "'x' is constant"),
        ("Surv(time, event) ~ g", lambda d: d.assign(g="a"), {}, "'g' is constant"),
        (
            f"{SURV} + start + y",
            lambda d: d.assign(y=1 - 2 * d.x),
            {},
            "'y' is collinear with 'x'\\.",
        ),
        ("Surv(time, event) ~ g + strata(g)", None, {}, "constant within each stratum"),
        ("Surv(tiem, event) ~ x", None, {}, "no column 'tiem'. Did you mean 'time'"),
        ("Surv(time, event) ~ log(strat)", None, {}, "no column 'strat'. Did you mean 'start'"),
        (SURV, None, {"weights": "w"}, "no column 'w'"),
        (SURV, None, {"weights": "x"}, "weight 'x' is negative in 2 rows"),
        (SURV, None, {"weights": np.ones(6)}, "weights= takes the name of a column"),
        (SURV, None, {"id": "g"}, "same 'g' overlap in time in 4 rows"),
        (SPELLS, lambda d: d.assign(i=[1, 2, 1, 3, 4, 5]), {"id": "i"}, "after the event.* row r"),
        (SURV, lambda d: d.assign(x=d.x.astype(str)), {}, "'x' holds numbers as text"),
        (SURV, lambda d: d.assign(time=d.time.astype(str)), {}, "'time' must be numbers"),
        (SURV, lambda d: d.assign(time=pd.to_timedelta(d.time, "D")), {}, "elapsed time"),
        (SURV, lambda d: pd.concat([d, d.x], axis=1), {}, "Several columns are named 'x'"),
        (SURV, lambda d: d.head(0), {}, "no complete rows"),
        ("Interval(time, start) ~ x", None, {}, "wrong order in 6 rows"),
        ("Interval(start, start, entry=time) ~ x", None, {}, "do not follow the entry time"),
        (
            "Interval(a, start) ~ x",
            lambda d: d.assign(a=np.nan),
            {},
            "upper bound is zero in 4 rows",
        ),
    ],
)
def test_bad_data(data, formula, change, options, message):
    with pytest.raises(bsv.DataError, match=message):
        bsv.Cox(formula, change(data) if change else data, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, event)", "needs one ~"),
        ("time ~ x", "must be written as Surv"),
        ("Surv(time, event, x, x) ~ x", r"Write Surv\(time\) or"),
        ("Interval(start, time, begin=x) ~ x", r"Write Interval\(lower, upper\)"),
        ("Surv(time, event ~ x", "brackets"),
        ("Surv(time, event) ~ x +* g", "Cannot read"),
        ("Surv(time, event) ~ x - 1", "cannot be removed"),
        ("Surv(time, event) ~ x:strata(g)", "cannot be in an interaction"),
        ("Surv(time, event) ~ lgo(x)", r"cannot use lgo\(\)"),
        ("Surv(time, event) ~ I(x - x.mean())", r"cannot use x.mean\(\)"),
        ("Surv(time, event) ~ np.load(g)", r"cannot use np.load\(\)"),
        ("Surv(time, event) ~ offset(center(x))", r"cannot use center\(\)"),
        ("Surv(time, event == 1 or x > 0) ~ x", "Join conditions"),
        ("Surv(time, event) ~ xx", "no column 'xx'"),
    ],
)
def test_bad_formulas(data, formula, message):
    with pytest.raises(bsv.FormulaError, match=message):
        bsv.Cox(formula, data)


@pytest.mark.parametrize("family", ["weibull", "lognormal", "loglogistic", "gamma", "gengamma"])
def test_an_event_at_zero_is_named_where_the_likelihood_is_undefined(data, family):
    with pytest.raises(bsv.DataError, match=r"time zero.* row r"):
        bsv.AFT(SURV, put("time", 0)(data), family=family)


def test_the_logistic_refuses_entry_times(data):
    with pytest.raises(bsv.DataError, match=r"no entry times or covariate paths.*\(r, t\)"):
        bsv.AFT(SPELLS, data, family="logistic")


@pytest.mark.parametrize(
    ("builder", "options", "message"),
    [
        (bsv.Cox, {"baseline": "lognormal"}, "not one of 'piecewise'"),
        (bsv.Cox, {"baseline": "weibull", "cuts": [2]}, "has no cuts"),
        (bsv.Cox, {"cuts": [3, 2]}, "strictly increasing"),
        (bsv.Cox, {"cuts": 0}, "number of intervals"),
        (bsv.Cox, {"missing": "ignore"}, "not one of 'raise'"),
        (bsv.AFT, {"family": "gompertz"}, "not one of"),
        (bsv.AFT, {"family": "exponential", "shape": "~ x"}, "has no shape"),
        (bsv.AFT, {"shape": "~ strata(g)"}, "only ordinary covariates"),
    ],
)
def test_bad_options(data, builder, options, message):
    with pytest.raises(ValueError, match=message):
        builder(SURV, data, **options)


def test_a_covariate_cannot_take_a_parameters_name(data):
    with pytest.raises(bsv.FormulaError, match=r"write I\(shape\)"):
        bsv.AFT("Surv(time, event) ~ shape", data.rename(columns={"x": "shape"}))
