"""A likelihood of clusters that averages over their frailty, by one of a ladder of rules."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayessurv.graphs import Values
from bayessurv.graphs.quadrature import Rule
from bayessurv.likelihoods.blocks import Likelihood
from bayessurv.likelihoods.censored import CensoredLikelihood

MOST_NODES = 2500


@dataclass(frozen=True)
class MarginalLikelihood(Likelihood):
    """Its units are the clusters."""

    conditional: CensoredLikelihood
    fineness: int = -1  # the position of its rule, among those from the coarsest to the finest
    near: Values | None = None  # a typical draw, which shortens the search for each cluster's peak

    @property
    def rule(self) -> Rule:
        return self._rules[self.fineness]

    @property
    def row_units(self) -> np.ndarray:
        return self.conditional.sample.covariates.groups[0].cluster

    def block(self, rows: np.ndarray) -> Any:
        return self.block_by(rows, self.row_units[rows] - self.row_units[rows[0]])

    @abstractmethod
    def block_by(self, rows: np.ndarray, unit: np.ndarray) -> Any:
        """The block of these rows, which are whole clusters, with units numbered as given."""

    @abstractmethod
    def roughly(self) -> Self:
        """With a rule that is good enough for finding the peak, whatever the frailty's size."""

    def accurate_at(self, values: Values, tolerance: float) -> Self | None:
        """With the cheapest rule whose error varies by less than `tolerance` across these draws."""
        if self.has_closed_form:
            return self
        exact = replace(self, fineness=-1).total(values)
        usable = np.isfinite(exact)
        for fineness in range(max(self.fineness, 0), len(self._rules) - 1):
            candidate = self if fineness == self.fineness else replace(self, fineness=fineness)
            if np.ptp((candidate.total(values) - exact)[usable]) < tolerance:
                return candidate
        return None

    @property
    @abstractmethod
    def _rules(self) -> tuple[Rule, ...]: ...

    @property
    @abstractmethod
    def has_closed_form(self) -> bool: ...


def extremes(values: Values) -> Values:
    """The draws at the extremes of each of the last parameters, the frailty's among them."""
    stacked = np.concatenate([value for name, value in values.items() if name != "extra"])[-8:]
    draws = np.unique([stacked.argmin(axis=1), stacked.argmax(axis=1)])
    return {name: value[:, draws] for name, value in values.items()}
