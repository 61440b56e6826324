"""Outcomes that are not times, or not all of them: counts, rare events and subsampled periods.

A count or a binary outcome is read as one unit of time at risk, which ends in its events.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bayessurv.data.columns import numbers, refuse
from bayessurv.data.forms import Form
from bayessurv.data.outcome import Outcome, event_indicator
from bayessurv.data.sides import Response
from bayessurv.data.storage_types import plain
from bayessurv.errors import FormulaError


@dataclass(frozen=True)
class _Untimed(Form):
    is_timed: ClassVar[bool] = False

    def observed(self, outcome: Outcome) -> np.ndarray:
        return np.asarray(outcome.mark, float)

    def events(self, outcome: Outcome) -> np.ndarray:
        return np.asarray(outcome.mark)

    def _column(self, response: Response, frame: pd.DataFrame) -> pd.Series:
        if response.kind != "y":
            raise FormulaError(f'This model takes {self.kind} as "y ~ ...", not {response.kind}().')
        return response.arguments["y"].evaluate(frame)

    def _outcome(self, events: np.ndarray) -> Outcome:
        ones = np.ones(len(events))
        return Outcome(0 * ones, ones, np.where(events > 0, 1, np.inf), events.astype(float))


@dataclass(frozen=True)
class Counted(_Untimed):
    checks: ClassVar[tuple[str, ...]] = ("rootogram",)

    exposure: str | None

    @property
    def kind(self) -> str:
        return "counts"

    @property
    def columns(self) -> list[str]:
        return [self.exposure] if self.exposure else []

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        counts = numbers(column := self._column(response, frame))
        remedy = "Correct or drop those rows."
        refuse(counts < 0, frame.index, f"The count {column.name!r} is negative", remedy)
        remedy = "For a rate, give the count as the outcome and its denominator as exposure=."
        problem = f"The count {column.name!r} is not a whole number"
        refuse(counts % 1 != 0, frame.index, problem, remedy)
        for name in self.columns:
            problem, remedy = f"The exposure {name!r} is not positive", "Drop those rows."
            refuse(numbers(plain(frame[name])) <= 0, frame.index, problem, remedy)
        return self._outcome(counts)


@dataclass(frozen=True)
class Binary(_Untimed):
    """With `tilt`, a row without the event counts that many times as much as one with it."""

    checks: ClassVar[tuple[str, ...]] = ("concordance", "brier", "calibration")
    most_leverage: ClassVar[float] = 1 / 6  # with which weighted rows' intervals cover

    tilt: float | None = None

    @property
    def kind(self) -> str:
        return "a binary outcome" if self.tilt is None else f"outcomes weighted by {self.tilt:.9g}"

    @property
    def is_likelihood(self) -> bool:
        return self.tilt is None

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        return self._outcome(event_indicator(self._column(response, frame)))


@dataclass(frozen=True)
class Subsampled(Form):
    """Person-period rows, of which only a share of those without an event were kept."""

    checks: ClassVar[tuple[str, ...]] = ()
    has_entries: ClassVar[bool] = False
    keeps_subjects: ClassVar[bool] = False

    rate: float

    @property
    def kind(self) -> str:
        return f"events among periods sampled at {self.rate:.9g}"

    def represented(self, outcome: Outcome, weights: np.ndarray) -> np.ndarray:
        return np.where(outcome.is_event, weights, weights / self.rate)
