"""Selection: a probit decides whose duration is seen, and a Gaussian copula ties the two.

A subject selects in if a + u > 0. The error u has correlation rho with the duration's normal score.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy.stats import truncnorm

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.outcome import Outcome
from bayessurv.data.sample import Sample
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.bivariate import log_conditional_cdf, normal_score
from bayessurv.graphs.functions import log_normal_cdf, log_of_small
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.priors import Distribution
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.scopes import own_values

SELECTION = "selection"
_PROBIT_SCALE = 1.5  # about the weak default for log odds, on the probit's scale
_RHO_SCALE = 0.5
# Skew in the durations can pass for selection, which can give rho a peak on either side.
_RESTARTS = (-0.9, -0.995), (0.9, 0.995)


def probit_index(values: Values, rows: Covariates) -> Tensor:
    return predictor.linear_predictor(own_values(values, SELECTION), rows.parts[SELECTION])


@dataclass(frozen=True)
class GivenSelection(Curve):
    """S(t) = Phi2(a, -e(t); rho) / Phi(a), where e(t) is the normal score of t among everyone."""

    everyone: Curve
    index: Tensor
    rho: Tensor

    def log_joint_density(self, t: Tensor) -> Tensor:
        """Of selection and an event at t."""
        rest = pt.sqrt((1 - self.rho) * (1 + self.rho))
        selects = log_normal_cdf((self.index + self.rho * self._score(t)) / rest)
        return self.everyone.log_density(t) + selects

    def log_density(self, t: Tensor) -> Tensor:
        return self.log_joint_density(t) - log_normal_cdf(self.index)

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.log_density(t) + self.cumulative_hazard(t)

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return -log_conditional_cdf(self.index, -self._score(t), self.rho)

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        log_cdf = log_conditional_cdf(self.index, self._score(t), -self.rho)
        return log_of_small(self.cumulative_hazard(t), log_cdf)

    def _score(self, t: Tensor) -> Tensor:
        curve = self.everyone
        return normal_score(curve.cumulative_hazard(t), curve.log_cumulative_hazard(t))


@dataclass(frozen=True)
class SelectionHazard(Hazard):
    """Its curves are those of the selected."""

    duration: Hazard

    @property
    def population(self) -> Hazard:
        return self.duration

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        everyone = self.duration.curve(values, rows, shift)
        return GivenSelection(everyone, probit_index(values, rows), values["rho"][0][None])

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        part = _by_head(sample.part(SELECTION))
        probit = (
            *predictor.slopes(part, _PROBIT_SCALE),
            predictor.intercepts(part, 0, _PROBIT_SCALE),
        )
        prior = {"mu": 0.0, "sigma": _RHO_SCALE, "lower": -1.0, "upper": 1.0}
        rho = Parameter.normal("rho", ("rho",), 0.0, 1.0, bounds=((-1, 1),), restarts=_RESTARTS)
        return (
            *self.duration.parameters(sample),
            *(parameter.within(SELECTION) for parameter in probit),
            rho.with_priors({"rho": Distribution("TruncatedNormal", prior)}),
        )

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return self.duration.effects(values)

    def check(self, sample: Sample) -> None:
        refuse(
            (sample.outcome.upper == 0) & (sample.weights > 0),
            sample.frame.index,
            "The likelihood under selection is undefined for an event at time zero, as",
            "If such an event came before some first time c, give it as Interval(0, c).",
        )
        self.duration.check(sample)
        self.check_paths(sample.covariates, sample.subjects, sample.frame.index)

    def check_paths(self, rows: Covariates, subjects: Subjects, index: pd.Index) -> None:
        refuse(
            rows.parts[SELECTION].changes(subjects),
            index,
            "Selection is settled at the start, but a covariate of selection= changes within a "
            "subject",
            "Give selection= the covariate's first value, in a column of its own.",
        )

    def cautions(self, values: Values, sample: Sample) -> Iterator[str]:
        encoder = sample.encoder
        if set(encoder.parts[SELECTION].columns) <= set(replace(encoder, parts={}).all_columns):
            yield (
                "The selection formula has no covariate that the duration formula lacks, so rho "
                "and the correction rest on the shape of the family alone. Add a covariate that "
                "bears on selection but not on the duration."
            )
        before = truncnorm.std(-1 / _RHO_SCALE, 1 / _RHO_SCALE, scale=_RHO_SCALE)
        if (after := values["rho"].std()) ** 2 > before**2 / 2:  # the prior says more than the data
            yield (
                f"The posterior of rho has hardly moved from its prior: the sd is {after:.2f}, and "
                f"the default prior's is {before:.2f}. The data say little about how much "
                "selection matters, so try other priors for rho."
            )

    def describe(self) -> Iterator[str]:
        return self.duration.describe()

    @property
    def remembers_history(self) -> bool:
        return True

    def residual_variance(self, values: Values) -> np.ndarray | float | None:
        return self.duration.residual_variance(values)


def _by_head(sample: Sample) -> Sample:
    """With scales in which each subject counts once, whether selected or not."""
    once = (sample.subjects.previous < 0).astype(float)
    return replace(sample, outcome=Outcome(np.zeros_like(once), once, np.where(once, 1, np.inf)))
