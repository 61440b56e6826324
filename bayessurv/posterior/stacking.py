"""Incidences by cause, stacked. This imports matplotlib, so import it only to draw."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bayessurv.plots.stacked import plot_stacked, titled_panels, top_right
from bayessurv.plots.style import GREY, add_note, literal
from bayessurv.posterior.drawing import AtRisk, bands_of, note

if TYPE_CHECKING:
    from bayessurv.posterior.estimate import Estimate

_MOST_PANELS = 12


def draw_stacked(estimate: "Estimate", ax: Axes | None, at_risk: AtRisk) -> Axes | np.ndarray:
    if estimate.name != "incidence" or estimate.causes is None or at_risk is not False:
        raise ValueError("stacked= is for the incidence of competing causes, with no at_risk=.")
    if len(estimate) > (_MOST_PANELS if ax is None else 1):
        raise ValueError(
            f"A stacked plot has a panel for each row, up to {_MOST_PANELS}, and ax= is one panel. "
            "Predict fewer rows, or use standardize()."
        )
    bands, count = bands_of(estimate, 0.95), len(estimate.causes)
    axes = titled_panels([str(label) for label in estimate.rows.index], ax, count + 2)
    for row, panel in enumerate(axes):
        plot_stacked(
            bands.times,
            bands.mean[row * count : (row + 1) * count],
            [str(cause) for cause in estimate.causes],
            "Time ahead" if estimate.clock == "ahead" else "Time",
            panel,
            extrapolated=bands.extrapolated[row * count],
            legend=panel is top_right(axes),
        )
    text = note(estimate.posterior, "means", estimate.frailty)
    if len(axes) == 1:
        add_note(axes[0], text)
    else:  # the panels' own titles leave no room
        axes[0].figure.suptitle(literal(text), x=0.99, ha="right", fontsize="small", color=GREY)
    return axes[0] if len(axes) == 1 else np.array(axes)
