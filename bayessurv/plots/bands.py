"""Curves over time, with their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy
from matplotlib.typing import ColorType

from bayessurv.plots.style import (
    COLOURS,
    GREY,
    add_legend,
    axes_or_new,
    colour_scale,
    colours,
    literal,
)

MOST_BANDS = 12  # more would hide each other, so only their means are drawn


class Bands(NamedTuple):
    """Arrays by row and time, with the times in order."""

    labels: Sequence[str]
    times: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    extrapolated: np.ndarray
    scale: tuple[str, np.ndarray] | None = None  # a number that orders the rows, and its name

    @property
    def colours(self) -> list[ColorType]:
        if self.scale is not None:
            return list(map(tuple, colour_scale(self.scale[1]).to_rgba(self.scale[1])))
        count = len(self.labels)
        return colours(count) if count <= MOST_BANDS else [COLOURS[0]] * count

    def parts(self, row: int) -> tuple[slice, slice]:
        """The times within follow-up, and those from the last of them on, if there are more."""
        first = int(np.argmax(np.append(self.extrapolated[row], True)))
        return slice(first), slice(max(first - 1, 0), None if first < len(self.times) else 0)


def plot_bands(
    bands: Bands,
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
    *,
    null: float | None = None,
    points: bool = False,
    ylim: tuple[float, float | None] | None = None,
) -> Axes:
    """`null` is a line of no effect. `points` is for a quantity that exists only at its times."""
    ax, entries = axes_or_new(ax), []
    if null is not None:
        ax.axhline(null, color=GREY, lw=0.8, zorder=1)
    bands = bands._replace(mean=np.where(np.isfinite(bands.mean), bands.mean, np.nan))
    if len(bands.labels) > MOST_BANDS:
        _draw_crowd(ax, bands, points)
    else:
        bands, top = _within_reach(bands)
        for row, colour in enumerate(bands.colours):
            key = (_draw_points if points else _draw_band)(ax, bands, row, colour)
            entries += [(key, bands.labels[row])] if len(bands.labels) > 1 else []
        if top is not None:
            ax.set_ylim(top=top)
    if bands.extrapolated.any():
        hollow = Line2D([], [], color=GREY, ls="", marker="o", mfc="white", ms=4)
        entries.append((hollow if points else Line2D([], [], color=GREY, ls="--"), "Extrapolated"))
    if ylim is not None:
        ax.set_ylim(*ylim, auto=None if ylim[1] is None else False)  # a later curve may go higher
    # Matplotlib's own search overlooks collections, and would put a key among the points.
    is_unseen = points or len(bands.labels) > MOST_BANDS
    add_legend(ax, entries, loc=_emptiest_corner(ax, bands) if is_unseen else "best")
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    return ax


def _emptiest_corner(ax: Axes, bands: Bands) -> str:
    x = np.interp(bands.times, sorted(ax.get_xlim()), (0, 1))
    y = np.interp(bands.mean, sorted(ax.get_ylim()), (0, 1))
    room = {
        f"{height} {side}": np.nan_to_num(np.hypot(x - left, y - bottom), nan=2).min()
        for height, bottom in (("upper", 0.9), ("lower", 0.1))
        for side, left in (("right", 0.85), ("left", 0.15))
    }
    return max(room, key=room.__getitem__)


def _within_reach(bands: Bands) -> tuple[Bands, float | None]:
    """Cut bands with no upper end at a height where the axes must then end too."""
    values = np.array([bands.mean, bands.lower, bands.upper])
    values = values[np.isfinite(values)]
    if not (np.isposinf(bands.upper) & np.isfinite(bands.lower)).any():
        return bands, None
    top = values.max() + 0.1 * (np.ptp(values) or 1)
    return bands._replace(upper=np.minimum(bands.upper, top)), top


def _draw_band(ax: Axes, bands: Bands, row: int, colour: ColorType) -> Artist:
    alpha = 0.18 if len(bands.labels) <= 3 else 0.1
    label = literal(bands.labels[row])
    for part, dashes, fade in zip(bands.parts(row), ("-", "--"), (1, 0.5), strict=True):
        if len(times := bands.times[part]):
            (line,) = ax.plot(times, bands.mean[row, part], color=colour, ls=dashes, label=label)
            line.sticky_edges.x.append(0)
            bounds = bands.lower[row, part], bands.upper[row, part]
            ax.fill_between(times, *bounds, color=colour, alpha=alpha * fade, lw=0)
            label = "_nolegend_"
    return Line2D([], [], color=colour)


def _draw_points(ax: Axes, bands: Bands, row: int, colour: ColorType) -> Artist:
    beyond, label = bands.extrapolated[row], literal(bands.labels[row])
    bars = bands.times, bands.lower[row], bands.upper[row]
    marks: list[Artist] = [ax.vlines(*bars, color=colour, alpha=0.35, lw=2.5)]
    for part, face in ((~beyond, colour), (beyond, "white")):
        if part.any():
            values = bands.times[part], bands.mean[row, part]
            marks += ax.plot(*values, "o", color=colour, mfc=face, ms=4, label=label)
            label = "_nolegend_"
    # Rows stand side by side, so that their bars do not hide each other.
    count = len(bands.labels)
    shift = (row - (count - 1) / 2) * min(3.5, 14 / count)
    ax.autoscale_view()  # before the marks leave the data's own coordinates
    for mark in marks:
        mark.set_transform(offset_copy(ax.transData, ax.figure.figure, shift, units="points"))
    return Line2D([], [], color=colour, ls="", marker="o", ms=4)


def _draw_crowd(ax: Axes, bands: Bands, points: bool) -> None:
    """One artist for all the rows, which is far quicker than one for each."""
    count, palette = len(bands.labels), bands.colours
    alpha = 1 if bands.scale else float(np.clip(3 / np.sqrt(count), 0.03, 0.8))
    xy = np.stack(np.broadcast_arrays(bands.times, bands.mean), axis=-1)
    if points:
        edges = np.repeat(to_rgba_array(palette, alpha), len(bands.times), axis=0)
        faces = np.where(bands.extrapolated.reshape(-1, 1), 0, edges)
        x, y = xy.reshape(-1, 2).T
        ax.scatter(x, y, s=8, lw=0.6).set(facecolor=faces, edgecolor=edges)
    else:
        for side, dashes in enumerate(("solid", "dashed")):
            lines = [xy[row, bands.parts(row)[side]] for row in range(count)]
            if any(map(len, lines)):
                crowd = LineCollection(lines, colors=palette, linestyles=dashes, linewidths=0.8)
                crowd.set(alpha=alpha, rasterized=count > 1000)
                crowd.sticky_edges.x.append(0)
                ax.add_collection(crowd)
        ax.autoscale_view()
    if bands.scale is not None:
        name, values = bands.scale
        ax.figure.colorbar(colour_scale(values), ax=ax, label=literal(name))
