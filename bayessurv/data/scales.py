"""The sizes of things in a sample, which make default priors independent of units.

Each is a sum over events or over time at risk, so it does not change when follow-up is split into
more rows, or when repeated rows become a weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.outcome import Outcome


@dataclass(frozen=True)
class Scales:
    outcome: Outcome
    weights: np.ndarray
    counts: np.ndarray  # of each row's events

    @cached_property
    def _events(self) -> np.ndarray:
        return self.weights * self.counts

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

    def centres(self, columns: np.ndarray, strata: np.ndarray | None, count: int = 0) -> np.ndarray:
        """The mean of each column in each of at least `count` strata, by (stratum, column)."""
        if strata is None:
            return self.centre(columns)[None]
        # A stratum with no time at risk and no events still needs a centre.
        shares = np.where(np.bincount(strata, self._shares)[strata] > 0, self._shares, 1)
        sums = np.column_stack([np.bincount(strata, shares * x, count) for x in columns.T])
        sizes = np.bincount(strata, shares, count)[:, None]
        return np.where(sizes > 0, sums / np.where(sizes > 0, sizes, 1), self.centre(columns))

    def regress(self, column: np.ndarray, others: np.ndarray) -> np.ndarray:
        roots = np.sqrt(self._shares)
        sizes = np.abs(others).max(axis=0)
        return np.linalg.lstsq(roots[:, None] * others / sizes, roots * column)[0] / sizes

    def has_few_values(self, column: np.ndarray, few: int) -> bool:
        counted = column[self.weights > 0]
        least, width = counted.min(), np.ptp(counted)
        # The first rows nearly always show that there are many.
        parts = (np.round((part - least) / width, 7) for part in (counted[:100], counted))
        return all(len(pd.unique(part)) <= few for part in parts)

    def unit(self, column: np.ndarray, few: int = 2) -> float:
        """The column's sd; or its range if it has few values, however rare one of them is."""
        sd = np.sqrt(self._shares @ np.square(column - self.centre(column)))
        use_range = sd == 0 or self.has_few_values(column, few)
        return float(np.ptp(column[self.weights > 0]) if use_range else sd)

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
