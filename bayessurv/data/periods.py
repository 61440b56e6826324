"""Discrete time: which periods a row was at risk in, and for what share of each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.edges import Cuts, edge_labels, increasing, interval_labels
from bayessurv.data.outcome import Outcome
from bayessurv.data.runs import expand_runs
from bayessurv.errors import DataError, check_choice

_MOST_PERIODS = 1000


@dataclass(frozen=True)
class Periods:
    """Intervals between `edges`. Numbered periods are known by the edge that ends them."""

    edges: np.ndarray
    closed: str
    is_numbered: bool = False

    @classmethod
    def from_cuts(cls, cuts: Cuts, closed: str) -> "Periods":
        check_choice("closed", closed, ("left", "right"))
        edges = increasing(cuts)
        if len(edges) < 2 or np.isinf(edges[-1]):
            raise ValueError(
                "cuts must hold the start of the first period and a finite end of the last, "
                "as in [0, 1, 6, 12]."
            )
        return cls(edges, closed)

    @classmethod
    def from_numbers(cls, numbers: np.ndarray, name: object) -> "Periods":
        if len(numbers) > _MOST_PERIODS:
            raise DataError(
                f"{name!r} makes {len(numbers):,} periods, and the limit is {_MOST_PERIODS:,}. "
                "Count periods from the start of risk, group them with cuts=, or use Cox."
            )
        step = np.diff(numbers).min() if len(numbers) > 1 else 1
        return cls(np.append(numbers[0] - step, numbers).astype(float), "right", is_numbered=True)

    @classmethod
    def from_whole_times(cls, outcome: Outcome, index: pd.Index, name: object) -> "Periods":
        """Periods 1, 2, ..., from the first that anyone enters; or from 0, if an event is at 0."""
        fractional = (outcome.exit % 1 != 0) | (outcome.entry % 1 != 0)
        refuse(fractional, index, f"{name!r} is not a whole number", "Group the times with cuts=.")
        first = min(outcome.entry.min() + 1, outcome.upper.min())
        if outcome.exit.max() - first > 100 * _MOST_PERIODS:
            raise DataError(f"{name!r} makes far too many periods. Group them with cuts=.")
        return cls.from_numbers(np.arange(first, max(outcome.exit.max(), first) + 1), name)

    def filled(self, name: object) -> "Periods":
        """With every number between these too, if they are whole and evenly spaced but for gaps."""
        numbers = self.edges[1:]
        if (numbers % 1).any() or len(numbers) == 1:
            return self
        step = np.gcd.reduce(np.diff(numbers).astype(np.int64))
        if np.ptp(numbers) / step > 100 * _MOST_PERIODS:
            raise DataError(f"{name!r} makes far too many periods. Number them from the start.")
        return self.from_numbers(np.arange(numbers[0], numbers[-1] + 1, step), name)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def labels(self) -> tuple[str, ...]:
        if self.is_numbered:
            return tuple(f"[{label}]" for label in edge_labels(self.edges[1:]))
        return interval_labels(self.edges, self.closed)

    def elapsed(self, times: np.ndarray) -> np.ndarray:
        """Times as a count of periods."""
        return np.where(np.isinf(times), times, np.interp(times, self.edges, range(len(self) + 1)))

    def holding(self, times: np.ndarray) -> np.ndarray:
        """The period that holds each time. The outermost edges belong to the outermost periods."""
        return np.searchsorted(
            self.edges[1:-1], times, "right" if self.closed == "left" else "left"
        )

    def snapped(self, times: np.ndarray) -> np.ndarray:
        """Times that miss an edge by a rounding, as 0.7 + 0.1 misses 0.8, moved onto it."""
        nearest = self.edges[np.rint(self.elapsed(times)).astype(int)]
        return np.where(np.abs(times - nearest) < 1e-9 * np.diff(self.edges).min(), nearest, times)

    def around(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the period that holds each time. After the last, periods keep its length."""
        times, (first, last) = self.snapped(times), self.edges[[0, -1]]
        length, piece = last - self.edges[-2], self.holding(times)
        laps = np.round((times - last) / length, 9)
        laps = np.maximum(np.floor(laps) + 1 if self.closed == "left" else np.ceil(laps), 0)
        is_before = times <= first if self.is_numbered else times < first
        start, stop = (self.edges[piece + side] + laps * length for side in (0, 1))
        return start, np.where(is_before, start, stop)

    def coarsen(
        self,
        outcome: Outcome,
        subject: np.ndarray,
        censored_period: str,
        index: pd.Index,
        name: object,
    ) -> Outcome:
        """Right-censored times as what is known of them in discrete time."""
        check_choice("censored_period", censored_period, ("fraction", "survived"))
        exit, is_event, (first, last) = outcome.exit, outcome.is_event, self.edges[[0, -1]]
        covered = interval_labels(self.edges[[0, -1]], self.closed)[0]
        refuse(
            (exit < first) | (exit > last) | ((exit == last) & is_event & (self.closed == "left")),
            index,
            f"{name!r} is outside the cuts, which cover {covered},",
            f"Times run from {exit.min():g} to {exit.max():g}: widen the cuts, or censor there.",
        )
        start, stop = (self.edges[self.holding(exit) + side] for side in (0, 1))
        entry = np.where(outcome.entry > 0, np.maximum(outcome.entry, first), first)
        if censored_period == "survived":
            # A period that two rows share goes to the later, so that it counts once.
            order = np.lexsort((entry, subject))
            is_shared = np.zeros(len(exit), bool)
            is_shared[order[:-1]] = (np.diff(subject[order]) == 0) & (
                entry[order[1:]] < stop[order[:-1]]
            )
            entry, exit = self._floor(entry), np.where(is_shared, start, stop)
        else:
            # An event is known only to its period, so its row takes the subject's time there.
            fatal, entered = np.full((2, subject.max() + 1), np.inf)
            fatal[subject[is_event]] = start[is_event]
            is_within = (exit > fatal[subject]) | is_event
            np.minimum.at(entered, subject[is_within], np.maximum(entry, start)[is_within])
            entry = np.where(is_event, np.minimum(entry, entered[subject]), entry)
            exit = np.maximum(np.minimum(exit, fatal[subject]), entry)
        lower = np.where(is_event, np.maximum(start, entry), exit)
        return Outcome(entry, lower, np.where(is_event, stop, np.inf))

    def expand(self, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, ...]:
        """One entry for each period that each (start, stop] touches: its row, period and share."""
        begin, end = self.elapsed(start), self.elapsed(stop)
        first = np.floor(begin).astype(np.int64)
        counts = np.where(end > begin, np.ceil(end).astype(np.int64) - first, 0)
        row, period = expand_runs(first, counts)
        return row, period, np.minimum(end[row], period + 1) - np.maximum(begin[row], period)

    def _floor(self, times: np.ndarray) -> np.ndarray:
        return self.edges[np.searchsorted(self.edges, times, "right") - 1]
