"""The log-likelihood of each independent unit at each draw, a run of units at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, require_complete
from bayessurv.data.groups import is_nested
from bayessurv.errors import DataError
from bayessurv.graphs import Values
from bayessurv.likelihoods.blocks import Likelihood
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.integrated import IntegratedLikelihood, extremes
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


def by_cluster(posterior: Posterior, column: str) -> Pointwise:
    """Clusters as independent wholes, so any frailty within them is integrated out."""
    conditional = posterior.likelihood("Clustering")
    frame = conditional.sample.frame
    keyword_column("cluster", column)
    require_complete(frame, [column])
    codes, labels = pd.factorize(frame[column])
    if len(labels) < 2:
        raise DataError(f"{column!r} has a single cluster. Check the column.")
    likelihood, values = _independent(posterior, conditional)
    if not is_nested(likelihood.row_units, codes):
        inner = "a frailty's cluster" if conditional.frailties else "a subject"
        raise DataError(f"The rows of {inner} lie in more than one {column!r}. Use wider clusters.")
    cluster = np.zeros(likelihood.row_units.max() + 1, np.int64)
    cluster[likelihood.row_units] = codes
    return Pointwise(likelihood, values, cluster, pd.Index(labels, name=column))


def _independent(
    posterior: Posterior, conditional: CensoredLikelihood
) -> tuple[Likelihood, Values]:
    if not conditional.frailties:
        return conditional, posterior.values
    integrated = IntegratedLikelihood.of(conditional)
    if integrated is None:
        raise DataError(
            "Clusters can be taken as wholes only if their frailty can be integrated out, which "
            "takes a single (1 | g) term."
        )
    values = {k: v for k, v in posterior.values.items() if k != conditional.frailties[0].key}
    return integrated.accurate_at(extremes(values), 0.01) or integrated, values


def robust_sd(posterior: Posterior, draws: np.ndarray, column: str) -> np.ndarray:
    """The infinitesimal jackknife of Giordano and Broderick, with Stata's factor G / (G - 1).

    A cluster's influence on a posterior mean is the posterior covariance with its log-likelihood.
    """
    pointwise = by_cluster(posterior, column)
    centred = draws - draws.mean(axis=1, keepdims=True)
    influence = np.zeros((len(pointwise.labels), len(draws)))
    for units, log_likelihood in pointwise.runs():
        np.add.at(influence, pointwise.cluster[units], log_likelihood @ centred.T)
    return np.sqrt(len(influence)) * influence.std(axis=0, ddof=1) / (draws.shape[1] - 1)
