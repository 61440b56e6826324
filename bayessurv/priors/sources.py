"""Where a parameter's random inputs come from: a PyMC model, a sampler's position, or chance.

Parameters are defined once against `Source`, so `model.build()` and `model.fit()` cannot disagree.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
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

# Ends the name of a variable that another one governs, and that is no choice of the user's.
LOCAL = "_local"

_BEND = 0.15
_FIXING_DF = 30


class Source(Protocol):
    """Each method gives a tensor with axes (element, draw)."""

    def normal(self, name: str, size: Tensor) -> Tensor:
        """Independent standard normals."""

    def student(self, name: str, size: Tensor, df: Tensor) -> Tensor:
        """Normals that share an inverse-gamma variance, which is integrated out."""

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        """Independent draws from the prior, one for each element of `scale`."""

    def contaminated(self, name: str, size: Tensor, share: Tensor, width: Tensor) -> Tensor:
        """Standard normals that, with probability `share`, are all `width` times as wide."""

    def scaled(self, name: str, size: Tensor, sds: Tensor, error: Tensor) -> Tensor:
        """Normals of mean zero, which the data would know to about `error`."""

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        """Multiply the density of what has been drawn."""


def _widths(sds: Tensor, error: Tensor) -> Tensor:
    """The sds of coordinates that are non-centred where the prior rules, and centred elsewhere."""
    return pt.sqrt(1 + pt.square(sds / error))


class ModelSource:
    """Adds random variables to the PyMC model in context."""

    def normal(self, name: str, size: int) -> Tensor:
        return self._add(pm.Normal, name, size)

    def student(self, name: str, size: int, df: float) -> Tensor:
        return self._add(pm.MvStudentT, name, size, nu=df, mu=np.zeros(size), chol=np.eye(size))

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        return self._add(getattr(pm, prior.name), name, len(scale), **prior.params)

    def contaminated(self, name: str, size: int, share: float, width: float) -> Tensor:
        parts = [pm.MvNormal.dist(np.zeros(size), chol=sd * np.eye(size)) for sd in (1, width)]
        return self._add(pm.Mixture, name, size, w=[1 - share, share], comp_dists=parts)

    def scaled(self, name: str, size: int, sds: Tensor, error: float) -> Tensor:
        widths = _widths(sds, error)
        return self._add(pm.Normal, name, size, sigma=widths[:, 0]) * sds / widths

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        pm.Potential(name, log_ratio.sum())

    def _add(self, kind: Any, name: str, size: int, **params: Any) -> Tensor:
        if not size:
            return pt.zeros((0, 1))
        pm.modelcontext(None).add_coord(f"{name}_element", range(size))
        return kind(name, **params, dims=f"{name}_element")[:, None]


class _Scoring(ABC):
    """Takes each variable from somewhere, and keeps its log density."""

    def __init__(self) -> None:
        self.terms: dict[str, Tensor] = {}
        self._governing: dict[str, Tensor] = {}

    @property
    def stated(self) -> Tensor:
        """The log density of what the priors are stated for, with no change of coordinates."""
        terms = self.terms | self._governing
        return sum(term for name, term in terms.items() if not name.endswith(LOCAL))

    def normal(self, name: str, size: Tensor) -> Tensor:
        values = self._next(name, size)
        self.terms[name] = -pt.square(values).sum(axis=0) / 2 - size * LOG_ROOT_TWO_PI
        return values

    def student(self, name: str, size: Tensor, df: Tensor) -> Tensor:
        values, power = self._next(name, size), (df + size) / 2
        constant = pt.gammaln(power) - pt.gammaln(df / 2) - size / 2 * pt.log(df * np.pi)
        spread = 1 + pt.square(values).sum(axis=0) / df
        self.terms[name] = constant - power * pt.log(spread)
        # The choice is the prior of the variance, whose log density is here averaged given the
        # values, up to a constant. A large df fixes the variance, and leaves the values' own prior.
        averaged = -(df / 2 + 1) * pt.log(spread) - power / spread
        self._governing[name] = pt.switch(pt.lt(df, _FIXING_DF), averaged, self.terms[name])
        return values

    def custom(self, name: str, scale: Tensor, prior: Distribution, spread_power: int) -> Tensor:
        values = self._constrained(self._next(name, scale.shape[0]), scale, prior, spread_power)
        self.terms[name] = pm.logp(prior.tensor(), values).sum(axis=0)
        return values

    def contaminated(self, name: str, size: Tensor, share: Tensor, width: Tensor) -> Tensor:
        values = self._next(name, size)
        half = pt.square(values).sum(axis=0) / 2
        narrow, wide = (
            pt.log1p(-share) - half,
            pt.log(share) - half / width**2 - size * pt.log(width),
        )
        self.terms[name] = wide + pt.softplus(narrow - wide) - size * LOG_ROOT_TWO_PI
        return values

    def scaled(self, name: str, size: Tensor, sds: Tensor, error: Tensor) -> Tensor:
        widths = _widths(sds, error)
        standard = self._next(name, size) / widths
        self.terms[name] = -(pt.square(standard) / 2 + pt.log(widths) + LOG_ROOT_TWO_PI).sum(axis=0)
        return standard * sds

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        self.terms[name] = log_ratio

    @abstractmethod
    def _next(self, name: str, size: Tensor) -> Tensor: ...

    def _constrained(
        self, values: Tensor, scale: Tensor, prior: Distribution, spread_power: int
    ) -> Tensor:
        return values


class TraceSource(_Scoring):
    """Reads the variables of a PyMC trace, by name."""

    def __init__(self, variables: Callable[[str], np.ndarray], draws: int) -> None:
        super().__init__()
        self._variables, self._draws = variables, draws

    def _next(self, name: str, size: Tensor) -> Tensor:
        return pt.as_tensor(self._variables(name) if size else np.zeros((0, self._draws)))


class PositionSource(_Scoring):
    """Reads successive rows of an unconstrained position."""

    def __init__(self, position: Tensor) -> None:
        super().__init__()
        self._position, self._used = position, 0
        self._log_slope = pt.zeros_like(position[0])

    @property
    def log_density(self) -> Tensor:
        return sum(self.terms.values(), self._log_slope)

    def _next(self, name: str, size: Tensor) -> Tensor:
        start, self._used = self._used, self._used + size
        return self._position[start : self._used]

    def _constrained(
        self, values: Tensor, scale: Tensor, prior: Distribution, spread_power: int
    ) -> Tensor:
        variable = prior.tensor()
        transform = _default_transform(variable.owner.op, variable)
        if spread_power and isinstance(transform, LogTransform):
            # On the log scale an sd has a long left tail. This scale is linear until near zero.
            unit = _BEND * scale[:, None]
            sd = unit * pt.softplus(values)
            log_slope = pt.log(spread_power * sd ** (spread_power - 1) * unit) - pt.softplus(
                -values
            )
            self._log_slope += log_slope.sum(axis=0)
            return sd**spread_power
        if transform is None:
            return values
        self._log_slope += transform.log_jac_det(values, *variable.owner.inputs).sum(axis=0)
        return transform.backward(values, *variable.owner.inputs)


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

    def contaminated(self, name: str, size: int, share: float, width: float) -> Tensor:
        return self.normal(name, size) * np.where(self.rng.random(self.draws) < share, width, 1)

    def scaled(self, name: str, size: int, sds: Tensor, error: float) -> Tensor:
        return self.normal(name, size) * sds

    def tilt(self, name: str, log_ratio: Tensor) -> None:
        raise TypeError("A tilted prior cannot be drawn from directly.")
