"""Life tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bayessurv.data import limits
from bayessurv.data.discrete import PersonPeriods
from bayessurv.data.edges import Cuts
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.outcome import Outcome
from bayessurv.data.periods import Periods
from bayessurv.data.runs import same_as_next
from bayessurv.data.sides import Response, RightSide
from bayessurv.descriptive.expansion import period_numbers
from bayessurv.descriptive.follow_up import (
    FollowUp,
    read_follow_up,
    read_formula,
)
from bayessurv.descriptive.groups import Groups, group_terms, members
from bayessurv.descriptive.product_limit import greenwood
from bayessurv.errors import FormulaError, check_choice

_MOST_EXPANDED = 2_000_000  # person-periods in memory at once


def life_table(
    formula: str,
    data: Frame,
    cuts: Cuts = None,
    closed: str = "left",
    censored_period: str = "fraction",
    ci_prob: float = 0.95,
    *,
    period: str | None = None,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
) -> pd.DataFrame:
    """For each group and period, hazard = events / effective, and survival to the period's end.

    `at_risk` counts everyone who is seen in the period, and `effective` counts them by the share
    of it for which they were. The hazards are those of `DiscreteHazard` with no covariates. With
    `censored_period="survived"` it matches Stata's `ltable, noadjust`.

    Args:
        formula: `"Surv(time, event) ~ 1"`, or `~ a + b` for each combination of a and b.
            `Surv(start, stop, event)` gives delayed entry, and `y` person-period rows.
        cuts: The edges of the periods. Without them, times must be whole numbers of periods.
        closed: "left" for periods [a, b), or "right" for (a, b].
        censored_period: How a period that is censored part-way counts: by the "fraction" that was
            observed, or as "survived", which is the textbook recipe and is biased.
        ci_prob: The coverage of the log-log interval for survival.
        period: For person-period rows, the column that numbers the periods.
        weights: The column that says how many times each row counts.
        id: The column that ties rows to one subject. Person-period rows need it for `censored`,
            and those after the subject's event are left out.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """
    check_choice("closed", closed, ("left", "right"))
    check_choice("censored_period", censored_period, ("fraction", "survived"))
    response, right = read_formula(formula, time_unit, id, "Surv" if period is None else "y")
    terms = [*group_terms(right), *right.strata]
    if period is None:
        rows = read_follow_up(response, right, data, weights, id, missing).counted()
        groups, name = Groups.learn(terms, rows.frame), response.time_name
        rows, ends = rows.joined(groups.codes)
        periods, codes = rows.periods(cuts, closed, name), groups.codes[ends]
        spans = _Spans.of_times(rows, periods, codes, censored_period, name)
    elif cuts is None:
        keywords = period, censored_period, weights, id, missing
        rows, periods = _read_person_periods(response, right, as_frame(data), *keywords)
        groups = Groups.learn(terms, rows.frame)
        codes, spans = groups.codes, _Spans.of_person_periods(rows, periods)
    else:
        raise FormulaError("Person-period rows are already in periods. Leave out cuts=.")
    size, subject = len(groups) * len(periods), "The table would have"
    limits.require_within(size, limits.TABLE_ROWS, subject, "rows", limits.ID_AS_GROUP)
    leaves = spans.leaves(rows.subject, codes)
    parts = [
        _tabulate(periods, spans, rows.weights, leaves, own, ci_prob) for own in members(codes)
    ]
    table = groups.table(parts)
    return table.assign(censored=np.nan) if period is not None and id is None else table


@dataclass(frozen=True)
class _Spans:
    """What is known of each row, and the whole periods `first` to `end - 1` that count it."""

    known: Outcome
    first: np.ndarray
    end: np.ndarray

    @classmethod
    def of_times(
        cls, rows: FollowUp, periods: Periods, group: np.ndarray, censored_period: str, name: str
    ) -> "_Spans":
        outcome, index = rows.outcome, rows.frame.index
        # A subject counts once in a period; or by fractions, once in each group it was in.
        subject = rows.subject
        if censored_period == "fraction":
            subject = np.unique(subject * (group.max() + 1) + group, return_inverse=True)[1]
        whole = periods.coarsen(outcome, subject, "survived", index, name)
        known = periods.coarsen(outcome, subject, censored_period, index, name)
        first, end = (np.searchsorted(periods.edges, t) for t in (whole.entry, whole.exit))
        return cls(known, first, end)

    @classmethod
    def of_person_periods(cls, rows: FollowUp, periods: Periods) -> "_Spans":
        period = periods.holding(rows.outcome.exit)
        return cls(rows.outcome, period, period + 1)

    def leaves(self, subject: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Whether each row's subject has no event, yet is not in its group in the next period."""
        seen = np.flatnonzero(self.end > self.first)
        stays = same_as_next(subject[seen], group[seen])
        stays &= np.roll(self.first[seen], -1) == self.end[seen]
        return np.isin(np.arange(len(subject)), seen[~stays]) & ~self.known.is_event


def _read_person_periods(
    response: Response,
    right: RightSide,
    data: pd.DataFrame,
    period: str,
    censored_period: str,
    weights: str | None,
    id: str | None,
    missing: str,
) -> tuple[FollowUp, Periods]:
    found = PersonPeriods.find(response, data, period, id, censored_period)
    rows = read_follow_up(
        response, right, found.at_risk, weights, id, missing, found.columns, found.read
    )
    return rows.counted(), found.periods


def _tabulate(
    periods: Periods,
    spans: _Spans,
    weights: np.ndarray,
    leaves: np.ndarray,
    own: np.ndarray,
    ci_prob: float,
) -> dict[str, np.ndarray]:
    known, weights, edges = spans.known.take(own), weights[own], periods.edges
    first, end, leaves, is_event = spans.first[own], spans.end[own], leaves[own], known.is_event
    when = end[is_event] - 1
    events = np.bincount(when, weights[is_event], len(periods)).astype(float)
    survived = _time_in(periods, known.entry, known.lower, weights)
    effective = survived + events
    share = (known.upper - known.lower)[is_event] / np.diff(edges)[when]
    for late in np.unique(when[(share < 1) & (survived[when] > 0)]):
        hazard = _hazard_with_late_entry(
            share[when == late], weights[is_event][when == late], survived[late]
        )
        effective[late] = events[late] / hazard
    hazards = np.divide(events, effective, out=np.full(len(periods), np.nan), where=effective > 0)
    survival = np.nancumprod(1 - hazards)
    is_past_follow_up = np.cumsum(effective[::-1])[::-1] == 0
    survival[is_past_follow_up & (survival > 0)] = np.nan
    return {
        "period": period_numbers(periods),
        "start": edges[:-1],
        "stop": edges[1:],
        "at_risk": _time_in(periods, edges[first], edges[end], weights),
        "events": events,
        "censored": np.bincount(end[leaves] - 1, weights[leaves], len(periods)).astype(float),
        "effective": effective,
        "hazard": hazards,
    } | greenwood(survival, effective, events, ci_prob)


def _time_in(
    periods: Periods, start: np.ndarray, stop: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The weighted share of each period that the spans cover."""
    total, size = np.zeros(len(periods)), max(_MOST_EXPANDED // len(periods), 1)
    for chunk in (slice(begin, begin + size) for begin in range(0, len(start), size)):
        row, period, share = periods.expand(start[chunk], stop[chunk])
        total += np.bincount(period, weights[chunk][row] * share, len(periods))
    return total


def _hazard_with_late_entry(share: np.ndarray, weights: np.ndarray, survived: float) -> float:
    """The h that maximises (1 - h)^survived times the product of 1 - (1 - h)^share over events.

    Dividing events by shares would be simpler, but can give a hazard above one.
    """

    def score(log_rate: float) -> float:
        risk = np.exp(log_rate) * share
        return float(weights @ (share * np.exp(-risk) / -np.expm1(-risk)) - survived)

    # The root lies between those for shares of one and of zero.
    odds = weights.sum() / survived
    log_rate = brentq(score, np.log(np.log1p(odds) / 2), np.log(2 * odds), xtol=1e-14)
    return float(-np.expm1(-np.exp(log_rate)))
