"""The M-spline baseline, evaluated as a polynomial on each piece so that no basis is stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from scipy.interpolate import BSpline

from bayessurv.data import ties
from bayessurv.data.covariates import Covariates
from bayessurv.data.edges import Cuts, edge_labels
from bayessurv.data.sample import Sample
from bayessurv.errors import listing
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import lookup
from bayessurv.hazards import cuts, predictor
from bayessurv.hazards.curve import Curve
from bayessurv.hazards.piecewise import locate
from bayessurv.hazards.proportional import ProportionalHazard, with_levels
from bayessurv.priors.parameters import Parameter

_DEGREE = 3


@dataclass(frozen=True)
class _Polynomials(Curve):
    knots: Tensor
    coefficients: tuple[Tensor, ...]  # of the cumulative hazard, by rising power
    rows: Covariates

    def log_hazard(self, t: Tensor) -> Tensor:
        derivative = [power * table for power, table in enumerate(self.coefficients)][1:]
        return pt.log(self._evaluate(derivative, t))

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return self._evaluate(list(self.coefficients), t)

    def _evaluate(self, tables: list[Tensor], t: Tensor) -> Tensor:
        piece, within = locate(self.knots, t, self.rows)
        total = lookup(tables[-1], piece)
        for table in reversed(tables[:-1]):
            total = total * within + lookup(table, piece)
        return total


@dataclass(frozen=True)
class SplineBaseline(ProportionalHazard):
    """A positive sum of cubic M-splines, constant after the last knot.

    The basis is scaled to sum to one, so each weight is near the hazard around its own knots.
    """

    knots: Tensor
    taylor: tuple[Tensor, ...]  # by power: the (piece, basis) coefficients of the integrated basis

    @classmethod
    def for_sample(cls, sample: Sample, wanted: Cuts) -> "SplineBaseline":
        events = sample.scales.events
        shares = cuts.graded_shares(min(round(events ** (1 / 3)), 12))
        # A polynomial follows a hazard that is infinite at zero only over ever shorter pieces.
        early = np.outer(shares[:1], 0.25 ** np.arange(1, 5)).ravel()
        shares = np.union1d(shares, early[early * events >= 6])
        knots = cuts.choose_cuts(sample, wanted, shares)
        if sample.layout.is_rounded:
            knots = ties.knots_for_periods(knots, sample.outcome, sample.weights)
        return cls.with_knots(knots)

    @classmethod
    def with_knots(cls, knots: np.ndarray) -> "SplineBaseline":
        size = len(knots) + _DEGREE - 1
        integral = BSpline(np.pad(knots, _DEGREE, "edge"), np.eye(size), _DEGREE).antiderivative()
        taylor = [integral(knots, power) / math.factorial(power) for power in range(_DEGREE + 2)]
        for table in taylor[2:]:
            table[-1] = 0
        return cls(knots, tuple(taylor))

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        def baseline(levels: Tensor) -> Curve:
            weights = pt.exp(levels).reshape((-1, self.taylor[0].shape[1], levels.shape[1]))
            tables = ((table @ weights).reshape((-1, levels.shape[1])) for table in self.taylor)
            return _Polynomials(self.knots, tuple(tables), rows)

        log_ratio = predictor.linear_predictor(values, rows, shift)
        return with_levels(baseline, values["baseline"], self.taylor[0].shape[1], rows, log_ratio)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        weights = cuts.spline_weights(sample, self.taylor[0].shape[1], np.log(sample.scales.rate))
        return *predictor.slopes(sample), weights

    def describe(self) -> Iterator[str]:
        yield f"Knots: {listing(edge_labels(self.knots), 61)}"

    @property
    def breaks(self) -> np.ndarray:
        return self.knots[1:]
