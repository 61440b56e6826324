"""Frames as people keep them give the clean frame's answer, or an error that names the cause."""

import datetime as dt
import io
from decimal import Decimal
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import bayessurv as bsv

from support import inject, numbers, plausible

ROWS = 80
RIGHT = "x + año + arm + flag + I(dose > 0.1) + offset(dose) + strata(site) + (1 | ward)"
FORMULA = f"Surv(time, status == 'dead') ~ {RIGHT}"


def clean():
    rng = np.random.default_rng(0)
    columns = {
        "time": rng.integers(1, 40, ROWS) / 10,
        "status": rng.choice(["dead", "alive"], ROWS),
        "x": rng.integers(-20, 20, ROWS) / 8,
        "año": rng.integers(1990, 2020, ROWS),
        "arm": np.resize(["placebo", "drug", "éther"], ROWS),
        "flag": rng.random(ROWS) < 0.5,
        "dose": rng.choice([0.1, 0.25, 0.5], ROWS),
        "site": rng.choice(["north", "south"], ROWS),
        "ward": rng.choice(list("abcde"), ROWS),
        "w": rng.integers(1, 4, ROWS),
    }
    data = pd.DataFrame(columns).assign(id=[f"p{row}" for row in range(ROWS)])
    return data.assign(
        event=(data.status == "dead").astype(int), cause=np.resize([0, 1, 2, 2], ROWS)
    )


CLEAN = clean()
TEXT, FLOATS = ["status", "arm", "site", "ward", "id"], ["time", "x", "dose"]


def through_stata(data):
    file = io.BytesIO()
    data.astype(dict.fromkeys(TEXT, "category")).to_stata(file, write_index=False, version=118)
    return pd.read_stata(io.BytesIO(file.getvalue()))


def with_unused(data):
    kinds = {name: pd.CategoricalDtype(["0", *sorted(set(data[name])), "z"]) for name in TEXT}
    return data.astype(kinds)


def with_empty_rows(data):
    return data.reindex([-1, *range(40), -2, *range(40, ROWS), -3])


def as_dictionaries(data):
    table = pa.Table.from_pandas(data.astype(dict.fromkeys(TEXT, "category")))
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def as_decimals(data):
    return data.assign(**{name: [Decimal(str(v)) for v in data[name]] for name in FLOATS})


FRAMES = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionaries": as_dictionaries,
    "objects": lambda d: d.astype(object),
    "decimals": as_decimals,
    "arrow decimals": lambda d: pa.table(as_decimals(d)).to_pandas(types_mapper=pd.ArrowDtype),
    "float32": lambda d: d.astype(dict.fromkeys([*FLOATS, "event", "w"], "float32")),
    "nullable float32": lambda d: d.astype(dict.fromkeys(FLOATS, "Float32")),
    "arrow float32": lambda d: d.astype(dict.fromkeys(FLOATS, "float32[pyarrow]")),
    "boolean event": lambda d: d.astype({"event": "boolean", "flag": "boolean", "w": "uint8"}),
    "categorical numbers": lambda d: d.astype(dict.fromkeys(["time", "event", "w"], "category")),
    "stata": through_stata,
    "unused categories": with_unused,
    "duplicate index": lambda d: d.set_axis(np.arange(ROWS) % 3),
    "multi-level index": lambda d: d.set_index(["site", "ward"], drop=False),
    "empty rows": with_empty_rows,
    "empty nullable rows": lambda d: with_empty_rows(d.convert_dtypes()),
    "polars": pl.from_pandas,
    "polars categoricals": lambda d: pl.from_pandas(d).cast(dict.fromkeys(TEXT, pl.Categorical)),
    "arrow table": pa.table,
}


def assert_same_sample(found, expected):
    assert found._spec.labels == expected._spec.labels
    for name in ("entry", "lower", "upper", "cause"):
        assert_array_equal(*(getattr(m._sample.outcome, name) for m in (found, expected)))
    assert_array_equal(found._sample.weights, expected._sample.weights)
    for pair in zip(*(m._sample.covariates.arrays for m in (found, expected)), strict=True):
        assert_allclose(*pair, rtol=1e-7)


BUILDS = [
    partial(bsv.Cox, FORMULA, id="id"),
    partial(bsv.AFT, "Interval(time, time) ~ x", shape="~ arm"),
    partial(bsv.DiscreteHazard, "Surv(time, event) ~ x", cuts=[0, 0.7, 1.1, 2.3, 4]),
    partial(bsv.CompetingRisks, "Surv(time, cause) ~ arm"),
    partial(bsv.Cure, "Surv(time, event) ~ x", cure="~ arm"),
    partial(bsv.Recurrent, "Surv(time, event) ~ x", id="id", timescale="total"),
    partial(bsv.Selection, "Surv(time, event) ~ x", selection="flag ~ arm"),
    partial(bsv.RareEvent, "event ~ arm"),
    partial(bsv.Count, "cause ~ arm", exposure="dose"),
]


@cache
def from_clean(build, **options):
    return build(CLEAN, **options)


def turns(items, name):
    """Every third of them, by turns, since all but the first steps of reading are shared."""
    return items[list(FRAMES).index(name) % 3 :: 3]


@pytest.mark.parametrize("name", FRAMES)
def test_builders_read_the_same_sample(name):
    data = FRAMES[name](CLEAN)
    before = data.copy() if isinstance(data, pd.DataFrame) else None
    for build in BUILDS if name == "polars" else [BUILDS[0], *turns(BUILDS[1:], name)]:
        assert_same_sample(build(data, weights="w"), from_clean(build, weights="w"))
    if before is not None:
        assert_frame_equal(data, before)


DESCRIPTIONS = [
    lambda f, d, **o: bsv.kaplan_meier(f, d, **o).summary([0.7, 1.1, 2.3]),
    lambda f, d, **o: bsv.life_table(f, d, [0, 0.7, 1.1, 2.3, 4], **o),
    lambda f, d, **o: bsv.logrank(f, d, **o).table,
    lambda f, d, **o: bsv.aalen_johansen(f.replace("event", "cause"), d, **o).summary(),
    lambda f, d, **o: bsv.mean_cumulative_count(f, d, **o).summary(),
    lambda f, d, **o: bsv.person_period(f, d, [0, 1.1, 4], **o)[["y", "observed_fraction"]],
]


@pytest.mark.parametrize("name", FRAMES)
def test_descriptions_are_the_same(name):
    for describe in DESCRIPTIONS if name == "polars" else turns(DESCRIPTIONS, name):
        found, expected = (
            describe("Surv(time, event) ~ arm", data, weights="w", id="id")
            for data in (FRAMES[name](CLEAN), CLEAN)
        )
        assert_frame_equal(*(t.astype(object).infer_objects() for t in (found, expected)))


@pytest.fixture(scope="module")
def result():
    model = bsv.Cox(FORMULA.removesuffix(" + (1 | ward)"), CLEAN, weights="w", baseline="weibull")
    return inject(model, plausible(model))


@pytest.mark.parametrize("name", ["arrow", "stata", "duplicate index", "empty rows", "polars"])
def test_new_rows_and_saved_data_are_read_alike(result, name, tmp_path):
    data = FRAMES[name](CLEAN)
    asks = [
        lambda rows: numbers(result.standardize({"arm": ["drug"]}, over=rows).survival(2)),
        lambda rows: result.check.concordance(rows),
    ]
    if "empty" not in name:
        asks.append(lambda rows: numbers(result.predict(rows, given="time").survival(4)))
    for ask in asks:
        assert_allclose(ask(data), ask(CLEAN), rtol=1e-6)
    model = bsv.Cox(result._spec.formula, data, weights="w", baseline="weibull")
    own = inject(model, plausible(model))
    for include_data in (False, True):
        own.save(tmp_path / "fit.nc", include_data=include_data)
        loaded = bsv.load(tmp_path / "fit.nc", None if include_data else data)
        assert_allclose(*(numbers(f.predict().survival(2)) for f in (loaded, result)), rtol=1e-5)


def dated(data):
    """The times as weeks, with each subject starting on a date of its own."""
    began = pd.Timestamp("2019-03-01") + pd.to_timedelta(np.arange(len(data)) * 11, "D")
    lasted = pd.to_timedelta((data.time * 7 * 24 * 60).round(), "min")
    return data.assign(began=began, lasted=lasted, ended=began + lasted)


DATED = dated(CLEAN)
TIMED = [
    partial(bsv.Cox, id="id"),
    bsv.AFT,
    partial(bsv.DiscreteHazard, cuts=[0, 0.7, 1.1, 4]),
    lambda formula, *a, **o: bsv.CompetingRisks(formula.replace("event", "cause"), *a, **o),
    bsv.Cure,
    partial(bsv.Recurrent, id="id", timescale="total"),
    partial(bsv.Selection, selection="flag ~ x"),
]


@pytest.mark.parametrize(
    ("times", "name"),
    [
        ("lasted", "polars"),
        ("lasted", "arrow"),
        ("ended - began", "objects"),
        ("began, ended", "arrow"),
        ("began, ended", "empty rows"),
    ],
)
def test_durations_and_dates_equal_numbers(times, name):
    data, formula = FRAMES[name](DATED), "Surv({}, event) ~ arm".format
    for build in TIMED:
        found = build(formula(times), data, time_unit="weeks")
        assert_same_sample(found, build(formula("time"), CLEAN))
    for describe in DESCRIPTIONS:
        found = describe(formula(times), data, id="id", time_unit="weeks")
        assert_frame_equal(found, describe(formula("time"), CLEAN, id="id"), check_dtype=False)


def test_the_virtual_response_takes_dates():
    found, expected = (
        bsv.virtual_response(f"Surv({times}, event) ~ dose", DATED, draws=20, random_seed=0, **o)
        for times, o in (("began, ended", {"time_unit": "W"}), ("time", {}))
    )
    assert_frame_equal(found.summary(), expected.summary())


VISITS = pd.DataFrame(
    {
        "id": [1, 1, 2, 2, 3],
        "start": [dt.date(2020, 1, d) for d in (11, 1, 5, 9, 2)],
        "stop": [dt.date(2020, 1, d) for d in (21, 11, 7, 25, 8)],
        "event": [1, 0, 0, 1, 1],
        "x": [1.0, 0, 2, 0, 1],
    }
)
SPELLS = "Surv(start, stop, event) ~ x"


def test_dates_count_from_each_subjects_first_start():
    model = bsv.Cox(SPELLS, VISITS, id="id", time_unit="days")
    assert_array_equal(model._sample.outcome.entry, [10, 0, 0, 4, 0])
    assert_array_equal(model._sample.outcome.exit, [20, 10, 2, 20, 6])
    assert "time in days since each subject's first start" in str(model)
    years = bsv.Cox(SPELLS, VISITS, id="id", time_unit="years")._sample.outcome.exit
    assert_allclose(years * 365.25, [20, 10, 2, 20, 6])


def test_dropping_a_first_row_does_not_move_its_subjects_origin():
    data = VISITS.assign(x=[1.0, np.nan, 2, 0, 1])
    model = bsv.Cox(SPELLS, data, id="id", time_unit="days", missing="drop")
    assert_array_equal(model._sample.outcome.exit, [2, 20, 6])
    assert "2 incomplete rows dropped" in str(model)


def test_dated_intervals_and_events_on_the_first_day():
    data = VISITS.assign(seen=[None, *VISITS.stop[1:]], stop=[*VISITS.stop[:4], None])
    outcome = bsv.AFT("Interval(seen, stop, entry=start) ~ 1", data, time_unit="D")._sample.outcome
    assert_array_equal(outcome.lower, [-np.inf, 10, 2, 16, 6])
    assert_array_equal(outcome.upper, [10, 10, 2, 16, np.inf])
    same_day = VISITS.assign(stop=[VISITS.start[0], *VISITS.stop[1:]])
    assert bsv.Cox(SPELLS, same_day, time_unit="days")._sample.outcome.exit[0] == 0


def test_a_saved_fit_keeps_its_unit_for_given_and_for_the_times_asked(tmp_path):
    model = bsv.Cox("Surv(began, ended, event) ~ x", DATED, time_unit="weeks", baseline="weibull")
    inject(model, plausible(model)).save(tmp_path / "fit.nc")
    fit, rows = bsv.load(tmp_path / "fit.nc", DATED), DATED.head(3)
    expected = numbers(fit.predict(rows, given="time", clock="ahead").survival([1, 2]))
    for given in ("lasted", "ended"):
        ahead = fit.predict(rows, given=given, clock="ahead")
        assert_allclose(numbers(ahead.survival(pd.to_timedelta([7, 14], "D"))), expected)
    today = pd.Timestamp("2019-03-29")
    for given, same in ((today, "waited"), (dt.timedelta(days=14), 2)):
        both = (
            fit.predict(rows.assign(waited=np.array([28, 17, 6]) / 7), given=g)
            for g in (given, same)
        )
        assert_allclose(*(numbers(one.rmst(dt.timedelta(weeks=5))) for one in both))
    assert_frame_equal(fit.check.brier(np.timedelta64(14, "D"), DATED), fit.check.brier(2))


def test_a_dated_path_predicts_as_a_numbered_one():
    numbered = VISITS.assign(start=[10, 0, 0, 4, 0], stop=[20, 10, 2, 20, 6])
    model = bsv.Cox(SPELLS, VISITS, id="id", time_unit="days", baseline="weibull")
    fit = inject(model, plausible(model))
    both = (fit.predict(rows, id="id", given="start") for rows in (VISITS, numbered))
    assert_allclose(*(numbers(one.survival(15)) for one in both))


@pytest.mark.parametrize(
    ("left", "options", "message"),
    [
        ("lasted", {"time_unit": None}, "'lasted' holds dates or durations.*time_unit="),
        ("began, ended", {"time_unit": None}, "time_unit="),
        ("lasted", {"time_unit": "M"}, "not one of 'seconds'"),
        ("ended", {}, "no start date"),
        ("began, lasted", {}, "'began' holds dates, but 'lasted' does not"),
        ("ended, began", {}, "'began - ended' is negative"),
        ("began, zoned", {}, "time zone"),
        ("written, ended", {}, "'written' must be numbers.*to_datetime"),
        ("año, año + 1", {}, "'año' holds numbers.*Excel"),
        ("written", {}, "'2019-03-01' in row 0.*to_datetime"),
        ("lasted", {"cuts": pd.to_timedelta([7, 14], "D")}, "cuts= takes numbers"),
    ],
)
def test_unclear_times_are_refused(left, options, message):
    data = DATED.assign(zoned=DATED.ended.dt.tz_localize("UTC"), written=DATED.began.astype(str))
    with pytest.raises(ValueError, match=message):
        bsv.Cox(f"Surv({left}, event) ~ x", data, **{"time_unit": "days"} | options)


AMOUNTS = np.arange(ROWS) * 37.5 + 1000
AS_TEXT = {
    "decimal=": [f"{v}".replace(".", ",") for v in AMOUNTS],
    "thousands=": [f"{v:,}".replace(",", " ") for v in AMOUNTS],
    "separators": [f"{v:,}".replace(",", "\N{NO-BREAK SPACE}") for v in AMOUNTS],
    "to_numeric": [f"{v} " for v in AMOUNTS],
    r"'\.' in row 79.*na_values": [*map(str, AMOUNTS[1:]), "."],
    r"'\.' in 40 rows": ["1", "."] * 40,
    "'n/k' in row 0": ["n/k", *AMOUNTS[1:]],
    r"'\$1,000.0' in row 0.*symbol": [f"${v:,}" for v in AMOUNTS],
    "'1000.0%'.*symbol": [f"{v}%" for v in AMOUNTS],
    "kg'.*unit": [f"{v} kg" for v in AMOUNTS],
    "to_datetime": DATED.began.dt.strftime("%d/%m/%Y"),
    "convert_categoricals": pd.Categorical(["refused", *AMOUNTS[1:]]),
}


@pytest.mark.parametrize("message", AS_TEXT)
def test_numbers_as_text_never_become_a_factor(message):
    for term in ("v", "I(v)", "log(v)", "x:v", "I(v > 5)", "s(v)"):
        with pytest.raises(bsv.DataError, match=f"'v' .*{message}"):
            bsv.Cox(f"Surv(time, event) ~ {term}", CLEAN.assign(v=AS_TEXT[message]))


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("C(v)", ["01", "02", "10"]),
        ("v", ["5 mg", "10 mg", "20 mg"]),
        ("v", [f"{age}-{age + 4}" for age in range(0, 90, 5)]),
        ("v", [f"S{site:03}" for site in range(40)]),
        ("v", pd.Categorical(["1", "2", "3"])),
        ("v", pd.Categorical(["AA", "Aa", "aa"], ordered=True)),
    ],
)
def test_codes_that_are_meant_as_levels_stay_levels(term, levels):
    data = CLEAN.assign(v=pd.Series(levels).iloc[np.arange(ROWS) % len(levels)].array)
    model = bsv.Cox(f"Surv(time, event) ~ {term}", data)
    assert len(model._sample.encoder.design.labels) == len(levels) - 1


@pytest.mark.parametrize(
    "twin", ["Drug", "drug.", "drug\u200b", "drug ", "\xa0drug", "e\u0301ther", "", " ", "."]
)
@pytest.mark.parametrize(
    "use",
    [
        partial(bsv.Cox, "Surv(time, event) ~ arm"),
        partial(bsv.Cox, "Surv(time, event) ~ C(arm)"),
        partial(bsv.Cox, "Surv(time, event) ~ strata(arm)"),
        partial(bsv.Cox, "Surv(time, event) ~ (1 | arm)"),
        partial(bsv.Cox, "Surv(time, (arm == 'drug') | (arm == 'éther')) ~ x"),
        partial(bsv.CompetingRisks, "Surv(time, arm) ~ x", censored="placebo"),
        partial(bsv.kaplan_meier, "Surv(time, event) ~ arm"),
    ],
)
def test_a_misspelt_or_blank_level_is_named(use, twin):
    with pytest.raises(bsv.DataError, match=r"'arm' .* in row 7\b"):
        use(CLEAN.assign(arm=CLEAN.arm.mask(CLEAN.index == 7, twin)))


def test_a_padded_id_does_not_split_its_subject():
    with pytest.raises(bsv.DataError, match="'id' holds both 'a' and 'a ' in row 1"):
        bsv.Cox(SPELLS, VISITS.assign(id=["a", "a ", "b", "b", "B"]), id="id", time_unit="days")


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("status != 0", "holds text.*compared with 0.*status == '"),
        ("event != '0'", "holds numbers, but is compared with the text '0'"),
        ("status != 'Alive'", "compared with 'Alive', but holds 'alive'"),
    ],
)
def test_a_comparison_that_could_never_hold_is_refused(event, message):
    with pytest.raises(bsv.DataError, match=message):
        bsv.Cox(f"Surv(time, {event}) ~ x", through_stata(CLEAN))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.from_pandas(CLEAN).lazy(), "collect"),
        ("table.csv", "read_csv"),
        (CLEAN.set_index("time"), "reset_index"),
        (pd.concat({"a": CLEAN}, axis=1), "several levels"),
        (pd.read_csv(io.StringIO(CLEAN.to_csv(sep=";"))), "sep="),
        (pd.read_csv(io.StringIO("Trial" + "," * 13 + "\n" + CLEAN.to_csv())), "header="),
        (CLEAN.rename(columns={"año": "an\u0303o"}), "looks the same"),
    ],
)
def test_a_table_of_the_wrong_shape_is_explained(data, message):
    with pytest.raises(bsv.DataError, match=message):
        bsv.Cox("Surv(time, event) ~ año", data)
