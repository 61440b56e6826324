"""The sandwich covariance, for a likelihood that ignores dependence or carries sampling weights.

With H the likelihood's curvature and J the variance of its units' scores, a posterior of
covariance S should have had S + S (J - H) S. What the prior contributes is left as it is.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from bayessurv.data.untimed import Binary
from bayessurv.errors import FormulaError
from bayessurv.graphs import Values
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.likelihoods.blocks import Likelihood
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.priors.parameters import Parameter

_STEP = 0.1  # in posterior sds
_FEW = 30  # units, whose scatter is too rough a reason to narrow a posterior
_MOST_LEVERAGE = 1 / 6  # so that no score grows by more than a fifth


@dataclass(frozen=True)
class Sandwich:
    """A likelihood whose units are independent, and how many times each one counts."""

    likelihood: Likelihood
    copies: np.ndarray
    unit: str
    has_leverage: bool = False  # whether each unit depends on one linear predictor alone

    def __str__(self) -> str:
        return f"intervals robust by {self.unit}"

    @classmethod
    def of(cls, conditional: CensoredLikelihood) -> "Sandwich":
        sample = conditional.sample
        if not conditional.frailties:
            is_binary = isinstance(sample.layout.form, Binary)
            return cls(conditional, sample.subject_weights, sample.layout.id or "row", is_binary)
        if (integrated := IntegratedLikelihood.of(conditional)) is None:
            raise FormulaError(
                "This model's intervals are cluster-robust, which needs any frailty integrated "
                "out. "
                "Keep a single (1 | g) term whose subjects stay in one cluster, and model the "
                "baseline."
            )
        is_counted = np.bincount(integrated.row_units, sample.weights) > 0
        return cls(
            integrated.roughly(), is_counted, conditional.frailties[0].clusters.grouping.name
        )

    def meat(self, probes: Values, step: float, centre: Values | None = None) -> np.ndarray:
        """J along some axes, from `probes` that lie a step ahead along each and then behind.

        A heavy row pulls the fit towards itself, which hides its score. Given the `centre` of axes
        that whiten the posterior, each score moves towards what a fit without that row would leave.
        """
        middles = None
        if centre is not None:
            middles = np.concatenate([own for _, own in self.likelihood.by_unit(centre)])
        total = scatter = 0.0
        for units, heights in self.likelihood.by_unit(probes):
            scores = np.subtract(*np.split(heights, 2, axis=1)) / (2 * step)
            copies = np.where(self.copies > 0, self.copies, 1)[units, None]
            if middles is not None:
                bend = (middles[units] - heights).sum(axis=1, keepdims=True) / step**2
                scores /= 1 - (bend / copies).clip(0, _MOST_LEVERAGE)
            total += scores.sum(axis=0)
            scatter += scores.T @ (scores / copies)
        return scatter - np.outer(total, total) / self.copies.sum()

    def calibrate(self, parameters: tuple[Parameter, ...], values: Values) -> Values:
        """The draws, stretched about their mean to the sandwich covariance."""
        scale = _Scale.of(parameters)
        free = scale.free(values)
        centre, count = free.mean(axis=1, keepdims=True), free.shape[1]
        sds = np.maximum(free.std(axis=1, keepdims=True), np.finfo(float).tiny)
        directions, sizes, standard = np.linalg.svd((free - centre) / sds, full_matrices=False)
        axes, standard = sds * directions * sizes / np.sqrt(count), standard * np.sqrt(count)
        probes = scale.values(centre + _STEP * np.hstack([axes, -axes]))
        with one_blas_thread():
            middle = scale.values(centre) if self.has_leverage else None
            meat = self.meat(probes, _STEP, middle) * self._allowance
            pulls = axes.T @ scale.pull_back(probes, self.likelihood.total_and_gradient(probes)[1])
        bends = -np.subtract(*np.split(pulls, 2, axis=1)) / (2 * _STEP)
        factors, turns = np.linalg.eigh(np.eye(len(meat)) + meat - (bends + bends.T) / 2)
        stretch = np.sqrt(factors.clip(1 if self.copies.sum() < _FEW else 0))
        return scale.values(centre + axes @ (turns * stretch) @ turns.T @ standard)

    @property
    def _allowance(self) -> float:
        """For J being an estimate: n / (n - 1), and the width of Student's 95% interval."""
        freedom = max(self.copies.sum() - 1, 1)
        return (1 + 1 / freedom) * (stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2


@dataclass(frozen=True)
class _Scale:
    """The parameters in one array, with logs for those that are positive."""

    parameters: tuple[Parameter, ...]
    is_logged: np.ndarray

    @classmethod
    def of(cls, parameters: tuple[Parameter, ...]) -> "_Scale":
        logged = [p.positive or flag for p in parameters for flag in p.is_spread]
        return cls(parameters, np.array(logged))

    def free(self, values: Values) -> np.ndarray:
        stacked = self._stacked(values)
        stacked[self.is_logged] = np.log(stacked[self.is_logged])
        return stacked

    def values(self, free: np.ndarray) -> Values:
        stacked = free.copy()
        stacked[self.is_logged] = np.exp(stacked[self.is_logged])
        ends = np.cumsum([len(parameter.labels) for parameter in self.parameters])
        return dict(
            zip((p.name for p in self.parameters), np.split(stacked, ends[:-1]), strict=True)
        )

    def pull_back(self, values: Values, gradients: Values) -> np.ndarray:
        return self._stacked(gradients) * np.where(
            self.is_logged[:, None], self._stacked(values), 1
        )

    def _stacked(self, values: Values) -> np.ndarray:
        return np.concatenate([values[parameter.name] for parameter in self.parameters])
