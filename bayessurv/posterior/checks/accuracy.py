"""How near the predicted risks come to what happened: the Brier score and calibration.

A prediction is made at a subject's entry, so it is S(t) / S(entry), for those who enter before t.
Those whose fate at t is known are weighted by one over their chance of staying uncensored from
entry until it was (Graf and others, 1999), among rows of like risk and entry time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.edges import edge_labels
from bayessurv.data.outcome import Outcome, asked_times
from bayessurv.descriptive.groups import members
from bayessurv.descriptive.incidence import cumulative_incidence
from bayessurv.errors import DataError, listing
from bayessurv.posterior.checks.censoring import Censoring, risk_scores
from bayessurv.posterior.checks.clustering import Clustering, Inflation
from bayessurv.posterior.checks.empirical import (
    EMPTIED,
    Empirical,
    quantile_groups,
)
from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.tiles import posterior_mean
from bayessurv.posterior.clock import Times
from bayessurv.posterior.curves.causes import CauseCurves
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.curves.grids import MOST_CELLS
from bayessurv.posterior.state import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMES_AT_ONCE = 16


@dataclass(frozen=True, repr=False)
class Calibration:
    """Predicted against observed risk, in groups from the least risky to the most."""

    time: float
    _posterior: Posterior
    _table: pd.DataFrame
    _effective: np.ndarray  # how many uncensored subjects each group is worth
    _inflation: Inflation

    def __repr__(self) -> str:
        return f"Risk of the event by {self.time:g}\n{self.summary()!r}"

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """Each group's mean predicted risk, and its observed risk with Wilson's interval."""
        risk, pull = self._table["observed"], self._inflation.reach(ci_prob) ** 2 / self._effective
        centre, reach = risk + pull / 2, np.sqrt(pull * risk * (1 - risk) + pull**2 / 4)
        lower, upper = (((centre + side * reach) / (1 + pull)).clip(0, 1) for side in (-1, 1))
        return self._posterior.marked(self._table.assign(lower=lower, upper=upper))

    def plot(self, ax: "Axes | None" = None, *, ci_prob: float = 0.95) -> "Axes":
        from bayessurv.plots.checks import plot_calibration

        bars = self.summary(ci_prob)[["predicted", "observed", "lower", "upper"]].to_numpy().T
        is_timed = self._posterior.spec.layout.form.is_timed
        return plot_calibration(bars, self.time if is_timed else None, ax)


def brier(observed: Observed, times: Times, frailty: str, cause: int | None) -> pd.DataFrame:
    asked, spells, origin = _times(observed, times), observed.spells, observed.origin
    outcome, curves = spells.outcome, _curves(observed, frailty)
    censoring = Censoring.of(outcome, spells.weights, _scores(curves, outcome), origin)
    censoring = censoring.pooled_if_alike
    pooled, scores = _pooled_risk(observed, cause), []
    for run in np.split(asked, range(_TIMES_AT_ONCE, len(asked), _TIMES_AT_ONCE)):
        for time, risk in zip(run, _risks(observed, curves, run, cause), strict=True):
            weights = spells.weights * _required_weights(observed, censoring, time)
            errors = np.array([risk, pooled(time)]) - _happened(outcome, time, cause)
            if censoring.halves:  # then the pooled curve is biased, and too easy to beat
                errors[1] -= np.average(errors[1], weights=weights)
            scores.append(np.average(errors**2, axis=1, weights=weights))
    model, null = np.transpose(scores)
    skill = 1 - model / np.where(null > 1e-20, null, np.nan)
    table = pd.DataFrame({"time": asked, "brier": model, "no_covariates": null, "skill": skill})
    return observed.posterior.marked(table)


def calibration(
    observed: Observed, time: float, groups: int, frailty: str, cause: int | None
) -> Calibration:
    if np.ndim(time):
        raise ValueError("Calibration is at one time. Give a number.")
    asked, spells, origin = _times(observed, time), observed.spells, observed.origin
    curves, time = _curves(observed, frailty), float(asked[0])
    risk, scores = _risks(observed, curves, asked, cause)[0], _scores(curves, spells.outcome)
    # With no scores, it is one curve for all.
    pooled = Censoring.of(spells.outcome, spells.weights, scores[:0], origin)
    fallback = _required_weights(observed, pooled, time)
    entered = np.flatnonzero(_has_entered(spells.outcome, time, origin) & (spells.weights > 0))
    # Rounding keeps equal rows together, wherever they fell in a matrix product.
    codes, rows = quantile_groups(risk[entered].round(12), spells.weights[entered], groups), []
    errors = _happened(spells.outcome, time, cause) - risk
    for own in (entered[group] for group in members(codes)):
        outcome, counts = spells.outcome.take(own), spells.weights[own]
        censoring = Censoring.of(outcome, counts, scores[:, own], origin).pooled_if_alike
        inverse = _weights(outcome, censoring, time, origin)
        # If the group's follow-up ends too soon, only its events are known, and not its risk.
        if np.isnan(inverse).any() and (outcome.lower >= time).any():
            inverse = fallback[own]
        errors[own] *= np.nan_to_num(inverse)
        predicted = np.average(risk[own], weights=counts)
        rows.append(
            (counts.sum(), predicted, *_risk(_happened(outcome, time, cause), counts, inverse))
        )
    table = pd.DataFrame(rows, columns=["subjects", "predicted", "observed", "effective"])
    effective = table.pop("effective").to_numpy()
    clustering = Clustering.of(observed, spells.subject[entered])
    inflation = clustering.inflation(clustering.scaled(errors[entered], codes), codes)
    return Calibration(time, observed.posterior, table.rename_axis("group"), effective, inflation)


def _risk(happened: np.ndarray, counts: np.ndarray, inverse: np.ndarray) -> tuple[float, float]:
    """The weighted share of events, and how many uncensored subjects that is worth."""
    total = counts @ inverse or np.nan
    risk = min((counts * inverse) @ happened / total, 1)
    of_events, of_others = (
        np.average(inverse, weights=shares) if shares.any() else otherwise
        for shares, otherwise in (
            (counts * inverse * happened, 1),
            (counts * inverse * ~happened, inverse.max()),
        )
    )
    # The rarer outcome has most of the variance, so its weights count the most.
    return risk, total / ((1 - risk) * of_events + risk * of_others)


def _curves(observed: Observed, frailty: str) -> Cohort:
    observed.require_known_times()
    curves = observed.spell_curves(frailty)
    # A path ends when its subject does, so a prediction along it would have seen the outcome.
    for column in observed.posterior.spec.encoder.columns:
        values = observed.frame[column].to_numpy()
        refuse(
            observed.subjects.changes(values),
            observed.frame.index,
            f"{observed.purpose} needs predictions made at entry, but {column!r} changes later",
            "Pass newdata= with each subject's covariates as known at entry, or use "
            "check.kaplan_meier() or check.residuals(), which follow paths.",
        )
    return curves


def _happened(outcome: Outcome, time: float, cause: int | None) -> np.ndarray:
    return (outcome.upper <= time) & (cause is None or outcome.mark == cause)


def _risks(observed: Observed, curves: Cohort, times: np.ndarray, cause: int | None) -> np.ndarray:
    entry, t = observed.spells.outcome.entry, times[:, None, None]

    def risk(some: Cohort, rows: np.ndarray) -> np.ndarray:
        if cause is not None:
            return replace(some, given=entry[None, rows, None]).expect(CauseCurves.incidence, t)[
                cause
            ]
        return -np.expm1(
            np.minimum(observed.spent(some, entry[rows]) - some.cumulative_hazard(t), 0)
        )

    return posterior_mean(curves, risk, len(times) + (0 if cause is None else MOST_CELLS))


def _pooled_risk(observed: Observed, cause: int | None) -> Callable[[float], np.ndarray]:
    """Each spell's risk from its entry to a time, by the data alone."""
    outcome, weights = observed.spells.outcome, observed.spells.weights
    pooled = Empirical.of_events(outcome, weights, observed.periods)
    spent = pooled.since(outcome.entry, observed.origin)
    if cause is None:
        return lambda time: -np.expm1(np.minimum(spent - pooled.through(np.array(time)), 0))
    causes = len(observed.posterior.spec.hazard.causes)
    found = cumulative_incidence(outcome.entry, outcome.exit, outcome.cause, weights, causes)
    before = found.at(outcome.entry)[cause] * (outcome.entry > observed.origin)
    return lambda time: ((found.at(np.array([time]))[cause] - before) * np.exp(spent)).clip(0, 1)


def _times(observed: Observed, times: Times) -> np.ndarray:
    if np.ndim(times) > 1 or not np.size(times):
        raise ValueError("Give one time, or a list of times.")
    asked = asked_times(observed.posterior.spec.layout.response, times)
    if periods := observed.periods:
        edges = periods.edges[1:]
        nearest = edges[np.abs(asked[:, None] - edges).argmin(axis=1)]
        if len(stray := asked[~np.isclose(asked, nearest, 1e-9, 0)]):
            raise DataError(
                f"Discrete-time data say nothing of the time {listing(f'{t:g}' for t in stray)}. "
                f"Use {listing(edge_labels(edges), 15)}."
            )
        return nearest
    return asked


def _has_entered(outcome: Outcome, time: float, origin: float) -> np.ndarray:
    return (outcome.entry < time) | (outcome.entry <= origin)


def _scores(curves: Cohort, outcome: Outcome) -> np.ndarray:
    """What the prediction depends on."""
    return np.vstack([risk_scores(curves, outcome), outcome.entry])


def _weights(outcome: Outcome, censoring: Censoring, time: float, origin: float) -> np.ndarray:
    """One over the chance of being seen, in the smallest parts whose follow-up reaches `time`."""
    found = np.zeros(len(outcome.entry))

    def fill(part: Censoring) -> bool:
        if part.halves and all(map(fill, part.halves)):
            return True
        found[part.rows] = _inverse_chance(outcome.take(part.rows), part.curve, time, origin)
        return not np.isnan(found[part.rows]).any()

    fill(censoring)
    return found


def _inverse_chance(outcome: Outcome, curve: Empirical, time: float, origin: float) -> np.ndarray:
    """It is undefined where the chance is zero at `time`."""
    spent, entered = curve.since(outcome.entry, origin), _has_entered(outcome, time, origin)
    is_known = entered & (outcome.is_event | (outcome.lower >= time))
    gained = curve.before(np.minimum(outcome.midpoint, time)) - spent
    is_lost = entered & (curve.before(np.array(time)) - spent > EMPTIED - 1)
    return np.where(is_lost, np.nan, np.exp(np.minimum(gained, EMPTIED)) * is_known)


def _required_weights(observed: Observed, censoring: Censoring, time: float) -> np.ndarray:
    weights = _weights(observed.spells.outcome, censoring, time, observed.origin)
    if np.isnan(weights).any():
        emptied = censoring.curve.times[np.diff(censoring.curve.totals) > EMPTIED - 1][0]
        raise DataError(
            f"Everyone at risk is censored at {emptied:g}, so their fate at {time:g} is unknown. "
            "Use an earlier time, or pass id= to the model if the rows are parts of subjects."
        )
    if not weights.any():
        raise DataError(f"Nobody enters before {time:g}. Use a later time.")
    return weights
