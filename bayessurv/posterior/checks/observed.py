"""The outcomes that a check looks at, fitted or new, and the model's curves for them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import (
    refuse,
    refuse_missing,
    require_columns,
)
from bayessurv.data.covariates import Covariates
from bayessurv.data.entrants import COMPLETE
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.outcome import Outcome
from bayessurv.data.periods import Periods
from bayessurv.data.reading import Records
from bayessurv.data.rereading import reread
from bayessurv.data.runs import unbroken_spells
from bayessurv.data.sample import Layout
from bayessurv.data.subjects import Subjects
from bayessurv.errors import DataError, check_choice
from bayessurv.likelihoods.entry import finest
from bayessurv.posterior.audience import Options, from_covariates
from bayessurv.posterior.checks.history import informed
from bayessurv.posterior.checks.mates import given_mates
from bayessurv.posterior.curves.assembly import Paths
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.state import Posterior


@dataclass(frozen=True)
class Spells:
    """Unbroken stretches of follow-up. A gap is a censoring, and then a late entry."""

    subject: np.ndarray
    outcome: Outcome
    weights: np.ndarray


@dataclass(frozen=True)
class Observed:
    posterior: Posterior
    frame: pd.DataFrame
    outcome: Outcome
    weights: np.ndarray
    subjects: Subjects
    position: np.ndarray | None  # among the fitted rows, if these are they
    number: np.ndarray | None  # of the repeated event that each row waits for
    purpose: str
    cause: int | None = None  # the one whose hazard is checked, with the others as censoring

    @classmethod
    def of(cls, posterior: Posterior, newdata: Frame | None, purpose: str) -> "Observed":
        """Each wait for an event counts as a subject."""
        layout = posterior.spec.layout
        found = posterior.sample(purpose) if newdata is None else _read(layout, as_frame(newdata))
        episodes = layout.form.episodes(found.outcome, found.subjects)
        rows = episodes.rows
        parts = found.frame.iloc[rows], episodes.outcome, found.weights[rows], episodes.subjects
        observed = cls(
            posterior, *parts, rows if newdata is None else None, episodes.number, purpose
        )
        if not observed.weights @ observed.is_followed:
            raise DataError("No row has both some follow-up and a weight above zero.")
        return observed

    def position_of(self, cause: object) -> int | None:
        """Among the competing causes. No cause stands for all of them together."""
        labels = self.posterior.spec.layout.form.labels
        if cause is None:
            return None
        if labels is None:
            raise ValueError("cause= is for CompetingRisks, and this model has one cause.")
        check_choice("cause", cause, labels)
        return int(labels.get_loc(cause))

    def of_cause(self, cause: object) -> "Observed":
        if (position := self.position_of(cause)) is None:
            return self
        return replace(
            self, outcome=self.outcome.only(self.outcome.mark == position), cause=position
        )

    @property
    def periods(self) -> Periods | None:
        return self.posterior.spec.layout.periods

    @property
    def origin(self) -> float:
        """The entry time of those who were followed from the start."""
        return float(self.periods.edges[0]) if self.periods else 0.0

    @property
    def is_followed(self) -> np.ndarray:
        """False for a row that holds no time, as when its period has gone to the subject's next."""
        return self.outcome.is_event | (self.outcome.exit > self.outcome.entry)

    @property
    def persons(self) -> np.ndarray:
        """With repeated events, a code for whose each wait is."""
        return pd.factorize(self.subjects.labels.get_level_values(0))[0]

    def require_known_times(self) -> None:
        if self.periods is None:
            refuse(
                self.outcome.is_event & ~self.outcome.is_exact & (self.weights > 0),
                self.frame.index,
                f"{self.purpose} needs exact event times, but "
                f"{self.posterior.spec.layout.response.columns('lower', 'upper')} give an interval",
                "Use check.residuals() or loo(), which allow for intervals.",
            )

    @cached_property
    def spells(self) -> Spells:
        codes, outcome = self.subjects.codes, self.outcome
        weights = self.subjects.weights(self.weights, self.frame.index)
        order = np.lexsort((outcome.exit, outcome.entry, codes))
        order = order[self.is_followed[order]]
        ends = unbroken_spells(outcome.entry[order], outcome.exit[order], codes[order])
        first, last = (order[rows] for rows in ends)
        lower = np.where(first == last, outcome.lower[last], self._lower[last])
        joined = replace(outcome.take(last), entry=outcome.entry[first], lower=lower)
        return Spells(codes[first], joined, weights[codes[first]])

    def spell_curves(self, frailty: str) -> Cohort:
        """Each spell's curve, along the whole of its subject's path."""
        paths = Paths(self.subjects, self.outcome.entry, self.outcome.exit)
        spells = self.spells
        curves = self.curves(frailty, self.covariates(frailty), paths)
        if frailty == "marginal" and self.posterior.spec.layout.cluster_entry == COMPLETE:
            curves = self._given_mates(curves)
        curves = curves.take(spells.subject)
        if self.number is None or not self.posterior.spec.layout.form.is_likelihood:
            return curves
        number = self.number[self.subjects.first][spells.subject]
        return informed(curves, spells.outcome, self.persons[spells.subject], number)

    def row_curves(self, frailty: str) -> Cohort:
        """Each row's curve, as if its covariates had always held."""
        return self.curves(frailty, self.covariates(frailty))

    def covariates(self, frailty: str) -> Covariates:
        check_choice("frailty", frailty, ("marginal", "cluster"))
        rows = self.posterior.spec.encoder.encode(self.frame, None if frailty == "cluster" else [])
        return replace(rows, position=self.position, number=self.number)

    def curves(self, frailty: str, rows: Covariates, paths: Paths | None = None) -> Cohort:
        spec, options = self.posterior.spec, Options(constant_hazard=True)
        modes = {term.key: frailty for term in spec.frailties}
        found = from_covariates(
            self.posterior, spec.hazard, self.frame, rows, modes, options, paths
        )
        if self.cause is None:
            return found.cohort
        if found.cohort.inner.mixing is not None:
            raise ValueError(
                f"{self.purpose} for one cause needs that cause's own hazard, which dependent "
                'frailties give only within a cluster. Pass frailty="cluster".'
            )
        return Cohort(found.cohort.inner.causes[self.cause])

    def spent(self, curves: Cohort, entry: np.ndarray) -> np.ndarray:
        """The cumulative hazard at entry, with axes (1, row, draw)."""
        t = entry[None, :, None]
        if not (t > self.origin).any():
            return np.zeros((1, *curves.shape))
        # A family with mass below zero has a hazard before the origin, and it was observed.
        return np.where(t > self.origin, curves.cumulative_hazard(t), 0)

    def _given_mates(self, curves: Cohort) -> Cohort:
        cluster = finest(self.posterior.spec.frailties).clusters.grouping.own_codes(self.frame)
        first = self.subjects.first
        entry, weights = self.outcome.entry[first], self.weights[first]
        return given_mates(curves, cluster[first], entry, weights, self.origin)

    @property
    def _lower(self) -> np.ndarray:
        return np.maximum(self.outcome.lower, self.outcome.entry)


def _read(layout: Layout, frame: pd.DataFrame) -> Records:
    require_columns(frame, layout.response.columns())
    if not len(frame):
        raise DataError("There are no rows to check against.")
    # As in a prediction, rows may do without weights. Rows that are whole subjects need no id.
    weights = layout.weights if layout.weights in frame else None
    id = layout.id if layout.id in frame or not layout.form.ends_at_event else None
    found = reread(replace(layout, weights=weights, id=id), frame, [], "drop")
    if found.dropped:
        names = [*layout.response.columns(), *layout.form.columns, weights, id, layout.period]
        gaps = {name: frame[name].isna() for name in names if name}
        refuse_missing(layout.form.relevant(gaps, frame), "Fill them in, or leave those rows out.")
    return found
