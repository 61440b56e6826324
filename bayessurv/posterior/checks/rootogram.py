"""How often each count occurs, against how often it does in data simulated from the posterior."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.replication import replicating_curves, require_whole_weights
from bayessurv.posterior.checks.tiles import CELLS
from bayessurv.posterior.state import Posterior
from bayessurv.posterior.summaries import summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 40


@dataclass(frozen=True, repr=False)
class Rootogram:
    _posterior: Posterior
    _width: int  # the counts in one bar. The last bar holds all higher ones
    _observed: np.ndarray
    _replicated: np.ndarray  # (bar, replicate)

    def __repr__(self) -> str:
        return repr(self.summary())

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """By bar: its lowest count, the rows observed, and the mean and band of those simulated."""
        columns = {
            "count": self._width * np.arange(len(self._observed)),
            "observed": self._observed,
        }
        return self._posterior.marked(pd.DataFrame(columns | summarize(self._replicated, ci_prob)))

    def plot(self, ax: "Axes | None" = None, *, ci_prob: float = 0.95) -> "Axes":
        """Kleiber and Zeileis's hanging rootogram: a bar that ends off zero is a misfit."""
        from bayessurv.plots.rootogram import plot_rootogram

        table = self.summary(ci_prob)[["count", "observed", "mean", "lower", "upper"]]
        return plot_rootogram(table.to_numpy(float).T, f"{100 * ci_prob:g}% predictive band", ax)


def rootogram(observed: Observed, replicates: int, rng: np.random.Generator) -> Rootogram:
    require_whole_weights(observed)
    curves, hazard = replicating_curves(observed, replicates).inner, observed.posterior.spec.hazard
    rows = np.arange(len(observed.weights)).repeat(observed.weights.astype(np.int64))
    counts = np.asarray(observed.outcome.mark)[rows]
    # A few large counts would otherwise squeeze the rest into one bar.
    top = min(counts.max(), max(np.quantile(counts, 0.995), 10)) + 1
    width = int(top // _MOST_BARS + 1)
    bars = int(top // width + 1)

    def tally(values: np.ndarray) -> np.ndarray:
        cells = np.minimum(values // width, bars - 1).astype(np.int64) * values.shape[1]
        cells += np.arange(values.shape[1])
        return np.bincount(cells.ravel(), minlength=bars * values.shape[1]).reshape(bars, -1)

    runs = np.array_split(rows, len(rows) * replicates // CELLS + 1)
    with np.errstate(all="ignore"):
        replicated = np.sum(
            [tally(hazard.draw(curves.take(run).formula, rng)[0]) for run in runs], axis=0
        )
    return Rootogram(observed.posterior, width, tally(counts[:, None])[:, 0], replicated)
