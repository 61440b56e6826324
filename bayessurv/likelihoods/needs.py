"""Which rows of a sample need which terms, by what its outcome records."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from bayessurv.data.forms import ByCause, Form
from bayessurv.data.repeated import Repeated
from bayessurv.data.sample import Sample
from bayessurv.data.selected import Selected, is_selected
from bayessurv.data.untimed import Binary, Counted, Subsampled
from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import log_normal_cdf
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.selection import GivenSelection, probit_index
from bayessurv.likelihoods import untimed
from bayessurv.likelihoods.terms import Need, Rows, in_continuous_time, in_periods, log_density


def needs_of(sample: Sample, hazard: Hazard) -> list[Need]:
    return _BY_FORM[type(sample.layout.form)](sample, hazard)


def _one_event(sample: Sample, hazard: Hazard) -> list[Need]:
    if periods := sample.layout.periods:
        return in_periods(sample, hazard, periods)
    return in_continuous_time(sample.placed, sample.weights, sample.frame.index, hazard)


def _by_cause(sample: Sample, hazard: Hazard) -> list[Need]:
    """To each cause, the others are censoring."""
    outcome, index = sample.outcome, sample.frame.index
    causes = (
        replace(sample, outcome=outcome.only(outcome.mark == k)) for k in range(len(hazard.causes))
    )
    return [
        replace(need, cause=k)
        for k, own in enumerate(causes)
        for need in in_continuous_time(own.placed, sample.weights, index, hazard)
    ]


def _by_episode(sample: Sample, hazard: Hazard) -> list[Need]:
    episodes = sample.layout.form.episodes(sample.outcome, sample.subjects)
    rows, number = episodes.rows, np.asarray(episodes.number)
    weights = sample.weights[rows]
    outcome = sample.layout.placed(episodes.outcome, weights, episodes.subjects.codes)
    needs = in_continuous_time(outcome, weights, sample.frame.index[rows], hazard)
    return [replace(need, rows=rows[need.rows], number=number[need.rows]) for need in needs]


def _with_selection(sample: Sample, hazard: Hazard) -> list[Need]:
    """The duration given selection, and the probit once for each subject."""
    outcome, selected = sample.outcome, is_selected(sample.outcome)
    durations = in_continuous_time(outcome, sample.weights * selected, sample.frame.index, hazard)
    undecided = np.zeros(len(selected), bool)
    undecided[sample.subjects.last] = True
    # At an event, the chance of selection cancels from the density given selection.
    undecided &= (sample.weights > 0) & ~outcome.is_exact
    return [
        *(replace(n, formula=_log_joint) if n.formula is log_density else n for n in durations),
        Need.where(undecided & selected, _log_selected),
        Need.where(undecided & ~selected, _log_unselected),
    ]


def _log_joint(rows: Rows, t: Tensor) -> Tensor:
    return cast(GivenSelection, rows.curve).log_joint_density(t)


def _log_selected(rows: Rows) -> Tensor:
    return log_normal_cdf(probit_index(rows.values, rows.covariates))


def _log_unselected(rows: Rows) -> Tensor:
    return log_normal_cdf(-probit_index(rows.values, rows.covariates))


_BY_FORM: dict[type[Form], Callable[[Sample, Hazard], list[Need]]] = {
    Form: _one_event,
    ByCause: _by_cause,
    Repeated: _by_episode,
    Selected: _with_selection,
    Counted: untimed.of_counts,
    Binary: untimed.of_binary,
    Subsampled: untimed.of_subsample,
}
