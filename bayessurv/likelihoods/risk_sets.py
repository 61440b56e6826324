"""Cox's partial likelihood for one cause, from running sums over the event times."""

from dataclasses import dataclass, replace

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayessurv.data.covariates import Covariates
from bayessurv.data.outcome import Outcome
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import sum_by
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import gamma_integral


@dataclass(frozen=True)
class EventTimes:
    """The distinct event times, by stratum and then in order."""

    stratum: np.ndarray
    time: np.ndarray


@dataclass(frozen=True)
class RiskSets:
    """A spell is at risk at the event times from position `first` until before `last`."""

    cause: int | None
    rows: Covariates
    exit: Tensor
    weights: Tensor
    unit: Tensor
    last: Tensor
    late: Tensor  # the spells that miss some earlier event times,
    first: Tensor  # and for those alone
    events: Tensor  # the weight of each spell's event
    deaths: Tensor  # at each event time
    tied: Tensor | None  # for Efron's method: the times with several events,
    tied_spells: Tensor  # the spells of those events,
    tied_at: Tensor  # and which of those times each one is at

    @classmethod
    def of(
        cls,
        cause: int | None,
        rows: Covariates,
        outcome: Outcome,
        stratum: np.ndarray,
        weights: np.ndarray,
        unit: np.ndarray,
        is_efron: bool,
    ) -> tuple["RiskSets", EventTimes]:
        distinct, ranks = np.unique([outcome.entry, outcome.exit], return_inverse=True)
        entry, exit = ranks.reshape(2, -1) + stratum * len(distinct)
        keys = np.unique(exit[outcome.is_event])
        # An event at time zero has everyone who starts there at risk.
        first = np.searchsorted(keys, entry - (outcome.entry == 0), "right")
        last = np.searchsorted(keys, exit, "right")
        kept = np.flatnonzero(last > first)
        kept = kept[np.argsort(last[kept], kind="stable")]  # so that the sums read memory in order
        first, last, weights = first[kept], last[kept], weights[kept]
        events = weights * outcome.is_event[kept]
        deaths = np.bincount(last - 1, events)
        tied = np.flatnonzero(deaths > 1)
        spells, late = np.flatnonzero((events > 0) & (deaths[last - 1] > 1)), np.flatnonzero(first)
        sets = cls(
            *(cause, rows.take(kept), outcome.exit[kept], weights, unit[kept], last),
            *(late, first[late], events, deaths, tied if is_efron and len(tied) else None),
            *(spells, np.searchsorted(tied, last[spells] - 1)),
        )
        return sets, EventTimes(keys // len(distinct), distinct[keys % len(distinct)])

    def total(self, hazard: Hazard, values: Values) -> Tensor:
        return self._total(self._scores(hazard, values)[0])

    def by_spell(self, hazard: Hazard, values: Values) -> Tensor:
        """Terms that add up to the total, and whose slopes are the score residuals."""
        scores, _ = self._scores(hazard, values)
        shares = (self._log_denominators(scores)[0] / self.deaths[:, None])[self.last - 1]
        martingale = pytensor.grad(self._total(scores).sum(), scores)  # it sums to zero
        return self.events[:, None] * (scores - shares) + disconnected_grad(martingale)

    def jumps(self, hazard: Hazard, values: Values) -> tuple[Tensor, Tensor]:
        """Breslow's or Efron's rise in the cumulative hazard at each time, and its log unit."""
        scores, top = self._scores(hazard, values)
        logs, at_risk = self._log_denominators(scores)
        return pytensor.grad(logs.sum(), at_risk), -top

    def _scores(self, hazard: Hazard, values: Values) -> tuple[Tensor, Tensor]:
        curve = hazard.of_cause(self.cause).curve(values, replace(self.rows, history=None))
        scores = curve.log_hazard(self.exit[:, None]) + pt.zeros_like(
            next(iter(values.values()))[0]
        )
        top = disconnected_grad(scores[0])  # any spell's score removes what all of them share
        return scores - top, top

    def _total(self, scores: Tensor) -> Tensor:
        return pt.dot(self.events, scores) - self._log_denominators(scores)[0].sum(axis=0)

    def _log_denominators(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """At each event time: their sum over its events, and the total risk."""
        risks, count = self.weights[:, None] * pt.exp(scores), self.deaths.shape[0]
        changes = pt.inc_subtensor(
            sum_by(risks, self.last - 1, count)[self.first - 1], -risks[self.late]
        )
        at_risk = changes[::-1].cumsum(axis=0)[::-1]
        logs = self.deaths[:, None] * pt.log(at_risk)
        if self.tied is None:
            return logs, at_risk
        # Efron's product of R - D l / d over l is a rising factorial, so weights need no repeats.
        deaths = self.deaths[self.tied, None]
        each = sum_by(risks[self.tied_spells], self.tied_at, self.tied.shape[0]) / deaths
        least = at_risk[self.tied] - (deaths - 1) * each
        efron = deaths * pt.log(least) + gamma_integral(deaths, 0.0, pt.sqrt(each / least))
        return pt.inc_subtensor(logs[self.tied], efron - logs[self.tied]), at_risk
