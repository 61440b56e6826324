"""The times that a user asks about, against the model's follow-up and its periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.edges import edge_labels
from bayessurv.data.outcome import asked_times
from bayessurv.errors import DataError, listing
from bayessurv.posterior.audience import Options
from bayessurv.posterior.curves.cohort import Cohort, Populations
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.specification import Specification

type Times = float | Sequence[float] | np.ndarray | pd.Timedelta

CONSTANT = (
    "predict with constant_hazard=True, to take the hazard as constant within each period and "
    "after the last."
)


@dataclass(frozen=True)
class Clock:
    spec: Specification
    curves: Cohort | Populations
    given: np.ndarray | None
    options: Options

    @property
    def last(self) -> float:
        return self.spec.follow_up * (1 + 1e-12)

    @property
    def offsets(self) -> np.ndarray:
        """Each result's `given`, if time counts from it. A population has its latest."""
        offset = self.curves.offset
        return offset.max(keepdims=True)[0] if isinstance(self.curves, Populations) else offset[0]

    def times(self, times: Times) -> np.ndarray:
        if np.ndim(times) > 1 or not np.size(times):
            raise ValueError("Give one time, or a list of times.")
        asked = asked_times(self.spec.layout.response, times)
        periods = self.spec.layout.periods
        if periods and not self.options.constant_hazard:
            needed = np.add.outer(asked, np.unique(self.curves.offset))
            needed = np.unique(np.append(needed, [] if self.given is None else self.given))
            needed = periods.snapped(needed)
            if len(stray := needed[(needed > periods.edges[0]) & ~np.isin(needed, periods.edges)]):
                named = listing(f"{time:g}" for time in stray)
                raise DataError(
                    f"A discrete-time model knows nothing of the time {named}. "
                    f"Use {listing(edge_labels(periods.edges), 15)}, or {CONSTANT}"
                )
        return asked

    def period(
        self, curves: Cohort | Populations, t: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The edges, on the user's clock, of the period that holds each time."""
        periods = self.spec.layout.periods
        if periods is None:
            return None
        start, stop = (edge - curves.offset for edge in periods.around(t + curves.offset))
        if isinstance(curves, Populations):
            if not (np.allclose(start, start[:, :1]) and np.allclose(stop, stop[:, :1])):
                raise ValueError("These rows are in periods of different lengths. Use survival().")
            return start[:, :1], stop[:, :1]
        return start, stop

    def of_period(self, estimate: Estimate) -> Estimate:
        """The period that opens at the last cut lies beyond it."""
        periods = self.spec.layout.periods
        if periods is None:
            return estimate
        start, _ = periods.around(np.asarray(estimate.axis) + self.offsets)
        return replace(estimate, extrapolated=start >= self.spec.follow_up)
