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
class _Runs:
    """Runs of event times, of like lengths. A spell that joins one stays until its end.

    Taking a risk back out of a running sum would wipe out any far smaller ones, so every spell
    is cut into at most two pieces that need only be added.
    """

    times: Tensor  # by run and step, padded in front
    spells: Tensor
    joins: Tensor  # for each of those spells, a position in the flattened times

    @classmethod
    def covering(
        cls, first: np.ndarray, last: np.ndarray, start: np.ndarray
    ) -> tuple["_Runs", ...]:
        """For spells from `first` to `last` inclusive, in strata that begin at `start`."""
        # Cutting at the roundest binary number within each spell lets many spells share a run.
        bits = np.maximum(np.frexp(first ^ last)[1] - 1, 0)
        cut = np.where(first == start, first, last >> bits << bits)
        early = np.flatnonzero(first < cut)
        spells = np.append(np.arange(len(cut)), early)
        reach = np.append(last - cut, (cut - 1 - first)[early])
        keys, run = np.unique(np.append(2 * cut, 2 * cut[early] - 1), return_inverse=True)
        longest = np.zeros(len(keys), np.int64)
        np.maximum.at(longest, run, reach)
        sizes, found = np.frexp(longest | 1)[1] // 2, []
        for size in np.unique(sizes):
            own, pieces = np.flatnonzero(sizes == size), np.flatnonzero(sizes[run] == size)
            steps = np.minimum(np.arange(longest[own].max(), -1, -1), longest[own, None])
            times = keys[own, None] // 2 + np.where(keys[own, None] % 2, -steps, steps)
            ends = (np.searchsorted(own, run[pieces]) + 1) * steps.shape[1] - 1
            found.append(cls(times, spells[pieces], ends - reach[pieces]))
        return tuple(found)

    def at_risk(self, risks: Tensor, count: Tensor) -> Tensor:
        runs, steps, draws = self.times.shape[0], self.times.shape[1], risks.shape[1]
        joining = sum_by(risks[self.spells], self.joins, runs * steps)
        sums = joining.reshape((runs, steps, draws)).cumsum(axis=1)
        return sum_by(sums.reshape((runs * steps, draws)), self.times.ravel(), count)


@dataclass(frozen=True)
class RiskSets:
    """A spell is at risk at the event times from position `first` until before `last`."""

    cause: int | None
    rows: Covariates
    exit: Tensor
    weights: Tensor
    unit: Tensor
    last: Tensor
    first: Tensor
    runs: tuple[_Runs, ...]  # none if every spell is at risk from the first event time
    leaders: Tensor  # a spell of each stratum that has events,
    led_by: Tensor | None  # and which of them is each spell's, if there are several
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
        spells = np.flatnonzero((events > 0) & (deaths[last - 1] > 1))
        at = EventTimes(keys // len(distinct), distinct[keys % len(distinct)])
        start = np.searchsorted(at.stratum, stratum[kept])
        _, leaders, led_by = np.unique(start, return_index=True, return_inverse=True)
        sets = cls(
            *(cause, rows.take(kept), outcome.exit[kept], weights, unit[kept], last),
            *(first, _Runs.covering(first, last - 1, start) if first.any() else ()),
            *(leaders, led_by if len(leaders) > 1 else None),
            *(events, deaths, tied if is_efron and len(tied) else None),
            *(spells, np.searchsorted(tied, last[spells] - 1)),
        )
        return sets, at

    def total(self, hazard: Hazard, values: Values) -> Tensor:
        return self._total(self._scores(hazard, values)[0])

    def by_spell(self, hazard: Hazard, values: Values) -> Tensor:
        """Terms that add up to the total, and whose slopes are the score residuals."""
        scores, _ = self._scores(hazard, values)
        shares = (self._log_denominators(scores)[0] / self.deaths[:, None])[self.last - 1]
        martingale = pytensor.grad(self._total(scores).sum(), scores)  # it sums to zero
        return self.events[:, None] * (scores - shares) + disconnected_grad(martingale)

    def jumps(self, hazard: Hazard, values: Values) -> tuple[Tensor, Tensor]:
        """Breslow's or Efron's rise in cumulative hazard by time, and its log unit by leader."""
        scores, top = self._scores(hazard, values)
        logs, at_risk = self._log_denominators(scores)
        return pytensor.grad(logs.sum(), at_risk), -top

    def at_risk(self, terms: Tensor) -> Tensor:
        """At each event time, the sums of the columns over the spells at risk."""
        count = self.deaths.shape[0]
        if self.runs:
            return sum(runs.at_risk(terms, count) for runs in self.runs)
        return sum_by(terms, self.last - 1, count)[::-1].cumsum(axis=0)[::-1]

    def _scores(self, hazard: Hazard, values: Values) -> tuple[Tensor, Tensor]:
        curve = hazard.of_cause(self.cause).curve(values, replace(self.rows, history=None))
        scores = curve.log_hazard(self.exit[:, None]) + pt.zeros_like(
            next(iter(values.values()))[0]
        )
        top = disconnected_grad(scores[self.leaders])  # any one removes what its stratum shares
        return scores - (top[0] if self.led_by is None else top[self.led_by]), top

    def _total(self, scores: Tensor) -> Tensor:
        return pt.dot(self.events, scores) - self._log_denominators(scores)[0].sum(axis=0)

    def _log_denominators(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """At each event time: their sum over its events, and the total risk."""
        risks = self.weights[:, None] * pt.exp(scores)
        at_risk = self.at_risk(risks)
        logs = self.deaths[:, None] * pt.log(at_risk)
        if self.tied is None:
            return logs, at_risk
        # Efron's product of R - D l / d over l is a rising factorial, so weights need no repeats.
        deaths = self.deaths[self.tied, None]
        each = sum_by(risks[self.tied_spells], self.tied_at, self.tied.shape[0]) / deaths
        least = at_risk[self.tied] - (deaths - 1) * each
        efron = deaths * pt.log(least) + gamma_integral(deaths, 0.0, pt.sqrt(each / least))
        return pt.inc_subtensor(logs[self.tied], efron - logs[self.tied]), at_risk
