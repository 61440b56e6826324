"""The censoring times of rows of like risk.

If the model is right, censoring may depend on any of its covariates and still be independent of
the event among rows that have the same curve. So the rows are halved, again and again, by their
predicted risk, and each part has its own reverse Kaplan-Meier curve.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from bayessurv.data.outcome import Outcome
from bayessurv.posterior.checks.empirical import Empirical
from bayessurv.posterior.curves.causes import CauseCurves
from bayessurv.posterior.curves.cohort import Cohort

_FEWEST = 12  # subjects in a part
_EVIDENCE = 0.01


def risk_scores(curves: Cohort, outcome: Outcome) -> np.ndarray:
    """By row, each cause's log cumulative hazard, early and late.

    They are from one draw, since a posterior mean frailty would give away the row's own outcome.
    """
    inner = curves.at_draws(slice(1)).inner
    t = np.array([0.25, 1])[:, None, None] * np.ptp([outcome.entry, outcome.exit])
    causes = inner.causes if isinstance(inner, CauseCurves) else [inner]
    with np.errstate(all="ignore"):
        totals = np.concatenate([c.cumulative_hazard(t + outcome.entry.min()) for c in causes])
        # Rounding keeps equal rows together, wherever they fell in a matrix product.
        return np.log(np.broadcast_to(totals[..., 0], (len(totals), len(outcome.entry)))).round(9)


@dataclass(frozen=True)
class Censoring:
    rows: np.ndarray
    curve: Empirical
    halves: tuple["Censoring", ...] = ()
    p_value: float = 1.0  # that the parts are censored alike

    @classmethod
    def of(
        cls, outcome: Outcome, weights: np.ndarray, scores: np.ndarray, origin: float
    ) -> "Censoring":
        """`scores` has axes (score, row). A cut is by the one that best tells censoring apart."""
        # As the rows grow, so do both the number of parts and the size of each.
        enough = max(weights.sum() ** (2 / 3), 3 * _FEWEST)

        def grow(rows: np.ndarray) -> Censoring:
            own, counts = outcome.take(rows), weights[rows]
            whole = cls(rows, Empirical.of_censoring(own, counts, origin))
            is_early = (own.lower[~own.is_event] < own.exit.max()).any()
            if not (
                is_early and counts.sum() >= enough and (cuts := _cuts(scores[:, rows], counts))
            ):
                return whole
            excess, variance = np.zeros((2, len(weights)))
            excess[rows], variance[rows] = counts * _excess(own, whole.curve, origin)

            def p_value(parts: list[np.ndarray]) -> float:
                """Of a log-rank test."""
                chi2 = sum(excess[p].sum() ** 2 / (variance[p].sum() + 1e-9) for p in parts)
                return float(chdtrc(len(parts) - 1, round(chi2, 6)))

            halves = min(([rows[cut], rows[~cut]] for cut in cuts), key=p_value)
            whole = replace(whole, halves=tuple(map(grow, halves)))
            return replace(
                whole, p_value=min(map(p_value, [halves, [p.rows for p in whole.parts]]))
            )

        return grow(np.flatnonzero(weights))

    @property
    def parts(self) -> list["Censoring"]:
        return [part for half in self.halves for part in half.parts] or [self]

    @property
    def pooled_if_alike(self) -> "Censoring":
        """One curve serves every model alike, so that noise in the parts does not rank them."""
        return self if self.p_value < _EVIDENCE else replace(self, halves=())

    def draw(self, after: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Censoring times from `after` on, with axes (draw, row). They may be infinite."""

        def later(curve: Empirical, spent: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
            return curve.time_at(spent + rng.standard_exponential(shape))

        times = np.empty((count, len(after)))
        for part in self.parts:
            own = later(part.curve, part.curve.before(after[part.rows]), (count, len(part.rows)))
            # A part says nothing of the time after its last row left, but the others may.
            beyond, spent = np.isinf(own), self.curve.before(part.curve.times[-1])
            own[beyond] = later(self.curve, spent, (beyond.sum(),))
            times[:, part.rows] = own
        return times


def _cuts(scores: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """For each score that allows it, which rows are in its lower half. Ties stay together."""
    found: list[np.ndarray] = []
    for score in scores:
        codes = np.unique(score, return_inverse=True)[1]
        lighter = np.bincount(codes, weights).cumsum()
        lighter = np.minimum(lighter, weights.sum() - lighter)
        if lighter.max() >= _FEWEST:
            found.append(codes <= lighter.argmax())
    return found


def _excess(outcome: Outcome, curve: Empirical, origin: float) -> np.ndarray:
    """Each row's censoring less what the curve expects of it, and the variance of that."""
    shares = -np.expm1(-np.diff(curve.totals))
    expected, variance = (
        np.where(outcome.is_event, sums.before(outcome.midpoint), sums.through(outcome.midpoint))
        - sums.since(outcome.entry, origin)
        for steps in (shares, shares * (1 - shares))
        for sums in [replace(curve, totals=np.append(0, steps.cumsum()))]
    )
    return np.array([~outcome.is_event - expected, variance])
