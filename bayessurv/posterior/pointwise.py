"""The log-likelihood of each independent unit at each draw, a run of units at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, require_complete
from bayessurv.data.groups import is_nested
from bayessurv.errors import DataError
from bayessurv.graphs import Values
from bayessurv.likelihoods.blocks import Evaluator, Likelihood
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.likelihoods.marginal import MarginalLikelihood, extremes
from bayessurv.likelihoods.pairwise import marginal_of
from bayessurv.posterior.state import Posterior


@dataclass(frozen=True)
class Pointwise:
    """The likelihood's own units, and the cluster that each one falls in."""

    likelihood: Likelihood
    values: Values
    cluster: np.ndarray
    labels: pd.Index

    def runs(self) -> Iterator[tuple[slice, np.ndarray]]:
        return self.likelihood.by_unit(self.values)

    def totals(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Runs of whole clusters, in order, and their (cluster, draw) log-likelihoods."""
        order = np.argsort(self.cluster, kind="stable")
        likelihood, cluster = self.likelihood, self.cluster[order]
        if (np.diff(self.cluster) < 0).any():
            likelihood = _Renumbered(likelihood, np.argsort(order)[likelihood.row_units])
        carried = 0.0  # what an earlier run held of this run's first cluster
        for units, terms in likelihood.by_unit(self.values):
            own, starts = np.unique(cluster[units], return_index=True)
            sums = np.add.reduceat(terms, starts)
            sums[0] += carried
            goes_on = units.stop < len(cluster) and cluster[units.stop] == own[-1]
            carried, whole = (sums[-1], len(own) - 1) if goes_on else (0.0, len(own))
            if whole:
                yield own[:whole], sums[:whole]


@dataclass(frozen=True)
class _Renumbered(Likelihood):
    """The same units in another order, so that each cluster's come together."""

    inner: Any
    units: np.ndarray

    @property
    def row_units(self) -> np.ndarray:
        return self.units

    @property
    def cells_per_row(self) -> int:
        return self.inner.cells_per_row

    def block(self, rows: np.ndarray) -> Any:
        return self.inner.block_by(rows, self.units[rows] - self.units[rows[0]])

    def evaluator(self, block: Any) -> Evaluator:
        return self.inner.evaluator(block)


def by(posterior: Posterior, cluster: str | None) -> Pointwise:
    return by_subject(posterior) if cluster is None else by_cluster(posterior, cluster)


def by_subject(posterior: Posterior) -> Pointwise:
    """Subjects given their clusters' effects, unless each has its own, which is integrated out."""
    conditional = posterior.likelihood("The pointwise likelihood")
    sample, integrated = conditional.sample, IntegratedLikelihood.of(conditional)
    subjects = sample.subjects
    if integrated and is_nested(integrated.row_units, subjects.codes) and sample.weights.max() <= 1:
        likelihood, values = _independent(posterior, conditional)
        return Pointwise(
            likelihood, values, np.argsort(likelihood.row_units[subjects.first]), subjects.labels
        )
    # What entry says of an effect is in its draws, and is no part of an outcome's probability.
    given = conditional.without_frailty() if conditional.frailties else conditional
    return Pointwise(given, posterior.with_effects(), np.arange(len(subjects)), subjects.labels)


def by_cluster(posterior: Posterior, column: str) -> Pointwise:
    """Clusters as independent wholes, so any frailty within them is integrated out."""
    conditional = posterior.likelihood("Clustering")
    cluster, labels = clusters_of(conditional, column)
    return Pointwise(*_independent(posterior, conditional), cluster, labels)


def clusters_of(conditional: CensoredLikelihood, column: str) -> tuple[np.ndarray, pd.Index]:
    """The cluster of each independent unit, and the clusters' labels."""
    frame = conditional.sample.frame
    keyword_column("cluster", column)
    require_complete(frame, [column])
    codes, labels = pd.factorize(frame[column])
    if len(labels) < 2:
        raise DataError(f"{column!r} has a single cluster. Check the column.")
    likelihood = _integrated(conditional) if conditional.frailties else conditional
    if not is_nested(likelihood.row_units, codes):
        inner = "a frailty's cluster" if conditional.frailties else "a subject"
        raise DataError(f"The rows of {inner} lie in more than one {column!r}. Use wider clusters.")
    cluster = np.zeros(likelihood.row_units.max() + 1, np.int64)
    cluster[likelihood.row_units] = codes
    return cluster, pd.Index(labels, name=column)


def _independent(
    posterior: Posterior, conditional: CensoredLikelihood
) -> tuple[Likelihood, Values]:
    if not conditional.frailties:
        return conditional, posterior.values
    integrated = _integrated(conditional)
    values = {k: v for k, v in posterior.values.items() if k != conditional.frailties[0].key}
    return integrated.accurate_at(extremes(values), 0.01) or integrated, values


def _integrated(conditional: CensoredLikelihood) -> MarginalLikelihood:
    integrated = marginal_of(conditional)
    if integrated is None:
        raise DataError(
            "Clusters can be taken as wholes only if their frailty can be integrated out, which "
            "takes a single (1 | g) term."
        )
    return integrated


def robust_sd(posterior: Posterior, column: str) -> np.ndarray:
    """The infinitesimal jackknife of Giordano and Broderick, with Stata's factor G / (G - 1).

    A cluster's influence on a posterior mean is the posterior covariance with its log-likelihood.
    """
    posterior.refuse_bootstrap("A robust sd")
    if posterior.is_prior:
        raise ValueError("A robust sd needs draws from the posterior. Use model.fit().")
    pointwise, draws = by_cluster(posterior, column), posterior.reported
    centred = draws - draws.mean(axis=1, keepdims=True)
    influence = np.zeros((len(pointwise.labels), len(draws)))
    for units, log_likelihood in pointwise.runs():
        np.add.at(influence, pointwise.cluster[units], log_likelihood @ centred.T)
    return np.sqrt(len(influence)) * influence.std(axis=0, ddof=1) / (draws.shape[1] - 1)
