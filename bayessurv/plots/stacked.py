"""How a population divides between competing causes over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from bayessurv.plots.steps import BESIDE
from bayessurv.plots.style import COLOURS, GREY, add_legend, axes_or_new, colours, literal, panels


def plot_stacked(
    times: np.ndarray,
    shares: np.ndarray,
    labels: Sequence[object],
    xlabel: str,
    ax: Axes | None = None,
    *,
    steps: bool = False,
    extrapolated: np.ndarray | None = None,
    legend: bool = True,
) -> Axes:
    """Cumulative incidences, with axes (cause, time), piled up from zero under the event-free.

    With `steps`, each value holds until the next time. `extrapolated` flags the times past
    follow-up, which are hatched.
    """
    times = np.asarray(times, float)
    order = np.argsort(times)[: np.isfinite(times).sum()]
    if not steps and len(np.unique(times[order])) < 2:
        raise ValueError("A stacked plot needs at least two finite times. Ask for more of them.")
    ax, times = axes_or_new(ax), times[order]
    tops = np.cumsum(np.asarray(shares)[:, order], axis=0)
    edges = np.vstack([np.zeros(len(times)), tops, np.ones(len(times))])
    fills = [*(to_rgba(colour, 0.85) for colour in colours(len(tops))), to_rgba(GREY, 0.15)]
    entries: list[tuple[Artist, str]] = []
    layers = zip(edges[:-1], edges[1:], fills, [*labels, "Event-free"], strict=True)
    for lower, upper, fill, label in layers:
        area = ax.fill_between(times, lower, upper, step="post" if steps else None, fc=fill, lw=0)
        entries.insert(0, (area, str(label)))  # so that the key reads in the order of the stack
    if len(tops) > len(COLOURS):  # neighbouring shades are too alike to show the borders
        ax.plot(times, tops.T, c="white", lw=0.4, drawstyle="steps-post" if steps else "default")
    if extrapolated is not None and (beyond := np.asarray(extrapolated, bool)[order]).any():
        start = times[max(int(beyond.argmax()) - 1, 0)]
        veil = ax.axvspan(start, times[-1], fc=(1, 1, 1, 0.3), ec=GREY, hatch="//", lw=0)
        entries.append((veil, "Extrapolated"))
    if legend:
        # The areas fill the axes, so the key goes beside them.
        columns = 1 + (len(entries) > 16)
        add_legend(ax, entries, ncols=columns, **BESIDE)
    ax.margins(x=0)
    ax.set(xlabel=literal(xlabel), ylabel="Cumulative incidence", ylim=(0, 1))
    return ax


def titled_panels(
    titles: Sequence[str], given: Axes | Sequence[Axes] | None, keys: int
) -> list[Axes]:
    """New panels leave room beside them for a legend with so many `keys`."""
    if given is None and len(titles) == 1:
        axes = [axes_or_new(None)]
    elif given is None:
        axes = panels(len(titles))
        figure = axes[0].figure.figure
        width, height = figure.get_size_inches()
        figure.set_size_inches(
            width + (2 if keys <= 16 else 4), height * (1.25 if keys <= 8 else 1.9)
        )
    elif len(axes := list(np.ravel(np.array(given, object)))) != len(titles):
        raise ValueError(
            f"This plot needs {len(titles)} axes, and ax= has {len(axes)}. "
            "Pass one for each panel, or leave out ax=."
        )
    if len(axes) > 1:
        for ax, title in zip(axes, titles, strict=True):
            ax.set_title(literal(title), fontsize="medium")
    return axes


def top_right(axes: list[Axes]) -> Axes:
    return max(axes, key=lambda ax: (ax.get_position().x1, ax.get_position().y1))
