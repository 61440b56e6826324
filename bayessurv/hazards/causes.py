"""Competing risks: a hazard for each cause, with its parameters in that cause's scope."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard, Level, SlopeEffect
from bayessurv.hazards.proportional import ProportionalHazard
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.plans import Anchor
from bayessurv.priors.scopes import Scoped, own_values, scoped_name, visible_values


def cause_sample(sample: Sample, cause: int, label: str) -> Sample:
    """The cause's own covariates, with the events of other causes as censored."""
    own = sample.encoder.parts.get(label, sample.encoder)
    return replace(
        sample,
        encoder=replace(own, strata=sample.encoder.strata, groups=sample.encoder.groups),
        covariates=_rows_for(sample.covariates, label),
        outcome=sample.outcome.only(sample.outcome.mark == cause),
    )


def require_events(sample: Sample, labels: tuple[str, ...]) -> None:
    for cause, label in enumerate(labels):
        if not sample.weights @ (sample.outcome.mark == cause):
            raise DataError(
                f"The cause {label} has no events among the rows that count. Check the weights "
                "and the missing values, or recode its rows."
            )


def _rows_for(rows: Covariates, label: str) -> Covariates:
    if label not in rows.parts:
        return rows
    return replace(
        rows.parts[label], stratum=rows.stratum, groups=rows.groups, position=rows.position
    )


@dataclass(frozen=True)
class Negated:
    anchor: Anchor

    def __call__(self, values: Values) -> Tensor:
        return -self.anchor(values)


@dataclass(frozen=True)
class CompetingHazards(ProportionalHazard):
    """h_k(t) = h0_k(t) exp(x b_k + v_k). Its curve is that of one `cause`."""

    hazards: tuple[Hazard, ...]
    labels: tuple[str, ...]
    is_common: bool  # whether the causes' baselines are multiples of one
    cause: int | None = None

    @property
    def causes(self) -> tuple[str, ...]:
        return self.labels

    def of_cause(self, cause: int | None) -> "CompetingHazards":
        return replace(self, cause=cause)

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        assert self.cause is not None
        label, count = self.causes[self.cause], len(self.causes)
        groups = tuple(group.of_cause(self.cause, count) for group in rows.groups)
        own = replace(_rows_for(rows, label), groups=groups)
        return self.hazards[self.cause].curve(visible_values(values, label), own, shift)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        samples = [cause_sample(sample, *pair) for pair in enumerate(self.causes)]
        apart = [hazard.parameters(own) for hazard, own in zip(self.hazards, samples, strict=True)]
        found: list[Parameter] = []
        for cause, (label, parameters) in enumerate(zip(self.causes, apart, strict=True)):
            for parameter in parameters:
                own = "beta", "Intercept", *samples[cause].covariates.smooths
                if not self.is_common or parameter.name in own:
                    found.append(parameter.within(label))
                elif cause == 0:
                    anchors = tuple(Scoped(anchor, label) for anchor in parameter.anchors)
                    found.append(replace(parameter, anchors=anchors))
                elif parameter.name == "baseline":
                    found.append(self._relative_level(samples[cause], samples[0], label))
        return tuple(found)

    def slope_effects(self, values: Values) -> Iterator[SlopeEffect]:
        for hazard, label in zip(self.hazards, self.causes, strict=True):
            for name, kind, draws in hazard.slope_effects(own_values(values, label)):
                yield scoped_name(name, label), kind, draws

    def check(self, sample: Sample) -> None:
        self.hazards[0].check(sample)

    def level(self, sample: Sample, scope: str) -> Level | None:
        if self.is_common or scope not in self.causes:
            return None
        cause = self.causes.index(scope)
        return self.hazards[cause], cause_sample(sample, cause, scope)

    def describe(self) -> Iterator[str]:
        if self.is_common:
            return self.hazards[0].describe()
        pairs = zip(self.causes, self.hazards, strict=True)
        return (f"Cause {label}. {line}" for label, hazard in pairs for line in hazard.describe())

    @property
    def ties(self) -> str | None:
        return self.hazards[0].ties

    @property
    def predictions(self) -> tuple[str, ...]:
        return self.hazards[0].predictions

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(scoped_name("extra", label) for label in self.causes)

    @property
    def breaks(self) -> np.ndarray:
        hazards = self.hazards if self.cause is None else [self.hazards[self.cause]]
        return np.unique(np.concatenate([hazard.breaks for hazard in hazards]))

    @property
    def is_stepwise(self) -> bool:
        return self.hazards[0].is_stepwise

    def _relative_level(self, sample: Sample, first: Sample, label: str) -> Parameter:
        """The log of a cause's baseline over the first cause's."""
        own, other = (
            predictor.intercepts(s, np.log(s.scales.rate), predictor.WEAK) for s in (sample, first)
        )
        level = replace(own, location=own.location - other.location).within(label)
        anchors = (Scoped(Negated(anchor), self.causes[0]) for anchor in other.anchors)
        return replace(level, anchors=(*level.anchors, *anchors))
