"""What a parametric family has to say about itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.columns import refuse
from bayessurv.data.sample import Sample
from bayessurv.data.scales import Scales
from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import log_of_small
from bayessurv.hazards.curve import Curve

type Formula = Callable[..., Tensor]


@dataclass(frozen=True)
class Ancillary:
    """A parameter other than the location, with a normal default prior on it or on its log."""

    name: str
    positive: bool = True
    prior: Callable[[Scales], tuple[float, float]] = lambda _: (0.0, 1.0)


@dataclass(frozen=True)
class Family:
    """A distribution of event times, with a linear predictor of zero.

    Each formula takes the time and then the ancillary parameters, in order.

    Attributes:
        acts_on: What covariates can act on: they speed up the "clock" or shift "time" in `AFT`,
            and multiply the "hazard" in `Cox`.
        log_density: Optional, where it is cheaper than the log hazard.
        log_cdf: Optional, where the cumulative hazard underflows at early times.
        time_at: Optional: the inverse of the cumulative hazard, which it takes in place of time.
        mean: Optional. It takes the ancillary parameters alone.
        power: Optional: the p in H(t) = t^p, which turns time ratios into hazard ratios.
        event_at_zero: Whether the hazard at time zero is always finite and positive.
    """

    name: str
    log_hazard: Formula
    cumulative_hazard: Formula
    ancillaries: tuple[Ancillary, ...] = ()
    acts_on: tuple[str, ...] = ("clock",)
    log_density: Formula | None = None
    log_cdf: Formula | None = None
    time_at: Formula | None = None
    mean: Formula | None = None
    power: Formula | None = None
    event_at_zero: bool = False

    def check(self, sample: Sample) -> None:
        if not self.event_at_zero:
            refuse(
                (sample.outcome.upper == 0) & (sample.weights > 0),
                sample.frame.index,
                f"The {self.name} likelihood is undefined for an event at time zero, as",
                "If such an event came before some first time c, give it as Interval(0, c). "
                'Or use Cox(baseline="piecewise"), which allows it.',
            )


@dataclass(frozen=True)
class FamilyCurve(Curve):
    family: Family
    ancillaries: tuple[Tensor, ...]

    def log_hazard(self, t: Tensor) -> Tensor:
        return pt.as_tensor(self.family.log_hazard(t, *self.ancillaries), dtype=np.float64)

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.family.cumulative_hazard(t, *self.ancillaries)

    def log_density(self, t: Tensor) -> Tensor:
        if self.family.log_density is None:
            return super().log_density(t)
        return self.family.log_density(t, *self.ancillaries)

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        if self.family.log_cdf is None:
            return super().log_cumulative_hazard(t)
        return log_of_small(self.cumulative_hazard(t), self.family.log_cdf(t, *self.ancillaries))

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        return self.family.time_at and self.family.time_at(cumulative_hazard, *self.ancillaries)

    def mean(self) -> Tensor | None:
        return self.family.mean and self.family.mean(*self.ancillaries)
