"""The checked data of one survival model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data import limits, ties
from bayessurv.data.covariates import Covariates, Encoder
from bayessurv.data.entrants import ALONE, SURVIVORS
from bayessurv.data.forms import Form
from bayessurv.data.outcome import Outcome
from bayessurv.data.periods import Periods
from bayessurv.data.scales import Scales
from bayessurv.data.sides import Response
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import map_numbers

ONE_EVENT = Form()


@dataclass(frozen=True)
class Layout:
    """How a table holds its outcomes, so that new data can be read in the same way."""

    response: Response
    weights: str | None
    id: str | None
    periods: Periods | None = None  # in discrete time
    period: str | None = None  # the column, for person-period rows
    censored_period: str | None = None
    form: Form = ONE_EVENT
    is_rounded: bool = False  # whether tied events are taken as interval-censored
    cluster_entry: str = ALONE

    @property
    def is_pairwise(self) -> bool:
        return self.cluster_entry == SURVIVORS

    @property
    def is_likelihood(self) -> bool:
        """Whether what is fitted is the probability of the data, if the model is right."""
        return self.form.is_likelihood and not self.is_pairwise

    def placed(self, outcome: Outcome, weights: np.ndarray, subject: np.ndarray) -> Outcome:
        """The outcome at the times that the likelihood takes for it."""
        return ties.in_periods(outcome, weights, subject) if self.is_rounded else outcome


@dataclass(frozen=True)
class Sample:
    frame: pd.DataFrame
    layout: Layout
    encoder: Encoder
    covariates: Covariates
    outcome: Outcome
    weights: np.ndarray
    subjects: Subjects
    notes: tuple[str, ...]
    first_weights: np.ndarray | None = None  # before cross-validation left some rows out

    def __post_init__(self) -> None:
        arrays = self.covariates, self.outcome, self.weights
        map_numbers(lambda array: array.setflags(write=False), arrays)

    def part(self, name: str) -> "Sample":
        """With the covariates of a further predictor in place of the main one's."""
        encoder, covariates = self.encoder.parts[name], self.covariates.parts[name]
        return replace(self, encoder=encoder, covariates=covariates)

    def reweighted(self, weights: np.ndarray) -> "Sample":
        return replace(self, weights=weights, first_weights=self.entered)

    @property
    def entered(self) -> np.ndarray:
        """The weights at entry. To leave out an outcome does not hide that its subject entered."""
        return self.weights if self.first_weights is None else self.first_weights

    def allowing_for_ties(self) -> "Sample":
        is_rounded = self.layout.form.is_rounded(self.outcome, self.weights, self.subjects)
        return replace(self, layout=replace(self.layout, is_rounded=is_rounded))

    @property
    def placed(self) -> Outcome:
        if not self.layout.form.ends_at_event:  # each episode is placed on its own clock
            return self.outcome
        return self.layout.placed(self.outcome, self.weights, self.subjects.codes)

    def require_baselines(self, each: int) -> None:
        """Refuse more strata than can have this many parameters each."""
        if strata := self.encoder.strata:
            subject = f"The {len(strata.levels):,} strata of {strata.name!r} would need"
            remedy = f'{limits.ID_AS_FACTOR} For matched sets, use Cox with baseline="partial".'
            count = each * len(strata.levels)
            limits.require_within(count, limits.BASELINES, subject, "baseline parameters", remedy)

    def check_terms(self) -> None:
        counted = np.flatnonzero(self.weights)
        self.encoder.check(self.covariates if self.weights.all() else self.covariates.take(counted))

    @cached_property
    def scales(self) -> Scales:
        form, periods = self.layout.form, self.layout.periods
        outcome = map_numbers(periods.elapsed, self.outcome) if periods else self.placed
        return Scales(outcome, form.represented(outcome, self.weights), form.events(outcome))

    @property
    def subject_weights(self) -> np.ndarray:
        return self.subjects.weights(self.weights, self.frame.index)

    @property
    def follow_up(self) -> float:
        return float(self.outcome.exit[self.weights > 0].max())

    @property
    def late_entries(self) -> np.ndarray:
        """The first rows of the subjects who were not followed from the start."""
        start = self.layout.periods.edges[0] if self.layout.periods else 0
        is_late = self.outcome.entry[self.subjects.first] > start
        return self.subjects.first[is_late & self.layout.form.has_entries]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two samples whose likelihoods are of the same outcomes, however laid out."""
        sums = (f"{self.weights @ terms:.9g}" for terms in self.outcome.summands)
        return " ".join([self.layout.form.kind, *["rounded"] * self.layout.is_rounded, *sums])

    @property
    def _largest_tie(self) -> float:
        exact = self.outcome.is_exact & self.layout.form.is_timed
        totals = np.bincount(pd.factorize(self.outcome.upper[exact])[0], self.weights[exact], 1)
        return float(totals.max())

    def counts(self) -> str:
        parts = [
            f"{self.weights[self.subjects.first].sum():,.10g} subjects",
            f"{self.scales.events:,.10g} events",
            *self.layout.form.counts(self.outcome, self.weights),
        ]
        if self.subjects.has_paths or (self.weights != 1).any():
            parts.append(f"{len(self.frame):,} rows")
        if late := len(self.late_entries):
            parts.append(f"{late:,} late entries")
        if self.encoder.strata:
            parts.append(f"{len(self.encoder.strata.levels):,} strata")
        if self.layout.is_rounded:
            parts.append("tied events taken as rounded, to a period since the event time before")
        elif (tied := self._largest_tie) >= max(20, 0.1 * self.scales.events):
            parts.append(
                f"{tied:,.10g} events tied at one time and taken as exact "
                "(which biases slopes if the times are rounded)"
            )
        if (response := self.layout.response).timing and response.time_unit:
            origins = response.timing.origins(response.start, self.frame.head(1))
            since = "" if origins is None else f" since each subject's first {origins.name}"
            parts.append(f"time in {response.time_unit}{since}")
        parts += [f"{len(g):,} clusters of {g.grouping.name}" for g in self.encoder.groups]
        return ", ".join(dict.fromkeys([*parts, *self.notes]))
