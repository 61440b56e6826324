"""Accelerated failure time: covariates set the speed of a subject's clock."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import times_exp
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.hazards.family import Family
from bayessurv.priors.parameters import Parameter


@dataclass(frozen=True)
class Accelerated(Curve):
    base: Curve
    log_scale: Tensor
    origin: Tensor | None = None
    carried: Tensor | None = None  # the clock at the origin, in this row's own time

    def _clock(self, t: Tensor) -> Tensor:
        elapsed = t if self.carried is None else t - self.origin + self.carried
        return pt.exp(pt.log(elapsed) - self.log_scale)

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_hazard(self._clock(t)) - self.log_scale

    def log_density(self, t: Tensor) -> Tensor:
        return self.base.log_density(self._clock(t)) - self.log_scale

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.base.cumulative_hazard(self._clock(t))

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_cumulative_hazard(self._clock(t))

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        return self._stretched(self.base.time_at(cumulative_hazard))

    def mean(self) -> Tensor | None:
        return self._stretched(self.base.mean())

    def _stretched(self, t: Tensor | None) -> Tensor | None:
        return None if t is None or self.carried is not None else times_exp(t, self.log_scale)


@dataclass(frozen=True)
class AcceleratedTime(Hazard):
    """H(t) = H0(u), where the clock u is the integral of exp(-x(s) b) up to t."""

    family: Family

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        base = predictor.family_curve(self.family, values, rows)
        log_scale = predictor.linear_predictor(values, rows, shift)
        if rows.history is None:
            return Accelerated(base, log_scale)
        # A shift is the same all along a subject's path, so it cancels from this ratio.
        speeds = pt.exp(-predictor.linear_predictor(values, rows.history.earlier))
        carried = rows.history.accumulate(speeds * rows.history.duration[:, None])
        carried *= pt.exp(predictor.linear_predictor(values, rows))
        return Accelerated(base, log_scale, rows.history.origin[:, None], carried)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        # Under heavy censoring the crude mean time is a rough guide, hence the wider prior.
        intercept = predictor.intercepts(sample, -np.log(sample.scales.rate), 2 * predictor.WEAK)
        return *predictor.slopes(sample), intercept, *predictor.ancillaries(self.family, sample)

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        effects = {"time ratio": np.exp(values["beta"])}
        if (power := predictor.common_power(self.family, values)) is not None:
            effects["hazard ratio"] = np.exp(-power * values["beta"])
        return effects

    def check(self, sample: Sample) -> None:
        self.family.check(sample)

    @property
    def remembers_history(self) -> bool:
        return True

    def hazard_power(self, values: Values, rows: Covariates) -> Tensor | None:
        varies = self.family.ancillaries and not (rows.stratum is None and rows.shape_x is None)
        if self.family.power is None or varies:
            return None
        return -self.family.power(*(values[a.name][0] for a in self.family.ancillaries))

    def residual_variance(self, values: Values) -> np.ndarray | None:
        power = predictor.common_power(self.family, values)
        return None if power is None else np.pi**2 / 6 / power**2
