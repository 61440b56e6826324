"""Discrete-time hazards, as a hazard that is constant within each period.

Surviving the share f of a period then has probability (1 - p)^f, under any link.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytensor.tensor as pt
from scipy.linalg import block_diag

from bayessurv.data.covariates import Covariates
from bayessurv.data.edges import edge_labels
from bayessurv.data.periods import Periods
from bayessurv.data.sample import Sample
from bayessurv.errors import listing
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import log, log_of_small, lookup
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Curve, Hazard
from bayessurv.hazards.duration import DURATIONS
from bayessurv.hazards.links import LINKS, Link
from bayessurv.hazards.piecewise import Steps, locate
from bayessurv.hazards.proportional import with_levels
from bayessurv.priors.parameters import Parameter


@dataclass(frozen=True)
class WithinPeriod(Curve):
    """Time is the share of one period."""

    link: Link
    arguments: tuple[Tensor, ...]

    def log_hazard(self, t: Tensor) -> Tensor:
        rate = self.link.rate(*self.arguments)
        if self.link.log_probability is None:
            return log(rate)
        return log_of_small(rate, self.link.log_probability(*self.arguments))

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.link.rate(*self.arguments) * t

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return self.log_hazard(t) + pt.log(t)


@dataclass(frozen=True)
class _AcrossPeriods(Curve):
    link: Link
    edges: Tensor
    levels: Tensor
    rows: Covariates
    predictor: Tensor
    ancillaries: tuple[Tensor, ...]

    def log_hazard(self, t: Tensor) -> Tensor:
        piece, _ = locate(self.edges[:-1], t, self.rows)
        widths = pt.diff(self.edges)
        arguments = lookup(self.levels, piece) + self.predictor, *self.ancillaries
        log_rate = WithinPeriod(self.link, arguments).log_hazard(t)
        return log_rate - pt.log(widths)[piece % widths.shape[0]]

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        widths = pt.diff(self.edges)
        levels = self.levels.reshape((-1, widths.shape[0], self.levels.shape[1])).mT
        levels = levels[0][None] if self.rows.stratum is None else levels[self.rows.stratum]
        arguments = levels + self.predictor[..., None], *(a[..., None] for a in self.ancillaries)
        caps = pt.set_subtensor(pt.ones_like(widths)[-1], np.inf)  # the last period goes on
        shares = pt.clip((t[..., None] - self.edges[:-1]) / widths, 0, caps)
        # A product over periods needs no array of times by periods by draws.
        if t.broadcastable[-1]:
            return (self.link.rate(*arguments) @ shares.mT)[..., 0]
        return (self.link.rate(*arguments) * shares).sum(axis=-1)


@dataclass(frozen=True)
class DiscreteTime(Hazard):
    """link(p) = the period's level + x b."""

    link: Link
    edges: Tensor
    basis: Tensor | None  # from the baseline's parameters to the levels, for all strata
    duration: str
    periods: Periods = field(compare=False)

    @classmethod
    def for_sample(
        cls, sample: Sample, periods: Periods, link: str, duration: str
    ) -> "DiscreteTime":
        basis = DURATIONS[duration].basis(sample, periods)
        if basis is not None and sample.encoder.strata:
            sample.require_baselines(basis.shape[1])
            basis = block_diag(*[basis] * len(sample.encoder.strata.levels))
        return cls(LINKS[link], periods.edges, basis, duration, periods)

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        levels = (
            values["baseline"] if self.basis is None else pt.dot(self.basis, values["baseline"])
        )
        ancillaries = tuple(values[ancillary.name][0] for ancillary in self.link.ancillaries)
        count = self.edges.shape[0] - 1
        if rows.period is not None:
            level = levels[
                rows.period if rows.stratum is None else rows.period + count * rows.stratum
            ]
            eta = predictor.linear_predictor(values, rows) + level
            return WithinPeriod(self.link, (eta if shift is None else eta + shift, *ancillaries))
        eta = predictor.linear_predictor(values, rows, shift)
        if not self.is_proportional:
            return _AcrossPeriods(self.link, self.edges, levels, rows, eta, ancillaries)
        log_widths = pt.log(pt.diff(self.edges))[pt.arange(levels.shape[0]) % count]
        steps = partial(Steps, self.edges, rows)
        return with_levels(steps, levels - log_widths[:, None], count, rows, eta)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        duration = DURATIONS[self.duration]
        level = float(self.link.inverse(-np.expm1(-sample.scales.rate)))
        basis = np.asarray(duration.basis(sample, self.periods))
        return (
            *predictor.slopes(sample),
            *duration.parameters(sample, self.periods, basis, level),
            *(
                Parameter.normal(a.name, (a.name,), *a.prior(sample.scales), positive=a.positive)
                for a in self.link.ancillaries
            ),
        )

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        if self.link.ratio is None:
            return {f"{self.link.name} difference": values["beta"]}
        return {self.link.ratio: np.exp(values["beta"])}

    def check(self, sample: Sample) -> None:
        return

    def describe(self) -> Iterator[str]:
        if self.periods.is_numbered:
            yield f"Periods: {self.edges[1]:g} to {self.edges[-1]:g}"
        else:
            cuts = listing(edge_labels(self.edges), 61)
            yield f"Cuts: {cuts}, closed on the {self.periods.closed}"

    def residual_variance(self, values: Values) -> float | None:
        return self.link.residual_variance

    @property
    def start(self) -> float:
        return float(self.edges[0])

    @property
    def is_proportional(self) -> bool:
        return self.link.ratio == "hazard ratio"

    @property
    def breaks(self) -> np.ndarray:
        return self.edges[1:-1]

    @property
    def is_stepwise(self) -> bool:
        return True
