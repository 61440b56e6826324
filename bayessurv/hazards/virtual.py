"""What the virtual-response algorithm estimates, where that is not a linear Cox model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards.accelerated import Accelerated
from bayessurv.hazards.curve import Curve, Hazard, SlopeEffect
from bayessurv.hazards.piecewise import PiecewiseBaseline, Steps
from bayessurv.hazards.proportional import Multiplied
from bayessurv.priors.parameters import Parameter


def interpolate(grid: Tensor, heights: Tensor, x: Tensor) -> Tensor:
    """The broken line through (point, draw) heights, which goes straight on past both ends."""
    grid, heights = pt.as_tensor(grid), pt.as_tensor(heights)
    piece = pt.searchsorted(grid[1:-1], x)
    part = ((x - grid[piece]) / (grid[piece + 1] - grid[piece]))[:, None]
    return heights[piece] * (1 - part) + heights[piece + 1] * part


@dataclass(frozen=True)
class VirtualHazard(Hazard):
    """S(t) = S0(t)^V, or S0(t / V) for lifetimes, where S0 is piecewise exponential.

    Log V is g(x), given at the points of `grid`, or else (x - centre) b.
    """

    edges: Tensor
    is_lifetime: bool
    centre: Tensor | None = None
    grid: Tensor | None = None

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        if self.grid is None:
            log_v = pt.dot(rows.x - self.centre, values["beta"])
        else:
            log_v = interpolate(self.grid, values["g"], rows.x[:, 0])
        base = Steps(self.edges, rows, values["baseline"])
        log_v = log_v if shift is None else log_v + shift
        return Accelerated(base, log_v) if self.is_lifetime else Multiplied(base, log_v)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        raise TypeError("The virtual-response algorithm has no priors.")

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        kind = "time ratio" if self.is_lifetime else "hazard ratio"
        return {kind: np.exp(values[self._effect])}

    def slope_effects(self, values: Values) -> Iterator[SlopeEffect]:
        yield from ((self._effect, kind, draws) for kind, draws in self.effects(values).items())

    @property
    def _effect(self) -> str:
        return "beta" if self.grid is None else "g"

    def check(self, sample: Sample) -> None:
        return

    def check_paths(self, rows: Covariates, subjects: Subjects, index: pd.Index) -> None:
        if self.is_lifetime:
            remedy = "A ratio of lifetimes is for a unit that stays at one level. Use bsv.AFT."
            refuse(rows.changes(subjects), index, "The covariates change within a unit", remedy)

    def describe(self) -> Iterator[str]:
        return PiecewiseBaseline(self.edges).describe()

    @property
    def is_proportional(self) -> bool:
        return not self.is_lifetime

    @property
    def breaks(self) -> np.ndarray:
        # On a stretched clock, each row and draw has breaks of its own.
        return np.empty(0) if self.is_lifetime else self.edges[1:-1]

    @property
    def is_stepwise(self) -> bool:
        return not self.is_lifetime
