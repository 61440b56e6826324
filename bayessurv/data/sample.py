"""The checked data of one survival model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data import limits
from bayessurv.data.columns import (
    empty_rows,
    frequencies,
    incomplete_rows,
    keyword_column,
    require_columns,
)
from bayessurv.data.covariates import Covariates, Encoder
from bayessurv.data.forms import Form
from bayessurv.data.formula import Parsed, Response, RightSide, parse_formula, parse_terms
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.outcome import Outcome, outcome_gaps, without_origin
from bayessurv.data.periods import Periods
from bayessurv.data.scales import Scales
from bayessurv.data.subjects import Subjects
from bayessurv.data.text import refuse_padded
from bayessurv.data.timing import time_column
from bayessurv.errors import DataError, listing
from bayessurv.graphs import map_numbers

_ONE_EVENT = Form()


@dataclass(frozen=True)
class Layout:
    """How a table holds its outcomes, so that new data can be read in the same way."""

    response: Response
    weights: str | None
    id: str | None
    periods: Periods | None = None  # in discrete time
    period: str | None = None  # the column, for person-period rows
    censored_period: str | None = None
    form: Form = _ONE_EVENT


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

    def __post_init__(self) -> None:
        arrays = self.covariates, self.outcome, self.weights
        map_numbers(lambda array: array.setflags(write=False), arrays)

    def part(self, name: str) -> "Sample":
        """With the covariates of a further predictor in place of the main one's."""
        encoder, covariates = self.encoder.parts[name], self.covariates.parts[name]
        return replace(self, encoder=encoder, covariates=covariates)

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
        outcome = map_numbers(periods.elapsed, self.outcome) if periods else self.outcome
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
        outcome, totals = self.outcome, []
        lower = np.maximum(outcome.lower, outcome.entry)
        for power in (1, 2):
            at_risk = lower**power - outcome.entry**power
            totals += [at_risk, np.where(outcome.is_event, outcome.upper, 0) ** power]
        totals += [outcome.is_event, outcome.is_exact, outcome.mark]
        sums = (f"{self.weights @ total:.9g}" for total in totals if total is not None)
        return " ".join([self.layout.form.kind, *sums])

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
        if (ties := self._largest_tie) >= max(20, 0.1 * self.scales.events):
            parts.append(
                f"{ties:,.10g} events tied at one time and taken as exact "
                "(if times are rounded, use Interval or DiscreteHazard)"
            )
        if (response := self.layout.response).timing and response.time_unit:
            origins = response.timing.origins(response.start, self.frame.head(1))
            since = "" if origins is None else f" since each subject's first {origins.name}"
            parts.append(f"time in {response.time_unit}{since}")
        parts += [f"{len(g):,} clusters of {g.grouping.name}" for g in self.encoder.groups]
        return ", ".join(dict.fromkeys([*parts, *self.notes]))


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
    form: Form = _ONE_EVENT,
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
    form: Form = _ONE_EVENT,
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
