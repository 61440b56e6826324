"""Whether each hazard ratio stays put, by Grambsch and Therneau's Schoenfeld residuals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayessurv.data.covariates import Covariates
from bayessurv.data.runs import expand_runs
from bayessurv.errors import DataError, check_choice
from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.likelihoods.risk_sets import RiskSets
from bayessurv.posterior.checks.empirical import Empirical, normal_quantile, quantile_groups
from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.tiles import posterior_mean
from bayessurv.posterior.state import Posterior
from bayessurv.priors.scopes import scoped_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FRACTIONS = 50  # of Efron's, at one time
_MOST_PANELS = 12


@dataclass(frozen=True, repr=False)
class Proportionality:
    _posterior: Posterior
    _table: pd.DataFrame
    _residuals: pd.DataFrame
    _weights: np.ndarray
    _slopes: pd.Series

    def __repr__(self) -> str:
        title = "Proportional hazards. A small p-value is an effect that changes with time."
        return f"{title}\n{self.summary().to_string(float_format='{:.3g}'.format)}"

    def summary(self) -> pd.DataFrame:
        """By term, `cox.zph`'s score test; and for one column, its change over the events."""
        return self._posterior.marked(self._table.copy())

    def residuals(self) -> pd.DataFrame:
        """For each event, by its time: scaled Schoenfeld residuals, which scatter about b(t)."""
        return self._residuals.copy()

    def plot(
        self, term: str | None = None, ax: "Axes | None" = None, *, ci_prob: float = 0.95
    ) -> "Axes | np.ndarray":
        """One column's residuals and their means in groups, or a panel for each of the first 12."""
        from bayessurv.plots.checks import plot_schoenfeld
        from bayessurv.plots.style import axes_or_new, panels

        columns = list(self._residuals)
        check_choice("term", term, [*columns, *[None] * (ax is None or len(columns) == 1)])
        shown = columns[:_MOST_PANELS] if term is None else [term]
        axes = [axes_or_new(ax)] if len(shown) == 1 else panels(len(shown))
        times, weights = self._residuals.index.to_numpy(), self._weights
        codes = quantile_groups(times, weights, int(np.clip(weights.sum() // 15, 2, 12)))
        sizes = np.bincount(codes, weights)
        for name, panel in zip(shown, axes, strict=True):
            values = self._residuals[name].to_numpy()
            centres, means = (np.bincount(codes, weights * v) / sizes for v in (times, values))
            variance = np.average((values - means[codes]) ** 2, weights=weights)
            reach = normal_quantile(ci_prob) * np.sqrt(variance / sizes)
            bars = np.array([centres, means, means - reach, means + reach])
            plot_schoenfeld(times, values, bars, self._slopes[name], name, panel)
        return axes[0] if len(axes) == 1 else np.array(axes)


def proportionality(observed: Observed) -> Proportionality:
    spec, outcome = observed.posterior.spec, observed.outcome
    label = "" if observed.cause is None else spec.hazard.causes[observed.cause]
    if spec.hazard.causes and not label:
        raise ValueError("Each cause has its own hazard ratios. Pass cause=.")
    if not spec.hazard.is_proportional or observed.periods or spec.encoder.varying:
        raise ValueError(
            "This check is for constant hazard ratios in continuous time. Run it on a Cox model, "
            "or see fit.tve() of a model with a tve() term."
        )
    observed.require_known_times()
    rows, encoder = observed.covariates("cluster"), spec.encoder.parts.get(label, spec.encoder)
    if not encoder.design.labels:
        raise ValueError("The model has no slopes, so there are no hazard ratios to check.")
    own = rows.parts.get(label, rows)
    x = np.column_stack([own.x, *(basis.sum(axis=1) for basis in own.smooths.values())])

    # Within a stratum, rows' log cumulative hazards differ by their linear predictors.
    end, curves = np.full((1, 1, 1), 2 * spec.follow_up), observed.row_curves("cluster")
    scores = posterior_mean(curves, lambda some, _: np.log(some.cumulative_hazard(end)))[0]
    stratum, counted = (
        spec.hazard.stratum(rows),
        np.flatnonzero(observed.weights * np.isfinite(scores)),
    )
    columns = pd.DataFrame(np.column_stack([x, scores])[counted])
    centred = (columns - columns.groupby(stratum[counted]).transform("mean")).to_numpy()
    sds = centred[:, :-1].std(axis=0)
    parts = (
        Covariates(centred[:, :-1] / sds, offset=centred[:, -1]),
        outcome.take(counted),
        stratum[counted],
    )
    sets, at = RiskSets.of(None, *parts, observed.weights[counted], counted, is_efron=False)
    if not np.ptp(at.time):
        raise DataError("All the events are at one time, so there is no trend to check.")
    share = -np.expm1(-Empirical.of_events(outcome, observed.weights, None).before(at.time))
    share = (share - np.average(share, weights=sets.deaths)) / (np.ptp(share) or 1)

    moments = _Moments(sets, is_efron=spec.hazard.ties != "breslow")
    failed = np.flatnonzero(sets.events)
    when, weights = sets.last[failed] - 1, sets.events[failed]
    residuals = sets.rows.x[failed] - moments.means[when]
    flat, crossed, squared = (moments.information(share**power) for power in range(3))
    taken = np.linalg.solve(flat, crossed)
    pull = (weights * share[when]) @ residuals - (weights @ residuals) @ taken
    terms = encoder.design.term_columns(observed.frame)
    terms |= {smooth.label: [own.x.shape[1] + k] for k, smooth in enumerate(encoder.smooths)}
    table = _tests(terms, pull, squared - crossed @ taken, sds)

    name, count = scoped_name("beta", label) if label else "beta", len(encoder.design.labels)
    slopes = pd.Series(observed.posterior.values[name].mean(axis=1), encoder.design.labels)
    scaled = (weights.sum() * np.linalg.solve(flat, residuals.T).T / sds)[:, :count]
    order = np.argsort(at.time[when], kind="stable")
    index = pd.Index(at.time[when][order], name="time")
    frame = pd.DataFrame(scaled[order], index, slopes.index) + slopes
    return Proportionality(observed.posterior, table, frame, weights[order], slopes)


def _tests(
    terms: dict[str, list[int]], pull: np.ndarray, information: np.ndarray, sds: np.ndarray
) -> pd.DataFrame:
    rows = {}
    for name, own in [*terms.items(), ("all terms", list(range(len(pull))))]:
        inverse = np.linalg.pinv(information[np.ix_(own, own)])
        chi2, is_one = pull[own] @ inverse @ pull[own], len(own) == 1
        trend = np.array([(inverse @ pull[own])[0], np.sqrt(inverse[0, 0])]) / sds[own[0]]
        rows[name] = [*np.where(is_one, trend, np.nan), chi2, len(own), chdtrc(len(own), chi2)]
    return pd.DataFrame(rows, ["trend", "se", "chi2", "df", "p_value"]).T


def _sums_at_risk(sets: RiskSets, values: Values) -> Tensor:
    return sets.at_risk(values["terms"])


class _Moments:
    """Of the covariates among those at risk. In Efron's way, the tied leave by even fractions."""

    def __init__(self, sets: RiskSets, is_efron: bool) -> None:
        self._sets, deaths = sets, sets.deaths
        self._risks = sets.weights * np.exp(np.asarray(sets.rows.offset))
        terms = self._risks[:, None] * np.insert(sets.rows.x, 0, 1, axis=1)
        at_risk = Bound(_sums_at_risk, sets)({"terms": terms})
        failing = np.zeros(at_risk.shape)
        np.add.at(failing, sets.last - 1, terms * (sets.events > 0)[:, None])
        counts = np.ceil(deaths).clip(1, _MOST_FRACTIONS if is_efron else 1).astype(np.int64)
        self._time, step = expand_runs(np.zeros(len(counts), np.int64), counts)
        self._gone, self._deaths = step / counts[self._time], (deaths / counts)[self._time]
        sums = at_risk[self._time] - self._gone[:, None] * failing[self._time]
        self._at_risk, self._means = sums[:, 0], sums[:, 1:] / sums[:, :1]
        self.means = np.add.reduceat(self._means, counts.cumsum() - counts) / counts[:, None]

    def information(self, factors: np.ndarray) -> np.ndarray:
        """The sum over events of the covariance among those at risk, times a factor by time."""
        sets, weights = self._sets, factors[self._time] * self._deaths
        jumps, unshared = (
            np.bincount(self._time, weights / self._at_risk * f) for f in (1, self._gone)
        )
        totals = np.append(0, jumps.cumsum())
        exposure = totals[sets.last] - (sets.events > 0) * unshared[sets.last - 1]
        exposure -= totals[sets.first]
        x = sets.rows.x
        return (x.T * self._risks * exposure) @ x - (self._means.T * weights) @ self._means
