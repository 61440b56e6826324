"""The terms for counts, for binary outcomes, and for subsampled periods."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor
from bayessurv.hazards.curve import Hazard
from bayessurv.likelihoods.terms import (
    Constant,
    Need,
    Rows,
    cumulative_hazard,
    log_density,
    log_event_before,
)


def of_counts(sample: Sample, hazard: Hazard) -> list[Need]:
    y, counted = np.asarray(sample.outcome.mark), sample.weights > 0
    if not hazard.is_proportional:
        return [
            Need.where(counted & (y > 0), _log_positive, y),
            Need.where(counted & (y == 0), _log_zero),
        ]
    # A Poisson count is y events in one unit of time, so a frailty integrates out as for times.
    ones, is_many = np.ones(len(y)), counted & (y > 1)
    return [
        replace(Need.where(counted & (y > 0), log_density, ones), factor=y[counted & (y > 0)]),
        replace(
            Need.where(counted & (y != 1), cumulative_hazard, ones),
            factor=y[counted & (y != 1)] - 1,
        ),
        Need.where(is_many, _LogFactorial(), y, sign=-1),
    ]


def of_binary(sample: Sample, hazard: Hazard) -> list[Need]:
    form: Any = sample.layout.form
    y, counted = np.asarray(sample.outcome.mark), sample.weights > 0
    if form.tilt is None:
        return [Need.where(counted, _log_chance, y)]
    # The lighter rows count once, so that the prior weighs as it would in the whole population.
    factor = np.where(y[counted] > 0, 1, form.tilt) / min(form.tilt, 1)
    return [replace(Need.where(counted, _log_population_chance, y), factor=factor)]


def of_subsample(sample: Sample, hazard: Hazard) -> list[Need]:
    form: Any = sample.layout.form
    outcome, rows = sample.outcome, np.flatnonzero(sample.weights)
    assert sample.layout.periods is not None
    _, period, share = sample.layout.periods.expand(outcome.entry[rows], outcome.exit[rows])
    times = share, 2.0 * outcome.is_event[rows] - 1, np.full(len(rows), np.log(form.rate))
    return [Need(_log_given_kept, rows, times, period=period)]


@dataclass(frozen=True)
class _LogFactorial(Constant):
    def __call__(self, rows: Rows, y: Tensor) -> Tensor:
        return pt.gammaln(y + 1)


def _log_positive(rows: Any, y: Tensor) -> Tensor:
    return rows.curve.log_positive(y)


def _log_zero(rows: Any) -> Tensor:
    return rows.curve.log_zero()


def _log_chance(rows: Any, y: Tensor) -> Tensor:
    return rows.curve.log_probability(y)


def _log_population_chance(rows: Rows, y: Tensor) -> Tensor:
    return _log_chance(replace(rows, hazard=rows.hazard.population), y)


def _log_given_kept(rows: Rows, share: Tensor, sign: Tensor, log_rate: Tensor) -> Tensor:
    """Among the rows that were kept, the odds of an event are its own over the sampling rate."""
    log_odds = log_event_before(rows, share) + cumulative_hazard(rows, share) - log_rate
    return -pt.softplus(-sign * log_odds)
