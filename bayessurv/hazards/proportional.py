"""Proportional hazards: covariates multiply a baseline hazard."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import times_exp
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.hazards.family import Family, FamilyCurve
from bayessurv.priors.parameters import Parameter


@dataclass(frozen=True)
class Multiplied(Curve):
    base: Curve
    log_ratio: Tensor

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_hazard(t) + self.log_ratio

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return times_exp(self.base.cumulative_hazard(t), self.log_ratio)

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_cumulative_hazard(t) + self.log_ratio

    def log_increment(self, lower: Tensor, upper: Tensor) -> Tensor:
        return self.base.log_increment(lower, upper) + self.log_ratio

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        return self.base.time_at(pt.exp(pt.log(cumulative_hazard) - self.log_ratio))


@dataclass(frozen=True)
class _Continued(Curve):
    base: Curve
    jump: Tensor  # what the earlier rows added to H, less what this row's covariates would have

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_hazard(t)

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.base.cumulative_hazard(t) + self.jump

    def log_increment(self, lower: Tensor, upper: Tensor) -> Tensor:
        return self.base.log_increment(lower, upper)


def along_path(hazard: Hazard, values: Values, rows: Covariates, shift: Tensor | None) -> Curve:
    """The curve whose cumulative hazard is that of the subject's whole past."""
    history = rows.history
    if history is None or hazard.remembers_history:
        return hazard.curve(values, rows, shift)
    earlier, own = hazard.curve(values, history.earlier), hazard.curve(values, rows)
    stop, start = history.stop[:, None], (history.stop - history.duration)[:, None]
    past = history.accumulate(earlier.cumulative_hazard(stop) - earlier.cumulative_hazard(start))
    whole = _Continued(own, past - own.cumulative_hazard(history.origin[:, None]))
    return whole if shift is None else Multiplied(whole, shift)


def with_levels(
    baseline: Callable[[Tensor], Curve],
    levels: Tensor,
    per_stratum: Tensor,
    rows: Covariates,
    log_ratio: Tensor,
) -> Curve:
    """A baseline that is linear in exp(levels), times the hazard ratio.

    Levels are for covariates of zero, which may lie so far from the data that exp(levels) and the
    ratio would each overflow. Moving a stratum's highest level into the ratio keeps both in range.
    """
    fixed = disconnected_grad(levels)
    if rows.stratum is None:
        top = fixed.max(axis=0)
        return Multiplied(baseline(levels - top), log_ratio + top)
    tops = fixed.reshape((-1, per_stratum, levels.shape[1])).max(axis=1)
    own = tops[pt.arange(levels.shape[0]) // per_stratum]
    return Multiplied(baseline(levels - own), log_ratio + tops[rows.stratum])


class ProportionalHazard(Hazard):
    """h(t) = h0(t) exp(x b)."""

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return {"hazard ratio": np.exp(values["beta"])}

    def check(self, sample: Sample) -> None:
        return

    @property
    def is_proportional(self) -> bool:
        return True


@dataclass(frozen=True)
class LogHazardAt:
    family: Family
    time: Tensor

    def __call__(self, values: Values) -> Tensor:
        shapes = tuple(values[ancillary.name] for ancillary in self.family.ancillaries)
        return FamilyCurve(self.family, shapes).log_hazard(pt.as_tensor(self.time))


@dataclass(frozen=True)
class ParametricBaseline(ProportionalHazard):
    family: Family

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        base = predictor.family_curve(self.family, values, rows)
        return Multiplied(base, predictor.linear_predictor(values, rows, shift))

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        # The intercept's meaning depends on the unit of time, so its prior is for a typical time.
        time, has_shape = sample.scales.event_time, bool(self.family.ancillaries)
        intercept = predictor.intercepts(
            sample,
            np.log(sample.scales.rate),
            predictor.WEAK,
            anchors=(LogHazardAt(self.family, time),) if has_shape else (),
            note=f"for the log hazard at time {time:.4g}, " * has_shape + predictor.AT_CENTRE,
        )
        return *predictor.slopes(sample), *predictor.ancillaries(self.family, sample), intercept

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        effects = super().effects(values)
        if (power := predictor.common_power(self.family, values)) is not None:
            effects["time ratio"] = np.exp(-values["beta"] / power)
        return effects

    def check(self, sample: Sample) -> None:
        self.family.check(sample)
