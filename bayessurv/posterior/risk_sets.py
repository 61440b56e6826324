"""How many of the fitted subjects were at risk, for the table under a curve."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.sample import Sample
from bayessurv.descriptive.product_limit import number_at_risk
from bayessurv.errors import DataError

_FEW_VALUES = 8


@dataclass(frozen=True)
class RiskSets:
    sample: Sample
    members: dict[str, np.ndarray]  # by label: which of the fitted rows

    @classmethod
    def of(cls, sample: Sample, scenarios: pd.DataFrame) -> "RiskSets":
        """By the observed values of those of the scenarios' columns that have few, or overall."""
        outcome, frame = sample.outcome, sample.frame
        if sample.layout.periods is None and (outcome.is_event & ~outcome.is_exact).any():
            raise DataError(
                "Interval-censored data do not say who was at risk when. Leave out at_risk=."
            )
        columns = [
            name
            for name, values in scenarios.items()
            if frame[name].nunique() <= _FEW_VALUES and set(values) <= set(frame[name].unique())
        ]
        if not columns:
            return cls(sample, {"All": np.ones(len(frame), bool)})
        members = {
            ", ".join(f"{name}={value}" for name, value in group.items()): np.all(
                [frame[name] == value for name, value in group.items()], axis=0
            )
            for group in scenarios[columns].drop_duplicates().to_dict("records")
        }
        return cls(sample, members)

    def at(self, times: np.ndarray) -> np.ndarray:
        """By group and time. In discrete time, those at risk in the period that holds the time."""
        outcome, periods = self.sample.outcome, self.sample.layout.periods
        if periods is not None:
            opens_period = (periods.closed == "left") | (times == periods.edges[0])
            times = np.where(opens_period, np.nextafter(times, np.inf), times)
        entry, exit, weights = outcome.entry, outcome.exit, self.sample.weights
        return np.array(
            [number_at_risk(entry[m], exit[m], weights[m], times) for m in self.members.values()]
        )
