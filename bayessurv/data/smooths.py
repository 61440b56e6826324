"""The columns of `s(x)` and of `tve(x)`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from bayessurv.data.columns import numbers
from bayessurv.data.design import Design
from bayessurv.data.expressions import Expression, storable
from bayessurv.data.sides import SmoothTerm, VaryingTerm
from bayessurv.errors import DataError

_DEGREE = 2  # of the slope, so the curve is cubic


@dataclass(frozen=True)
class Smooth:
    """A cubic spline whose parameters are its slope, per sd of the covariate, along the way.

    It is zero on average over the fitted rows, and linear beyond their range.
    """

    expression: Expression
    knots: np.ndarray
    sd: float
    means: np.ndarray

    @classmethod
    def learn(cls, term: SmoothTerm, frame: pd.DataFrame, weights: np.ndarray) -> "Smooth":
        x = numbers(term.expression.evaluate(frame))
        distinct = np.unique(x[weights > 0])
        if len(distinct) < 4:
            raise DataError(
                f"s({term.expression}) needs at least 4 distinct values, and has {len(distinct)}. "
                f"Write C({term.expression}) for a factor."
            )
        # Quantiles of the distinct values do not change when rows are split or repeated.
        shares = np.linspace(0, 1, min(term.size, len(distinct) - 1) - _DEGREE + 1)
        sd = np.sqrt(np.cov(x, aweights=weights, ddof=0))
        raw = cls(term.expression, np.quantile(distinct, shares), float(sd), np.zeros(1))
        return cls(raw.expression, raw.knots, raw.sd, np.average(raw.at(x), 0, weights))

    @property
    def label(self) -> str:
        return f"s({self.expression})"

    @property
    def name(self) -> str:
        return storable(self.label)

    @property
    def columns(self) -> list[str]:
        return self.expression.columns

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        return self.at(numbers(self.expression.evaluate(frame)))

    def at(self, x: np.ndarray) -> np.ndarray:
        knots, x = ((values - self.knots[0]) / self.sd for values in (self.knots, x))
        slopes = BSpline(np.pad(knots, _DEGREE, "edge"), np.eye(len(knots) + _DEGREE - 1), _DEGREE)
        inside = x.clip(0, knots[-1])
        return slopes.antiderivative()(inside) + slopes(inside) * (x - inside)[:, None] - self.means


@dataclass(frozen=True)
class Varying:
    """Columns whose effects change with time. They are centred, so their origin does not matter."""

    design: Design
    form: str
    steps: tuple[float, ...]
    means: np.ndarray

    @classmethod
    def learn(cls, term: VaryingTerm, frame: pd.DataFrame, weights: np.ndarray) -> "Varying":
        design = Design.learn((term.term,), frame)
        return cls(design, term.form, term.steps, np.average(design.matrix(frame), 0, weights))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"tve({label})" for label in self.design.labels)

    @property
    def columns(self) -> list[str]:
        return self.design.columns

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        return self.design.matrix(frame) - self.means
