"""The expected number of repeated events between two times, given any frailty."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from scipy import fft

from bayessurv.data.repeated import Repeated
from bayessurv.errors import DataError
from bayessurv.posterior.curves.grids import Grid, extrapolate, mean_survival
from bayessurv.posterior.curves.rows import PathCurves, RowCurves
from bayessurv.posterior.specification import Specification

type _Curves = RowCurves | PathCurves
type Counter = Callable[[_Curves, np.ndarray, np.ndarray], np.ndarray]

_CELLS = 127  # with both ends, a power of two
_STEPWISE_CELLS = 2 ** np.append(np.arange(-7, -2, 1.0), np.arange(-2, 30, 1 / 3))
_WRAPPED = 1e-7  # the share of a sum that comes round again in a circular convolution


def counter(spec: Specification, is_from_start: bool) -> Counter:
    form = cast(Repeated, spec.layout.form)
    if not form.marginals:
        return partial(_renewals if form.is_gap else _markov, spec.hazard.baselines)
    if not is_from_start:
        raise ValueError(
            "This model takes each event's time apart, so it cannot count on from given= or "
            'event=. Use the counting clock, with risk_set="unrestricted" or "restricted".'
        )
    return partial(_marginal, form.marginals)


def _marginal(events: int, curves: _Curves, begin: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The sum of each event's chance of having happened."""
    reached = [curves.after_events(k).cumulative_hazard(ends) for k in range(events)]
    return -np.expm1(np.negative(reached)).sum(axis=0)


def _markov(baselines: int, curves: _Curves, begin: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The clock runs on, and each event moves the subject to the next baseline."""
    if baselines == 1:
        return curves.cumulative_hazard(ends) - curves.cumulative_hazard(begin)
    grid = _grid(curves, begin, ends)
    reached = [curves.after_events(k).cumulative_hazard(grid.halved) for k in range(baselines)]
    fine, coarse = (_flows([np.diff(h[::step], axis=0) for h in reached]) for step in (1, 2))
    return grid.totals(extrapolate(fine[::2] + fine[1::2], coarse).clip(0))


def _grid(curves: _Curves, begin: np.ndarray, ends: np.ndarray) -> Grid:
    breaks, scale = curves.breaks, curves.timeline.scale
    if not curves.is_stepwise:
        return Grid.through(begin, ends, breaks, scale)
    # Steps are never infinite at zero, so they need no tiny cells there.
    parts = breaks, begin + scale * _STEPWISE_CELLS[:, None, None]
    rows = max(part.shape[1] for part in parts)
    inner = np.concatenate([np.broadcast_to(part, (len(part), rows, 1)) for part in parts])
    return Grid.through(begin, ends, inner, None)


def _flows(gains: list[np.ndarray]) -> np.ndarray:
    """The events in each cell, taking those who move on as arriving evenly across it."""
    events, arriving, first = np.zeros(gains[0].shape), np.zeros(gains[0].shape), 1.0
    for gain in gains[:-1]:
        staying, kept, waiting = np.exp(-gain), arriving * mean_survival(gain), first
        for cell in range(len(gain)):
            left = waiting * staying[cell] + kept[cell]
            arriving[cell] += waiting - left
            waiting = left
        events += arriving
        first = 0.0
    return events + gains[-1] * (arriving.cumsum(axis=0) - arriving / 2)


def _renewals(baselines: int, curves: _Curves, begin: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The clock starts again at each event, so event times are sums of independent gaps."""
    if isinstance(curves, PathCurves):
        raise DataError(
            "On the gap clock, expected counts need covariates that stay put, but a subject's "
            "change. Pass one row for each subject."
        )
    spans, scale = ends - begin, curves.timeline.scale
    counts = -np.expm1(curves.cumulative_hazard(begin) - curves.cumulative_hazard(ends))
    # Each time is read from a grid that is at most four times as long, whatever else is asked.
    bands = np.ceil(np.log(np.maximum(spans / scale, 1e-12)) / np.log(4))
    for band in np.unique(bands[spans > 0]):
        width = scale * 4.0**band / _CELLS
        later = _later_events(baselines, curves, begin, width)
        position = np.minimum(spans / width, _CELLS)
        cell = np.minimum(position.astype(np.int64), _CELLS - 1)
        low, high = (np.take_along_axis(later, cell + side, 0) for side in (0, 1))
        counts = counts + np.where(bands == band, low + (high - low) * (position - cell), 0)
    return counts


def _later_events(baselines: int, curves: RowCurves, begin: np.ndarray, width: float) -> np.ndarray:
    """The expected number of events after the first, at each edge of an even grid."""
    edges = width * np.arange(_CELLS + 2.0)[:, None, None]
    damping = _WRAPPED ** (edges[:-1] / width / (_CELLS + 1))
    areas, masses = np.empty((2, _CELLS + 1, *curves.shape))

    def spectrum(reached: np.ndarray) -> np.ndarray:
        # Each cell's mass goes to its two edges in the shares that keep the gap's mean.
        # The arrays are reused, since making new ones costs more than the arithmetic.
        np.minimum(np.subtract(reached[:-1], reached[1:], out=masses), -1e-300, out=masses)
        np.divide(np.expm1(masses, out=areas), masses, out=areas)
        alive = np.exp(np.subtract(reached[:1], reached[:-1], out=masses), out=masses)
        np.fmax(np.multiply(areas, alive, out=areas), 0, out=areas)  # an infinite H leaves NaN
        masses[0] = 1 - areas[0]
        np.subtract(areas[:-1], areas[1:], out=masses[1:])
        return fft.rfft(np.multiply(masses, damping, out=masses), axis=0)

    arrival, total = spectrum(curves.cumulative_hazard(begin + edges)), 0.0
    for k in range(1, max(baselines, 2)):
        gap = spectrum(curves.after_events(k).cumulative_hazard(edges))
        arrival *= gap
        total = total + (arrival if k < baselines - 1 else arrival / (1 - gap))
    masses = fft.irfft(total, axis=0) / damping
    return (masses.cumsum(axis=0) - masses / 2).clip(0) * (edges[:-1] > 0)
