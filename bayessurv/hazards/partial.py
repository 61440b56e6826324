"""Proportional hazards with the baseline left out of the model, and drawn only to predict."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import lookup
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import TIME_PREDICTIONS, Curve
from bayessurv.hazards.families import FAMILIES
from bayessurv.hazards.family import FamilyCurve
from bayessurv.hazards.piecewise import locate
from bayessurv.hazards.proportional import Multiplied, ProportionalHazard
from bayessurv.priors.parameters import Parameter

# The values of a drawn baseline: its times, its cumulative hazard at each, and the log of its unit.
TIMES, TOTALS, LOG_UNIT = "baseline times", "baseline totals", "baseline log unit"


@dataclass(frozen=True)
class _Tabulated(Curve):
    """Linear between the times, of which the last two have the same total."""

    times: Tensor
    totals: Tensor  # by stratum, and then by time
    rows: Covariates

    def log_hazard(self, t: Tensor) -> Tensor:
        return pt.log(self._piece(t)[1])

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        before, rate, within = self._piece(t)
        return before + rate * within

    def _piece(self, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        piece, within = locate(self.times, pt.minimum(t, self.times[-1]), self.rows)
        before, width = lookup(self.totals, piece), pt.diff(self.times)[piece % self.times.shape[0]]
        return before, (lookup(self.totals, piece + 1) - before) / width, within


@dataclass(frozen=True)
class PartialBaseline(ProportionalHazard):
    method: str  # for ties

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        """Until a baseline is drawn, the hazard is the hazard ratio."""
        log_ratio = predictor.linear_predictor(values, rows, shift)
        if TOTALS not in values:
            return Multiplied(FamilyCurve(FAMILIES["exponential"], ()), log_ratio)
        baseline = _Tabulated(values[TIMES][:, 0], values[TOTALS], rows)
        return Multiplied(baseline, log_ratio + predictor.by_stratum(values[LOG_UNIT], rows))

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        return predictor.slopes(sample)

    def describe(self) -> Iterator[str]:
        yield f"Ties: {self.method.capitalize()}"

    @property
    def ties(self) -> str:
        return self.method

    @property
    def predictions(self) -> tuple[str, ...]:
        # A step function has no rate, and says nothing of the tail.
        return tuple(name for name in TIME_PREDICTIONS if name not in ("hazard", "density", "mean"))

    @property
    def is_stepwise(self) -> bool:
        return True


def drawn_breaks(values: Values) -> np.ndarray:
    return values[TIMES][1:-1, 0] if TIMES in values else np.empty(0)
