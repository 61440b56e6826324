"""What the data alone say of the hazards of the event and of censoring."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayessurv.data.outcome import Outcome
from bayessurv.data.periods import Periods
from bayessurv.descriptive.product_limit import product_limit

# The step where everyone at risk leaves. It is finite so that later entrants start afresh.
EMPTIED = 40.0


@dataclass(frozen=True)
class Empirical:
    """Minus the log of a product-limit curve, at the times when it may step."""

    times: np.ndarray
    totals: np.ndarray  # one more than the times, from zero
    is_linear: bool = False

    @classmethod
    def of_events(
        cls, outcome: Outcome, weights: np.ndarray, periods: Periods | None
    ) -> "Empirical":
        """Kaplan-Meier; in discrete time the life table, which counts fractions of periods."""
        if periods is None:
            table = product_limit(outcome.entry, outcome.exit, outcome.is_event, weights)
            return cls(table.times, _totals(table.events, table.at_risk))
        begin, end = periods.elapsed(outcome.entry), periods.elapsed(outcome.exit)
        at_risk = _time_before(end, weights, periods) - _time_before(begin, weights, periods)
        period = np.maximum(np.ceil(end).astype(np.int64) - 1, 0)
        events = np.bincount(period, weights * outcome.is_event, len(periods))
        return cls(periods.edges, _totals(events, at_risk), is_linear=True)

    @classmethod
    def of_censoring(cls, outcome: Outcome, weights: np.ndarray, origin: float) -> "Empirical":
        """The reverse Kaplan-Meier curve. At a tie, the event comes first."""
        # Ranks put the origin at zero, where the estimator has it, without rounding any time.
        times, ranks = np.unique(
            np.concatenate([[origin], outcome.entry, outcome.midpoint]), return_inverse=True
        )
        entry, exit = np.split(ranks[1:], 2)
        table = product_limit(entry, exit, outcome.is_event, weights)
        return cls(times[table.times], _totals(table.censored, table.at_risk - table.events))

    def through(self, t: np.ndarray) -> np.ndarray:
        if self.is_linear:
            return np.interp(t, self.times, self.totals)
        return self.totals[np.searchsorted(self.times, t, "right")]

    def before(self, t: np.ndarray) -> np.ndarray:
        return self.totals[np.searchsorted(self.times, t, "left")]

    def since(self, entry: np.ndarray, origin: float) -> np.ndarray:
        """The total that had passed before each row was at risk."""
        return np.where(entry > origin, self.through(entry), 0)

    def time_at(self, total: np.ndarray) -> np.ndarray:
        """When the total is first passed, if ever."""
        return np.append(self.times, np.inf)[np.searchsorted(self.totals[1:], total, "right")]


def quantile_groups(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Codes, in order, of at most `count` groups of about equal weight. Ties stay together."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"groups must be a positive whole number, not {count!r}.")
    edges = np.unique(values)
    if len(edges) > count:
        shares = np.arange(1, count + 1) / count
        edges = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


def normal_quantile(ci_prob: float) -> float:
    """How many standard errors an interval reaches on each side."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must be between 0 and 1, such as 0.95, not {ci_prob!r}.")
    return float(ndtri((1 + ci_prob) / 2))


def _totals(leaving: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        share = np.where(leaving > 0, leaving / at_risk, 0)
        steps = np.where(share < 1 - 1e-12, -np.log1p(-share), EMPTIED)
    return np.append(0, np.cumsum(steps))


def _time_before(elapsed: np.ndarray, weights: np.ndarray, periods: Periods) -> np.ndarray:
    """How much of each period lies before the times, in all."""
    whole, size = np.floor(elapsed).astype(np.int64), len(periods) + 1
    later = np.cumsum(np.bincount(whole, weights, size)[::-1])[::-1]
    return later[1:] + np.bincount(whole, weights * (elapsed - whole), size)[:-1]
