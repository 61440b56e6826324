"""An estimate that changes only at observed times, and its value at any others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayessurv.data.outcome import Outcome
from bayessurv.data.storage_types import as_written
from bayessurv.descriptive.product_limit import number_at_risk

if TYPE_CHECKING:
    from bayessurv.plots.steps import Steps

type Times = float | Sequence[float] | np.ndarray


@dataclass(frozen=True)
class StepTable:
    """`steps` has `time`, `at_risk`, counts, the estimate, and its `se`, `lower` and `upper`."""

    outcome: Outcome
    weights: np.ndarray
    steps: Mapping[str, np.ndarray]
    estimate: str
    initial: float
    is_final: bool  # nothing could change the estimate after the last time

    def at(self, times: Times | None) -> Mapping[str, np.ndarray]:
        """Counts are since the next earlier time. Past follow-up the estimate is NaN."""
        if times is None:
            return self.steps
        steps, outcome, times = self.steps, self.outcome, checked_times(times)
        at_risk = number_at_risk(outcome.entry, outcome.exit, self.weights, times)
        columns = {"time": times, "at_risk": at_risk}
        distinct, position = np.unique(times, return_inverse=True)
        reported_at = np.searchsorted(distinct, steps["time"])
        for name in ("events", "censored"):
            columns[name] = np.bincount(reported_at, steps[name], len(distinct))[position]
        step = np.searchsorted(steps["time"], times, "right")
        unknown = (times > steps["time"][-1]) & (not self.is_final)
        for name in (self.estimate, "se", "lower", "upper"):
            columns[name] = np.where(unknown, np.nan, self._from_start(name)[step])
        return columns

    def line(self, label: str, censored: bool = False) -> "Steps":
        """The curve to draw, from the first entry. `censored` marks the censoring times."""
        from bayessurv.plots.steps import Steps

        times = np.append(self.outcome.entry.min(), self.steps["time"])
        values, lower, upper = map(self._from_start, (self.estimate, "lower", "upper"))
        marks = self.steps["time"][self.steps["censored"] > 0] if censored else None
        return Steps(label, times, values, lower, upper, marks)

    def _from_start(self, name: str) -> np.ndarray:
        return np.append(0.0 if name == "se" else self.initial, self.steps[name])


def checked_times(times: Times) -> np.ndarray:
    values = np.atleast_1d(times)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not (values >= 0).all():
        raise ValueError(f"The times must be a number or a list of numbers from 0 up: {times!r}.")
    return as_written(values).astype(float)
