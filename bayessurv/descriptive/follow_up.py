"""Reading right-censored follow-up. Unlike a model's sample, it needs no events and no design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.covariates import Encoder
from bayessurv.data.edges import Cuts
from bayessurv.data.formula import parse_formula, sides_of
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.outcome import Outcome, read_outcome
from bayessurv.data.periods import Periods
from bayessurv.data.reading import read_records, refuse_ambiguous
from bayessurv.data.runs import unbroken_spells
from bayessurv.data.sides import Response, RightSide
from bayessurv.errors import DataError, FormulaError


@dataclass(frozen=True)
class FollowUp:
    """Rows in order of subject, then of time."""

    frame: pd.DataFrame
    outcome: Outcome
    weights: np.ndarray
    subject: np.ndarray
    position: np.ndarray  # in the caller's data

    def take(self, rows: np.ndarray) -> "FollowUp":
        arrays = self.weights[rows], self.subject[rows], self.position[rows]
        return FollowUp(self.frame.iloc[rows], self.outcome.take(rows), *arrays)

    def counted(self) -> "FollowUp":
        """Without rows of weight zero, which would otherwise add times and groups."""
        if not self.weights.any():
            raise DataError("Every weight is zero. Check the column that weights= names.")
        return self.take(self.weights > 0)

    def joined(self, *keys: np.ndarray) -> tuple["FollowUp", np.ndarray]:
        """One row for each unbroken spell with the same keys, and the row that ends it.

        The end of a row that the next one takes up is no censoring.
        """
        entry, exit = self.outcome.entry, self.outcome.exit
        starts, ends = unbroken_spells(entry, exit, self.subject, self.weights, *keys)
        spells = self.take(ends)
        return replace(spells, outcome=replace(spells.outcome, entry=entry[starts])), ends

    def periods(self, cuts: Cuts, closed: str, name: str) -> Periods:
        if cuts is None:
            return Periods.from_whole_times(self.outcome, self.frame.index, name)
        return Periods.from_cuts(cuts, closed)


def read_formula(
    formula: str, time_unit: str | None, id: str | None, kind: str = "Surv"
) -> tuple[Response, RightSide]:
    response, right = parse_formula(formula if len(sides_of(formula)) > 1 else f"{formula} ~ 1")
    if response.kind == "Interval":
        raise FormulaError(
            "Interval(...) does not say who was at risk when, so it cannot be tabulated. Write "
            "Surv(time, event) or Surv(start, stop, event), or fit Cox or AFT to the intervals."
        )
    if response.kind != kind:
        raise FormulaError(
            "Write the outcome as Surv(time, event) or Surv(start, stop, event). Only life_table "
            "takes person-period rows, as y ~ ... with period= and id=."
        )
    return response.timed(time_unit, id), right


def read_follow_up(
    response: Response,
    right: RightSide,
    data: Frame,
    weights: str | None,
    id: str | None,
    missing: str,
    outcome_columns: Sequence[str] = (),
    read: Callable[[Response, pd.DataFrame], Outcome] = read_outcome,
) -> FollowUp:
    columns = [*Encoder.needs(right, ()), *outcome_columns]
    found = read_records(response, as_frame(data), columns, weights, id, missing, read)
    refuse_ambiguous(response, found.frame)
    rows = FollowUp(found.frame, found.outcome, found.weights, found.subjects.codes, found.position)
    return rows.take(np.lexsort((rows.outcome.entry, rows.subject)))
