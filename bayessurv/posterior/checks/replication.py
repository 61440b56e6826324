"""A Kaplan-Meier or Aalen-Johansen curve against those of data simulated from the posterior.

Each row is simulated from its own entry until its censoring. For a row that ended in an event,
that time was never seen, and is drawn from the later censoring times of the group's rows of like
risk. The rows of a path are simulated apart, so no covariate is needed where it was not recorded.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, refuse, require_complete
from bayessurv.data.outcome import Outcome
from bayessurv.descriptive.groups import Groups, members
from bayessurv.descriptive.incidence import cumulative_incidence
from bayessurv.descriptive.product_limit import number_at_risk
from bayessurv.errors import DataError
from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior.checks.censoring import Censoring, risk_scores
from bayessurv.posterior.checks.empirical import EMPTIED, Empirical
from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.tiles import CELLS
from bayessurv.posterior.curves.causes import draw_cause
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.state import Posterior
from bayessurv.posterior.summaries import summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TIMES = 200
_MOST_GROUPS = 50


@dataclass(frozen=True)
class _Group:
    times: np.ndarray
    at_risk: np.ndarray
    observed: np.ndarray
    replicated: np.ndarray  # (time, replicate)

    @property
    def p_value(self) -> float:
        """The share of all the curves that lie as far from their centre as the observed one."""
        curves = np.column_stack([self.observed, self.replicated])
        # Where nearly all the curves agree, one event would otherwise count as a vast distance.
        variance = curves.var(axis=1, keepdims=True) + max(self.at_risk.max(), 1.0) ** -2
        distance = ((curves - curves.mean(axis=1, keepdims=True)) ** 2 / variance).mean(axis=0)
        return float((distance >= distance[0]).mean())


@dataclass(frozen=True, repr=False)
class CurveCheck:
    """Observed survival or incidence, and the band in which the model expects it."""

    _posterior: Posterior
    _groups: Groups
    _parts: tuple[_Group, ...]
    _origin: float
    _by_cause: bool

    def __repr__(self) -> str:
        name = "Aalen-Johansen" if self._by_cause else "Kaplan-Meier"
        title = f"{name} against the posterior predictive. A small p-value is a misfit."
        return f"{title}\n{self.p_values.to_frame().to_string(float_format='{:.3f}'.format)}"

    @property
    def p_values(self) -> pd.Series:
        """Each group's posterior-predictive p-value, for the curve as a whole."""
        return pd.Series([p.p_value for p in self._parts], self._groups.labels, name="p_value")

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """By group and time: the observed curve, and the simulated mean and pointwise band."""
        parts = [
            {"time": part.times, "at_risk": part.at_risk, "observed": part.observed}
            | summarize(part.replicated, ci_prob)
            | {"p_value": np.full(len(part.times), part.p_value)}
            for part in self._parts
        ]
        return self._posterior.marked(self._groups.table(parts))

    def plot(self, ax: "Axes | None" = None, *, ci_prob: float = 0.95) -> "Axes":
        from bayessurv.plots.checks import Predictive, plot_predictive

        curves = []
        for label, part in zip(self._groups.labels, self._parts, strict=True):
            band = summarize(part.replicated, ci_prob)
            start = float(not self._by_cause)
            lines = (np.append(start, v) for v in (part.observed, band["lower"], band["upper"]))
            text = f"{label} (p = {part.p_value:.2g})"
            curves.append(Predictive(text, np.append(self._origin, part.times), *lines))
        is_discrete = self._posterior.spec.layout.periods is not None
        ax = plot_predictive(curves, f"{100 * ci_prob:g}% predictive band", is_discrete, ax)
        ax.set_ylabel("Incidence" if self._by_cause else "Survival")
        return ax


def check(
    observed: Observed,
    by: str | None,
    replicates: int,
    rng: np.random.Generator,
    causes: pd.Index | None = None,
) -> CurveCheck:
    observed.require_known_times()
    frame, weights, column = observed.frame, observed.weights, keyword_column("by", by)
    require_whole_weights(observed)
    counted = np.flatnonzero(weights * observed.is_followed)
    require_complete(frame.iloc[counted], [by] if by is not None else [])
    groups = Groups.learn([column] if column else [], frame.iloc[counted])
    if len(groups) > _MOST_GROUPS:
        raise DataError(
            f"{by!r} makes {len(groups):,} groups, and the limit is {_MOST_GROUPS}. "
            "Group its values in a column of the data, as with pandas.qcut."
        )
    curves = replicating_curves(observed, replicates)
    count = 0 if causes is None else len(causes)
    parts = tuple(
        part
        for own in members(groups.codes)
        for part in _replicate(observed, curves, counted[own], count, rng)
    )
    groups = groups if causes is None else groups.crossed(causes)
    return CurveCheck(observed.posterior, groups, parts, observed.origin, causes is not None)


def require_whole_weights(observed: Observed) -> None:
    problem = f"The weight {observed.posterior.spec.layout.weights!r} is not a whole number"
    remedy = "Whole subjects are simulated, so round it, or use another check."
    refuse(observed.weights % 1 != 0, observed.frame.index, problem, remedy)


def replicating_curves(observed: Observed, replicates: int) -> Cohort:
    """At evenly spaced draws, with each cluster's own effect and what a row's past has left."""
    if not isinstance(replicates, int | np.integer) or replicates < 20:
        raise ValueError(f"replicates must be a whole number from 20 up, not {replicates!r}.")
    posterior, subjects = observed.posterior, observed.subjects
    draws = np.arange(replicates) * np.prod(posterior.sizes) // replicates
    values = {name: value[:, draws] for name, value in posterior.values.items()}
    rows = observed.covariates("cluster")
    if subjects.has_paths and posterior.spec.hazard.remembers_history:
        rows = rows.along_paths(np.arange(len(rows.x)), subjects, observed.outcome.exit)
    thinned = replace(posterior, values=values, chains=1, uncalibrated=None)
    return replace(observed, posterior=thinned).curves("cluster", rows)


def _replicate(
    observed: Observed, curves: Cohort, rows: np.ndarray, causes: int, rng: np.random.Generator
) -> list[_Group]:
    """One group's survival, or with `causes` the incidence of each."""
    rows = rows.repeat(observed.weights[rows].astype(np.int64))
    outcome, ones, curves = observed.outcome.take(rows), np.ones(len(rows)), curves.take(rows)
    times, periods, origin = _grid(observed, outcome), observed.periods, observed.origin
    censoring = Censoring.of(outcome, ones, risk_scores(curves, outcome), origin)
    soonest = np.where(outcome.entry > origin, np.nextafter(outcome.entry, np.inf), origin)
    coarsen = _coarsening(observed)

    def estimate(one: Outcome) -> np.ndarray:
        if causes:
            return cumulative_incidence(one.entry, one.exit, one.cause, ones, causes).at(times)
        total = Empirical.of_events(one, ones, periods).through(times)
        return np.where(total < EMPTIED, np.exp(-total), 0)[None]

    def simulate(run: slice, rng: np.random.Generator) -> list[np.ndarray]:
        some, found = curves.at_draws(run), []
        with np.errstate(all="ignore"):
            target = observed.spent(some, outcome.entry) + rng.standard_exponential(some.shape)
            simulated = np.maximum(some.time_at(target)[0].T, soonest)
            marks: Any = [None] * len(simulated)
            if causes:
                marks = draw_cause(some, simulated.T[None], rng.random(some.shape))[0].T
        unseen = censoring.draw(outcome.midpoint, len(simulated), rng)
        # Nothing was censored after the last event, so follow-up lasted at least until then.
        unseen = np.where(unseen < censoring.curve.times[-1], unseen, outcome.exit.max())
        ends = np.where(outcome.is_event, unseen, outcome.lower)
        for time, end, mark in zip(simulated, ends, marks, strict=True):
            upper = np.where(time <= end, coarsen(time), np.inf)
            found.append(estimate(Outcome(outcome.entry, np.minimum(time, end), upper, mark)))
        return found

    width = max(CELLS // (len(rows) * (len(curves.inner.breaks) + 4)), 1)
    runs = [slice(start, start + width) for start in range(0, curves.shape[1], width)]
    results = in_parallel(simulate, list(zip(runs, rng.spawn(len(runs)), strict=True)))
    replicated = np.stack([curve for run in results for curve in run], axis=-1)
    at_risk = number_at_risk(outcome.entry - origin, outcome.exit - origin, ones, times - origin)
    return [
        _Group(times, at_risk, *pair) for pair in zip(estimate(outcome), replicated, strict=True)
    ]


def _coarsening(observed: Observed) -> Callable[[np.ndarray], np.ndarray]:
    """How an event time is recorded: as it is, or as the end of its period."""
    if (periods := observed.periods) is None:
        return lambda time: time
    return lambda time: periods.edges[np.searchsorted(periods.edges[1:-1], time) + 1]


def _grid(observed: Observed, outcome: Outcome) -> np.ndarray:
    last = outcome.exit.max()
    if observed.periods:
        edges = observed.periods.edges
        return edges[1 : max(np.searchsorted(edges, last), 1) + 1]
    times = np.unique(np.append(outcome.upper[outcome.is_event], last))
    return times[np.unique(np.linspace(0, len(times) - 1, _MOST_TIMES).round().astype(np.int64))]
