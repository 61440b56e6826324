"""The hanging rootogram."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayessurv.plots.style import COLOURS, GREY, axes_or_new


def plot_rootogram(columns: np.ndarray, band: str, ax: Axes | None = None) -> Axes:
    """The rows of `columns` are the counts, and the observed, expected, lower and upper numbers."""
    ax, counts, (observed, expected, lower, upper) = (
        axes_or_new(ax),
        columns[0],
        np.sqrt(columns[1:]),
    )
    ax.use_sticky_edges = False  # or the lowest bar would end on the frame
    width = counts[1] - counts[0]
    ax.bar(counts, observed, 0.85 * width, expected - observed, color="0.8", label="Observed")
    ax.plot(counts, expected, "o-", color=COLOURS[0], ms=3.5, lw=1.2, label="Expected")
    reach = expected - upper, expected - lower
    ax.fill_between(counts, *reach, color=COLOURS[0], alpha=0.25, lw=0, zorder=2, label=band)
    ax.axhline(0, color=GREY, lw=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(
        xlabel=f"Count (the last bar is {counts[-1]:g} or more)", ylabel="Square root of the rows"
    )
    ax.legend(frameon=False)
    return ax
