"""Step functions of time, with their intervals."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from bayessurv.plots.style import add_legend, axes_or_new, colours, literal

BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # a key to the right of its axes
_MOST_LABELLED = 12


class Steps(NamedTuple):
    """Values that each hold from their time until the next."""

    label: str
    times: np.ndarray
    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    marks: np.ndarray | None = None  # times to tick, such as those of censoring


def plot_steps(
    curves: Sequence[Steps],
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
    *,
    unit_range: bool = True,
    legend: Literal["inside", "beside"] | None = "inside",
) -> Axes:
    """Without `unit_range`, the vertical axis fits the curves instead of running from 0 to 1."""
    ax, lines = axes_or_new(ax), []
    for curve, colour in zip(curves, colours(len(curves)), strict=True):
        lines += ax.step(curve.times, curve.values, where="post", color=colour)
        lines[-1].sticky_edges.x.append(0)
        # With step="post", an undefined bound would also blank the step before it.
        corners = np.repeat(curve.times, 2)[1:-1]
        lower, upper = (np.repeat(bound[:-1], 2) for bound in (curve.lower, curve.upper))
        ax.fill_between(corners, lower, upper, color=colour, alpha=0.18, lw=0)
        if curve.marks is not None:
            heights = curve.values[np.searchsorted(curve.times, curve.marks, "right") - 1]
            ax.plot(curve.marks, heights, "|", color=colour, markersize=7)
    if legend and 1 < len(curves) <= _MOST_LABELLED:
        entries = [(line, curve.label) for line, curve in zip(lines, curves, strict=True)]
        add_legend(ax, entries, ncols=1, **(BESIDE if legend == "beside" else {}))
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    if unit_range:
        ax.set_ylim(-0.02, 1.02)
    return ax
