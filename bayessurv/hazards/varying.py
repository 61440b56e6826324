"""Effects that change with time. Each is constant within the pieces of one fine grid."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from scipy.interpolate import BSpline

from bayessurv.data.covariates import Covariates
from bayessurv.data.edges import interval_labels
from bayessurv.data.expressions import storable
from bayessurv.data.sample import Sample
from bayessurv.data.smooths import Varying
from bayessurv.errors import DataError
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import lookup
from bayessurv.hazards import cuts, predictor
from bayessurv.hazards.curve import Curve, Hazard, Level
from bayessurv.priors import random_walk
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.plans import Smoothing

_DEGREE = 2


@dataclass(frozen=True)
class _Multiplying(Curve):
    """A proportional hazard, times exp(z b(t))."""

    base: Curve
    edges: Tensor
    z: Tensor
    slopes: tuple[Tensor, ...]  # by column: (piece, draw)
    before: Tensor  # by (kind of row, piece): the cumulative hazard until the piece starts
    kind: Tensor
    ratio: Tensor  # of each row's hazard to its kind's

    def log_hazard(self, t: Tensor) -> Tensor:
        return self.base.log_hazard(t) + _effect(self.z, self.slopes, _piece(self.edges, t))

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        piece = _piece(self.edges, t)
        # The first piece starts at zero, where a power of time has no gradient.
        spent = self.base.cumulative_hazard(self.edges[pt.maximum(piece, 1)]) * (piece > 0)
        within = (self.base.cumulative_hazard(t) - spent) * pt.exp(
            _effect(self.z, self.slopes, piece)
        )
        cell = piece + self.kind[:, None] * (self.edges.shape[0] - 1)
        return lookup(self.before, cell) * self.ratio + within


@dataclass(frozen=True)
class _ByPeriod(Curve):
    """A rate for each period, with axes (..., period, row, draw)."""

    edges: Tensor
    log_rates: Tensor

    def log_hazard(self, t: Tensor) -> Tensor:
        periods = pt.arange(self.log_rates.shape[-3])[:, None, None]
        is_own = pt.eq(_piece(self.edges, t)[..., None, :, :], periods)
        return pt.switch(is_own, self.log_rates, 0).sum(axis=-3)

    def cumulative_hazard(self, t: Tensor) -> Tensor:
        widths = pt.set_subtensor(pt.diff(self.edges)[-1], np.inf)[:, None, None]
        spent = pt.clip(t[..., None, :, :] - self.edges[:-1, None, None], 0, widths)
        return (pt.exp(self.log_rates) * spent).sum(axis=-3)


def _piece(edges: Tensor, t: Tensor) -> Tensor:
    return pt.searchsorted(edges[1:-1], t)


def _effect(z: Tensor, slopes: tuple[Tensor, ...], piece: Tensor) -> Tensor:
    return sum(z[:, k, None] * lookup(slope, piece) for k, slope in enumerate(slopes))


@dataclass(frozen=True)
class TimeVarying(Hazard):
    takes_tve: ClassVar[bool] = True

    inner: Hazard
    edges: Tensor
    names: tuple[str, ...]  # of each column's parameter
    bases: tuple[Tensor, ...]  # from that parameter to the slope in each piece
    times: Tensor = field(compare=False)  # that each piece stands for

    @classmethod
    def around(cls, inner: Hazard, sample: Sample) -> Hazard:
        """The hazard itself, unless the formula has a `tve` term."""
        if not (terms := sample.encoder.varying):
            return inner
        edges, times, shares = _grid(sample, terms)
        bases = [_basis(term, edges, times, shares, sample) for term in terms for _ in term.labels]
        names = (storable(label) for term in terms for label in term.labels)
        return cls(inner, edges, tuple(names), tuple(bases), times)

    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        slopes = tuple(
            pt.dot(b, values[name]) for name, b in zip(self.names, self.bases, strict=True)
        )
        pieces = pt.arange(self.edges.shape[0] - 1)[:, None, None]

        def shifted(piece: Tensor, shift: Tensor | None) -> Curve:
            effect = _effect(rows.varying, slopes, piece)
            return self.inner.curve(values, rows, effect if shift is None else effect + shift)

        if rows.period is not None:
            return shifted(rows.period[:, None], shift)
        if not self.is_proportional:
            each = shift[..., None, :, :] if shift is not None and shift.ndim > 2 else shift
            return _ByPeriod(
                self.edges, shifted(pieces, each).log_hazard(self.edges[1:, None, None])
            )
        # Rows with the same z and stratum share one table of sums over the pieces.
        keys = rows.varying
        keys = (
            keys if rows.stratum is None else pt.concatenate([keys, rows.stratum[:, None]], axis=1)
        )
        _, first, kind = pt.unique(keys, return_index=True, return_inverse=True, axis=0)
        typical = Covariates(
            rows.x[first], stratum=None if rows.stratum is None else rows.stratum[first]
        )
        shared = {name: value for name, value in values.items() if name != "extra"}
        reached = self.inner.curve(shared, typical).cumulative_hazard(self.edges[1:, None, None])
        gains = pt.concatenate([reached[:1], reached[1:] - reached[:-1]])
        gains *= pt.exp(_effect(rows.varying[first], slopes, pieces))
        before = pt.concatenate([pt.zeros_like(gains[:1]), gains[:-1].cumsum(axis=0)])
        own = predictor.linear_predictor(values, rows, shift)
        ratio = pt.exp(own - predictor.linear_predictor(shared, typical)[kind])
        table = before.swapaxes(0, 1).reshape((-1, before.shape[2]))
        base = self.inner.curve(values, rows, shift)
        return _Multiplying(base, self.edges, rows.varying, slopes, table, kind, ratio)

    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        columns = [(term, label) for term in sample.encoder.varying for label in term.labels]
        own = []
        for k, (term, label) in enumerate(columns):
            unit = 1 / sample.scales.unit(np.asarray(sample.covariates.varying)[:, k])
            own.append(_parameter(self.names[k], label, term, self.bases[k], unit, sample))
        return *own, *self.inner.parameters(sample)

    def effects(self, values: Values) -> dict[str, np.ndarray]:
        return self.inner.effects(values)

    def check(self, sample: Sample) -> None:
        self.inner.check(sample)

    def level(self, sample: Sample, scope: str) -> Level | None:
        return self.inner.level(sample, scope)  # the columns are centred, so average rows have none

    def describe(self) -> Iterator[str]:
        yield from self.inner.describe()
        yield f"Effects that vary are constant within each of {len(self.edges) - 1} intervals"

    def shares_baseline(self, values: Values, rows: Covariates) -> bool:
        return False

    def residual_variance(self, values: Values) -> np.ndarray | float | None:
        return self.inner.residual_variance(values)

    @property
    def changes(self) -> np.ndarray:
        return self.edges[1:-1]

    @property
    def ties(self) -> str | None:
        return self.inner.ties

    @property
    def predictions(self) -> tuple[str, ...]:
        return self.inner.predictions

    @property
    def start(self) -> float:
        return self.inner.start

    @property
    def is_proportional(self) -> bool:
        return self.inner.is_proportional

    @property
    def breaks(self) -> np.ndarray:
        return np.union1d(self.inner.breaks, self.changes)

    @property
    def is_stepwise(self) -> bool:
        return self.inner.is_stepwise


def _grid(sample: Sample, terms: tuple[Varying, ...]) -> tuple[np.ndarray, ...]:
    """The pieces' edges, the time that each stands for, and its place among the events."""
    steps, scales = np.unique([step for term in terms for step in term.steps]), sample.scales
    periods, last = sample.layout.periods, sample.follow_up
    if periods:
        edges, shares = periods.edges, scales.event_share(np.arange(len(periods) + 1))
        remedy, stray = "Use edges between periods", steps[~np.isin(steps, edges[1:-1])]
        times = edges[1:] - edges[0] if periods.is_numbered else (edges[1:] + edges[:-1]) / 2
    else:
        count = min(round(4 * scales.events ** (1 / 3)), 30) * any(not t.steps for t in terms)
        edges = np.union1d(cuts.choose_cuts(sample, None, cuts.graded_shares(count)), steps)
        remedy, stray = f"Use times before {last:g}, when follow-up ends", steps[steps >= last]
        shares = np.append(0.0, scales.event_share(edges[1:]))
        times = scales.event_quantiles((shares[1:] + shares[:-1]) / 2)
        is_inside = (times > edges[:-1]) & (times <= edges[1:])
        times = np.where(is_inside, times, (edges[1:] + edges[:-1]) / 2)
    if len(stray):
        raise DataError(f"A tve() effect cannot step at {stray[0]:g}. {remedy}.")
    return edges, times, cuts.event_positions(shares)


def _basis(
    term: Varying, edges: np.ndarray, times: np.ndarray, places: np.ndarray, sample: Sample
) -> np.ndarray:
    if term.form == "steps":
        return np.eye(len(term.steps) + 1)[np.searchsorted(term.steps, edges[1:])]
    if len(times) < 2:
        raise DataError(
            "All of the events fall at one time, so no effect can vary. Take out tve()."
        )
    if term.form == "log":
        return np.column_stack([np.ones(len(times)), np.log(times)])
    size = int(np.clip(round(1.5 * sample.scales.events ** (1 / 3)), 4, 10))
    if len(times) <= size:
        return np.eye(len(times))
    knots = np.pad(np.linspace(places[0], places[-1], size - _DEGREE + 1), _DEGREE, "edge")
    return BSpline.design_matrix(places, knots, _DEGREE).toarray()


def _parameter(
    name: str, label: str, term: Varying, basis: np.ndarray, unit: float, sample: Sample
) -> Parameter:
    scale, size = predictor.WEAK * unit, basis.shape[1]
    if term.form == "steps":
        periods = sample.layout.periods
        edges = periods.edges[[0, -1]] if periods else np.array([0, sample.follow_up])
        spans = interval_labels(
            np.insert(edges, 1, term.steps), periods.closed if periods else "right"
        )
        return Parameter.normal(name, tuple(label + span for span in spans), 0.0, scale)
    if term.form == "log":
        # The prior is for the effect at a typical time, so that the unit of time does not matter.
        root = np.array([[scale, -unit * basis[:, 1].mean()], [0, unit]])
        sds = np.linalg.norm(root, axis=1)
        both, note = (f"{label}[1]", f"{label}[log t]"), "and independent at a typical time"
        return Parameter.normal(name, both, 0.0, sds, root=root / sds[:, None], note=note)
    labels = tuple(f"{label}[{k + 1}]" for k in range(size))
    walk = Smoothing(random_walk(0.3 * unit, 2), np.zeros(size, np.int64), np.linspace(0, 1, size))
    return replace(Parameter.normal(name, labels, 0.0, scale), smoothing=walk)
