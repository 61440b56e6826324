"""Curves over time, with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bayessurv.plots.style import axes_or_new, colours, literal

_MOST_LABELLED = 12


def plot_bands(
    times: np.ndarray,
    mean: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    labels: Sequence[str],
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    ax, order, lines = axes_or_new(ax), np.argsort(times), []
    for row, colour in enumerate(colours(len(labels))):
        lines += ax.plot(times[order], mean[row, order], color=colour)
        ax.fill_between(
            times[order], lower[row, order], upper[row, order], color=colour, alpha=0.18, lw=0
        )
    if 1 < len(labels) <= _MOST_LABELLED:
        ax.legend(lines, map(literal, labels), frameon=False)
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel.capitalize()))
    return ax
