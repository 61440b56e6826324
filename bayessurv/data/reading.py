"""From a formula and a table to a checked sample."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import (
    empty_rows,
    frequencies,
    incomplete_rows,
    keyword_column,
    require_columns,
)
from bayessurv.data.covariates import Encoder
from bayessurv.data.forms import Form
from bayessurv.data.formula import parse_formula, parse_terms
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.outcome import Outcome, outcome_gaps, without_origin
from bayessurv.data.sample import ONE_EVENT, Layout, Sample
from bayessurv.data.sides import Parsed, Response, RightSide
from bayessurv.data.subjects import Subjects
from bayessurv.data.text import refuse_padded
from bayessurv.data.timing import time_column
from bayessurv.errors import DataError, listing


@dataclass(frozen=True)
class Records:
    """The usable rows of a table, with what does not depend on a model."""

    frame: pd.DataFrame
    outcome: Outcome
    weights: np.ndarray
    subjects: Subjects
    position: np.ndarray  # in the caller's data
    dropped: int

    def encoded(self, layout: Layout, encoder: Encoder) -> Sample:
        covariates = encoder.encode(self.frame, described=layout.form.described(self.outcome))
        notes = (f"{self.dropped:,} incomplete rows dropped",) if self.dropped else ()
        return Sample(
            self.frame,
            layout,
            encoder,
            covariates,
            self.outcome,
            self.weights,
            self.subjects,
            notes,
        )


def read_records(
    response: Response,
    data: pd.DataFrame,
    columns: Sequence[str],
    weights: str | None,
    id: str | None,
    missing: str,
    read: Callable[[Response, pd.DataFrame], Outcome],
    form: Form = ONE_EVENT,
) -> Records:
    weight, subject = keyword_column("weights", weights), keyword_column("id", id)
    columns = [*columns, *form.columns, *filter(None, (weights, id))]
    require_columns(data, [*response.columns(), *columns])
    gaps = outcome_gaps(response, data) | {column: data[column].isna() for column in columns}
    unusable = form.unusable(incomplete_rows(data, form.relevant(gaps, data), missing), data)
    unusable = unusable | without_origin(response, data, unusable)
    if unusable.all():
        raise DataError("The data have no complete rows.")
    frame, position = data[~unusable].copy(), np.flatnonzero(~unusable)
    dropped = int(unusable.sum() - empty_rows(data, unusable).sum())
    outcome, subjects = read(response, frame), Subjects.one_per_row(frame.index)
    if subject is not None:
        subjects = form.link(subject.evaluate(frame), outcome)
    return Records(frame, outcome, frequencies(weight, frame), subjects, position, dropped)


def refuse_ambiguous(response: Response, frame: pd.DataFrame) -> None:
    """What a first reading has to be sure of, though new rows for a fit need not be."""
    if response.timing and response.timing.id:
        refuse_padded(frame[response.timing.id])
    if response.time_unit and response.start:
        start = time_column(response.start, frame)
        if start.dtype.kind in "iuf" and start.min() > 0:
            raise DataError(
                f"{start.name!r} holds numbers, so time_unit= would convert nothing. If they are "
                "dates, as Excel and Stata number them, convert them with pandas.to_datetime(..., "
                'unit="D", origin=...). If they are entry times, leave out time_unit=.'
            )


def read_sample(
    formula: str | Parsed,
    data: Frame,
    *,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
    shape: str = "~ 1",
    outcome_columns: Sequence[str] = (),
    read: Callable[[Response, pd.DataFrame], Outcome] | None = None,
    form: Form = ONE_EVENT,
    parts: Mapping[str, RightSide] | None = None,
    collinear: bool = False,
) -> Sample:
    """Check the data.

    `read` turns the left side, and any `outcome_columns`, into an outcome, if `form` does not.
    `parts` are the right sides of further predictors, by name. `collinear` allows such terms.
    """
    response, right = formula if isinstance(formula, tuple) else parse_formula(formula)
    response, data = response.timed(time_unit, id), as_frame(data)
    shape_terms = parse_terms(shape, "shape")
    columns = [*Encoder.needs(right, shape_terms), *outcome_columns]
    columns += [column for side in (parts or {}).values() for column in Encoder.needs(side)]
    records = read_records(response, data, columns, weights, id, missing, read or form.read, form)
    frame, outcome, counts = records.frame, records.outcome, records.weights
    refuse_ambiguous(response, frame)
    if not counts @ outcome.is_event:
        named = listing(
            map(repr, filter(None, [*response.columns("event", "upper", "y"), weights]))
        )
        raise DataError(
            f"There are no events in the data. Check the coding of {named}, "
            "and that the events have not been filtered out."
        )
    if not counts @ (outcome.midpoint - outcome.entry):
        raise DataError(f"Every time in {response.columns()[0]!r} is zero. Check that column.")
    codes, spans = records.subjects.codes, (outcome.exit - outcome.entry).clip(1e-300)
    shares = counts * spans / np.bincount(codes, spans)[codes]
    encoder = Encoder.learn(right, shape_terms, frame, shares, parts, form.described(outcome))
    sample = records.encoded(Layout(response, weights, id, form=form), encoder)
    if not collinear:
        sample.check_terms()
    return sample
