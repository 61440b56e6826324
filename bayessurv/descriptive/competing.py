"""Cumulative incidence curves of competing causes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayessurv.data.causes import Causes
from bayessurv.data.forms import ByCause
from bayessurv.data.frames import Frame
from bayessurv.data.outcome import Outcome
from bayessurv.data.sides import Response
from bayessurv.descriptive.follow_up import read_follow_up, read_formula
from bayessurv.descriptive.groups import Groups, group_terms, members
from bayessurv.descriptive.incidence import Incidence, cumulative_incidence, uncertainty
from bayessurv.descriptive.step_tables import StepTable, Times
from bayessurv.errors import FormulaError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_YLABEL = "Cumulative incidence"
_MOST_TOGETHER = 7  # the bands of more causes would hide each other


@dataclass(frozen=True)
class _Group:
    outcome: Outcome
    weights: np.ndarray
    found: Incidence

    def curve(self, cause: int, ci_prob: float) -> StepTable:
        found, overall = self.found, self.found.all_causes
        steps = {
            "time": found.times,
            "at_risk": overall.at_risk,
            "events": found.events[cause],
            "censored": overall.censored,
            "incidence": found.incidence[cause],
        } | uncertainty(found, cause, ci_prob)
        is_final = overall.survival[-1] == 0
        return StepTable(self.outcome, self.weights, steps, "incidence", 0.0, is_final)


@dataclass(frozen=True, repr=False, eq=False)
class AalenJohansen:
    """One curve for each group and cause."""

    _groups: Groups
    _parts: tuple[_Group, ...]
    _causes: Causes
    _time_name: str
    _cause_name: str

    def summary(self, times: Times | None = None, ci_prob: float = 0.95) -> pd.DataFrame:
        """A row for each group, time and cause. The times are the group's exits, unless given.

        `events`, of that cause, and `censored` count since the next earlier time in the table.
        Past a group's follow-up its incidences are NaN, unless nobody is left event-free.
        """
        tables, labels = [], np.array(self._causes.labels, object)
        for part in self._parts:
            curves = [part.curve(cause, ci_prob).at(times) for cause in range(len(labels))]
            columns = {name: np.ravel([c[name] for c in curves], "F") for name in curves[0]}
            causes = np.tile(labels, len(curves[0]["time"]))
            tables.append({"time": columns["time"], "cause": causes} | columns)
        table = self._groups.table(tables)
        return table.assign(cause=table["cause"].infer_objects())

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        stacked: bool = False,
        ci_prob: float = 0.95,
    ) -> "Axes | list[Axes]":
        """The curves with their bands. With groups or many causes, a list of panels by cause.

        Args:
            ax: The axes to draw on, one for each panel; by default, new ones.
            stacked: Whether to stack the causes instead, with a panel for each group.
            ci_prob: The coverage of the bands.
        """
        axes = self._plot_stacks(ax) if stacked else self._plot_curves(ax, ci_prob)
        return axes[0] if len(axes) == 1 else axes

    @property
    def _cause_labels(self) -> list[str]:
        return [f"{self._cause_name}={label}" for label in self._causes.labels]

    def _plot_curves(self, given: "Axes | Sequence[Axes] | None", ci_prob: float) -> "list[Axes]":
        from bayessurv.plots.stacked import titled_panels, top_right
        from bayessurv.plots.steps import plot_steps

        titles, labels = self._cause_labels, self._groups.labels
        curves = [[part.curve(k, ci_prob) for part in self._parts] for k in range(len(titles))]
        if len(self._parts) == 1 and len(titles) <= _MOST_TOGETHER:
            titles, labels, curves = labels, titles, [[curve for (curve,) in curves]]
        axes = titled_panels(titles, given, len(labels))
        keyed = top_right(axes)
        for ax, own in zip(axes, curves, strict=True):
            lines = [curve.line(label) for curve, label in zip(own, labels, strict=True)]
            draw = partial(plot_steps, lines, self._time_name, _YLABEL, ax, unit_range=False)
            draw(legend="inside" if len(axes) == 1 else "beside" if ax is keyed else None)
        return axes

    def _plot_stacks(self, given: "Axes | Sequence[Axes] | None") -> "list[Axes]":
        from bayessurv.plots.stacked import plot_stacked, titled_panels, top_right

        labels = self._cause_labels
        axes = titled_panels(self._groups.labels, given, len(labels) + 1)
        keyed = top_right(axes)
        span = 0, max(part.found.times[-1] for part in self._parts) or 1
        for ax, part in zip(axes, self._parts, strict=True):
            times = np.unique([part.outcome.entry.min(), *part.found.times])
            if part.found.all_causes.survival[-1] == 0:
                times = np.append(times, span[1])
            shares, legend = part.found.at(times), ax is keyed
            plot_stacked(times, shares, labels, self._time_name, ax, steps=True, legend=legend)
            ax.set_xlim(span)
        return axes

    def __repr__(self) -> str:
        labels = np.array(self._causes.labels, object)
        ends = [
            {
                "cause": labels,
                "events": part.found.events.sum(axis=1),
                "time": np.full(len(labels), part.found.times[-1]),
                "incidence": part.found.incidence[:, -1],
            }
            for part in self._parts
        ]
        table = self._groups.table(ends).to_string(index=False)
        return f"Aalen-Johansen estimate for {self._time_name}, at the end of follow-up\n{table}"


def aalen_johansen(
    formula: str,
    data: Frame,
    *,
    censored: object = 0,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
) -> AalenJohansen:
    """F_k(t) = the sum over times u <= t of S(u-) events_k(u) / at_risk(u), for each group.

    S is the Kaplan-Meier curve of all causes together. It matches R's
    `survfit(Surv(time, factor(cause)) ~ g, conf.type="log-log")`, except that with delayed entry
    R's jackknife standard errors differ slightly from these Greenwood-type ones.

    Args:
        formula: `"Surv(time, cause) ~ 1"`, or `~ a + b` for each combination of a and b.
            `Surv(start, stop, cause)` gives delayed entry. Causes are numbers or text.
        censored: The value of the cause that marks a censored row, or None if there are none.
        weights: The column that says how many times each row counts.
        id: The column that ties rows to one subject, so that a split is not a censoring.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """
    response, right = read_formula(formula, time_unit, id)
    if (cause := response.arguments.get("event")) is None:
        raise FormulaError("Name the cause, as in Surv(time, cause) or Surv(start, stop, cause).")
    terms, read = [*group_terms(right), *right.strata], partial(_read_any_cause, censored=censored)
    rows = read_follow_up(response, right, data, weights, id, missing, read=read).counted()
    groups = Groups.learn(terms, rows.frame)
    column = cause.evaluate(rows.frame)
    causes = Causes.learn(column, censored)
    spells, ends = rows.joined(groups.codes)
    codes, count, parts = causes.codes(column)[ends], len(causes.labels), []
    for own in members(groups.codes[ends]):
        outcome, counts = spells.outcome.take(own), spells.weights[own]
        found = cumulative_incidence(outcome.entry, outcome.exit, codes[own], counts, count)
        parts.append(_Group(outcome, counts, found))
    return AalenJohansen(groups, tuple(parts), causes, response.time_label, str(cause))


def _read_any_cause(response: Response, frame: pd.DataFrame, censored: object) -> Outcome:
    causes = Causes.learn(response.arguments["event"].evaluate(frame), censored)
    return ByCause(causes).read(response, frame)
