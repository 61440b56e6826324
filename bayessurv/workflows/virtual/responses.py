"""Steps 3 and 1: the baseline that all the levels share, and each level's curve against it.

A level's product-limit curve falls by the factor exp(-d / r) where d of r units fail, so that it
never reaches zero. Both log S_j and log S0 are summed step by step with the level's r as weights,
which turns their ratio into the level's observed events over those that the baseline expects.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from bayessurv.errors import DataError
from bayessurv.workflows.virtual.tallies import beyond, events_and_exposure, look_up, tally
from bayessurv.workflows.virtual.units import Units

MOST_STEPS = 100  # of a curve in the hazard response
_NODES_PER_SD = 5  # of log lifetime
_MOST_NODES = 2000
_STEADYING_EVENTS = 0.1

# From log V by (level, draw), and which of the draws those are, to each level's expected events.
type Expectation = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Response(ABC):
    units: Units
    slope: float  # of the log of a level's expected events against its log V
    is_smooth: bool  # whether the expected events move evenly with V, however few they are
    cells: int  # the numbers that one draw takes

    def observed(self, weights: np.ndarray) -> np.ndarray:
        units = self.units
        return tally(units.level[units.failed, None], weights[units.failed], len(units.x))

    @abstractmethod
    def expectation(self, weights: np.ndarray) -> Expectation: ...

    @abstractmethod
    def rates(
        self, edges: np.ndarray, log_v: np.ndarray, weights: np.ndarray, estimate: np.ndarray
    ) -> np.ndarray:
        """The baseline hazard by (interval, draw). `estimate` is log V for the data as they are."""

    def exposures(self, edges: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """The baseline's cumulative hazard over each row's time at risk."""
        units, speed = self.units, self._speed(estimate)
        totals = np.append(0.0, np.cumsum(self._usual(edges, estimate)[:, 0] * np.diff(edges)))
        entry, exit = (np.interp(t * speed, edges, totals) for t in (units.entry, units.exit))
        return exit - entry

    def _usual(self, edges: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """The rates for the data as they are."""
        return self.rates(edges, estimate, self.units.count[:, None], estimate)

    def _speed(self, log_v: np.ndarray) -> np.ndarray | float:
        """Of each row's time on the baseline's clock."""
        return 1.0


class HazardResponse(Response):
    """S_j(t) = S0(t)^V_j."""

    slope, is_smooth = 1.0, True

    def __init__(self, units: Units) -> None:
        self.units = units
        times, which = np.unique(units.exit[units.failed], return_inverse=True)
        events = np.bincount(which, units.count[units.failed])
        ends = np.arange(len(times))
        if len(times) > MOST_STEPS:
            shares = np.arange(1, MOST_STEPS + 1) / MOST_STEPS - 1e-9
            ends = np.union1d(np.searchsorted(np.cumsum(events) / events.sum(), shares), ends[-1:])
        # How many of the event times have passed. Those at zero are open to all who start then.
        entry = np.where(units.entry > 0, np.searchsorted(times, units.entry, "right"), 0)
        exit, size = np.searchsorted(times, units.exit, "right"), len(times) + 1
        leaving = np.bincount(exit, units.count, size) - np.bincount(entry, units.count, size)
        # A unit is at risk for the share of a step's pooled hazard that it lives through.
        clock = np.append(0.0, np.cumsum(events / beyond(leaving[:, None])[:, 0]))
        self._nodes = len(ends) + 1
        position = np.interp(clock, clock[np.append(0, ends + 1)], np.arange(self._nodes))
        self._entry, self._exit = (
            (position[passed] + self._nodes * units.level)[:, None] for passed in (entry, exit)
        )
        self._step = np.searchsorted(ends, which)[:, None]
        self.cells = len(units.level) + len(units.x) * self._nodes

    def expectation(self, weights: np.ndarray) -> Expectation:
        units, size = self.units, len(self.units.x) * self._nodes
        leaving = tally(self._exit, weights, size)
        if units.entry.any():
            leaving -= tally(self._entry, weights, size)
        at_risk = beyond(leaving.reshape(len(units.x), self._nodes, -1)).transpose(2, 0, 1).copy()
        events = tally(self._step, weights[units.failed], self._nodes - 1).T[:, None]

        def expected(log_v: np.ndarray, draws: np.ndarray) -> np.ndarray:
            own = at_risk if len(draws) == len(at_risk) else at_risk[draws]
            v = np.exp(log_v).T.copy()
            baseline = events[draws] / (v[:, None] @ own)
            return (v * (own @ baseline.transpose(0, 2, 1))[..., 0]).T

        return expected

    def rates(
        self, edges: np.ndarray, log_v: np.ndarray, weights: np.ndarray, estimate: np.ndarray
    ) -> np.ndarray:
        units = self.units
        failures, at_risk = weights * units.failed[:, None], weights * np.exp(log_v)[units.level]
        times = units.entry[:, None], units.exit[:, None]
        return np.divide(*events_and_exposure(edges, *times, failures, at_risk))


class LifetimeResponse(Response):
    """S_j(t) = S0(t / V_j). The curves are on a grid of log(t / V_j)."""

    is_smooth = False

    def __init__(self, units: Units) -> None:
        self._all = units
        level, count = units.level[units.failed], units.count[units.failed]
        logs = np.log(units.exit[units.failed])
        means = np.bincount(level, count * logs)[level] / units.events[level]
        spare = count.sum() - np.count_nonzero(units.events)
        sd = np.sqrt(count @ (logs - means) ** 2 / spare) if spare > 0 else 0.0
        if sd < 1e-9:
            raise DataError(
                "No level has events at two different times, so there is no curve of lifetimes to "
                "compare. Use bsv.AFT or bsv.Cox."
            )
        # A Weibull's shape, given that sd. It sets the size of the steps, not where they end.
        self.slope = -np.pi / np.sqrt(6) / sd
        self._width = max(sd / _NODES_PER_SD, np.ptp(logs) / _MOST_NODES)
        self.units = units = units.merged(self._width / 2)
        with np.errstate(divide="ignore"):
            self._entry, self._exit = (
                (np.log(times)[:, None] - logs.max()) / self._width
                for times in (units.entry, units.exit)
            )
        self.cells = 4 * len(units.level) + int(np.ptp(logs) / self._width)

    def expectation(self, weights: np.ndarray) -> Expectation:
        units = self.units
        is_late = units.entry > 0

        def expected(log_v: np.ndarray, draws: np.ndarray) -> np.ndarray:
            own, shift = weights[:, draws], (log_v / self._width)[units.level]
            exit = self._exit - shift
            failures = exit[units.failed]
            # Outside the events' range the baseline is flat, so the grid can end there.
            first = np.floor(failures.min()) - 1
            last = np.floor(failures.max()) + 2 - first
            exit, nodes = np.clip(exit - first, 0, last), int(last) + 2
            entry = np.clip(self._entry[is_late] - shift[is_late] - first, 0, last)
            leaving = tally(exit, own, nodes) - tally(entry, own[is_late], nodes)
            at_risk = np.cumsum(leaving[::-1], axis=0)[::-1] - leaving / 2
            events = tally(failures - first, own[units.failed], nodes)
            steps = events / np.maximum(at_risk, 1e-9)
            baseline = np.cumsum(steps, axis=0) - steps / 2
            gained = look_up(baseline, exit)
            gained[is_late] -= look_up(baseline, entry)
            return tally(units.level[:, None], own * gained, len(units.x))

        return expected

    def rates(
        self, edges: np.ndarray, log_v: np.ndarray, weights: np.ndarray, estimate: np.ndarray
    ) -> np.ndarray:
        # A draw can move all of an interval's events out of it, which must not make its rate zero.
        usual = self._usual(edges, estimate)
        events, exposure = _totals(edges, self.units, log_v, weights)
        return (events + _STEADYING_EVENTS) / (exposure + _STEADYING_EVENTS / usual)

    def _speed(self, log_v: np.ndarray) -> np.ndarray:
        return np.exp(-log_v)[self.units.level, 0]

    def _usual(self, edges: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        return np.divide(*_totals(edges, self._all, estimate, self._all.count[:, None]))


def _totals(
    edges: np.ndarray, units: Units, log_v: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The events and time at risk in each interval of the clock t / V."""
    speed = np.exp(-log_v)[units.level]
    times = units.entry[:, None] * speed, units.exit[:, None] * speed
    return events_and_exposure(edges, *times, weights * units.failed[:, None], weights)
