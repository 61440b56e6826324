"""The numbers at risk, under a plot against time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties

from bayessurv.plots.style import colours, literal


def plot_risk_table(times: np.ndarray, counts: np.ndarray, labels: Sequence[str], ax: Axes) -> Axes:
    """A line for each label, from `counts[label, time]`, in the colours of the curves.

    The text hangs from the axis's label, so a constrained or tight layout makes room for it.
    """
    ax.set_xticks(times)
    size = FontProperties(size="small").get_size_in_points()
    texts = [[f"{n:,.0f}" if n % 1 == 0 or n >= 100 else f"{n:.3g}" for n in row] for row in counts]
    # The labels must clear a number that is centred on the left edge.
    margin = size * (1 + 0.3 * max((len(text) for row in texts for text in row), default=0))

    def write(text: str, line: int, time: float | None, **style: Any) -> None:
        is_label = time is None
        ax.annotate(
            text,
            (time or 0, 0),
            (-margin if is_label else 0, -size * (0.6 + 1.4 * line)),
            xycoords=("axes fraction" if is_label else "data", ax.xaxis.label),
            textcoords="offset points",
            annotation_clip=False,
            ha="right" if is_label else "center",
            va="top",
            size=size,
            **style,
        )

    write("At risk", 0, None, weight="bold")
    rows = zip(labels, texts, colours(len(labels)), strict=True)
    for line, (label, row, colour) in enumerate(rows, start=1):
        write(literal(label), line, None, color=colour)
        for time, text in zip(times, row, strict=True):
            write(text, line, time)
    return ax
