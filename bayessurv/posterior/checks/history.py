"""With repeated events, a wait's curve averaged over the frailties that the subject's past leaves.

The frail have more waits, so the average over all frailties would expect too few events of them.
After n events and a cumulative hazard of H, a frailty u has a likelihood of u^n exp(-u H).
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import roots_hermitenorm, softmax, wrightomega

from bayessurv.data.outcome import Outcome
from bayessurv.posterior.checks.tiles import posterior_mean
from bayessurv.posterior.curves.base import Wrapper
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.curves.marginal import MarginalCurves

_NODES, _WEIGHTS = roots_hermitenorm(21)


@dataclass(frozen=True)
class Informed(Wrapper):
    """Curves from each row's entry on."""

    inner: Any  # at a frailty of one
    is_gamma: bool
    past: np.ndarray  # (4, row, 1): the entry, the frailty's variance, and n and H until then

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, inner=self.inner.take(rows), past=self.past[:, rows])

    def at_draws(self, draws: slice) -> Self:
        return replace(self, inner=self.inner.at_draws(draws))

    def log_hazard(self, t: np.ndarray) -> np.ndarray:
        raise TypeError("A check needs only the cumulative hazard.")

    def cumulative_hazard(self, t: np.ndarray) -> np.ndarray:
        entry, variance, events, spent = self.past
        gain = self.inner.cumulative_hazard(t) - _spent(self.inner, entry[None])
        gain = np.maximum(gain, 0)
        if self.is_gamma:
            return (1 / variance + events) * np.log1p(gain / (1 / variance + spent))
        # Gauss-Hermite nodes about the peak of the log frailty.
        with np.errstate(divide="ignore"):
            pull = wrightomega(np.log(variance * spent) + variance * events)
        b = variance * events - pull + np.sqrt(variance / (1 + pull)) * _NODES[:, None, None]
        logs = events * b - spent * np.exp(b) - b**2 / (2 * variance)
        shares = softmax(logs + (np.log(_WEIGHTS) + _NODES**2 / 2)[:, None, None], axis=0)
        alive = sum(share * np.exp(-u * gain) for share, u in zip(shares, np.exp(b), strict=True))
        return -np.log(np.clip(alive, 1e-300, 1))


def informed(curves: Cohort, outcome: Outcome, person: np.ndarray, number: np.ndarray) -> Cohort:
    """`number` counts the events before each spell. The past is taken at its posterior mean."""
    typical, variance, is_gamma = curves.inner, np.zeros(len(person)), False
    while isinstance(typical, MarginalCurves):
        own, is_gamma = typical.mean_variance, typical.terms[0][0].is_gamma
        # Several gamma frailties multiply to about a gamma one.
        typical, variance = typical.inner, variance + own + is_gamma * variance * own
    if not variance.any():
        return curves
    ends = np.array([outcome.entry, outcome.exit])[..., None]
    before, after = posterior_mean(
        Cohort(typical), lambda some, rows: _spent(some, ends[:, rows]), 2
    )
    order = np.lexsort((outcome.entry, number, person))
    table = pd.DataFrame({"gain": after - before, "before": before}).iloc[order]
    by_person = table.groupby(person[order])
    # As in the likelihood, one who enters late has had no event until then.
    spent = by_person["gain"].cumsum() - table["gain"] + by_person["before"].transform("first")
    past = np.array([outcome.entry, variance, number, spent.sort_index().clip(lower=0)])
    return Cohort(Informed(typical, is_gamma, past[..., None]))


def _spent(curves: Any, t: np.ndarray) -> np.ndarray:
    return np.where(t > 0, curves.cumulative_hazard(t), 0)
