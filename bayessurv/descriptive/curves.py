"""Kaplan-Meier curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayessurv.data.frames import Frame
from bayessurv.data.outcome import Outcome
from bayessurv.descriptive.follow_up import read_follow_up, read_formula
from bayessurv.descriptive.groups import Groups, group_terms, members
from bayessurv.descriptive.product_limit import greenwood, product_limit
from bayessurv.descriptive.step_tables import StepTable, Times, checked_times

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class KaplanMeier:
    """One curve for each group."""

    _groups: Groups
    _curves: tuple[StepTable, ...]
    _time_name: str

    def summary(self, times: Times | None = None) -> pd.DataFrame:
        """A row for each group and each of its exit times, or else each of the given times.

        `events` and `censored` count since the next earlier time in the table. Past a group's
        follow-up its survival is NaN, unless it has reached zero.
        """
        return self._groups.table([curve.at(times) for curve in self._curves])

    def median(self) -> pd.DataFrame:
        """The first time at which each curve, and each edge of its band, is at most one half.

        It is NaN where that does not happen within follow-up.
        """
        columns = {"median": "survival", "lower": "lower", "upper": "upper"}
        return self._groups.table(
            [{name: _halved(curve, of) for name, of in columns.items()} for curve in self._curves]
        )

    def plot(
        self, ax: "Axes | None" = None, at_risk: bool | Times = False, censored: bool = False
    ) -> "Axes":
        """The curves with their bands.

        Args:
            ax: The axes to draw on; by default, new ones.
            at_risk: True for the numbers at risk under the axis's ticks, or the times for them.
            censored: Whether to mark the censoring times.
        """
        from bayessurv.plots.risk_table import plot_risk_table
        from bayessurv.plots.steps import plot_steps

        labelled = zip(self._groups.labels, self._curves, strict=True)
        lines = [curve.line(label, censored) for label, curve in labelled]
        ax = plot_steps(lines, self._time_name, "Survival", ax)
        if isinstance(at_risk, bool | np.bool_):
            if not at_risk:
                return ax
            ticks, (left, right) = ax.get_xticks(), sorted(ax.get_xlim())
            at_risk = ticks[(ticks >= max(left, 0)) & (ticks <= right)]
        times = checked_times(at_risk)
        counts = np.array([curve.at(times)["at_risk"] for curve in self._curves])
        return plot_risk_table(times, counts, self._groups.labels, ax)

    def __repr__(self) -> str:
        events = [curve.steps["events"].sum() for curve in self._curves]
        table = self.median().assign(events=events).to_string(index=False)
        return f"Kaplan-Meier estimate for {self._time_name}\n{table}"


def kaplan_meier(
    formula: str,
    data: Frame,
    ci_prob: float = 0.95,
    *,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
) -> KaplanMeier:
    """S(t) = the product over times u <= t of 1 - events(u) / at_risk(u), for each group.

    It matches R's `survfit(conf.type="log-log")` and Stata's `sts list`.

    Args:
        formula: `"Surv(time, event) ~ 1"`, or `~ a + b` for each combination of a and b.
            `Surv(start, stop, event)` gives delayed entry.
        ci_prob: The coverage of the pointwise log-log intervals.
        weights: The column that says how many times each row counts.
        id: The column that ties rows to one subject, so that a split is not a censoring.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """
    response, right = read_formula(formula, time_unit, id)
    terms = [*group_terms(right), *right.strata]
    rows = read_follow_up(response, right, data, weights, id, missing).counted()
    groups = Groups.learn(terms, rows.frame)
    spells, ends = rows.joined(groups.codes)
    curves = tuple(
        _estimate(spells.outcome.take(own), spells.weights[own], ci_prob)
        for own in members(groups.codes[ends])
    )
    return KaplanMeier(groups, curves, response.time_label)


def _estimate(outcome: Outcome, weights: np.ndarray, ci_prob: float) -> StepTable:
    times, at_risk, events, censored, survival = product_limit(
        outcome.entry, outcome.exit, outcome.is_event, weights
    )
    counts = {"time": times, "at_risk": at_risk, "events": events, "censored": censored}
    steps = counts | greenwood(survival, at_risk, events, ci_prob)
    return StepTable(outcome, weights, steps, "survival", 1.0, is_final=survival[-1] == 0)


def _halved(curve: StepTable, column: str) -> np.ndarray:
    # A product such as 5/6 * 4/5 * 3/4 can miss one half by a rounding.
    reached = curve.steps[column] <= 0.5 + 1e-12
    if column == "lower":
        reached |= curve.steps["survival"] == 0
    return np.append(curve.steps["time"][reached], np.nan)[:1]
