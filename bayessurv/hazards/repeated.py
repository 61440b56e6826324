"""Repeated events: a proportional hazard whose baseline may depend on the event's number."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayessurv.data.columns import Grouping
from bayessurv.data.covariates import Covariates
from bayessurv.data.expressions import Expression
from bayessurv.data.sample import ONE_EVENT, Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards.curve import Curve, Hazard, Level, numbered_stratum
from bayessurv.hazards.proportional import ProportionalHazard
from bayessurv.priors.parameters import Parameter


def by_episode(sample: Sample, baselines: int) -> Sample:
    """Each wait for an event as a subject, with the event's number among the strata."""
    episodes = sample.layout.form.episodes(sample.outcome, sample.subjects)
    rows, encoder = episodes.rows, sample.encoder
    covariates = sample.covariates.take(rows)
    if baselines > 1:
        numbered = replace(covariates, number=episodes.number)
        covariates = replace(covariates, stratum=numbered_stratum(numbered, baselines))
        encoder = replace(encoder, strata=_numbered(encoder.strata, baselines))
    return replace(
        sample,
        frame=sample.frame.iloc[rows],
        layout=replace(sample.layout, form=ONE_EVENT),
        encoder=encoder,
        covariates=covariates,
        outcome=episodes.outcome,
        weights=sample.weights[rows],
        subjects=episodes.subjects,
    )


def _numbered(strata: Grouping | None, baselines: int) -> Grouping:
    expressions, levels = (strata.expressions, strata.levels) if strata else ((), [()])
    product = [(*level, number + 1) for level in levels for number in range(baselines)]
    expressions = *expressions, Expression.of_column("event")
    return Grouping(expressions, pd.MultiIndex.from_tuples(product))


@dataclass(frozen=True)
class RepeatedEvents(ProportionalHazard):
    """The curve is that of each row's numbered event: by default, the first."""

    inner: Hazard
    count: int  # of baselines. The last one serves all later events too

    @property
    def baselines(self) -> int:
        return self.count

    @property
    def ties(self) -> str | None:
        return self.inner.ties

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        if self.baselines > 1:
            rows = replace(rows, stratum=self.stratum(rows, pt))
        return self.inner.curve(values, rows, shift)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        return self.inner.parameters(by_episode(sample, self.baselines))

    def check(self, sample: Sample) -> None:
        episodes = by_episode(sample, self.baselines)
        episodes.check_terms()
        self.inner.check(episodes)

    def level(self, sample: Sample, scope: str) -> Level:
        # By episode, a subject would count in the average once for each of its events.
        return self.inner, by_episode(sample, self.baselines) if self.baselines > 1 else sample

    def describe(self) -> Iterator[str]:
        yield from self.inner.describe()
        if self.baselines > 1:
            yield f"A baseline for each event up to number {self.baselines}, and that one after it"

    @property
    def predictions(self) -> tuple[str, ...]:
        # A cohort's count of first events would be mistaken for its count of all events.
        return "expected_count", *(name for name in self.inner.predictions if name != "events")

    def shares_baseline(self, values: Values, rows: Covariates) -> bool:
        is_one_number = rows.number is None or np.ptp(rows.number) == 0
        return is_one_number and self.inner.shares_baseline(values, rows)

    @property
    def breaks(self) -> np.ndarray:
        return self.inner.breaks

    @property
    def is_stepwise(self) -> bool:
        return self.inner.is_stepwise
