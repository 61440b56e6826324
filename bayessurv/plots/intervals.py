"""A point and a bar for each row: forest and caterpillar plots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from bayessurv.plots.style import GREY, add_legend, axes_or_new, colours, literal, plain_log_ticks

MOST_NAMED = 50
_CROWD_HEIGHT = 16  # in rows: the room for a block that has too many rows to name


class Intervals(NamedTuple):
    """A block of rows, which are drawn from the top down."""

    labels: Sequence[str]
    centre: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    extrapolated: np.ndarray | bool = False
    name: str = ""


def plot_intervals(
    blocks: Sequence[Intervals],
    xlabel: str,
    ax: Axes | None = None,
    *,
    null: float | None = None,
    log: bool = False,
    most_named: int = MOST_NAMED,
) -> Axes:
    """An infinite bound runs to the edge and ends in an arrow. `null` is a line of no effect."""
    named = [len(block.labels) <= most_named for block in blocks]
    heights = [len(b.labels) if n else _CROWD_HEIGHT for b, n in zip(blocks, named, strict=True)]
    starts = np.cumsum([0, *(height + 1 for height in heights)])
    ax = axes_or_new(ax, (6.4, 1.3 + 0.22 * starts[-1]))
    if log:
        ax.set_xscale("log")
    if null is not None:
        ax.axvline(null, color=GREY, lw=0.8, zorder=1)
    limits = _limits(blocks, ax, log)
    ticks: list[float] = []
    labels: list[str] = []
    entries: list[tuple[Artist, str]] = []
    for number, colour in enumerate(colours(len(blocks))):
        block, start = blocks[number], starts[number]
        y = np.linspace(start, start + heights[number] - 1, len(block.labels))
        points = _draw(ax, block, y, limits, colour, named[number])
        entries += [(points, block.name)] if len(blocks) > 1 else []
        if named[number]:
            ticks, labels = [*ticks, *y], [*labels, *map(literal, block.labels)]
    if any(np.any(block.extrapolated) for block in blocks):
        key = Line2D([], [], color=GREY, ls="--", marker="o", mfc="white", ms=5)
        entries.append((key, "Extrapolated"))
    ax.set_yticks(ticks, labels)
    ax.tick_params(axis="y", length=0)
    ax.set(xlabel=literal(xlabel), xlim=limits, ylim=(starts[-1] - 1.3, -0.7))
    if log:
        plain_log_ticks(ax.xaxis)
    # Bars can reach any corner, so the legend goes beside them.
    add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), ncols=1, fontsize="small")
    return ax


def write_values(ax: Axes, block: Intervals) -> None:
    """Each row's numbers, in a column to the right of the axes."""
    for row, values in enumerate(zip(block.centre, block.lower, block.upper, strict=True)):
        text = "{} ({}, {})".format(*(f"{value:#.3g}".rstrip(".") for value in values))
        place = ax.get_yaxis_transform()
        ax.annotate(text, (1, row), (8, 0), place, "offset points", va="center", size="small")


def _limits(blocks: Sequence[Intervals], ax: Axes, log: bool) -> tuple[float, float]:
    """Wide enough for every finite value, and for whatever the axes already hold."""
    values = np.concatenate([[b.centre, b.lower, b.upper] for b in blocks], axis=None)
    values = values[np.isfinite(values) & ((values > 0) | (not log))]
    ax.update_datalim(np.column_stack([values, np.zeros_like(values)]), updatey=False)
    ax.autoscale(axis="x")
    return ax.get_xlim()


def _draw(
    ax: Axes,
    block: Intervals,
    y: np.ndarray,
    limits: tuple[float, float],
    colour: ColorType,
    is_named: bool,
) -> Line2D:
    beyond = np.broadcast_to(block.extrapolated, y.shape)
    lower, upper = np.clip([block.lower, block.upper], *limits)
    centre = np.where(np.isfinite(block.centre), block.centre, np.nan)
    width, alpha, size = (1.6, 1.0, 5) if is_named else (min(1, 260 / len(y)), 0.4, 1.5)
    for rows, dashes, face in ((~beyond, "solid", colour), (beyond, "dashed", "white")):
        if rows.any():
            bars = y[rows], lower[rows], upper[rows]
            ax.hlines(*bars, color=colour, lw=width, alpha=alpha, ls=dashes)
            ax.plot(centre[rows], y[rows], "o", color=colour, mfc=face, ms=size)
    for rows, edge, arrow in (
        (block.lower < limits[0], limits[0], "<"),
        (block.upper > limits[1], limits[1], ">"),
    ):
        if rows.any():
            ax.plot(np.full(rows.sum(), edge), y[rows], arrow, color=colour, ms=size, clip_on=False)
    return Line2D([], [], color=colour, marker="o", ms=5)
