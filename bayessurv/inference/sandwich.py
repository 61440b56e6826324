"""The sandwich covariance, for a likelihood that ignores dependence or carries sampling weights.

With H the likelihood's curvature and J the variance of its units' scores, a posterior of
covariance S should have had S + S (J - H) S. What the prior contributes is left as it is.
J is itself an estimate, and a rough one where a few units dominate, so each axis is then widened
until its 95% interval is Student's. Student's draws would leave hazards and counts with no mean.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from bayessurv.errors import FormulaError
from bayessurv.graphs import Values
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.inference.free_scale import FreeScale
from bayessurv.likelihoods.blocks import Likelihood
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.pairwise import marginal_of
from bayessurv.priors.parameters import Parameter

_STEP = 0.1  # in posterior sds
_FEW = 30  # units, whose scatter is too rough a reason to narrow a posterior
_MOST_HEAVY = 256  # units whose leverage is measured


def student_width(freedom: np.ndarray | float) -> np.ndarray:
    """Student's 95% interval over the normal's."""
    return np.asarray(stdtrit(freedom, 0.975) / ndtri(0.975))


@dataclass(frozen=True)
class Sandwich:
    """A likelihood whose units are independent, and how many times each one counts."""

    likelihood: Likelihood
    copies: np.ndarray
    unit: str
    most_leverage: float = 0.5

    def __str__(self) -> str:
        return f"intervals robust by {self.unit}"

    @classmethod
    def of(cls, conditional: CensoredLikelihood) -> "Sandwich":
        sample = conditional.sample
        if not conditional.frailties:
            unit, most = sample.layout.id or "row", sample.layout.form.most_leverage
            kind = cls if sample.layout.id else _OfRows
            return kind(conditional, sample.subject_weights, unit, most)
        if (integrated := marginal_of(conditional)) is None:
            raise FormulaError(
                "This model's intervals are cluster-robust, which needs any frailty integrated "
                "out. Keep a single (1 | g) term whose subjects stay in one cluster, and model the "
                "baseline."
            )
        is_counted = np.bincount(integrated.row_units, sample.weights) > 0
        return cls(
            integrated.roughly(), is_counted, conditional.frailties[0].clusters.grouping.name
        )

    def meat(self, probes: Values, step: float) -> np.ndarray:
        """J along some axes, from `probes` that lie a step ahead along each and then behind."""
        return self._scatter(self._scores(probes, step))

    def _scores(self, probes: Values, step: float) -> np.ndarray:
        """Of one copy of each unit, with axes (unit, axis)."""
        runs = (
            np.subtract(*np.split(own, 2, axis=1)) for _, own in self.likelihood.by_unit(probes)
        )
        return np.concatenate(list(runs)) / (2 * step * self._divisors[:, None])

    def _scatter(self, scores: np.ndarray) -> np.ndarray:
        total = self.copies @ scores
        return (scores.T * self.copies) @ scores - np.outer(total, total) / self.copies.sum()

    def _unmasked(self, scores: np.ndarray, at: Callable[[np.ndarray], Values]) -> np.ndarray:
        """Each score as a fit without that unit would leave it, as in the jackknife.

        A heavy unit pulls the fit towards itself, which hides its score. How much is its own
        curvature along that score, in the coordinates of `at`, which whiten the posterior.
        """
        sizes = np.linalg.norm(scores, axis=1)
        heavy = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_HEAVY)]
        steps = _STEP * (scores[heavy] / sizes[heavy, None]).T
        probes = at(np.hstack([steps, -steps, np.zeros((len(steps), 1))]))
        leverage = np.zeros(len(scores))
        for units, heights in self.likelihood.by_unit(probes):
            own = np.flatnonzero((heavy >= units.start) & (heavy < units.stop))
            rows = heavy[own] - units.start
            bend = 2 * heights[rows, -1] - heights[rows, own] - heights[rows, own + len(heavy)]
            leverage[heavy[own]] = bend / _STEP**2
        return scores / (1 - (leverage / self._divisors).clip(0, self.most_leverage))[:, None]

    @property
    def _divisors(self) -> np.ndarray:
        return np.where(self.copies > 0, self.copies, 1)

    def calibrate(self, parameters: tuple[Parameter, ...], values: Values) -> Values:
        """The draws, stretched about their mean to the sandwich covariance."""
        scale = FreeScale.of(parameters)
        free = scale.free(values)
        centre, count = free.mean(axis=1, keepdims=True), free.shape[1]
        sds = np.maximum(free.std(axis=1, keepdims=True), np.finfo(float).tiny)
        directions, sizes, standard = np.linalg.svd((free - centre) / sds, full_matrices=False)
        axes, standard = sds * directions * sizes / np.sqrt(count), standard * np.sqrt(count)
        around = centre + _STEP * np.hstack([axes, -axes])
        probes = scale.values(around)
        with one_blas_thread():
            scores = self._scores(probes, _STEP)
            scores = self._unmasked(scores, lambda u: scale.values(centre + axes @ u))
            pulls = axes.T @ scale.pull_back(around, self.likelihood.total_and_gradient(probes)[1])
        bends = -np.subtract(*np.split(pulls, 2, axis=1)) / (2 * _STEP)
        meat = self._scatter(scores) * (1 + 1 / self._freedom)
        spread = np.eye(len(meat)) + meat - (bends + bends.T) / 2
        widening = self._widening(scores, spread, scale.separated(axes))
        factors, turns = np.linalg.eigh(widening @ spread @ widening)
        stretch = np.sqrt(factors.clip(1 if self.copies.sum() < _FEW else 0))
        return scale.values(centre + axes @ (turns * stretch) @ turns.T @ standard)

    def _widening(self, scores: np.ndarray, spread: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """From the normal to Student's 95% interval, along each of the orthonormal `basis`.

        The degrees of freedom are Satterthwaite's, 2 V^2 / var(V), for the variance V on each.
        """
        squares = ((scores - self._mean(scores)) @ basis) ** 2
        shares = squares * self.copies.sum() * (1 + 1 / self._freedom)
        noise = self._variance_of_squares(shares) / self._freedom
        variance = np.maximum(np.diag(basis.T @ spread @ basis), 0)
        freedom = (2 * variance**2 / np.maximum(noise, 1e-100)).clip(min(self._freedom, 2))
        return np.eye(len(basis)) + (basis * (student_width(freedom) - 1)) @ basis.T

    def _variance_of_squares(self, squares: np.ndarray) -> np.ndarray:
        """As observed, but at least that of normal scores, which leaves n - 1 degrees."""
        mean = self._mean(squares)
        return np.maximum(self._mean((squares - mean) ** 2), 2 * mean**2)

    def _mean(self, by_unit: np.ndarray) -> np.ndarray:
        return np.average(by_unit, axis=0, weights=self.copies)

    @property
    def _freedom(self) -> float:
        return max(float(self.copies.sum()) - 1, 1)


class _OfRows(Sandwich):
    """Weighted rows keep n - 1 degrees, so that sds stay near King and Zeng's robust errors."""

    def _variance_of_squares(self, squares: np.ndarray) -> np.ndarray:
        return 2 * self._mean(squares) ** 2
