"""A saved fit comes back the same, holds nobody's records unasked, and runs no code."""

import dataclasses
import datetime
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import psutil
import pymc as pm
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal

import bayessurv as bsv
from bayessurv.data.design import Design
from bayessurv.data.formula import parse_terms
from bayessurv.hazards.duration import DURATIONS
from bayessurv.hazards.families import FAMILIES
from bayessurv.hazards.links import LINKS
from bayessurv.posterior.records import CODEC, RECORDS
from bayessurv.storage.netcdf import FORMAT

from support import BUILDERS, fit, mixed_outcomes

TIMES = [1, 3]


def patients(rows=80):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "t": rng.integers(1, 7, rows),
            "e": rng.random(rows) < 0.7,
            "x": rng.normal(size=rows),
            "âge (years)": rng.uniform(20, 70, rows),
            "dose.mg": rng.choice([5, 10, 20], rows),
            "arm": rng.choice(["b", "a", "c/d"], rows),
            "stage": pd.Categorical(rng.choice(["low", "high"], rows), ["low", "high"]),
            "w": rng.integers(1, 3, rows),
            "ward": [f"SECRET-ward-{row % 8}" for row in range(rows)],
            "bed": 987654321000 + np.arange(rows) % 16,
            "patient": [f"SECRET-patient-{row}" for row in range(rows)],
        },
        index=[f"SECRET-row-{row}" for row in range(rows)],
    )


DATA = patients()
FRAIL = "Surv(t, e) ~ x + (1 | ward)"


def survival(fitted, rows=None, **options):
    return fitted.predict(rows, **options).survival(TIMES).draws.to_numpy()


def same(a, b):
    np.testing.assert_array_equal(a, b)


def through_codec(value):
    return CODEC.decode(*CODEC.encode(value))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.fixture(scope="module")
def frail():
    with pytest.warns(bsv.ConvergenceWarning):
        return fit(bsv.Cox(FRAIL, DATA, baseline="weibull", id="patient"), draws=20, chains=2)


@pytest.fixture(scope="module")
def saved(frail, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    frail.save(path)
    return path


PRIORS = {"x": bsv.priors.dist("Laplace", mu=0, b=1), "baseline": bsv.priors.random_walk(0.5)}
MODELS = {
    "terms": lambda: bsv.Cox(
        "Surv(t, e == 1) ~ x * arm + bs(`âge (years)`, df=4) + C(dose.mg, contr.sum) "
        "+ strata(stage) + offset(log(w))",
        DATA,
        weights="w",
        id="patient",
        priors=PRIORS,
    ),
    "shape": lambda: bsv.AFT("Surv(t, e) ~ stage", DATA, family="lognormal", shape="~ scale(x)"),
    "gamma": lambda: bsv.Cox(FRAIL, DATA, baseline="spline", frailty_family="gamma"),
    "slopes": lambda: bsv.AFT("Surv(t, e) ~ x + (1 + x | ward)", DATA),
    "nested": lambda: bsv.AFT("Surv(t, e) ~ 1 + (1 | ward/bed)", DATA),
    "cuts": lambda: bsv.DiscreteHazard(
        "Surv(t, e) ~ x", DATA, cuts=[0, 1, 3, 6], closed="right", censored_period="survived"
    ),
    "whole": lambda: bsv.DiscreteHazard("Surv(t, e) ~ x + strata(stage)", DATA, baseline="cubic"),
    "periods": lambda: bsv.DiscreteHazard(
        "y ~ x",
        DATA.loc[DATA.index.repeat(DATA.t)]
        .assign(p=lambda rows: rows.groupby("patient").cumcount() + 1)
        .assign(y=lambda rows: rows.e & (rows.p == rows.t)),
        period="p",
        id="patient",
        link="scobit",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_comes_back_the_same(name, path):
    model = MODELS[name]()
    original, data = model.sample_prior(20, random_seed=0), model._sample.frame
    options = {"frailty": "new"} if model._spec.frailties else {}
    original.save(path)
    assert b"SECRET" not in path.read_bytes()
    loaded = bsv.load(path)
    assert repr(loaded) == repr(original)
    same(survival(loaded, data[:3], **options), survival(original, data[:3], **options))
    same(survival(bsv.load(path, data), **options), survival(original, **options))

    original.save(path, include_data=True)
    whole = bsv.load(path)
    same(survival(whole), survival(original))
    xr.testing.assert_equal(whole.idata, original.idata)
    sample = whole._posterior.sample("")
    assert_frame_equal(sample.frame, data)
    np.testing.assert_equal(vars(sample.outcome), vars(model._sample.outcome))


def test_every_hazard_and_its_priors_are_stored_whole():
    outcomes = mixed_outcomes(entry=False)
    models = [build("Interval(lower, upper) ~ x", outcomes) for build in BUILDERS.values()]
    models += [bsv.DiscreteHazard("Surv(t, e) ~ x", DATA, link=link) for link in LINKS]
    models += [bsv.DiscreteHazard("Surv(t, e) ~ x", DATA, baseline=name) for name in DURATIONS]
    for model in models:
        spec = through_codec(model._spec)
        assert repr((spec.hazard, spec.parameters)) == repr(
            (model._spec.hazard, model._spec.parameters)
        )
        assert CODEC.encode(spec) == CODEC.encode(model._spec)


def test_the_table_names_every_field():
    by_other_means = {"family", "link", "design", "withheld_grouping"}
    for record in RECORDS:
        if record.tag not in by_other_means:
            names = {field.name for field in dataclasses.fields(record.kind)}
            probe = type("Probe", (), {name: name for name in names})
            assert set(record.take(probe).values()) == names, record.tag


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=5) + cr(`âge (years)`, df=3, constraints='center')",
        "poly(x, 3) + center(dose.mg) + scale(log(w)):arm + cc(x, df=3):stage",
        "C(arm, Treatment('b')) * stage + C(dose.mg, contr.poly) + I(x > 0) + C(e)",
        "band + C(day) + arm:stage",
    ],
)
def test_a_design_codes_new_rows_as_it_did(terms):
    data = DATA.assign(band=pd.cut(DATA.x, 3), day=pd.to_datetime(DATA.w, unit="D", utc=True))
    design = Design.learn(parse_terms(terms, "terms"), data)
    restored = through_codec(design)
    assert restored.labels == design.labels
    same(restored.matrix(data[:2]), design.matrix(data[:2]))
    same(restored.matrix(data), design.matrix(data))


def test_a_frame_keeps_its_index_and_types():
    days = pd.date_range("2020-03-28", periods=3, tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "small": np.array([1, 2, 3], np.uint8),
            "single": np.array([np.nan, np.inf, 0.1], np.float32),
            "nullable": pd.array([1, None, 2**60 + 1], "Int64"),
            "flag": pd.array([True, None, False]),
            "text": ["é", None, ""],
            "string": pd.array(["a", None, "b"], "string[python]"),
            "mixed": pd.Series([datetime.date(2020, 1, 1), (1, "a"), None], dtype=object),
            "ordered": pd.Categorical(["b", None, "a"], ["b", "c", "a"], ordered=True),
            "band": pd.cut([1, 2, 3], 2),
            "zoned": days,
            "date": pd.to_datetime(["2020-01-01", None, "2021-01-01"]),
            "gap": days - days[0],
            7: pd.period_range("2020-01", periods=3, freq="M"),
        }
    )
    for index in (frame.index, days, pd.MultiIndex.from_arrays([list("aab"), [1, 1, 2]])):
        assert_frame_equal(through_codec(frame.set_axis(index)), frame.set_axis(index))


def test_clusters_can_have_labels_that_netcdf_lacks(path):
    data = DATA.assign(band=pd.cut(DATA.x, 3), day=pd.to_datetime(DATA.w, unit="D", utc=True))
    original = bsv.AFT("Surv(t, e) ~ (1 | band) + (1 | day)", data).sample_prior(10)
    original.save(path, include_data=True)
    same(survival(bsv.load(path)), survival(original))


def test_a_new_process_gives_the_same_answers(frail, saved):
    script = (
        "import sys, pandas, bayessurv; fit = bayessurv.load(sys.argv[1]); print(fit); "
        f"print(fit.predict(pandas.DataFrame(dict(x=[1]))).survival({TIMES}).draws.values.tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert output == f"{frail}\n{survival(frail, pd.DataFrame({'x': [1]})).tolist()}\n"


def test_the_warning_and_the_record_of_sampling_survive(frail, saved):
    loaded = bsv.load(saved)
    assert frail.warning and loaded.warning == frail.warning
    assert_frame_equal(loaded.summary(), frail.summary(), check_exact=True)
    assert loaded.idata["posterior"].attrs == frail.idata["posterior"].attrs


def test_arviz_opens_the_file(frail, saved):
    with az.from_netcdf(saved) as idata:
        assert idata.attrs["bayessurv_format"] == FORMAT
        xr.testing.assert_equal(idata["posterior"]["beta"], frail.idata["posterior"]["beta"])


def test_without_data_it_predicts_for_new_rows_only(frail, saved, path):
    loaded = bsv.load(saved)
    for mode in ("marginal", "new", "typical"):
        same(survival(loaded, DATA[:2], frailty=mode), survival(frail, DATA[:2], frailty=mode))
    for request in (
        loaded.predict,
        loaded.frailties,
        loaded.standardize,
        lambda: loaded.predict(DATA),
        lambda: loaded.summary(cluster="ward"),
        lambda: loaded.save(path, include_data=True),
    ):
        with pytest.raises(bsv.DataError, match="needs the fitted data"):
            request()


def test_the_data_can_be_attached_again(frail, saved, path):
    bsv.load(saved).save(path)
    retyped = DATA.astype({"t": float, "ward": "category"}).drop(columns="arm").assign(new=1)
    loaded = bsv.load(path, data=retyped.reset_index(drop=True))
    same(survival(loaded), survival(frail))
    assert_frame_equal(loaded.frailties().summary(), frail.frailties().summary())
    assert_frame_equal(loaded.summary(cluster="ward"), frail.summary(cluster="ward"))


def test_attached_data_get_the_saved_coding_and_lose_the_same_rows(path):
    data = DATA.assign(x=DATA.x.mask(DATA.t == 2))
    model = bsv.AFT("Surv(t, e) ~ stage", data, shape="~ x", missing="drop")
    original = model.sample_prior(10)
    original.save(path)
    same(survival(bsv.load(path, data.astype({"stage": str}))), survival(original))


def test_the_effects_of_a_prior_stay_those_of_the_prior(path):
    priors = {"sd(ward)": bsv.priors.dist("Uniform", lower=1.99, upper=2.01)}
    bsv.AFT(FRAIL, DATA, priors=priors).sample_prior(200, random_seed=0).save(path)
    effects = bsv.load(path, DATA).idata["prior"]["frailty(ward)"]
    assert float(effects.std()) == pytest.approx(2, abs=3 * 2 / np.sqrt(2 * effects.size))


@pytest.mark.parametrize(
    "other",
    [
        DATA[1:],
        DATA[::-1],
        DATA.assign(x=DATA.x + 1e-9),
        DATA.assign(e=~DATA.e),
        DATA.assign(ward=np.roll(DATA.ward, 1)),
        DATA.drop(columns="x"),
    ],
)
def test_other_data_are_refused(saved, other):
    with pytest.raises(bsv.DataError, match="not the data that were fitted"):
        bsv.load(saved, data=other)


@pytest.fixture(scope="module")
def wrapped():
    """A trace with an extra term, and every group that PyMC can add."""
    model = bsv.AFT("Surv(t, e) ~ x + (1 | bed)", DATA, id="patient")
    with model.build(lambda rows: pm.Normal("slope") * rows["âge (years)"].to_numpy() / 100) as m:
        variables = [*m.free_RVs, *m.deterministics]
        draws = pm.draw(variables, 10, random_seed=0, mode="FAST_COMPILE")
    group = xr.Dataset(
        {
            v.name: (("chain", "draw", *m.named_vars_to_dims.get(v.name, ())), values[None])
            for v, values in zip(variables, draws, strict=True)
        },
        {dim: list(labels) for dim, labels in m.coords.items()},
        {"settings": {"adapt": True}, "seed": None, "sample_dims": ["chain", "draw"]},
    )
    rows = xr.Dataset({"outcome": ("subject", DATA.t.to_numpy())}, {"subject": list(DATA.patient)})
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.ones((1, 10), bool))})
    groups = dict.fromkeys(["observed_data", "constant_data", "log_likelihood"], rows)
    groups |= {"posterior": group, "warmup_posterior": group, "sample_stats": stats}
    with pytest.warns(bsv.ConvergenceWarning):
        return model.wrap(xr.DataTree.from_dict(groups))


def test_the_file_holds_nothing_of_any_subject_or_cluster(wrapped, path):
    posterior = wrapped.idata["posterior"]
    traces = [b"SECRET-patient", DATA.bed.to_numpy()[1].tobytes(), DATA.x.to_numpy()[1].tobytes()]
    traces += [posterior[name].to_numpy().flat[1].tobytes() for name in ("extra", "frailty(bed)")]
    wrapped.save(path, include_data=True)
    assert all(trace in path.read_bytes() for trace in traces)
    wrapped.save(path)
    assert not any(trace in path.read_bytes() for trace in [*traces, b"SECRET", b"987654321"])
    with az.from_netcdf(path) as idata:
        assert set(idata.children) == {"posterior", "sample_stats", "log_prior", "bayessurv"}
        assert set(idata["log_prior"].dims) == {"chain", "draw"}
        assert set(idata["posterior"].dims) == {"chain", "draw", "term"}
        assert "slope" in idata["posterior"]
        assert idata["posterior"].attrs["sample_dims"] == ["chain", "draw"]
    assert posterior.attrs["seed"] is None and not wrapped.idata.attrs


def test_an_extra_term_is_never_left_out(wrapped, path):
    wrapped.save(path, include_data=True)
    same(survival(bsv.load(path)), survival(wrapped))
    wrapped.save(path)
    bsv.load(path).save(path)
    loaded = bsv.load(path)
    assert repr(loaded) == repr(wrapped) and "10 draws diverged" in loaded.warning
    for request in (
        loaded.baseline,
        lambda: loaded.predict(DATA, frailty="typical"),
        lambda: bsv.load(path, DATA),
    ):
        with pytest.raises(bsv.DataError, match="extra term"):
            request()


def test_what_is_not_plain_data_is_refused(path):
    own = dataclasses.replace(FAMILIES["weibull"], mean=None)
    with pytest.raises(ValueError, match="your own Family"):
        bsv.AFT("Surv(t, e) ~ x", DATA, family=own).sample_prior(5).save(path)
    prior = bsv.AFT("Surv(t, e) ~ x", DATA.assign(note=object())).sample_prior(5)
    with pytest.raises(ValueError, match="type object cannot be saved"):
        prior.save(path, include_data=True)
    with pytest.raises(ValueError, match="True or False"):
        prior.save(path, include_data="no")
    assert not list(path.parent.iterdir())


def test_a_failed_write_leaves_the_older_file_whole(frail, path, monkeypatch):
    def fill_the_disk(self, target, **options):
        Path(target).write_bytes(b"half")
        raise OSError("No space left on device")

    path.write_bytes(b"older")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        frail.save(path)
    assert path.read_bytes() == b"older" and list(path.parent.iterdir()) == [path]


def altered(saved, path, old, new):
    path.write_bytes(saved.read_bytes())
    with h5netcdf.File(path, "r+") as file:
        text = file["bayessurv"].attrs["json"]
        assert old in text
        file["bayessurv"].attrs["json"] = text.replace(old, new)
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"terms":[["x"]]', '"terms":[[CODE]]', "cannot use"),
        ('"text":"ward"', '"text":CODE', "cannot use"),
        ('"text":"t"', '"text":CODE', "cannot use"),
        ('"HalfStudentT"', '"sample"', "no continuous PyMC distribution"),
        ('"name":"weibull"', '"name":"os"', "no family named 'os'"),
        ('"is":"frailty"', '"is":"os.system"', "does not know"),
    ],
)
def test_an_altered_file_runs_no_code(saved, path, old, new, message):
    marker = path.with_name("ran")
    code = f"np.save({str(marker)!r}, x)"
    new = new.replace("CODE", json.dumps(code))
    with pytest.raises(ValueError, match=message):
        bsv.load(altered(saved, path, old, new), DATA).predict()
    assert list(path.parent.iterdir()) == [path]


def test_bad_files_get_clear_errors_and_no_file_stays_open(frail, saved, path):
    with pytest.raises(FileNotFoundError):
        bsv.load(path)
    whole = saved.read_bytes()
    for size in (0, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            bsv.load(path)
    for write in (DATA.to_csv, partial(frail.idata.to_netcdf, engine="h5netcdf")):
        write(path)
        with pytest.raises(ValueError, match="not a fit that bayessurv saved"):
            bsv.load(path)
    path.write_bytes(whole)
    loaded = bsv.load(path)
    with h5netcdf.File(path, "r+") as file:
        file.attrs["bayessurv_format"] = FORMAT + 1
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}, from a newer bayessurv"):
        bsv.load(path)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    path.unlink()
    assert repr(loaded) == repr(frail)
