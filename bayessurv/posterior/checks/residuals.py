"""Cox-Snell and martingale residuals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, numbers, require_complete
from bayessurv.data.storage_types import plain
from bayessurv.descriptive.product_limit import ProductLimit, greenwood, log_log, product_limit
from bayessurv.posterior.checks.clustering import Clustering
from bayessurv.posterior.checks.empirical import normal_quantile, quantile_groups
from bayessurv.posterior.checks.observed import Observed, Spells
from bayessurv.posterior.checks.tiles import posterior_mean
from bayessurv.posterior.curves.cohort import Cohort

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KNOTS = 16


@dataclass(frozen=True, repr=False)
class Residuals:
    """Each subject's posterior mean cumulative hazard while at risk, against what happened.

    Under the right model the Cox-Snell residual, H(exit) - H(entry), is a censored unit
    exponential, and the martingale residual, the event less that, has mean zero everywhere.
    """

    _observed: Observed
    _table: pd.DataFrame

    @classmethod
    def of(cls, observed: Observed, frailty: str, rng: np.random.Generator) -> "Residuals":
        spells, subjects = observed.spells, observed.subjects
        if observed.periods and (frailty == "cluster" or not observed.posterior.spec.frailties):
            # A period that rows share belongs to the one that the likelihood gave it to.
            spells = Spells(subjects.codes, observed.outcome, observed.weights)
            curves = observed.row_curves(frailty)
        else:
            curves = observed.spell_curves(frailty)
        outcome = observed.posterior.spec.layout.placed(
            spells.outcome, spells.weights, spells.subject
        )
        in_interval = outcome.is_event & ~outcome.is_exact
        # A left-censored row is at risk from its entry, or from wherever the family starts.
        is_open = in_interval & (outcome.lower <= outcome.entry)
        is_open &= (outcome.entry > observed.origin) | (outcome.lower < observed.origin)
        bounds = np.array([np.maximum(outcome.lower, outcome.entry), outcome.exit])
        bounds = bounds[: 1 + in_interval.any(), :, None]

        def gains(curves: Cohort, rows: np.ndarray) -> np.ndarray:
            reached = curves.cumulative_hazard(bounds[:, rows])
            return reached - observed.spent(curves, outcome.entry[rows])

        reached = posterior_mean(curves, gains, len(bounds) + 1)
        survived = np.where(is_open, 0, reached[0])
        width = np.where(in_interval, reached[-1] - survived, 0)
        # Within its interval the event's residual is a truncated exponential. Its mean keeps the
        # martingale's mean at zero, and a draw from it keeps the Cox-Snell distribution.
        with np.errstate(all="ignore"):
            mean = np.where(width > 1e-8, 1 - np.nan_to_num(width / np.expm1(width)), width / 2)
        drawn = -np.log1p(rng.random(len(subjects))[spells.subject] * np.expm1(-width))
        event = outcome.is_event.astype(float)
        columns = {
            "event": event,
            "cox_snell": survived + drawn,
            "martingale": event - survived - mean,
        }
        table = pd.DataFrame(
            {
                name: np.bincount(spells.subject, column, len(subjects))
                for name, column in columns.items()
            },
            subjects.labels,
        )
        return cls(observed, table.assign(weight=observed.weights[subjects.first]))

    def __repr__(self) -> str:
        return repr(self.summary())

    def summary(self) -> pd.DataFrame:
        """A row for each subject: `event`, `cox_snell`, `martingale` and `weight`."""
        return self._observed.posterior.marked(self._table.copy())

    def cox_snell(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """The Cox-Snell residuals' own cumulative hazard, which should equal the residual."""
        residual, event, weight = self._counted[["cox_snell", "event", "weight"]].to_numpy().T
        table = product_limit(np.zeros(len(residual)), residual, event, weight)
        band = greenwood(table.survival, table.at_risk, table.events, ci_prob)
        if clustering := self._clustering:
            reach = _curve_reach(clustering, table, residual, event, ci_prob)
            log_se = band["se"] / np.where(table.survival > 0, table.survival, np.nan)
            band |= log_log(table.survival, log_se * reach / normal_quantile(ci_prob), ci_prob)
        shown = (table.events > 0) & (table.survival > 0)
        sources = {"cumulative_hazard": "survival", "lower": "upper", "upper": "lower"}
        with np.errstate(divide="ignore"):
            columns = {name: -np.log(band[source][shown]) for name, source in sources.items()}
        return pd.DataFrame({"residual": table.times[shown], **columns})

    def martingale(self, against: str, groups: int = 8, ci_prob: float = 0.95) -> pd.DataFrame:
        """The mean martingale residual in groups of a column, which need not be in the model.

        Along a path, the column's value is the one at entry.
        """
        values, levels = self._column(against)
        event, residual, weight = self._counted[["event", "martingale", "weight"]].to_numpy().T
        codes = values.astype(np.int64) if levels else quantile_groups(values, weight, groups)
        size = np.bincount(codes, weight)
        centre, mean, expected = (
            np.bincount(codes, weight * column) / size
            for column in (values, residual, event - residual)
        )
        # A martingale's variance is its expected number of events.
        scaled = residual / np.sqrt(np.where(expected > 0, expected, 1))[codes]
        reach = self._clustering.inflation(scaled, codes).reach(ci_prob) * np.sqrt(expected / size)
        columns = {"subjects": size, "mean": mean, "lower": mean - reach, "upper": mean + reach}
        return pd.DataFrame(columns, pd.Index(levels or centre, name=against))

    def plot_cox_snell(self, ax: "Axes | None" = None, *, ci_prob: float = 0.95) -> "Axes":
        from bayessurv.plots.checks import plot_cox_snell

        return plot_cox_snell(self.cox_snell(ci_prob).to_numpy().T, ax)

    def plot_martingale(
        self, against: str, ax: "Axes | None" = None, *, groups: int = 8, ci_prob: float = 0.95
    ) -> "Axes":
        from bayessurv.plots.checks import plot_martingale

        (values, levels), means = self._column(against), self.martingale(against, groups, ci_prob)
        residuals = self._counted["martingale"].to_numpy()
        centres = np.arange(len(levels)) if levels else means.index.to_numpy()
        bars = np.array([centres, means["mean"], means["lower"], means["upper"]])
        return plot_martingale(values, residuals, bars, against, levels, ax)

    @property
    def _counted(self) -> pd.DataFrame:
        return self._table[self._table["weight"] > 0]

    @property
    def _clustering(self) -> Clustering:
        return Clustering.of(self._observed, np.flatnonzero(self._table["weight"]))

    def _column(self, name: str) -> tuple[np.ndarray, list[str]]:
        """The counted subjects' values; if they are not numbers, their codes and the levels."""
        keyword_column("against", name)
        first = self._observed.subjects.first
        frame = self._observed.frame.iloc[first[self._observed.weights[first] > 0]]
        require_complete(frame, [name])
        if frame[name].dtype.kind in "iuf":
            return numbers(plain(frame[name])), []
        codes, levels = pd.factorize(frame[name], sort=True)
        return codes.astype(float), [str(level) for level in levels]


def _curve_reach(
    clustering: Clustering,
    table: ProductLimit,
    residual: np.ndarray,
    event: np.ndarray,
    ci_prob: float,
) -> np.ndarray:
    """Along a cumulative hazard, from each subject's influence on it at a few points."""
    step, expected = np.searchsorted(table.times, residual), table.events / table.at_risk**2
    knots = np.unique(np.linspace(0, len(table.times) - 1, _KNOTS).astype(np.int64))
    together, found = np.zeros(len(step), np.int64), []
    for knot in knots:
        influence = event * (step <= knot) / table.at_risk[step]
        influence -= expected.cumsum()[np.minimum(step, knot)]
        found.append(clustering.inflation(clustering.scaled(influence, together), together))
    return np.interp(table.times, table.times[knots], [one.reach(ci_prob)[0] for one in found])
