"""Cure models: some subjects never have the event, and the others follow a latency distribution."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.graphs.functions import log_event_probability, log_of_small
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import TIME_PREDICTIONS, Curve, Hazard, Level, SlopeEffect
from bayessurv.hazards.proportional import along_path
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.scopes import own_values, scoped_name

CURE = "cure"
_EXHAUSTED = 800.0  # a cumulative hazard that leaves nobody, and a finite gradient
_LARGEST_EXPONENT = 300.0  # whose square is still finite
_LOG_ODDS_SCALE = 1.6  # about even over the cure fraction
_MOST_LATE = 0.1  # the share of the uncured who may outlast the follow-up
_PLATEAU_START = 0.75  # as a share of the follow-up
_MOST_ON_PLATEAU = 0.07  # the share of the uncured who may outlast that start
_SEVERAL = 5


@dataclass(frozen=True)
class _WithCure(Curve):
    uncured: Curve
    log_odds: Tensor  # of being cured
    end: Tensor | None  # by when all of the uncured have had the event

    def cure_probability(self) -> Tensor:
        return pt.sigmoid(self.log_odds)

    def mean(self) -> Tensor:
        return pt.full_like(self.log_odds, np.inf)

    def _until_end(self, t: Tensor, value: Tensor, afterwards: float) -> Tensor:
        return value if self.end is None else pt.switch(t > self.end, afterwards, value)

    def _latent(self, t: Tensor) -> Tensor:
        return self._until_end(t, self.uncured.cumulative_hazard(t), _EXHAUSTED)

    def _log_latent_density(self, t: Tensor) -> Tensor:
        return self._until_end(t, self.uncured.log_density(t), -np.inf)

    def _log_share_before(self, t: Tensor) -> Tensor:
        return self._until_end(t, log_event_probability(self.uncured.log_cumulative_hazard(t)), 0.0)

    def _log_share_between(self, lower: Tensor, upper: Tensor) -> Tensor:
        within = log_event_probability(self.uncured.log_increment(lower, upper))
        return self._until_end(upper, within, 0.0) - self._latent(lower)

    def _time_of_share(self, share: Tensor) -> Tensor | None:
        time = self.uncured.time_at(-pt.log1p(-share))
        return None if time is None else pt.switch(share < 1, time, np.inf)


class _Mixture(_WithCure):
    """S = p + (1 - p) S_u."""

    def log_density(self, t: Tensor) -> Tensor:
        return self._log_latent_density(t) - pt.softplus(self.log_odds)

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.log_density(t) + self.cumulative_hazard(t)

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        latent = self._latent(t)
        log_left = self._log_left(latent)
        # The ratio keeps a small H exact, but it overflows where hardly anyone is left.
        is_moderate = log_left > -_LARGEST_EXPONENT
        ratio = -pt.expm1(-latent) * pt.exp(-pt.switch(is_moderate, log_left, 0.0))
        return pt.switch(is_moderate, pt.log1p(ratio), pt.softplus(self.log_odds) - log_left)

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return self._log_gain(self._log_share_before(t), t)

    def log_increment(self, lower: Tensor, upper: Tensor) -> Tensor:
        return self._log_gain(self._log_share_between(lower, upper), upper)

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        return self._time_of_share(-pt.expm1(-cumulative_hazard) / pt.sigmoid(-self.log_odds))

    def _log_gain(self, log_share: Tensor, t: Tensor) -> Tensor:
        """The log of the rise in H while this share of the uncured had the event, up to t."""
        log_ratio = log_share - self._log_left(self._latent(t))
        return log_of_small(pt.softplus(log_ratio), log_ratio)

    def _log_left(self, latent: Tensor) -> Tensor:
        """log(odds of cure + S_u)."""
        return self.log_odds + pt.softplus(-latent - self.log_odds)


class _Promotion(_WithCure):
    """S = p^(1 - S_u)."""

    @property
    def _total(self) -> Tensor:
        return pt.softplus(-self.log_odds)

    @property
    def _log_total(self) -> Tensor:
        return log_of_small(self._total, -self.log_odds)

    def log_hazard(self, t: Tensor) -> Tensor:
        return self._log_latent_density(t) + self._log_total

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return -self._total * pt.expm1(-self._latent(t))

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return self._log_share_before(t) + self._log_total

    def log_increment(self, lower: Tensor, upper: Tensor) -> Tensor:
        return self._log_share_between(lower, upper) + self._log_total

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        return self._time_of_share(cumulative_hazard / self._total)


KINDS = {"mixture": _Mixture, "promotion": _Promotion}


def until_last_event(sample: Sample) -> Sample:
    """Follow-up as the latency sees it: time after the last event says only who is cured."""
    outcome = sample.outcome
    last = outcome.upper[outcome.is_event & (sample.weights > 0)].max()
    entry, lower = np.minimum(outcome.entry, last), np.minimum(outcome.lower, last)
    return replace(sample, outcome=replace(outcome, entry=entry, lower=lower))


def _well_followed(sample: Sample) -> float:
    """The last time that several subjects reach, since one long follow-up makes no plateau."""
    last = sample.subjects.last
    order = last[np.argsort(-sample.outcome.exit[last])]
    reached = np.searchsorted(sample.weights[order].cumsum(), _SEVERAL)
    return sample.outcome.exit[order[min(reached, len(order) - 1)]]


def _uncured_survival(latency: Hazard, values: Values, rows: Covariates, t: Tensor) -> Tensor:
    return pt.exp(-latency.curve(values, rows).cumulative_hazard(t))


@dataclass(frozen=True)
class CureHazard(Hazard):
    """With `end`, none of the uncured outlast it, which identifies a flexible latency."""

    latency: Hazard
    kind: str
    end: float | None

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        uncured = along_path(self.latency, values, rows, shift)
        log_odds = predictor.linear_predictor(own_values(values, CURE), rows.parts[CURE])
        return KINDS[self.kind](uncured, log_odds, self.end)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        part = sample.part(CURE)
        incidence = *predictor.slopes(part), predictor.intercepts(part, 0.0, _LOG_ODDS_SCALE)
        latency = self.latency.parameters(until_last_event(sample))
        return *latency, *(parameter.within(CURE) for parameter in incidence)

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return self.latency.effects(values)

    def slope_effects(self, values: Values) -> Iterator[SlopeEffect]:
        yield from super().slope_effects(values)
        if (name := scoped_name("beta", CURE)) in values:
            yield name, "odds ratio", np.exp(values[name])

    def check(self, sample: Sample) -> None:
        self.latency.check(sample)
        self.check_paths(sample.covariates, sample.subjects, sample.frame.index)

    def level(self, sample: Sample, scope: str) -> Level | None:
        return (None, sample.part(CURE)) if scope == CURE else (self.latency, sample)

    @property
    def level_subject(self) -> str:
        return "an uncured subject"

    @property
    def latest_event(self) -> float | None:
        return self.end

    def check_paths(self, rows: Covariates, subjects: Subjects, index: pd.Index) -> None:
        refuse(
            rows.parts[CURE].changes(subjects),
            index,
            "Cure is settled at the start, but a covariate of cure= changes within a subject",
            "Give cure= the covariate's first value, in a column of its own.",
        )

    def cautions(self, values: Values, sample: Sample) -> Iterator[str]:
        if self.end is None:
            time, most = sample.follow_up, _MOST_LATE
        else:  # nobody is late at the end by assumption, so the curve must be level before it
            time, most = _PLATEAU_START * _well_followed(sample), _MOST_ON_PLATEAU
        if (late := self._late_share(values, sample, time)) > most:
            yield (
                f"Follow-up is too short to tell the cured from the late: about {late:.0%} of the "
                f"uncured are still event-free at {time:.4g}, and follow-up ends at "
                f"{sample.follow_up:.4g}. The cure fraction rests on the model's tail and on the "
                "priors. Survival within the follow-up does not."
            )

    def describe(self) -> Iterator[str]:
        yield from self.latency.describe()
        if self.end is not None:
            yield f"Whoever outlasts the last event, at {self.end:g}, is taken as cured"

    @property
    def predictions(self) -> tuple[str, ...]:
        return *TIME_PREDICTIONS, "cure_probability"

    @property
    def remembers_history(self) -> bool:
        return True

    @property
    def start(self) -> float:
        return self.latency.start

    def predictor_unit(self, sample: Sample) -> float:
        return self.latency.predictor_unit(sample)

    @property
    def breaks(self) -> np.ndarray:
        return np.union1d(self.latency.breaks, [] if self.end is None else [self.end])

    def _late_share(self, values: Values, sample: Sample, time: float) -> float:
        """The share of the uncured who are still event-free."""
        if self.end is not None and time > self.end:
            return 0.0
        first = sample.subjects.first[sample.weights[sample.subjects.first] > 0]
        rows = first[:: -(-len(first) // 200)]  # enough for an average
        covariates = replace(sample.covariates.take(rows), position=rows)
        t = np.full((1, 1), time)
        survival = Bound(_uncured_survival, self.latency)(values, covariates, t).mean(axis=1)
        return np.average(np.broadcast_to(survival, rows.shape), weights=sample.weights[rows])
