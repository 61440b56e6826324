"""What all the plots share."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.typing import ColorType

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "0.45"  # shows on white and on black


def colours(count: int) -> list[ColorType]:
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return [tuple(colour) for colour in plt.get_cmap("viridis")(np.linspace(0, 0.9, count))]


def colour_scale(values: np.ndarray) -> ScalarMappable:
    """From dark to light as the values rise, without the yellow that is lost on white."""
    shades = ListedColormap(plt.get_cmap("viridis")(np.linspace(0, 0.85, 256)))
    return ScalarMappable(Normalize(values.min(), values.max()), shades)


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(count: int) -> list[Axes]:
    """New axes, up to three abreast."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(3 * columns + 0.4, 2.1 * rows + 0.3), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> None:
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    options = {"frameon": False, "ncols": 1 + (len(entries) > 7)} | options
    # Before 3.10, matplotlib drops an entry whose label starts with an underscore.
    legend = ax.legend(handles, [" "] * len(labels), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))


def add_note(ax: Axes, note: str) -> None:
    """Say what is drawn. It is the right-hand title, which leaves the main one to the user."""
    ax.set_title(literal(note), loc="right", fontsize="small", color=GREY)


def plain_log_ticks(axis: Axis) -> None:
    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 0.7:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.7 else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def sentence(text: str) -> str:
    """Unlike `str.capitalize`, this leaves "RMST" as it is."""
    return text[:1].upper() + text[1:]
