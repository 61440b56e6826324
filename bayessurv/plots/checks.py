"""Data against what a model expects of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayessurv.plots.steps import BESIDE
from bayessurv.plots.style import COLOURS, axes_or_new, colours, literal

_MOST_LABELLED = 12
_MOST_INSIDE = 4  # more bands leave the key no empty corner
_GREY = "0.45"
_SQUARE = (4.8, 4.6)


class Predictive(NamedTuple):
    """An observed curve, and the band in which it was expected."""

    label: str
    times: np.ndarray
    observed: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def plot_predictive(
    curves: Sequence[Predictive], band: str, is_discrete: bool, ax: Axes | None = None
) -> Axes:
    """In discrete time a curve is known only at the cuts, which get markers."""
    is_crowded = _MOST_INSIDE < len(curves) <= _MOST_LABELLED
    ax, lines = axes_or_new(ax, (9.4 if is_crowded else 6.4, 4.2)), []
    for curve, colour in zip(curves, colours(len(curves)), strict=True):
        if is_discrete:
            lines += ax.plot(curve.times, curve.observed, "o-", color=colour, ms=3.5, lw=1)
        else:
            lines += ax.step(curve.times, curve.observed, where="post", color=colour)
        lines[-1].sticky_edges.x.append(curve.times[0])
        ax.fill_between(curve.times, curve.lower, curve.upper, color=colour, alpha=0.2, lw=0)
    keys = [Line2D([], [], color=_GREY), Patch(color=_GREY, alpha=0.3, lw=0)]
    named = len(curves) if len(curves) <= _MOST_LABELLED else 0
    labels = [literal(curve.label) for curve in curves[:named]]
    place: dict[str, Any] = BESIDE if is_crowded else {}
    ax.legend([*lines[:named], *keys], [*labels, "Observed", band], frameon=False, **place)
    ax.set_xlabel("Time")
    return ax


def plot_cox_snell(curve: np.ndarray, ax: Axes | None = None) -> Axes:
    """The rows of `curve` are the residuals, their cumulative hazard and its two bounds."""
    ax, (residual, hazard, lower, upper) = axes_or_new(ax, _SQUARE), curve
    ax.step(residual, hazard, where="post", color=COLOURS[0], label="Residuals")
    ax.fill_between(residual, lower, upper, step="post", color=COLOURS[0], alpha=0.2, lw=0)
    ax.axline((0, 0), slope=1, color=_GREY, ls="--", lw=1, label="The right model")
    ax.set(xlabel="Cox-Snell residual", ylabel="Cumulative hazard of the residuals")
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_martingale(
    values: np.ndarray,
    residuals: np.ndarray,
    bars: np.ndarray,
    xlabel: str,
    levels: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """`levels` name the values 0, 1, ..., if the column is not of numbers."""
    ax = axes_or_new(ax)
    ax.axhline(0, color=_GREY, ls="--", lw=1)
    # Many thousands of vector marks would make a figure slow to open.
    ax.scatter(values, residuals, 9, COLOURS[0], alpha=0.3, lw=0, rasterized=len(values) > 5000)
    _error_bars(ax, bars, COLOURS[1], "Group mean")
    if levels:
        ax.set_xticks(range(len(levels)), [literal(level) for level in levels])
        ax.set_xlim(-0.5, len(levels) - 0.5)
    ax.set(xlabel=literal(xlabel), ylabel="Martingale residual")
    ax.legend(frameon=False)
    return ax


def plot_calibration(bars: np.ndarray, time: float | None, ax: Axes | None = None) -> Axes:
    ax, top = axes_or_new(ax, _SQUARE), min(1.08 * np.nanmax(bars), 1.02)
    ax.axline((0, 0), slope=1, color=_GREY, ls="--", lw=1, label="Perfect calibration")
    _error_bars(ax, bars, COLOURS[0], "Group of like risk")
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal")
    by = "" if time is None else f" by time {time:g}"
    ax.set(xlabel=f"Predicted risk{by}", ylabel="Observed risk")
    ax.legend(frameon=False, loc="upper left")
    return ax


def _error_bars(ax: Axes, bars: np.ndarray, colour: str, label: str) -> None:
    """The rows of `bars` are x, y and the two bounds of y."""
    x, y, lower, upper = bars
    ax.errorbar(x, y, np.abs([y - lower, upper - y]), fmt="o", color=colour, ms=5, label=label)


def plot_schoenfeld(
    times: np.ndarray, residuals: np.ndarray, bars: np.ndarray, slope: float, name: str, ax: Axes
) -> Axes:
    """The rows of `bars` are the groups' times, their means, and the two bounds."""
    centres, means, lower, upper = bars
    faint = min(0.5, 4 / np.sqrt(len(times)))
    ax.scatter(times, residuals, s=6, color=_GREY, alpha=faint, lw=0, rasterized=len(times) > 2000)
    ax.axhline(slope, color=_GREY, ls="--", lw=1)
    ax.errorbar(centres, means, [means - lower, upper - means], fmt="o-", color=COLOURS[0], ms=3.5)
    ax.set(xlabel="Time", ylabel=literal(f"b(t) for {name}"))
    return ax
