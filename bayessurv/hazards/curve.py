"""The interface between hazards and everything that uses them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import log, log1mexp
from bayessurv.priors.parameters import Parameter


class Curve(ABC):
    """The distribution of some rows' event times, at some draws of the parameters."""

    @abstractmethod
    def log_hazard(self, t: Tensor) -> Tensor: ...

    @abstractmethod
    def cumulative_hazard(self, t: Tensor) -> Tensor: ...

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return log(self.cumulative_hazard(t))

    def log_density(self, t: Tensor) -> Tensor:
        return self.log_hazard(t) - self.cumulative_hazard(t)

    def log_increment(self, lower: Tensor, upper: Tensor) -> Tensor:
        """log(H(upper) - H(lower))."""
        log_upper = self.log_cumulative_hazard(upper)
        return log_upper + log1mexp(self.log_cumulative_hazard(lower) - log_upper)


class Hazard(ABC):
    """A regression model for the event time. Subclasses are frozen dataclasses."""

    @abstractmethod
    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        """The rows' curve, with `shift` added to their linear predictor."""

    @abstractmethod
    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        """The parameters, with default priors scaled to the sample."""

    @abstractmethod
    def effects(self, values: Values) -> dict[str, np.ndarray]:
        """Draws of each kind of effect that the slopes imply, the model's own kind first."""

    @abstractmethod
    def check(self, sample: Sample) -> None:
        """Refuse data for which the likelihood is undefined."""

    def describe(self) -> Iterator[str]:
        return iter(())

    @property
    def remembers_history(self) -> bool:
        """Whether past values of the covariates bear on the present hazard."""
        return False

    @property
    def starts_at_zero(self) -> bool:
        """Whether survival at time zero is one."""
        return True
