"""The log-rank test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from bayessurv.data import limits
from bayessurv.data.frames import Frame
from bayessurv.data.outcome import Outcome
from bayessurv.descriptive.follow_up import read_follow_up, read_formula
from bayessurv.descriptive.groups import Groups, group_terms, members
from bayessurv.descriptive.product_limit import number_at_risk
from bayessurv.errors import FormulaError


@dataclass(frozen=True, repr=False, eq=False)
class LogRank:
    """`table` has each group's `observed` and `expected` events; `statistic` is chi-squared."""

    table: pd.DataFrame
    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        return (
            f"Log-rank test: chi-squared {self.statistic:.4g} on {self.df} df, "
            f"p = {self.p_value:.3g}\n{self.table.to_string(index=False)}"
        )


def logrank(
    formula: str,
    data: Frame,
    *,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
) -> LogRank:
    """Test that the groups share one hazard, by (O - E)' V^-1 (O - E) with hypergeometric V.

    It matches R's `survdiff` and Stata's `sts test`. A group that is never at risk beside another
    at an event adds no degree of freedom. With none at all, the statistic is 0 and p is 1.

    Args:
        formula: `"Surv(time, event) ~ arm"`. With `+ strata(g)`, groups are compared within each
            level of g. `Surv(start, stop, event)` gives delayed entry.
        weights: The column that says how many times each row counts.
        id: The column that ties rows to one subject.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """
    response, right = read_formula(formula, time_unit, id)
    if not (terms := group_terms(right)):
        raise FormulaError('Name the groups to compare, as in "Surv(time, event) ~ arm".')
    rows = read_follow_up(response, right, data, weights, id, missing).counted()
    groups, strata = Groups.learn(terms, rows.frame), Groups.learn(right.strata, rows.frame)
    spells, ends = rows.joined(groups.codes, strata.codes)
    group, count = groups.codes[ends], len(groups)
    times = len(np.unique(spells.outcome.exit[spells.outcome.is_event])) // len(strata)
    limits.require_table(max(times, count), count, "The groups of the test", limits.ID_AS_GROUP)
    observed = np.bincount(group, spells.weights * spells.outcome.is_event, count)
    expected, overlap = np.zeros(count), np.zeros((count, count))
    for own in members(strata.codes[ends]):
        present, local = np.unique(group[own], return_inverse=True)
        mean, shared = _moments(spells.outcome.take(own), spells.weights[own], local)
        expected[present] += mean
        overlap[np.ix_(present, present)] += shared
    statistic, df = _chi_squared(observed - expected, overlap)
    parts = [{"observed": observed[[g]], "expected": expected[[g]]} for g in range(count)]
    return LogRank(groups.table(parts), statistic, df, float(chdtrc(df, statistic)) if df else 1.0)


def _moments(
    outcome: Outcome, weights: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One stratum's expected events by group, and minus the covariance of each pair of groups."""
    entry, exit, is_event = outcome.entry, outcome.exit, outcome.is_event
    times, position = np.unique(exit[is_event], return_inverse=True)
    events = np.bincount(position, weights[is_event], len(times))
    at_risk = np.array(
        [number_at_risk(entry[g], exit[g], weights[g], times) for g in members(group)]
    )
    total = at_risk.sum(axis=0)
    share, survivors = at_risk / total, total - events
    # (n - d) / (n - 1) corrects for ties. Less than one event, by weight, is no tie.
    others = total - np.minimum(events, 1)
    ties = np.divide(survivors, others, out=np.zeros(len(times)), where=survivors > 1e-12 * total)
    overlap = (share * events * ties) @ share.T
    np.fill_diagonal(overlap, 0)
    return share @ events, overlap


def _chi_squared(excess: np.ndarray, overlap: np.ndarray) -> tuple[float, int]:
    # The excess sums to zero over each set of groups that meet, so one of each set is left out.
    _, sets = connected_components(overlap > 0, directed=False)
    free = np.setdiff1d(np.arange(len(excess)), np.unique(sets, return_index=True)[1])
    covariance = (np.diag(overlap.sum(axis=1)) - overlap)[np.ix_(free, free)]
    return float(excess[free] @ np.linalg.solve(covariance, excess[free])), len(free)
