"""Plots of a fit's parameters. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayessurv.errors import suggestion
from bayessurv.priors.parameters import draw_prior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayessurv.posterior.fit import Fit

_PRIOR_DRAWS = 20_000
_MOST_PANELS = 12


@dataclass(frozen=True, repr=False)
class FitPlots:
    _fit: "Fit"

    def __repr__(self) -> str:
        return "Plots of a fit. Ask for forest() or prior_posterior()."

    def forest(
        self, kind: str | None = None, ax: "Axes | None" = None, ci_prob: float = 0.95
    ) -> "Axes":
        """The median and interval of each row of `fit.effects()`, with ratios on a log axis.

        Args:
            kind: Such as "hazard ratio" or "time ratio"; by default, the model's own.
            ax: The axes to draw on; by default, new ones.
        """
        from bayessurv.plots.intervals import Intervals, plot_intervals, write_values
        from bayessurv.plots.style import add_note, sentence
        from bayessurv.posterior.drawing import note

        table = self._fit.effects(ci_prob, kind=kind)
        kind = str(table["effect"].iloc[0])
        table = table[table["effect"] == kind]
        median, lower, upper = table[["median", "lower", "upper"]].to_numpy().T
        block, is_ratio = Intervals(list(table.index), median, lower, upper), "ratio" in kind
        ax = plot_intervals(
            [block], sentence(kind), ax, null=float(is_ratio), log=is_ratio, most_named=len(table)
        )
        write_values(ax, block)
        add_note(ax, note(self._fit._posterior, f"median and {100 * ci_prob:g}% interval"))
        return ax

    def prior_posterior(
        self,
        label: str | Sequence[str] | None = None,
        ax: "Axes | Sequence[Axes] | np.ndarray | None" = None,
    ) -> "Axes | np.ndarray":
        """The prior and posterior densities of rows of the summary, in the user's units.

        Args:
            label: One label, which gives one axes, or a list, which gives an array with axes for
                each. By default, the summary's first twelve, less any levels of a baseline.
            ax: The axes to draw on, one for each label; by default, new ones.
        """
        from bayessurv.plots.densities import plot_densities
        from bayessurv.plots.style import add_note, axes_or_new, panels

        posterior, labels = self._fit._posterior, self._labels(label)
        posterior.refuse_bootstrap("A plot of the prior")
        spec = posterior.spec
        if ax is None:
            axes = [axes_or_new(None)] if len(labels) == 1 else panels(len(labels))
        elif len(axes := list(np.ravel(np.asarray(ax, object)))) != len(labels):
            raise ValueError(f"ax= must hold one axes for each of the {len(labels)} labels.")
        drawn = draw_prior(spec.parameters, _PRIOR_DRAWS, np.random.default_rng(0))
        prior = [row for parameter in spec.reported for row in drawn[parameter.name]]
        for name, panel in zip(labels, axes, strict=True):
            row = spec.labels.index(name)
            draws = None if posterior.is_prior else posterior.reported[row]
            plot_densities(prior[row], draws, name, panel)
        axes[0].legend(frameon=False, fontsize="small" if len(axes) > 1 else None)
        if posterior.warning:
            add_note(axes[0], "NOT CONVERGED: see fit.warning")
        return axes[0] if isinstance(label, str) else np.array(axes)

    def _labels(self, label: str | Sequence[str] | None) -> list[str]:
        spec = self._fit._posterior.spec
        if label is None:
            main = [x for p in spec.reported if p.name != "baseline" for x in p.labels]
            return (main or spec.labels)[:_MOST_PANELS]
        labels = [label] if isinstance(label, str) else list(label)
        if not labels:
            raise ValueError("Give at least one label of the summary.")
        for name in labels:
            if name not in spec.labels:
                raise ValueError(f"There is no parameter {name!r}. {suggestion(name, spec.labels)}")
        return labels
