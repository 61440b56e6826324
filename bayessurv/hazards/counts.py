"""Counts of events: Poisson or negative binomial, and with a model for the zeros if wanted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import LOG_EPSILON, log_event_probability
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard, Level, SlopeEffect
from bayessurv.hazards.frailty import gamma_integral
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.scopes import own_values, scoped_name

ZERO = "zero"
_MOST_MEAN = 1e18  # that NumPy can draw from


@dataclass(frozen=True)
class CountCurve(Curve):
    """The hazard is the rate of a process whose events are counted over one unit of time."""

    log_rate: Tensor
    shape: Tensor | None
    zeros: str | None
    log_odds: Tensor | None  # of the zero part

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.log_rate

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return pt.exp(self.log_rate) * t

    def log_positive(self, y: Tensor) -> Tensor:
        """The log probability of each count, which is above zero."""
        if self.shape is None:
            own = y * self.log_rate - pt.exp(self.log_rate)
        else:
            # Counts repeat, so the costly gamma functions are found once for each value.
            distinct, which = pt.unique(y[:, 0], return_inverse=True)
            own = gamma_integral(distinct[:, None], 0.0, self.shape**-0.5)[which]
            own += y * self.log_rate - (self.shape + y) * self._thinning
        return own - pt.gammaln(y + 1) + self._log_factor

    def log_zero(self) -> Tensor:
        if self.log_odds is None:
            return -self._exponent
        if self.zeros == "hurdle":
            return -pt.softplus(-self.log_odds)
        return pt.softplus(-self._exponent - self.log_odds) - pt.softplus(-self.log_odds)

    def probability(self) -> Tensor:
        return -pt.expm1(self.log_zero())

    def mean(self) -> Tensor:
        return pt.exp(self.log_rate + self._log_factor)

    def rate(self) -> Tensor:
        return pt.exp(self.log_rate)

    def dispersion(self) -> Tensor:
        return pt.zeros_like(self.log_rate) + (0 if self.shape is None else 1 / self.shape)

    @property
    def _thinning(self) -> Tensor:
        return pt.softplus(self.log_rate - pt.log(self.shape))

    @property
    def _exponent(self) -> Tensor:
        """Minus the log of the plain distribution's chance of a zero."""
        return pt.exp(self.log_rate) if self.shape is None else self.shape * self._thinning

    @property
    def _log_factor(self) -> Tensor:
        """Of what the zero part multiplies the chance of each positive count by."""
        if self.log_odds is None:
            return 0.0
        if self.zeros == "inflated":
            return -pt.softplus(self.log_odds)
        log_exponent = self.log_rate
        if self.shape is not None:
            is_tiny = self.log_rate - pt.log(self.shape) < LOG_EPSILON
            moderate = pt.log(pt.switch(is_tiny, 1.0, self._exponent))
            log_exponent = pt.switch(is_tiny, self.log_rate, moderate)
        return -pt.softplus(self.log_odds) - log_event_probability(log_exponent)


@dataclass(frozen=True)
class Counts(Hazard):
    is_overdispersed: bool
    zeros: str | None

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> CountCurve:
        shape = values["shape"][0][None] if self.is_overdispersed else None
        log_odds = self.zeros and predictor.linear_predictor(
            own_values(values, ZERO), rows.parts[ZERO]
        )
        return CountCurve(
            predictor.linear_predictor(values, rows, shift), shape, self.zeros, log_odds
        )

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        mean = sample.scales.events / sample.weights.sum()
        found = [
            *predictor.slopes(sample),
            predictor.intercepts(sample, np.log(mean), predictor.WEAK),
        ]
        if self.is_overdispersed:
            found.append(Parameter.normal("shape", ("shape",), 1.0, 2.0, positive=True))
        if self.zeros:
            part = sample.part(ZERO)
            zero = *predictor.slopes(part), predictor.intercepts(part, 0.0, predictor.WEAK)
            found += [parameter.within(ZERO) for parameter in zero]
        return tuple(found)

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return {"rate ratio": np.exp(values["beta"])}

    def slope_effects(self, values: Values) -> Iterator[SlopeEffect]:
        yield from super().slope_effects(values)
        if (name := scoped_name("beta", ZERO)) in values:
            yield name, "odds ratio", np.exp(values[name])

    def check(self, sample: Sample) -> None:
        return

    def level(self, sample: Sample, scope: str) -> Level | None:
        return (None, sample.part(ZERO)) if scope == ZERO else None

    def draw(self, formula: Callable[[str], np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Whether there is any event; if so, when the first comes, and how many follow it."""
        rate, variance = formula("rate").clip(1e-300, _MOST_MEAN), formula("dispersion").clip(1e-12)
        reach = -np.expm1(-np.log1p(variance * rate) / variance) * rng.random(rate.shape)
        spent = np.minimum(np.expm1(-variance * np.log1p(-reach)) / variance, rate)
        frailty = rng.gamma(1 / variance + 1, variance / (1 + variance * spent))
        later = rng.poisson(np.minimum(frailty * (rate - spent), _MOST_MEAN))
        return (rng.random(rate.shape) < formula("probability")) * (1.0 + later)

    @property
    def predictions(self) -> tuple[str, ...]:
        return "expected_count", "probability", "simulate"

    @property
    def is_proportional(self) -> bool:
        return not (self.is_overdispersed or self.zeros)

    def residual_variance(self, values: Values) -> None:
        return None
