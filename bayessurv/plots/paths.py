"""Estimates from one iteration to the next."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayessurv.plots.style import COLOURS, add_legend, colours, literal, plain_log_ticks


def plot_paths(table: pd.DataFrame, ylabel: str, ax: Axes, *, log: bool = False) -> Axes:
    """A line for each column, with a key if they are few."""
    values, entries = table.to_numpy(float), []
    values = np.where(np.isfinite(values) & ((values > 0) | (not log)), values, np.nan)
    for label, line, colour in zip(table.columns, values.T, colours(table.shape[1]), strict=True):
        entries.append((ax.plot(table.index, line, color=colour, marker=".", lw=1)[0], label))
    if len(entries) <= len(COLOURS):
        # Settled paths run the whole width, so a key inside would lie on one.
        add_legend(ax, entries, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(xlabel="Iteration", ylabel=literal(ylabel), yscale="log" if log else "linear")
    if log:
        plain_log_ticks(ax.yaxis)
    return ax
