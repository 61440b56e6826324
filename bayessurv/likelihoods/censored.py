"""The likelihood of censored event times, for any hazard.

A row that is at risk from e contributes

    log h(t) - H(t) + H(e)                            for an event at t,
    -H(l) + H(e)                                      if censored at l,
    log(1 - exp(H(l) - H(u))) - H(l) + H(e)           for an event in (l, u].
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import log_event_probability, sum_by
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.likelihoods.blocks import Likelihood


def _log_density(curve: Curve, t: Tensor) -> Tensor:
    return curve.log_density(t)


def _cumulative_hazard(curve: Curve, t: Tensor) -> Tensor:
    return curve.cumulative_hazard(t)


def _log_event_before(curve: Curve, upper: Tensor) -> Tensor:
    return log_event_probability(curve.log_cumulative_hazard(upper))


def _log_event_between(curve: Curve, lower: Tensor, upper: Tensor) -> Tensor:
    return log_event_probability(curve.log_increment(lower, upper))


@dataclass(frozen=True)
class Term:
    """One formula, and the rows that need it. No row is put through a formula that it does not."""

    formula: Callable[..., Tensor]
    rows: Covariates
    times: tuple[Tensor, ...]
    weights: Tensor  # with the sign of the term
    unit: Tensor

    def unweighted(self, hazard: Hazard, values: Values, shift: Tensor | None = None) -> Tensor:
        curve = hazard.curve(values, self.rows, shift)
        return self.formula(curve, *(time[:, None] for time in self.times))


@dataclass(frozen=True)
class CensoredBlock:
    hazard: Hazard
    terms: tuple[Term, ...]
    units: Tensor

    def total(self, values: Values) -> Tensor:
        return sum(pt.dot(t.weights, t.unweighted(self.hazard, values)) for t in self.terms)

    def by_unit(self, values: Values) -> Tensor:
        return sum(
            sum_by(t.weights[:, None] * t.unweighted(self.hazard, values), t.unit, self.units)
            for t in self.terms
        )


@dataclass(frozen=True)
class _Need:
    formula: Callable[..., Tensor]
    applies: np.ndarray
    times: tuple[np.ndarray, ...]
    sign: int = 1


class CensoredLikelihood(Likelihood):
    """Its units are the subjects."""

    def __init__(self, sample: Sample, hazard: Hazard) -> None:
        hazard.check(sample)
        self.sample, self.hazard = sample, hazard
        if hazard.starts_at_zero:
            refuse(
                (sample.outcome.upper == 0) & ~sample.outcome.is_exact & (sample.weights > 0),
                sample.frame.index,
                "An event before time zero is impossible, but the upper bound is zero",
                "Correct the bounds, or make them equal for an event at zero.",
            )

    @property
    def row_units(self) -> np.ndarray:
        return self.sample.subjects.codes

    def block(self, rows: np.ndarray) -> CensoredBlock:
        sample = self.sample
        if sample.subjects.has_paths and self.hazard.remembers_history:
            covariates = self._covariates.along_paths(rows, sample.subjects, sample.outcome.exit)
        else:
            covariates = self._covariates.take(rows)
        unit = self.row_units[rows] - self.row_units[rows[0]]
        terms = []
        for need in self._needs:
            within = np.flatnonzero(need.applies[rows])
            times = tuple(time[rows[within]] for time in need.times)
            weights = need.sign * sample.weights[rows[within]]
            terms.append(Term(need.formula, covariates.take(within), times, weights, unit[within]))
        return CensoredBlock(self.hazard, tuple(terms), np.array(unit[-1] + 1))

    @cached_property
    def _covariates(self) -> Covariates:
        return replace(self.sample.covariates, position=np.arange(len(self.sample.frame)))

    @cached_property
    def _needs(self) -> list[_Need]:
        outcome = self.sample.outcome
        entry, upper, is_exact = outcome.entry, outcome.upper, outcome.is_exact
        start = 0 if self.hazard.starts_at_zero else -np.inf
        lower = np.where(entry > 0, np.maximum(outcome.lower, entry), outcome.lower)
        in_interval = outcome.is_event & ~is_exact
        # When a row is first seen in the interval of its event, H(l) and H(e) cancel.
        survived = is_exact | (entry == 0) | (lower > entry)
        needs = [
            _Need(_log_density, is_exact, (upper,)),
            _Need(_cumulative_hazard, ~is_exact & (lower > start) & survived, (lower,), -1),
            _Need(_cumulative_hazard, (entry > 0) & survived, (entry,)),
            _Need(_log_event_before, in_interval & (lower <= start), (upper,)),
            _Need(_log_event_between, in_interval & (lower > start), (lower, upper)),
        ]
        needs = [replace(need, applies=need.applies & (self.sample.weights > 0)) for need in needs]
        return [need for need in needs if need.applies.any()]
