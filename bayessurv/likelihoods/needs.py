"""Which rows of a sample need which terms, by what its outcome records."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayessurv.data.forms import ByCause, Form
from bayessurv.data.repeated import Repeated
from bayessurv.data.sample import Sample
from bayessurv.hazards.curve import Hazard
from bayessurv.likelihoods.terms import Need, in_continuous_time, in_periods


def needs_of(sample: Sample, hazard: Hazard) -> list[Need]:
    return _BY_FORM[type(sample.layout.form)](sample, hazard)


def _one_event(sample: Sample, hazard: Hazard) -> list[Need]:
    if periods := sample.layout.periods:
        return in_periods(sample, hazard, periods)
    return in_continuous_time(sample.outcome, sample.weights, sample.frame.index, hazard)


def _by_cause(sample: Sample, hazard: Hazard) -> list[Need]:
    """To each cause, the others are censoring."""
    outcome, index = sample.outcome, sample.frame.index
    return [
        replace(need, cause=k)
        for k in range(len(hazard.causes))
        for need in in_continuous_time(
            outcome.only(outcome.mark == k), sample.weights, index, hazard
        )
    ]


def _by_episode(sample: Sample, hazard: Hazard) -> list[Need]:
    episodes = sample.layout.form.episodes(sample.outcome, sample.subjects)
    rows, number = episodes.rows, np.asarray(episodes.number)
    needs = in_continuous_time(
        episodes.outcome, sample.weights[rows], sample.frame.index[rows], hazard
    )
    return [replace(need, rows=rows[need.rows], number=number[need.rows]) for need in needs]


_BY_FORM: dict[type[Form], Callable[[Sample, Hazard], list[Need]]] = {
    Form: _one_event,
    ByCause: _by_cause,
    Repeated: _by_episode,
}
