"""Reading a discrete-time sample, from times or from person-period rows."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, numbers, refuse, require_columns
from bayessurv.data.edges import Cuts
from bayessurv.data.forms import Form
from bayessurv.data.formula import parse_formula
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.outcome import Outcome, event_indicator
from bayessurv.data.periods import Periods
from bayessurv.data.reading import read_sample
from bayessurv.data.sample import Sample
from bayessurv.data.sides import Response
from bayessurv.data.storage_types import plain
from bayessurv.data.untimed import Subsampled
from bayessurv.errors import DataError, FormulaError, check_choice

# In person-period rows, the share of the period for which the subject was at risk.
FRACTION = "observed_fraction"


def read_discrete(
    formula: str,
    data: Frame,
    *,
    cuts: Cuts = None,
    closed: str = "left",
    censored_period: str = "fraction",
    period: str | None = None,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
    sampling_rate: float | None = None,
) -> Sample:
    """Either form, with each event known only to its period."""
    check_choice("closed", closed, ("left", "right"))
    check_choice("censored_period", censored_period, ("fraction", "survived"))
    response, data = parse_formula(formula)[0], as_frame(data)
    if response.kind != ("Surv" if period is None else "y") or not (period is None or cuts is None):
        raise FormulaError(
            "Discrete time takes either Surv(time, event) ~ ..., with cuts= or whole-number times, "
            "or person-period rows as y ~ ..., with period= and id=."
        )
    form = Form() if sampling_rate is None else _subsampled(sampling_rate, period)
    read = partial(
        read_sample,
        formula,
        weights=weights,
        id=id,
        missing=missing,
        time_unit=time_unit,
        form=form,
    )
    if period is None:
        sample = read(data)
        outcome, index = sample.outcome, sample.frame.index
        name = response.time_name
        if cuts is None:
            periods = Periods.from_whole_times(outcome, index, name)
        else:
            periods = Periods.from_cuts(cuts, closed)
        outcome = periods.coarsen(outcome, sample.subjects.codes, censored_period, index, name)
        sample = replace(sample, outcome=outcome)
    else:
        rows = PersonPeriods.find(response, data, period, id, censored_period)
        if sampling_rate is not None:  # by chance, no row of some period may have been kept
            rows = replace(rows, periods=rows.periods.filled(period))
        sample, periods = (
            read(rows.at_risk, outcome_columns=rows.columns, read=rows.read),
            rows.periods,
        )
        if left_out := len(data) - len(rows.at_risk):
            note = f"{left_out:,} rows after the event left out"
            sample = replace(sample, notes=(*sample.notes, note))
    layout = replace(sample.layout, periods=periods, period=period, censored_period=censored_period)
    return replace(sample, layout=layout)


def _subsampled(rate: float, period: str | None) -> Subsampled:
    if not isinstance(rate, Real) or not 0 < rate <= 1:
        raise ValueError(
            f"sampling_rate is the share of the rows without an event that were kept, so it is "
            f"above 0 and at most 1, not {rate!r}."
        )
    if period is None:
        raise FormulaError(
            "sampling_rate= is for person-period rows, as y ~ ... with period=. "
            "bsv.person_period makes them."
        )
    return Subsampled(float(rate))


@dataclass(frozen=True)
class PersonPeriods:
    """Person-period rows, less those that follow their subject's event."""

    at_risk: pd.DataFrame
    periods: Periods
    columns: list[str]  # the period, and then any fraction

    @classmethod
    def find(
        cls,
        response: Response,
        data: pd.DataFrame,
        period: str,
        id: str | None,
        censored_period: str,
        periods: Periods | None = None,
    ) -> "PersonPeriods":
        for keyword, column in (("period", period), ("id", id)):
            keyword_column(keyword, column)
        require_columns(data, [*response.columns(), period, *([id] if id else [])])
        at_risk = data[_before_or_at_event(response, data, period, id)]
        if periods is None:
            if not len(values := numbers(plain(at_risk[period].dropna()))):
                raise DataError(f"{period!r} has no values.")
            periods = Periods.from_numbers(np.unique(values), period)
        has_fraction = censored_period == "fraction" and FRACTION in data
        return cls(at_risk, periods, [period, *[FRACTION] * has_fraction])

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        is_event = event_indicator(response.arguments["y"].evaluate(frame))
        start, stop = period_spans(self.periods, frame[self.columns[0]])
        share = numbers(plain(frame[FRACTION])) if FRACTION in self.columns else np.ones(len(frame))
        problem = f"{FRACTION!r} is not in (0, 1]"
        refuse((share <= 0) | (share > 1), frame.index, problem, "Correct or drop those rows.")
        unseen = (1 - share) * (stop - start)
        # An event is known only to its period, so any time unseen in that period came before it.
        entry = start + unseen * is_event
        lower = np.where(is_event, entry, stop - unseen)
        return Outcome(entry, lower, np.where(is_event, stop, np.inf))


def period_spans(periods: Periods, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop of each row's numbered period."""
    stop = numbers(plain(column))
    problem = f"{column.name!r} is not one of the model's periods"
    remedy = f"They run from {periods.edges[1]:g} to {periods.edges[-1]:g}."
    refuse(~np.isin(stop, periods.edges[1:]), column.index, problem, remedy)
    return periods.edges[periods.holding(stop)], stop


def _before_or_at_event(
    response: Response, data: pd.DataFrame, period: str, id: str | None
) -> np.ndarray:
    if id is None:
        return np.ones(len(data), bool)
    keys = data[[id, period]]
    refuse(
        keys.duplicated() & keys.notna().all(axis=1),
        data.index,
        f"The same {id!r} has the same {period!r} again",
        "Keep one row for each subject and period.",
    )
    when = pd.Series(numbers(plain(data[period]), finite=False))
    known = data[response.columns()].notna().all(axis=1).to_numpy()
    is_event = np.zeros(len(data), bool)
    is_event[known] = event_indicator(response.arguments["y"].evaluate(data[known]))
    first_event = when.where(is_event).groupby(data[id].to_numpy()).transform("min")
    return ~(when > first_event).to_numpy()
