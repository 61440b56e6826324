"""The mean number of repeated events."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, refuse
from bayessurv.data.frames import Frame
from bayessurv.data.outcome import Outcome
from bayessurv.data.runs import same_as_next
from bayessurv.data.subjects import Subjects
from bayessurv.descriptive.follow_up import FollowUp, read_follow_up, read_formula
from bayessurv.descriptive.groups import Groups, group_terms, members
from bayessurv.descriptive.product_limit import critical_value, number_at_risk
from bayessurv.descriptive.step_tables import StepTable, Times
from bayessurv.errors import DataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class MeanCumulativeCount:
    """One curve for each group."""

    _groups: Groups
    _curves: tuple[StepTable, ...]
    _time_name: str

    def summary(self, times: Times | None = None, ci_prob: float = 0.95) -> pd.DataFrame:
        """A row for each group and each time of an event or censoring, or else each given time.

        `events` and `censored` count since the next earlier time in the table. Past a group's
        follow-up its count is NaN.
        """
        return self._groups.table([_banded(curve, ci_prob).at(times) for curve in self._curves])

    def plot(self, ax: "Axes | None" = None, *, ci_prob: float = 0.95) -> "Axes":
        """The curves with their bands."""
        from bayessurv.plots.steps import plot_steps

        labelled = zip(self._groups.labels, self._curves, strict=True)
        lines = [_banded(curve, ci_prob).line(label) for label, curve in labelled]
        return plot_steps(lines, self._time_name, "Mean number of events", ax, unit_range=False)

    def __repr__(self) -> str:
        ends = [
            {"events": curve.steps["events"].sum(keepdims=True)}
            | {name: curve.steps[name][-1:] for name in ("time", "count", "se")}
            for curve in self._curves
        ]
        table = self._groups.table(ends).to_string(index=False)
        return f"Mean cumulative count for {self._time_name}, at the end of follow-up\n{table}"


def mean_cumulative_count(
    formula: str,
    data: Frame,
    *,
    id: str,
    weights: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
) -> MeanCumulativeCount:
    """M(t) = the sum over times u <= t of events(u) / at_risk(u), for each group.

    The standard error is Lawless and Nadeau's, which allows for any dependence within a subject.
    They match `cumhaz` and `std.chaz` of R's `survfit(Surv(start, stop, event) ~ g, cluster=id)`.

    Args:
        formula: `"Surv(start, stop, event) ~ 1"`, or `~ a + b` for each combination of a and b.
            A subject has a row for each event, and for any time at risk that ends without one.
        id: The column that ties rows to one subject.
        weights: The column that says how many times each subject counts.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """
    response, right = read_formula(formula, time_unit, id)
    if (subject := keyword_column("id", id)) is None:
        raise DataError("Repeated events need id=, the column that ties rows to one subject.")
    terms = [*group_terms(right), *right.strata]
    # Given id=, the reader would refuse follow-up that goes on after an event.
    rows = read_follow_up(response, right, data, weights, None, missing, [id])
    rows = _by_subject(rows, subject.evaluate(rows.frame), weights).counted()
    groups = Groups.learn(terms, rows.frame)
    curves = tuple(_estimate(rows.take(own)) for own in members(groups.codes))
    return MeanCumulativeCount(groups, curves, response.time_label)


def _by_subject(rows: FollowUp, ids: pd.Series, weights: str | None) -> FollowUp:
    entry, exit = rows.outcome.entry, rows.outcome.exit
    subjects = Subjects.link(ids, entry, exit)
    refuse(
        rows.weights != rows.weights[subjects.first][subjects.codes],
        ids.index,
        f"The weight {weights!r} changes within the same {ids.name!r}",
        "It says how many times a subject counts, so give all of a subject's rows one weight.",
    )
    # A start that is a rounding short of the last stop would put the subject at risk twice.
    before = exit[subjects.previous]
    meets = (subjects.previous >= 0) & np.isclose(entry, before, rtol=1e-12, atol=0)
    outcome = replace(rows.outcome, entry=np.where(meets, before, entry))
    return replace(rows, outcome=outcome, subject=subjects.codes).take(
        np.lexsort((entry, subjects.codes))
    )


def _estimate(rows: FollowUp) -> StepTable:
    outcome, weights, is_event = rows.outcome, rows.weights, rows.outcome.is_event
    spells, _ = rows.joined()
    times = np.union1d(outcome.exit[is_event], spells.outcome.exit)
    at_risk = number_at_risk(outcome.entry, outcome.exit, weights, times)
    events = _totals(times, outcome.exit[is_event], weights[is_event])
    steps = {
        "time": times,
        "at_risk": at_risk,
        "events": events,
        "censored": _totals(times, spells.outcome.exit, spells.weights),
        "count": np.cumsum(events / at_risk),
        "se": np.sqrt(_robust_variance(rows, times, at_risk, events / at_risk)),
    }
    return StepTable(outcome, weights, steps, "count", 0.0, is_final=False)


def _robust_variance(
    rows: FollowUp, times: np.ndarray, at_risk: np.ndarray, rate: np.ndarray
) -> np.ndarray:
    """The sum over subjects of U(t)^2, where U gains (own events - rate) / at_risk while at risk.

    Within a row, U(t) is a constant less `drift(t)`. So the change in the sum at each time comes
    from totals over the risk set, with no table of subjects by times.
    """
    outcome, weights, is_event = rows.outcome, rows.weights, rows.outcome.is_event
    drift = np.append(0.0, np.cumsum(rate / at_risk))
    first, end = _steps_covered(outcome, times)
    gain = np.where(is_event, 1 / at_risk[end - 1], 0) - (drift[end] - drift[first])
    earlier = np.cumsum(gain) - gain
    starts = np.roll(~same_as_next(rows.subject), 1)
    level = earlier - earlier[starts][np.cumsum(starts) - 1] + drift[first]
    size, weighted = len(drift), weights * level
    present = np.cumsum(np.bincount(first, weighted, size) - np.bincount(end, weighted, size))
    of_all = present[:-1] - at_risk * drift[:-1]
    before_event = (weights * (level - drift[end - 1]))[is_event]
    of_events = _totals(times, outcome.exit[is_event], before_event)
    change = (2 * (of_events - rate * of_all) + rate * (1 - rate)) / at_risk
    return np.maximum(np.cumsum(change), 0)


def _steps_covered(outcome: Outcome, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row is at risk at `times[first:end]`. One that enters at zero is at risk then too."""
    first = np.where(outcome.entry > 0, np.searchsorted(times, outcome.entry, "right"), 0)
    return first, np.searchsorted(times, outcome.exit, "right")


def _totals(times: np.ndarray, when: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(times, when), values, len(times)).astype(float)


def _banded(curve: StepTable, ci_prob: float) -> StepTable:
    """With the interval that is symmetric in the log of the count."""
    count, se = curve.steps["count"], curve.steps["se"]
    factor = np.exp(critical_value(ci_prob) * se / np.where(count > 0, count, 1))
    return replace(curve, steps={**curve.steps, "lower": count / factor, "upper": count * factor})
