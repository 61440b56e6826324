"""The sizes of things in a sample, which make default priors independent of units.

Each is a sum over events or over time at risk, so it does not change when follow-up is split into
more rows, or when repeated rows become a weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayessurv.data.outcome import Outcome


@dataclass(frozen=True)
class Scales:
    outcome: Outcome
    weights: np.ndarray

    @cached_property
    def _events(self) -> np.ndarray:
        return self.weights * self.outcome.is_event

    @cached_property
    def _exposure(self) -> np.ndarray:
        return self.weights * (self.outcome.midpoint - self.outcome.entry)

    @cached_property
    def _shares(self) -> np.ndarray:
        return (self._events / self._events.sum() + self._exposure / self._exposure.sum()) / 2

    @property
    def events(self) -> float:
        return float(self._events.sum())

    @property
    def rate(self) -> float:
        """Events per unit of time at risk."""
        return self.events / float(self._exposure.sum())

    @property
    def event_time(self) -> float:
        """The mean time of the events."""
        return float(np.average(self.outcome.midpoint, weights=self._events)) or 1 / self.rate

    @property
    def event_spread(self) -> float:
        """The sd of the times of the events."""
        return self._spread(self._events)

    @property
    def exit_spread(self) -> float:
        """The sd of the exit times, for models that take one row per subject."""
        return self._spread(self.weights)

    def centre(self, columns: np.ndarray) -> np.ndarray:
        return self._shares @ columns

    def unit(self, columns: np.ndarray) -> np.ndarray:
        """Each column's sd; or its range if it has two values, however rare one of them is."""
        counted = columns if self.weights.all() else columns[self.weights > 0]
        low, high = counted.min(axis=0), counted.max(axis=0)
        sd = np.sqrt(self._shares @ np.square(columns - self.centre(columns)))
        is_binary = ((counted == low) | (counted == high)).all(axis=0)
        return np.where(is_binary | (sd == 0), high - low, sd)

    def event_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        times, shares = self._event_distribution
        return times[np.searchsorted(shares, probabilities - 1e-9)]

    def event_share(self, until: np.ndarray) -> np.ndarray:
        times, shares = self._event_distribution
        return np.append(0.0, shares)[np.searchsorted(times, until, side="right")]

    @cached_property
    def _event_distribution(self) -> tuple[np.ndarray, np.ndarray]:
        counted = self._events > 0
        times, which = np.unique(self.outcome.upper[counted], return_inverse=True)
        return times, np.cumsum(np.bincount(which, self._events[counted])) / self.events

    def _spread(self, weights: np.ndarray) -> float:
        times = self.outcome.midpoint
        sd = np.sqrt(np.average((times - np.average(times, weights=weights)) ** 2, weights=weights))
        return float(sd) if sd > 1e-9 * self.event_time else self.event_time
