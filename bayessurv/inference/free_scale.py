"""The parameters in one array, on scales where stretched draws stay valid and near their mean.

A frailty's spread is taken as an sd and a correlation as an angle, which reflect at their bounds.
Their posteriors can pile up there, and a log's long tail would be stretched out of all reason.
"""

from dataclasses import dataclass

import numpy as np

from bayessurv.graphs import Values
from bayessurv.priors.parameters import LEVELS, Parameter


@dataclass(frozen=True)
class FreeScale:
    parameters: tuple[Parameter, ...]
    is_logged: np.ndarray
    power: np.ndarray  # of the sd that a spread is, and zero for other elements
    is_angle: np.ndarray

    @classmethod
    def of(cls, parameters: tuple[Parameter, ...]) -> "FreeScale":
        power = np.array([p.spread_power * flag for p in parameters for flag in p.is_spread])
        positive = np.array([p.positive for p in parameters for _ in p.labels])
        bounds = [b for p in parameters for b in p.bounds or [None] * len(p.labels)]
        is_angle = np.array([bound == (-1, 1) for bound in bounds])
        return cls(parameters, positive & (power == 0), power, is_angle)

    def free(self, values: Values) -> np.ndarray:
        stacked, is_spread = self._stacked(values), self.power > 0
        stacked[self.is_logged] = np.log(stacked[self.is_logged])
        stacked[is_spread] **= 1 / self.power[is_spread, None]
        stacked[self.is_angle] = np.arcsin(stacked[self.is_angle])
        return stacked

    def values(self, free: np.ndarray) -> Values:
        ends = np.cumsum([len(parameter.labels) for parameter in self.parameters])
        pieces = np.split(self._constrained(free), ends[:-1])
        return dict(zip((p.name for p in self.parameters), pieces, strict=True))

    def pull_back(self, free: np.ndarray, gradients: Values) -> np.ndarray:
        slopes, is_spread = np.ones(free.shape), self.power > 0
        slopes[self.is_logged] = np.exp(free[self.is_logged])
        slopes[is_spread] = (
            self.power[is_spread, None] * self._constrained(free)[is_spread] / free[is_spread]
        )
        slopes[self.is_angle] = np.cos(free[self.is_angle])
        return self._stacked(gradients) * slopes

    def _constrained(self, free: np.ndarray) -> np.ndarray:
        stacked, is_spread = free.copy(), self.power > 0
        stacked[self.is_logged] = np.exp(free[self.is_logged])
        stacked[is_spread] = np.abs(free[is_spread]) ** self.power[is_spread, None]
        stacked[self.is_angle] = np.sin(free[self.is_angle])
        return stacked

    def separated(self, axes: np.ndarray) -> np.ndarray:
        """Orthonormal directions among whitening `axes`, each the nearest to one parameter's own.

        Levels are taken given the rest, as they alone move with the origins and units of the data.
        """
        is_level = np.array([p.role in LEVELS for p in self.parameters for _ in p.labels])
        basis = np.zeros((axes.shape[1], 0))
        for own in (axes[~is_level].T, axes[is_level].T):
            own = own - basis @ (basis.T @ own)
            own /= np.maximum(np.linalg.norm(own, axis=0), np.finfo(float).tiny)
            left, _, right = np.linalg.svd(own, full_matrices=False)
            basis = np.hstack([basis, left @ right])
        return basis

    def _stacked(self, values: Values) -> np.ndarray:
        return np.concatenate([values[parameter.name] for parameter in self.parameters])
