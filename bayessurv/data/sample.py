"""The checked data of one survival model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import frequencies, keyword_column, require_columns, usable_rows
from bayessurv.data.covariates import Covariates, Encoder
from bayessurv.data.design import refuse_redundant
from bayessurv.data.formula import Response, parse_formula, parse_terms
from bayessurv.data.outcome import Outcome, outcome_gaps, read_outcome
from bayessurv.data.periods import Periods
from bayessurv.data.scales import Scales
from bayessurv.data.subjects import Subjects
from bayessurv.errors import DataError, listing
from bayessurv.graphs import map_numbers


@dataclass(frozen=True)
class Layout:
    """How a table holds its outcomes, so that new data can be read in the same way."""

    response: Response
    weights: str | None
    id: str | None
    periods: Periods | None = None  # in discrete time
    period: str | None = None  # the column, for person-period rows
    censored_period: str | None = None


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

    @cached_property
    def scales(self) -> Scales:
        if self.layout.periods is None:
            return Scales(self.outcome, self.weights)
        return Scales(map_numbers(self.layout.periods.elapsed, self.outcome), self.weights)

    @property
    def follow_up(self) -> float:
        return float(self.outcome.exit[self.weights > 0].max())

    @property
    def late_entries(self) -> np.ndarray:
        """The first rows of the subjects who were not followed from the start."""
        start = self.layout.periods.edges[0] if self.layout.periods else 0
        return self.subjects.first[self.outcome.entry[self.subjects.first] > start]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two samples whose likelihoods are of the same outcomes, however laid out."""
        outcome, totals = self.outcome, []
        lower = np.maximum(outcome.lower, outcome.entry)
        for power in (1, 2):
            at_risk = lower**power - outcome.entry**power
            totals += [at_risk, np.where(outcome.is_event, outcome.upper, 0) ** power]
        totals += [outcome.is_event, outcome.is_exact]
        return " ".join(f"{self.weights @ total:.9g}" for total in totals)

    @property
    def _largest_tie(self) -> float:
        exact = self.outcome.is_exact
        totals = np.bincount(pd.factorize(self.outcome.upper[exact])[0], self.weights[exact], 1)
        return float(totals.max())

    def counts(self) -> str:
        parts = [
            f"{self.weights[self.subjects.first].sum():,.10g} subjects",
            f"{self.scales.events:,.10g} events",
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


def read_records(
    response: Response,
    data: pd.DataFrame,
    columns: Sequence[str],
    weights: str | None,
    id: str | None,
    missing: str,
    read: Callable[[Response, pd.DataFrame], Outcome],
) -> Records:
    weight, subject = keyword_column("weights", weights), keyword_column("id", id)
    columns = [*columns, *filter(None, (weights, id))]
    require_columns(data, [*response.columns(), *columns])
    gaps = outcome_gaps(response, data) | {column: data[column].isna() for column in columns}
    frame, dropped = usable_rows(data, gaps, missing)
    position = np.flatnonzero(~np.any([gap.to_numpy() for gap in gaps.values()], axis=0))
    outcome, subjects = read(response, frame), Subjects.one_per_row(frame.index)
    if subject is not None:
        remedy = "Keep each subject's rows up to the first event, or leave out id=."
        subjects = Subjects.until_event(subject.evaluate(frame), outcome, remedy)
    return Records(frame, outcome, frequencies(weight, frame), subjects, position, dropped)


def read_sample(
    formula: str,
    data: pd.DataFrame,
    *,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    shape: str = "~ 1",
    outcome_columns: Sequence[str] = (),
    read: Callable[[Response, pd.DataFrame], Outcome] = read_outcome,
) -> Sample:
    """Check the data. `read` turns the left side, and any `outcome_columns`, into an outcome."""
    response, right = parse_formula(formula)
    shape_terms = parse_terms(shape, "shape")
    columns = [*Encoder.needs(right, shape_terms), *outcome_columns]
    records = read_records(response, data, columns, weights, id, missing, read)
    frame, outcome, counts = records.frame, records.outcome, records.weights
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
    encoder = Encoder.learn(right, shape_terms, frame)
    covariates = encoder.encode(frame)
    counted = covariates if counts.all() else covariates.take(np.flatnonzero(counts))
    refuse_redundant(counted.x, encoder.design.labels, counted.stratum)
    if encoder.shape:
        refuse_redundant(np.asarray(counted.shape_x), encoder.shape.labels, counted.stratum)
    for group, membership in zip(encoder.groups, counted.groups, strict=True):
        group.check(membership, counted.stratum)
    notes = (f"{records.dropped:,} incomplete rows dropped",) if records.dropped else ()
    layout = Layout(response, weights, id)
    return Sample(frame, layout, encoder, covariates, outcome, counts, records.subjects, notes)
