"""A model's log density over unconstrained positions, for many positions at once."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayessurv.graphs import Bound, Tensor, Values, compile_native
from bayessurv.inference.effects import EffectsPlan
from bayessurv.likelihoods.blocks import Block, Likelihood
from bayessurv.priors.parameters import Parameter, coordinates, plans_of
from bayessurv.priors.plans import Plans, constrain, define_all
from bayessurv.priors.sources import PositionSource

_LOG_PRIOR = "log prior"


def _forward(plans: Plans, position: Tensor) -> Values:
    values, log_prior = constrain(plans, position)
    return {**values, _LOG_PRIOR: log_prior}


def _stated(plans: Plans, position: Tensor) -> Tensor:
    define_all(plans, source := PositionSource(position))
    return source.stated


def _backward(plans: Plans, prior_weight: Tensor, position: Tensor, gradients: Values) -> Tensor:
    values, log_prior = constrain(plans, position)
    chained = sum((values[name] * gradient).sum() for name, gradient in gradients.items())
    return pytensor.grad(chained + prior_weight * log_prior.sum(), position)


def _single(plans: Plans, block: Block, position: Tensor) -> tuple[Tensor, Tensor]:
    values, log_prior = constrain(plans, position[:, None])
    total = (log_prior + block.total(values)).sum()
    return total, pt.as_tensor(pytensor.grad(total, position))


@dataclass(frozen=True)
class Whitening:
    """position = centre + axes @ u, where u is roughly standard normal under the density.

    Any coordinates beyond the size of `centre` are already so, and pass through.
    """

    centre: np.ndarray
    axes: np.ndarray

    def position(self, u: np.ndarray) -> np.ndarray:
        size = len(self.centre)
        return np.concatenate([((self.axes @ u[:size]).T + self.centre).T, u[size:]])

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        size = len(self.centre)
        return np.concatenate([self.axes.T @ gradient[:size], gradient[size:]])


class LogDensity:
    """Positions have axes (coordinate, draw)."""

    def __init__(
        self,
        parameters: tuple[Parameter, ...],
        likelihood: Likelihood,
        *,
        with_prior: bool = True,
        effects: tuple[EffectsPlan, ...] = (),
    ) -> None:
        self.parameters, self.likelihood, self.effects = parameters, likelihood, effects
        self.size = max(run.stop for run in coordinates(parameters).values()) + sum(
            plan.size for plan in effects
        )
        self.cost = len(likelihood.row_units) * likelihood.cells_per_row
        self.plans: Plans = (*plans_of(parameters), *effects)
        self.with_prior, self._held = with_prior, np.empty(0)
        self._forward = Bound(_forward, self.plans)
        self._backward = Bound(_backward, self.plans, float(with_prior))

    def with_parameters(self, parameters: tuple[Parameter, ...]) -> "LogDensity":
        return LogDensity(
            parameters, self.likelihood, with_prior=self.with_prior, effects=self.effects
        )

    def leading(self, size: int, held: np.ndarray | None = None) -> "LogDensity":
        """The density over the first coordinates, with the others held, by default at zero."""
        part = copy.copy(self)
        part.size, part._held = size, np.zeros(self.size - size) if held is None else held
        return part

    def constrain(self, position: np.ndarray) -> tuple[Values, np.ndarray]:
        """The parameters in the user's units, and the log prior density of the position."""
        values = self._forward(self._padded(position))
        return values, values.pop(_LOG_PRIOR)

    def stated_log_prior(self, position: np.ndarray) -> np.ndarray:
        """That of the variables whose priors the user sees, for judging sensitivity to them."""
        return Bound(_stated, plans_of(self.parameters))(position)

    def __call__(self, position: np.ndarray) -> np.ndarray:
        values, log_prior = self.constrain(position)
        with np.errstate(all="ignore"):
            return self._sum(self.likelihood.total(values), log_prior)

    def with_gradient(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, log_prior = self.constrain(position)
        with np.errstate(all="ignore"):
            total, gradients = self.likelihood.total_and_gradient(values)
            gradient = self._backward(self._padded(position), gradients)
            return self._sum(total, log_prior), gradient[: self.size]

    def compile(self) -> Callable[[np.ndarray], tuple[np.ndarray, ...]]:
        """The log posterior and its gradient at one position, as machine code."""
        whole = self.likelihood.whole()
        return compile_native(_single, self.plans, whole, example=np.zeros(self.size))

    def _padded(self, position: np.ndarray) -> np.ndarray:
        return np.vstack([position, self._held[:, None].repeat(position.shape[1], axis=1)])

    def _sum(self, log_likelihood: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        total = log_likelihood + log_prior if self.with_prior else log_likelihood
        # Overflow, as in inf - inf, happens only where the density is zero in double precision.
        return np.where(np.isfinite(total), total, -np.inf)
