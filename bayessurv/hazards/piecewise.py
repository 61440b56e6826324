"""The piecewise-exponential baseline, at one lookup per row however many intervals it has."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.covariates import Covariates
from bayessurv.data.edges import Cuts, edge_labels, interval_labels
from bayessurv.data.sample import Sample
from bayessurv.errors import listing
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import lookup
from bayessurv.hazards import cuts, predictor
from bayessurv.hazards.curve import Curve
from bayessurv.hazards.proportional import ProportionalHazard, with_levels
from bayessurv.priors.parameters import Parameter


def locate(starts: Tensor, t: Tensor, rows: Covariates) -> tuple[Tensor, Tensor]:
    """The piece (a, b] that holds t, counting on through the strata, and the time since a."""
    piece = pt.searchsorted(starts[1:], t)
    if rows.stratum is None:
        return piece, t - starts[piece]
    return piece + starts.shape[0] * rows.stratum[:, None], t - starts[piece]


@dataclass(frozen=True)
class Steps(Curve):
    edges: Tensor
    rows: Covariates
    levels: Tensor

    def log_hazard(self, t: Tensor) -> Tensor:
        return lookup(self.levels, locate(self.edges[:-1], t, self.rows)[0])

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        piece, within = locate(self.edges[:-1], t, self.rows)
        rates, widths = pt.exp(self.levels), pt.diff(self.edges)[:, None]
        if self.rows.stratum is None:
            totals = pt.cumsum(rates * widths, axis=0)
        else:
            by_stratum = rates.reshape((-1, widths.shape[0], rates.shape[1]))
            totals = pt.cumsum(by_stratum * widths, axis=1).reshape(rates.shape)
        pieces = pt.arange(rates.shape[0])
        before = totals[pieces - 1] * (pieces % widths.shape[0] > 0)[:, None]
        return lookup(before, piece) + lookup(rates, piece) * within


@dataclass(frozen=True)
class PiecewiseBaseline(ProportionalHazard):
    """A constant hazard on each interval (a, b]. The last one goes on for ever."""

    edges: Tensor

    @classmethod
    def for_sample(cls, sample: Sample, wanted: Cuts) -> "PiecewiseBaseline":
        # The bias from steps must shrink as the standard errors do.
        count = min(round(2 * sample.scales.events ** (1 / 3)), 30)
        return cls(cuts.choose_cuts(sample, wanted, cuts.graded_shares(count)))

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        log_ratio = predictor.linear_predictor(values, rows, shift)
        steps, count = partial(Steps, self.edges, rows), self.edges.shape[0] - 1
        return with_levels(steps, values["baseline"], count, rows, log_ratio)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        labels = tuple(f"baseline{label}" for label in interval_labels(self.edges, "right"))
        positions = cuts.event_positions(np.append(0.0, sample.scales.event_share(self.edges[1:])))
        levels = cuts.smooth_levels(sample, labels, positions, np.log(sample.scales.rate))
        return *predictor.slopes(sample), levels

    def describe(self) -> Iterator[str]:
        yield f"Cuts: {listing(edge_labels(self.edges), 61)}"

    @property
    def breaks(self) -> np.ndarray:
        return self.edges[1:-1]

    @property
    def is_stepwise(self) -> bool:
        return True
