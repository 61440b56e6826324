"""The checked data of one survival model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import frequencies, keyword_column, refuse, require_columns, usable_rows
from bayessurv.data.covariates import Covariates, Encoder
from bayessurv.data.design import refuse_redundant
from bayessurv.data.formula import parse_formula, parse_terms
from bayessurv.data.outcome import Outcome, outcome_gaps, read_outcome
from bayessurv.data.scales import Scales
from bayessurv.data.subjects import Subjects
from bayessurv.errors import DataError
from bayessurv.graphs import map_numbers


@dataclass(frozen=True)
class Sample:
    frame: pd.DataFrame
    encoder: Encoder
    covariates: Covariates
    outcome: Outcome
    weights: np.ndarray
    subjects: Subjects
    dropped: int

    def __post_init__(self) -> None:
        arrays = self.covariates, self.outcome, self.weights
        map_numbers(lambda array: array.setflags(write=False), arrays)

    @cached_property
    def scales(self) -> Scales:
        return Scales(self.outcome, self.weights)

    @property
    def follow_up(self) -> float:
        return float(self.outcome.exit[self.weights > 0].max())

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

    def counts(self) -> str:
        parts = [
            f"{self.weights[self.subjects.first].sum():,.10g} subjects",
            f"{self.scales.events:,.10g} events",
        ]
        if self.subjects.has_paths or (self.weights != 1).any():
            parts.append(f"{len(self.frame):,} rows")
        if late := int((self.outcome.entry[self.subjects.first] > 0).sum()):
            parts.append(f"{late:,} late entries")
        if self.encoder.strata:
            parts.append(f"{len(self.encoder.strata.levels):,} strata")
        if self.dropped:
            parts.append(f"{self.dropped:,} incomplete rows dropped")
        return ", ".join(parts)


def read_sample(
    formula: str,
    data: pd.DataFrame,
    *,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    shape: str = "~ 1",
) -> Sample:
    response, right = parse_formula(formula)
    shape_terms = parse_terms(shape, "shape")
    weight, subject = keyword_column("weights", weights), keyword_column("id", id)
    columns = [*Encoder.needs(right, shape_terms), *(name for name in (weights, id) if name)]
    require_columns(data, [*response.columns(), *columns])
    gaps = outcome_gaps(response, data) | {column: data[column].isna() for column in columns}
    frame, dropped = usable_rows(data, gaps, missing)

    outcome, counts = read_outcome(response, frame), frequencies(weight, frame)
    if not counts @ outcome.is_event:
        named = " or ".join(map(repr, response.columns("event", "upper") or [weights]))
        raise DataError(
            f"There are no events in the data. Check the coding of {named}, "
            "and that the events have not been filtered out."
        )
    if not counts @ (outcome.midpoint - outcome.entry):
        raise DataError(f"Every time in {response.columns()[0]!r} is zero. Check that column.")
    subjects = Subjects.one_per_row(frame.index)
    if subject is not None:
        subjects = Subjects.link(subject.evaluate(frame), outcome.entry, outcome.exit)
        refuse(
            (subjects.previous >= 0) & outcome.is_event[subjects.previous],
            frame.index,
            f"Follow-up goes on after the event of the same {id!r}",
            "Keep each subject's rows up to the first event, or leave out id=.",
        )
    encoder = Encoder.learn(right, shape_terms, frame)
    covariates = encoder.encode(frame)
    counted = covariates if counts.all() else covariates.take(np.flatnonzero(counts))
    refuse_redundant(counted.x, encoder.design.labels, counted.stratum)
    if encoder.shape:
        refuse_redundant(counted.shape_x, encoder.shape.labels, counted.stratum)
    return Sample(frame, encoder, covariates, outcome, counts, subjects, dropped)
