import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayessurv as bsv
from bayessurv.data.reading import read_sample


@pytest.mark.parametrize("name", ["ph.ecog", "año", "年齢", "उम्र", "class", "µ", "center", "_n61_"])
def test_any_column_name_works_bare(rossi, name):
    data = rossi.rename(columns={"age": name, "week": "from"})
    sample = read_sample(f"Surv(from, arrest) ~ {name} + log({name}) + fin:{name}", data)
    assert sample.encoder.design.labels == (name, f"log({name})", f"fin:{name}")
    assert_allclose(sample.covariates.x[:, 1], np.log(rossi.age))


def test_names_in_backticks_keep_formulaics_labels(rossi):
    data = rossi.rename(columns={"age": "age (y) ~ a+b", "week": "the week", "fin": "aid|none"})
    formula = "Surv(`the week`, arrest) ~ `age (y) ~ a+b` + C(`aid|none`)"
    labels = read_sample(formula, data).encoder.design.labels
    assert labels == ("age (y) ~ a+b", "C(`aid|none`)[T.1]")


def test_the_event_can_be_an_expression(rossi):
    data = rossi.assign(status=rossi.arrest + 1, fate=np.where(rossi.arrest, "back ~ in", "free"))
    for event in (
        "status == 2",
        "fate == 'back ~ in'",
        "(status > 1) & (week > 0)",
        "event=arrest",
    ):
        assert_array_equal(
            read_sample(f"Surv(week, {event}) ~ 1", data).outcome.is_event, rossi.arrest
        )


def test_dropping_is_counted_and_empty_rows_are_ignored(rossi):
    data = rossi.assign(age=rossi.age.mask(rossi.index < 3)).reindex(range(440))
    before = data.copy()
    model = bsv.Cox("Surv(week, arrest) ~ age", data, missing="drop")
    assert "429 subjects, 111 events, 3 incomplete rows dropped" in str(model)
    assert "432 subjects, 114 events\n" in str(bsv.Cox("Surv(week, arrest) ~ fin", data))
    pd.testing.assert_frame_equal(data, before)


def test_later_changes_to_the_frame_do_not_reach_the_model(rossi):
    data = rossi.astype(float)
    model = bsv.AFT("Surv(week, arrest) ~ age", data)
    data.loc[:, ["week", "age"]] = 1.0
    assert_array_equal(model._sample.outcome.exit, rossi.week)
    assert_array_equal(model._sample.frame.age, rossi.age)


@pytest.mark.parametrize("dtype", ["int8", "float32", "Int64", "Float64", "int64[pyarrow]", object])
def test_narrow_and_nullable_types_give_the_same_numbers(rossi, dtype):
    sample = read_sample("Surv(week, arrest) ~ I(age ** 2) + prio", rossi.astype(dtype))
    assert_array_equal(sample.covariates.x, np.c_[rossi.age**2, rossi.prio])


def test_new_rows_are_coded_as_the_fitted_ones(rossi):
    size = pd.Categorical(np.where(rossi.prio > 2, 10, 20), categories=[20, 5, 10])
    data = rossi.assign(size=size, town=np.where(rossi.wexp, "b", "a"))
    formula = "Surv(week, arrest) ~ bs(age, df=4) + scale(prio) + size + town + C(mar, contr.sum)"
    sample = read_sample(formula, data)
    assert "size[T.10]" in sample.encoder.design.labels
    new = data.iloc[[7]].astype({"size": int})
    assert_allclose(sample.encoder.encode(new).x, sample.covariates.x[[7]])
    for column, value in (("town", "c"), ("size", 5), ("mar", 2)):
        with pytest.raises(bsv.DataError, match=f"'{column}' has a level.*{value}.* row 7"):
            sample.encoder.encode(new.assign(**{column: value}))


def test_default_cuts_survive_heavy_ties():
    data = pd.DataFrame({"time": [2, 4, 6] + [12] * 50, "event": [1] * 3 + [0] * 50})
    assert_array_equal(
        bsv.Cox("Surv(time, event) ~ 1", data, cuts=8)._spec.hazard.edges, [0, 2, 4, 12]
    )
    tied = bsv.Cox("Surv(time, event) ~ 1", data.assign(time=12))
    assert tied._spec.labels == ["baseline(0, 12]"]


@pytest.mark.parametrize("cuts", [[10, 30], [0, 10, 30, 52], np.array([10, 30, np.inf])], ids=str)
def test_cuts_are_completed_to_cover_follow_up(rossi, cuts):
    assert "Cuts: 0, 10, 30, 52\n" in str(bsv.Cox("Surv(week, arrest) ~ 1", rossi, cuts=cuts))


def test_example_data(dataset):
    assert dataset("guatemala").momid.nunique() == 851
    assert "border" in dataset("guatemala")
    assert dataset("gaming").shape == (48 * 11, 8)
    assert dataset("cabinets").ciep12.sum() == 271
    assert dataset("disputes").conflict.value_counts().to_dict() == {0: 2084, 1: 1042}


def test_an_altered_local_file_is_refused_and_left_alone(tmp_path, monkeypatch):
    (tmp_path / "gaming.tab").write_text("mine")
    monkeypatch.setenv("BAYESSURV_DATA", str(tmp_path))
    with pytest.raises(OSError, match="SHA-256"):
        bsv.datasets.load("gaming")
    assert (tmp_path / "gaming.tab").read_text() == "mine"
