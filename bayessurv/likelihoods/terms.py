"""The terms of a censored likelihood, and which rows need which.

A row that is at risk from e contributes

    log h(t) - H(t) + H(e)                            for an event at t,
    -H(l) + H(e)                                      if censored at l,
    log(1 - exp(H(l) - H(u))) - H(l) + H(e)           for an event in (l, u].
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.outcome import Outcome
from bayessurv.data.periods import Periods
from bayessurv.data.runs import expand_runs
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import log_event_probability
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.hazards.family import Formula


@dataclass(frozen=True)
class Rows:
    """A hazard for some rows, at some draws."""

    hazard: Hazard
    values: Values
    covariates: Covariates
    shift: Tensor | None = None

    @property
    def curve(self) -> Curve:
        return self.hazard.curve(self.values, self.covariates, self.shift)


class Constant:
    """A formula that does not depend on the rows' own frailty."""


def log_density(rows: Rows, t: Tensor) -> Tensor:
    return rows.curve.log_density(t)


def cumulative_hazard(rows: Rows, t: Tensor) -> Tensor:
    return rows.curve.cumulative_hazard(t)


def log_event_before(rows: Rows, upper: Tensor) -> Tensor:
    return log_event_probability(rows.curve.log_cumulative_hazard(upper))


def log_event_between(rows: Rows, lower: Tensor, upper: Tensor) -> Tensor:
    return log_event_probability(rows.curve.log_increment(lower, upper))


@dataclass(frozen=True)
class Term:
    """One formula, and the rows of a block that need it."""

    formula: Formula
    rows: Covariates
    times: tuple[Tensor, ...]
    weights: Tensor  # with the sign of the term
    unit: Tensor
    cause: int | None = None

    def unweighted(self, hazard: Hazard, values: Values, shift: Tensor | None = None) -> Tensor:
        rows = Rows(hazard.of_cause(self.cause), values, self.rows, shift)
        return self.formula(rows, *(t[:, None] for t in self.times))


@dataclass(frozen=True)
class Need:
    """One formula, and the rows of a sample that need it: in order, and perhaps more than once."""

    formula: Formula
    rows: np.ndarray
    times: tuple[np.ndarray, ...]
    sign: int = 1
    period: np.ndarray | None = None
    number: np.ndarray | None = None
    cause: int | None = None
    factor: np.ndarray | None = None  # that each entry's term is multiplied by
    weights: np.ndarray | None = None  # of each entry, in place of its row's

    @classmethod
    def where(
        cls, applies: np.ndarray, formula: Formula, *times: np.ndarray, sign: int = 1
    ) -> "Need":
        return cls(formula, np.flatnonzero(applies), tuple(t[applies] for t in times), sign)

    def term(
        self, rows: np.ndarray, covariates: Covariates, weights: np.ndarray, unit: np.ndarray
    ) -> Term:
        """For a block of rows, with their covariates, weights and units."""
        within, entries = self.among(rows)
        period, number = (None if a is None else a[entries] for a in (self.period, self.number))
        own = replace(covariates.take(within), period=period, number=number)
        times = tuple(time[entries] for time in self.times)
        weights = self.sign * (weights[within] if self.weights is None else self.weights[entries])
        weights = weights if self.factor is None else weights * self.factor[entries]
        return Term(self.formula, own, times, weights, unit[within], self.cause)

    def among(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries for these rows: each one's position in `rows`, and in this need."""
        first, last = self._starts[np.minimum([rows, rows + 1], len(self._starts) - 1)]
        return expand_runs(first, last - first)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(np.bincount(self.rows)))


def in_continuous_time(
    outcome: Outcome, weights: np.ndarray, index: pd.Index, hazard: Hazard
) -> list[Need]:
    counted = weights > 0
    entry, upper, is_exact = outcome.entry, outcome.upper, outcome.is_exact & counted
    in_interval = outcome.is_event & ~outcome.is_exact & counted
    refuse(
        in_interval & (upper <= hazard.start),
        index,
        "An event before time zero is impossible, but the upper bound is zero",
        "Correct the bounds, or make them equal for an event at zero.",
    )
    lower = np.where(entry > 0, np.maximum(outcome.lower, entry), outcome.lower)
    has_lower = lower > hazard.start
    # When a row is first seen in the interval of its event, H(l) and H(e) cancel.
    survived = ((entry == 0) | (lower > entry)) & counted
    return [
        Need.where(is_exact, log_density, upper),
        Need.where(survived & has_lower & ~is_exact, cumulative_hazard, lower, sign=-1),
        Need.where(survived & (entry > 0), cumulative_hazard, entry),
        Need.where(in_interval & ~has_lower, log_event_before, upper),
        Need.where(in_interval & has_lower, log_event_between, lower, upper),
    ]


def in_periods(sample: Sample, hazard: Hazard, periods: Periods) -> list[Need]:
    outcome, counted = sample.outcome, sample.weights > 0
    events = np.flatnonzero(outcome.is_event & counted)
    _, period, share = periods.expand(outcome.lower[events], outcome.upper[events])
    event = Need(log_event_before, events, (share,), period=period)
    survived = (outcome.lower > outcome.entry) & counted
    if hazard.is_proportional and sample.layout.period is None:
        # All the periods that a row survived then take one lookup.
        return [
            event,
            Need.where(survived, cumulative_hazard, outcome.lower, sign=-1),
            Need.where(survived & (outcome.entry > hazard.start), cumulative_hazard, outcome.entry),
        ]
    row, period, share = periods.expand(outcome.entry[survived], outcome.lower[survived])
    return [event, Need(cumulative_hazard, np.flatnonzero(survived)[row], (share,), -1, period)]
