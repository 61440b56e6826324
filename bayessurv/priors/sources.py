"""Where a parameter's random inputs come from: a PyMC model, a sampler's position, or chance.

Parameters are defined once against `Source`, so `model.build()` and `model.fit()` cannot disagree.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import LogTransform

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import LOG_ROOT_TWO_PI
from bayessurv.priors.distributions import Distribution

_BEND = 0.15


class Source(Protocol):
    """Each method gives a tensor with axes (element, draw)."""

    def normal(self, name: str, size: Tensor) -> Tensor:
        """Independent standard normals."""

    def student(self, name: str, size: Tensor, df: Tensor) -> Tensor:
        """Normals that share an inverse-gamma variance, which is integrated out."""

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        """Independent draws from the prior, one for each element of `scale`."""

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        """Multiply the density of what has been drawn."""


class ModelSource:
    """Adds random variables to the PyMC model in context."""

    def normal(self, name: str, size: int) -> Tensor:
        return self._add(pm.Normal, name, size)

    def student(self, name: str, size: int, df: float) -> Tensor:
        return self._add(pm.MvStudentT, name, size, nu=df, mu=np.zeros(size), chol=np.eye(size))

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        return self._add(getattr(pm, prior.name), name, len(scale), **prior.params)

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        pm.Potential(name, log_ratio.sum())

    def _add(self, kind: Any, name: str, size: int, **params: Any) -> Tensor:
        if not size:
            return pt.zeros((0, 1))
        pm.modelcontext(None).add_coord(f"{name}_element", range(size))
        return kind(name, **params, dims=f"{name}_element")[:, None]


class PositionSource:
    """Reads successive rows of an unconstrained position, and adds up their log density."""

    def __init__(self, position: Tensor) -> None:
        self._position, self._used = position, 0
        self.log_density = pt.zeros_like(position[0])

    def normal(self, name: str, size: Tensor) -> Tensor:
        values = self._next(size)
        self.log_density -= pt.square(values).sum(axis=0) / 2 + size * LOG_ROOT_TWO_PI
        return values

    def student(self, name: str, size: Tensor, df: Tensor) -> Tensor:
        values, power = self._next(size), (df + size) / 2
        constant = pt.gammaln(power) - pt.gammaln(df / 2) - size / 2 * pt.log(df * np.pi)
        self.log_density += constant - power * pt.log1p(pt.square(values).sum(axis=0) / df)
        return values

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        values, variable = self._next(scale.shape[0]), prior.tensor()
        transform = _default_transform(variable.owner.op, variable)
        if spread_power and isinstance(transform, LogTransform):
            # On the log scale an sd has a long left tail. This scale is linear until near zero.
            unit = _BEND * scale[:, None]
            sd = unit * pt.softplus(values)
            log_slope = pt.log(spread_power * sd ** (spread_power - 1) * unit) - pt.softplus(
                -values
            )
            self.log_density += log_slope.sum(axis=0)
            values = sd**spread_power
        elif transform:
            self.log_density += transform.log_jac_det(values, *variable.owner.inputs).sum(axis=0)
            values = transform.backward(values, *variable.owner.inputs)
        self.log_density += pm.logp(variable, values).sum(axis=0)
        return values

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        self.log_density += log_ratio

    def _next(self, size: Tensor) -> Tensor:
        start, self._used = self._used, self._used + size
        return self._position[start : self._used]


@dataclass(frozen=True)
class RandomSource:
    draws: int
    rng: np.random.Generator

    def normal(self, name: str, size: int) -> Tensor:
        return pt.as_tensor(self.rng.standard_normal((size, self.draws)))

    def student(self, name: str, size: int, df: float) -> Tensor:
        return self.normal(name, size) * np.sqrt(df / self.rng.chisquare(df, self.draws))

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        return pt.as_tensor(prior.draw((len(scale), self.draws), self.rng))

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        raise TypeError("A tilted prior cannot be drawn from directly.")
