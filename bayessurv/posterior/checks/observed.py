"""The outcomes that a check looks at, fitted or new, and the model's curves for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import (
    frequencies,
    keyword_column,
    refuse,
    refuse_missing,
    require_columns,
    require_complete,
)
from bayessurv.data.discrete import PersonPeriods
from bayessurv.data.expressions import plain
from bayessurv.data.outcome import Outcome, outcome_gaps, read_outcome
from bayessurv.data.periods import Periods
from bayessurv.data.sample import Layout
from bayessurv.data.subjects import Subjects
from bayessurv.errors import DataError, check_choice
from bayessurv.posterior import audience
from bayessurv.posterior.audience import Options
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.pointwise import subject_weights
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
    is_fitted: bool
    purpose: str

    @classmethod
    def of(cls, posterior: Posterior, newdata: pd.DataFrame | None, purpose: str) -> "Observed":
        if newdata is not None:
            observed = cls(posterior, *_read(posterior.spec.layout, newdata), False, purpose)
            if not observed.weights @ observed.is_followed:
                raise DataError("No row has both some follow-up and a weight above zero.")
            return observed
        sample = posterior.sample(purpose)
        parts = sample.frame, sample.outcome, sample.weights, sample.subjects
        return cls(posterior, *parts, True, purpose)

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
        weights = subject_weights(self.subjects, self.weights, self.frame.index)
        order = np.lexsort((outcome.exit, outcome.entry, codes))
        order = order[self.is_followed[order]]
        is_joined = np.isclose(outcome.entry[order[1:]], outcome.exit[order[:-1]], 1e-12, 0)
        is_break = (np.diff(codes[order]) != 0) | ~is_joined
        first, last = order[np.append(True, is_break)], order[np.append(is_break, True)]
        lower = np.where(first == last, outcome.lower[last], self._lower[last])
        joined = Outcome(outcome.entry[first], lower, outcome.upper[last])
        return Spells(codes[first], joined, weights[codes[first]])

    def spell_curves(self, frailty: str) -> Cohort:
        """Each spell's curve, along the whole of its subject's path."""
        id = self.posterior.spec.layout.id if self.subjects.has_paths else None
        return self._curves(frailty, id).take(self.spells.subject)

    def row_curves(self, frailty: str) -> Cohort:
        """Each row's curve, as if its covariates had always held."""
        return self._curves(frailty, None)

    def spent(self, curves: Cohort, entry: np.ndarray) -> np.ndarray:
        """The cumulative hazard at entry, with axes (1, row, draw)."""
        t = entry[None, :, None]
        if not (t > self.origin).any():
            return np.zeros((1, *curves.shape))
        # A family with mass below zero has a hazard before the origin, and it was observed.
        return np.where(t > self.origin, curves.cumulative_hazard(t), 0)

    @property
    def _lower(self) -> np.ndarray:
        return np.maximum(self.outcome.lower, self.outcome.entry)

    def _curves(self, frailty: str, id: str | None) -> Cohort:
        check_choice("frailty", frailty, ("marginal", "cluster"))
        options = Options(frailty=frailty, id=id, constant_hazard=True)
        found = audience.from_frame(self.posterior, self.frame, options, is_fitted=self.is_fitted)
        return found.cohort


def _read(
    layout: Layout, frame: pd.DataFrame
) -> tuple[pd.DataFrame, Outcome, np.ndarray, Subjects]:
    """New rows as the fitted ones were read, without the demands that only fitting makes."""
    response, periods = layout.response, layout.periods
    require_columns(frame, response.columns())
    if not len(frame):
        raise DataError("There are no rows to check against.")
    # As in a prediction, rows may do without weights. Rows that are whole subjects need no id.
    weight = layout.weights if layout.weights in frame else None
    id = layout.id if layout.id in frame else None
    require_complete(frame, [name for name in (weight, id, layout.period) if name])
    read, rule = read_outcome, str(layout.censored_period)
    if layout.period:
        rows = PersonPeriods.find(response, frame, layout.period, id, rule, periods)
        frame, read = rows.at_risk, rows.read
    refuse_missing(outcome_gaps(response, frame), "Fill them in, or leave those rows out.")
    outcome, subjects = read(response, frame), Subjects.one_per_row(frame.index)
    if id is not None:
        remedy = "Keep each subject's rows up to the first event."
        subjects = Subjects.until_event(plain(frame[id]), outcome, remedy)
    if periods and not layout.period:
        name = response.time_name
        outcome = periods.coarsen(outcome, subjects.codes, rule, frame.index, name)
    weights = frequencies(keyword_column("weights", weight), frame)
    return frame, outcome, weights, subjects
