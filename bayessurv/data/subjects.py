"""Rows that belong to one subject, in order of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.outcome import Outcome

_OWN_PERIOD = "Give each row its own period, with Surv(start, stop, event), or leave out id=."


@dataclass(frozen=True)
class Subjects:
    """Each row's subject, and the row before it in that subject's follow-up (-1 for none)."""

    labels: pd.Index
    codes: np.ndarray
    previous: np.ndarray

    @classmethod
    def one_per_row(cls, index: pd.Index) -> "Subjects":
        return cls(index, np.arange(len(index)), np.full(len(index), -1))

    @classmethod
    def link(
        cls, ids: pd.Series, start: np.ndarray, stop: np.ndarray, remedy: str = _OWN_PERIOD
    ) -> "Subjects":
        codes, labels = pd.factorize(ids)
        order = np.lexsort((stop, start, codes))
        previous = np.full(len(ids), -1)
        previous[order[1:]] = np.where(np.diff(codes[order]) == 0, order[:-1], -1)
        # Sums such as start + length miss the next start by a rounding.
        overlaps = (previous >= 0) & (start < stop[previous] - 1e-12 * np.abs(stop[previous]))
        refuse(overlaps, ids.index, f"Rows with the same {ids.name!r} overlap in time", remedy)
        return cls(pd.Index(labels, name=ids.name), codes.astype(np.int64), previous)

    @classmethod
    def until_event(cls, ids: pd.Series, outcome: Outcome, remedy: str) -> "Subjects":
        """Linked rows, of which only a subject's last may be an event."""
        subjects = cls.link(ids, outcome.entry, outcome.exit)
        goes_on = (subjects.previous >= 0) & outcome.is_event[subjects.previous]
        problem = f"Follow-up goes on after the event of the same {ids.name!r}"
        refuse(goes_on, ids.index, problem, remedy)
        return subjects

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_paths(self) -> bool:
        return len(self.labels) < len(self.codes)

    @cached_property
    def first(self) -> np.ndarray:
        """Each subject's first row."""
        rows = np.flatnonzero(self.previous < 0)
        return rows[np.argsort(self.codes[rows])]

    @cached_property
    def last(self) -> np.ndarray:
        """Each subject's last row."""
        rows = np.setdiff1d(np.arange(len(self.codes)), self.previous, assume_unique=True)
        return rows[np.argsort(self.codes[rows])]

    @cached_property
    def longest(self) -> int:
        return int(np.bincount(self.codes).max())

    def origins(self, stop: np.ndarray, rows: np.ndarray, start: float = 0.0) -> np.ndarray:
        """When the rows' covariates take hold: they also cover unobserved time before the row."""
        return np.where(self.previous[rows] < 0, start, stop[self.previous[rows]])

    def changes(self, values: np.ndarray) -> np.ndarray:
        """The rows whose values differ from those of the row before."""
        differs = (values != values[self.previous]).any(axis=tuple(range(1, values.ndim)))
        return (self.previous >= 0) & differs

    def weights(self, by_row: np.ndarray, index: pd.Index) -> np.ndarray:
        """How many times each subject counts."""
        problem = f"The weight changes within the same {self.labels.names[0]!r}"
        refuse(self.changes(by_row), index, problem, "Give all of a subject's rows one weight.")
        return by_row[self.first]
