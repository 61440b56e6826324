"""Each fixture was written once, by the release that defined its format. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import bayessurv as bsv
from bayessurv.inference.density import LogDensity
from bayessurv.posterior.records import RECORDS
from bayessurv.storage.values import VALUES

FIXTURES = Path(__file__).parent / "fixtures"
FIRST, *LATER = (json.loads((FIXTURES / f"format{n}.json").read_text()) for n in (1, 2, 3))
FACTS = {name: numbers for one in LATER for name, numbers in one["facts"].items()}


@pytest.mark.parametrize("name", FIRST["survival"])
def test_files_of_format_1_still_predict_what_they_did(name, rossi):
    loaded = bsv.load(FIXTURES / name)
    options = {"frailty": "typical"} if name == "format1_cox.nc" else {}
    table = loaded.predict(rossi[:3], **options).survival([26, 52]).summary()
    np.testing.assert_allclose(table["mean"], FIRST["survival"][name], rtol=1e-10)


def test_files_of_format_1_still_know_their_data(rossi):
    assert len(bsv.load(FIXTURES / "format1_cox.nc", rossi).predict().survival(26).summary()) == 432
    stored = bsv.load(FIXTURES / "format1_discrete.nc")._posterior.sample("").frame
    assert_frame_equal(stored, rossi[:100], check_dtype=False)


def facts(fit):
    """Numbers that between them depend on the draws, the data, the hazard and the priors."""
    posterior, spec = fit._posterior, fit._spec
    density = LogDensity(spec.parameters, posterior.attached)
    rows = fit.predict(
        posterior.sample("").frame[:2], frailty="typical" if spec.frailties else None
    )
    found = [
        fit.summary()["mean"],
        posterior.attached.total(posterior.values)[:2],
        *density.constrain(np.full((density.size, 1), 0.1))[0].values(),
    ]
    if not spec.hazard.ties:  # a partial likelihood's baseline is drawn at random
        estimate = rows.survival(26) if spec.layout.form.is_timed else rows.probability()
        found.append(estimate.summary()["mean"])
    return np.concatenate([np.ravel(numbers) for numbers in found])


@pytest.mark.parametrize("name", FACTS)
def test_files_of_later_formats_open_whole(name):
    np.testing.assert_allclose(facts(bsv.load(FIXTURES / name)), FACTS[name], rtol=1e-7)


def test_every_released_tag_is_still_read():
    released = {tag for one in (FIRST, *LATER) for tag in one["tags"]}
    assert released <= {record.tag for record in (*VALUES, *RECORDS)}
