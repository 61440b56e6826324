"""How a population divides between competing causes over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from bayessurv.plots.steps import BESIDE
from bayessurv.plots.style import COLOURS, GREY, add_legend, axes_or_new, colours, literal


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
