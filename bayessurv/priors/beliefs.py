"""Priors that are stated as a value and its 95% interval, in the user's terms."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from scipy.special import logit, ndtri

from bayessurv.graphs import Tensor
from bayessurv.priors.distributions import require_numbers
from bayessurv.priors.sources import Source

_Z = float(ndtri(0.975))
_SHARES = ("survival_at", "prevalence")


@dataclass(frozen=True)
class Belief:
    """A distribution whose median and 2.5% and 97.5% points are the three numbers.

    It is normal on the log or log-odds scale, and bent if the interval is lopsided there.
    """

    kind: str
    value: Tensor
    lower: Tensor
    upper: Tensor
    time: Tensor | None = None

    def __repr__(self) -> str:
        numbers = (x for x in (self.time, self.value, self.lower, self.upper) if x is not None)
        return f"{self.kind}({', '.join(f'{x:.4g}' for x in numbers)})"

    def linked(self, standard: Tensor) -> Tensor:
        """The log, or the log odds, of the quantity at a standard normal."""
        ends = [pt.as_tensor(x, dtype="float64") for x in (self.lower, self.value, self.upper)]
        lower, value, upper = (pt.log(x / (1 - x) if self.kind in _SHARES else x) for x in ends)
        slope, bend = _shape(lower, value, upper)
        return value + slope * standard + bend * (pt.sqrt(1 + standard**2) - 1)

    def define(self, source: Source, name: str, scale: Tensor, spread_power: int) -> Tensor:
        linked = self.linked(source.normal(name, scale.shape[0]))
        return pt.sigmoid(linked) if self.kind in _SHARES else linked


def ratio(estimate: float, lower: float, upper: float) -> Belief:
    """For a slope, from a published hazard, odds, rate or time ratio and its 95% interval.

    It is the ratio that `fit.effects()` shows first, for one unit of the covariate.
    """
    return believe("ratio", estimate, lower, upper)


def median_survival(value: float, lower: float, upper: float) -> Belief:
    """For `"Intercept"` or `"baseline"`: the median time of a subject with average covariates."""
    return believe("median_survival", value, lower, upper)


def survival_at(time: float, value: float, lower: float, upper: float) -> Belief:
    """For `"Intercept"` or `"baseline"`: such a subject's chance of outlasting the time."""
    return believe("survival_at", value, lower, upper, time)


def prevalence(value: float, lower: float, upper: float) -> Belief:
    """A share: for `RareEvent(prevalence=...)`, or for an intercept that is a log odds."""
    return believe("prevalence", value, lower, upper)


def believe(
    kind: str, value: float, lower: float, upper: float, time: float | None = None
) -> Belief:
    require_numbers(kind, value, lower, upper, *[time] * (kind == "survival_at"))
    if time is not None and not 0 < time < np.inf:
        raise ValueError(f"The time of {kind}() must be positive, not {time!r}.")
    top = 1 if kind in _SHARES else np.inf
    if not 0 < lower < value < upper < top:
        raise ValueError(
            f"{kind}() takes a value and then its 95% interval, with 0 < lower < value < upper"
            f"{' < 1' * (top == 1)}, not {value!r}, {lower!r} and {upper!r}."
        )
    slope, bend = _shape(*(logit if top == 1 else np.log)([lower, value, upper]))
    if abs(bend) > 0.95 * slope:
        raise ValueError(
            f"On the {'log-odds' if top == 1 else 'log'} scale, {value:g} is four times as near to "
            f"one end of ({lower:g}, {upper:g}) as to the other. Check the three numbers."
        )
    return Belief(kind, float(value), float(lower), float(upper), time and float(time))


def _shape(lower: Tensor, value: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    return (upper - lower) / (2 * _Z), (upper + lower - 2 * value) / (2 * np.hypot(1, _Z) - 2)
