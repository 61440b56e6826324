"""That the calibration still runs, and that its tests can fail. Its results are in the manual."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bsv
from validation import agreement, approximate, durations
from validation.__main__ import PAGE, POSTERIORS, markdown, rewritten, tables_of
from validation.published import PUBLISHED
from validation.ranking import other_priors, rank, run_case
from validation.verdicts import holm, undercoverage, uniformity
from validation.worlds import World


@pytest.mark.parametrize("case", POSTERIORS, ids=lambda case: case.__name__)
def test_each_case_is_fitted_with_the_priors_that_it_draws_from(case):
    world = World(np.random.default_rng(0))
    spec = case(world)._spec
    assert not other_priors(world, spec)
    assert set(world.truth) == {*spec.labels, *world.questions}


def test_a_prior_that_is_scaled_from_the_data_stops_a_case():
    def careless(world):
        data, b = world.subjects(20), world.normal("x")
        data = world.censored(data, world.rng.exponential(np.exp(b * data.x)))
        return bsv.AFT(durations.PLAIN, data, family="exponential", priors=world.priors)

    with ThreadPoolExecutor(1) as executor, pytest.raises(ValueError, match=r"priors: ..Intercept"):
        run_case(careless, 1, executor)


def test_a_few_replicates_make_the_tables():
    with ThreadPoolExecutor(1) as executor:
        cases = durations.aft_intervals, approximate.virtual_hazard
        results = {case: run_case(case, 2, executor) for case in cases}
    tables = tables_of(results)
    assert [table.Quantities.item() for table in tables.values()] == [5, 2]
    assert agreement.row(PUBLISHED["bcdeter"])["`mle`"] == "-0.5664 (0.168)"
    parts = dict.fromkeys(["ranks", "overall", "broken", "coverage", "published"], "")
    page = rewritten(PAGE.read_text("utf-8"), parts | {"ranks": markdown(tables["ranks"])})
    assert "Weibull `AFT`, interval-censored" in page
    assert "Gompertz" not in page


@pytest.mark.parametrize(("bias", "sd"), [(0, 1), (0.3, 1), (0, 1.25), (0, 0.8)])
def test_ranks_show_a_bias_or_a_wrong_spread(bias, sd):
    draws = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    truths = stats.norm(bias, sd).ppf((np.arange(200) + 0.5) / 200)
    rng = np.random.default_rng(0)
    ranks = pd.Series([rank(value, draws, rng) for value in truths])
    assert (uniformity(ranks) < 0.001) == ((bias, sd) != (0, 1))
    assert (undercoverage(ranks) < 0.001) == (sd > 1)


def test_holm():
    assert holm(pd.Series([0.04, 0.01, 0.03])).tolist() == pytest.approx([0.06, 0.03, 0.06])
