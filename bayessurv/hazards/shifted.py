"""Regression on time itself: covariates move the event earlier or later."""

from dataclasses import dataclass

import numpy as np

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.hazards.family import Family
from bayessurv.priors.parameters import Parameter

_REMEDY = 'Use a family of positive times, such as "loglogistic".'


@dataclass(frozen=True)
class _Shifted(Curve):
    base: Curve
    location: Tensor

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_hazard(t - self.location)

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.base.cumulative_hazard(t - self.location)

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_cumulative_hazard(t - self.location)

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        return self._moved(self.base.time_at(cumulative_hazard))

    def mean(self) -> Tensor | None:
        return self._moved(self.base.mean())

    def _moved(self, t: Tensor | None) -> Tensor | None:
        return None if t is None else t + self.location


@dataclass(frozen=True)
class ShiftedTime(Hazard):
    """T = x b + an error from the family."""

    family: Family

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        if rows.history is not None:
            raise DataError(f"The {self.family.name} family takes no covariate paths. {_REMEDY}")
        base = predictor.family_curve(self.family, values, rows)
        return _Shifted(base, predictor.linear_predictor(values, rows, shift))

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        scale = predictor.WEAK * sample.scales.exit_spread
        middle = np.average(sample.outcome.midpoint, weights=sample.weights)
        return (
            *predictor.slopes(sample, scale),
            predictor.intercepts(sample, float(middle), 4 * scale),
            *predictor.ancillaries(self.family, sample),
        )

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return {"time difference": values["beta"]}

    def check(self, sample: Sample) -> None:
        problem = (
            f"The {self.family.name} family has mass below zero, so it takes no entry times or "
            "covariate paths. Follow-up starts after zero"
        )
        late = (sample.outcome.entry > 0) | (sample.subjects.previous >= 0)
        refuse(late, sample.frame.index, problem, _REMEDY)

    @property
    def remembers_history(self) -> bool:
        return True

    @property
    def start(self) -> float:
        return -np.inf

    def predictor_unit(self, sample: Sample) -> float:
        return sample.scales.exit_spread
