"""The logit of a rare event, as seen in a sample that holds too many of the events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from scipy.special import logit

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard, Level
from bayessurv.hazards.discrete import WithinPeriod
from bayessurv.hazards.links import LINKS
from bayessurv.priors.parameters import Parameter

PREVALENCE = "prevalence"
# Strong effects put the average row far below the overall log odds.
_LEVEL_SCALE = 2 * predictor.WEAK
_LEAST_CLUSTER = 20  # rows on average. With three, slopes come out a fifth too large


def require_large_clusters(sample: Sample, enrichment: float) -> None:
    """Sampling that multiplies the odds by `enrichment` favours the clusters at high risk.

    The likelihood takes no account of that, which is harmless if each cluster shows its own effect.
    """
    if 0.5 <= enrichment <= 2:
        return
    for clusters in sample.encoder.groups:
        if (size := sample.weights.sum() / len(clusters)) < _LEAST_CLUSTER:
            raise DataError(
                f"The clusters of {clusters.grouping.name!r} average {size:.3g} rows. In rows that "
                f"were sampled on the outcome, a group term biases the slopes below "
                f"{_LEAST_CLUSTER}. Use larger clusters, leave the term out, or fit all the rows."
            )


@dataclass(frozen=True)
class Enrichment:
    """What sampling on the outcome adds to every log odds."""

    share: Tensor  # of the events in the sample
    prevalence: Tensor | None  # None if it is a parameter

    def in_population(self, values: Values) -> Tensor:
        return values[PREVALENCE][0][None] if self.prevalence is None else self.prevalence

    def __call__(self, values: Values) -> Tensor:
        prevalence = self.in_population(values)
        return pt.log(self.share / (1 - self.share) * (1 - prevalence) / prevalence)


class Chance(WithinPeriod):
    def probability(self) -> Tensor:
        return pt.sigmoid(self.arguments[0])

    def log_probability(self, y: Tensor) -> Tensor:
        return -pt.softplus((1 - 2 * y) * self.arguments[0])


@dataclass(frozen=True)
class Logit(Hazard):
    """The parameters are the population's, and the curves the sample's."""

    enrichment: Enrichment | None

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        log_odds = predictor.linear_predictor(values, rows, shift)
        added = self.enrichment(values) if self.enrichment else None
        return Chance(LINKS["logit"], (log_odds if added is None else log_odds + added,))

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        location, enrichment = logit(sample.scales.events / sample.weights.sum()), self.enrichment
        if enrichment is None or enrichment.prevalence is not None:
            location = logit(enrichment.prevalence) if enrichment else location
            return *predictor.slopes(sample), predictor.intercepts(sample, location, _LEVEL_SCALE)
        # The data know the sample's intercept, so the prior is on that, whatever the prevalence.
        note = f"in the sample, {predictor.AT_CENTRE}"
        return (
            *predictor.slopes(sample),
            Parameter.normal(PREVALENCE, (PREVALENCE,), 0.5, 1e3, bounds=((0, 1),)),
            predictor.intercepts(sample, location, _LEVEL_SCALE, anchors=(enrichment,), note=note),
        )

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return {"odds ratio": np.exp(values["beta"])}

    def check(self, sample: Sample) -> None:
        return

    def level(self, sample: Sample, scope: str) -> Level | None:
        # The average row of an enriched sample is nobody's idea of typical.
        return None if self.enrichment else (None, sample)

    def event_shares(self, values: Values) -> tuple[float, np.ndarray] | None:
        if self.enrichment is None:
            return None
        return self.enrichment.share, np.ravel(self.enrichment.in_population(values))

    def draw(self, formula: Callable[[str], np.ndarray], rng: np.random.Generator) -> np.ndarray:
        chance = formula("probability")
        return 1.0 * (rng.random(chance.shape) < chance)

    def describe(self) -> Iterator[str]:
        if self.enrichment:
            share, known = self.enrichment.share, self.enrichment.prevalence
            population = "an uncertain share" if known is None else f"{known:.4g}"
            yield f"Events are {share:.4g} of the sample, and {population} of the population"

    @property
    def population(self) -> Hazard:
        return replace(self, enrichment=None) if self.enrichment else self

    @property
    def predictions(self) -> tuple[str, ...]:
        return "probability", "simulate"

    def residual_variance(self, values: Values) -> float:
        return np.pi**2 / 3
