"""The priors that a user can ask for."""

import inspect
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.mode import Mode

from bayessurv.errors import suggestion
from bayessurv.graphs import Tensor

_UNCOMPILED = Mode(linker="py", optimizer=None)


@dataclass(frozen=True)
class Distribution:
    name: str
    params: dict[str, Tensor]

    def __str__(self) -> str:
        return (
            f"{self.name}({', '.join(f'{key}={value:.4g}' for key, value in self.params.items())})"
        )

    def tensor(self, **options: Any) -> Tensor:
        return getattr(pm, self.name).dist(**self.params, **options)

    def define(self, source: Any, name: str, scale: Tensor, spread_power: int) -> Tensor:
        return source.custom(name, scale, self, spread_power)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return pm.logp(self.tensor(), values).eval(mode=_UNCOMPILED)

    def draw(self, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return pm.draw(self.tensor(size=size), random_seed=rng, mode="FAST_COMPILE")

    def reaches_outside(self, low: float, high: float) -> bool:
        gaps = np.logspace(-12, 12, 241)
        probes = np.concatenate([low - gaps, high + gaps])
        centre = pm.distributions.distribution.support_point(self.tensor()).eval(mode=_UNCOMPILED)
        beyond = self.log_density(probes[np.isfinite(probes)]) > -np.inf
        return bool(centre < low or centre > high or beyond.any())


@dataclass(frozen=True)
class RandomWalk:
    scale: Tensor
    df: Tensor


def require_numbers(function: str, *arguments: object) -> None:
    for argument in arguments:
        if not isinstance(argument, Real):
            raise ValueError(f"{function}() takes single numbers, and {argument!r} is not one.")


def dist(name: str, **params: float) -> Distribution:
    """A continuous PyMC distribution, in the units of the summary row that it is for.

    For example, `dist("Normal", mu=0, sigma=0.5)` or `dist("Gamma", alpha=2, beta=1)`.
    """
    known = [
        key
        for key, value in vars(pm.distributions.continuous).items()
        if isinstance(value, type) and issubclass(value, pm.Continuous) and hasattr(pm, key)
    ]
    if name not in known:
        raise ValueError(f"{name!r} is no continuous PyMC distribution. {suggestion(name, known)}")
    signature = inspect.signature(getattr(pm, name).dist).parameters
    accepted = [key for key in signature if key not in ("args", "kwargs")]
    try:
        for key in params.keys() - accepted:  # PyMC would ignore it
            raise ValueError(f"it has no parameter {key!r}. {suggestion(key, accepted)}")
        prior = Distribution(name, {key: float(value) for key, value in params.items()})
        if prior.tensor().ndim or np.isnan(list(prior.params.values())).any():
            raise ValueError("each parameter must be one number")
        prior.log_density(np.array(0.5))
    except (TypeError, ValueError, ParameterValueError) as error:
        reason = str(error).split("\n")[0]
        raise ValueError(f"Cannot make a {name} prior from {params}: {reason}") from error
    return prior


def random_walk(scale: float = 1.5, df: float = 4.0) -> RandomWalk:
    """The smoothing prior of a flexible baseline, as in `priors={"baseline": random_walk(0.5)}`.

    From the first event to the last, the log hazard changes by a Student t with this scale and
    `df`, however many steps it takes. The steps share one unknown variance, so the data decide
    how smooth the baseline is; a large `df` fixes it at `scale`.
    """
    if not (0 < scale < np.inf and 0 < df < np.inf):
        raise ValueError(f"scale and df must be positive and finite, not {scale} and {df}.")
    return RandomWalk(float(scale), float(df))
