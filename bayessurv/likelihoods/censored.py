"""The likelihood of censored event times, for any hazard, given any cluster effects."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import sum_by
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.blocks import Likelihood
from bayessurv.likelihoods.entry import finest, selection_by_entry
from bayessurv.likelihoods.needs import needs_of
from bayessurv.likelihoods.terms import Need, Term


@dataclass(frozen=True)
class CensoredBlock:
    hazard: Hazard
    terms: tuple[Term, ...]
    units: Tensor

    def total(self, values: Values) -> Tensor:
        return sum(pt.dot(t.weights, t.unweighted(self.hazard, values)) for t in self.terms)

    def by_unit(self, values: Values) -> Tensor:
        return sum(self.add_up(term, term.unweighted(self.hazard, values)) for term in self.terms)

    def of_cause(self, cause: int) -> list[Term]:
        """Without competing risks, every term is of the first."""
        return [term for term in self.terms if (term.cause or 0) == cause]

    def add_up(self, term: Term, unweighted: Tensor) -> Tensor:
        return sum_by(term.weights[:, None] * unweighted, term.unit, self.units)


class CensoredLikelihood(Likelihood):
    """Its units are the subjects."""

    is_separable = True  # whether a subject's terms are the probability of its own outcome

    def __init__(self, sample: Sample, hazard: Hazard, frailties: tuple[Frailty, ...] = ()) -> None:
        hazard.check(sample)
        self.sample, self.hazard, self.frailties = sample, hazard, frailties
        self._covariates = replace(sample.covariates, position=np.arange(len(sample.frame)))
        needs = needs_of(sample, hazard)
        if frailties:
            needs += selection_by_entry(sample, hazard, finest(frailties), self._covariates)
        self.needs = [need for need in needs if len(need.rows)]

    @property
    def row_units(self) -> np.ndarray:
        return self.sample.subjects.codes

    @property
    def cells_per_row(self) -> int:
        cells = (len(need.rows) * getattr(need.formula, "nodes", 1) for need in self.needs)
        return max(max(cells) // len(self.row_units), 1)

    @property
    def risk_set_key(self) -> str:
        """Beside the outcomes, what two likelihoods must share to be compared."""
        return ""

    def without_frailty(self) -> "CensoredLikelihood":
        return type(self)(self.sample, self.hazard)

    def with_needs(self, needs: list[Need]) -> "CensoredLikelihood":
        twin = copy.copy(self)
        twin.needs = needs
        vars(twin).pop("parts", None)  # blocks that were made for the old needs
        return twin

    def curvature(self, cause: int, scores: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """In each row's own predictor, given what was `measured` by moving all of them at once."""
        return measured

    def block(self, rows: np.ndarray) -> CensoredBlock:
        return self.block_by(rows, self.row_units[rows] - self.row_units[rows[0]])

    def block_by(self, rows: np.ndarray, unit: np.ndarray) -> CensoredBlock:
        """The block of these rows, which are whole subjects, with units numbered as given."""
        sample = self.sample
        if sample.subjects.has_paths and self.hazard.remembers_history:
            covariates = self._covariates.along_paths(rows, sample.subjects, sample.outcome.exit)
        else:
            covariates = self._covariates.take(rows)
        terms = tuple(
            need.term(rows, covariates, sample.weights[rows], unit) for need in self.needs
        )
        return CensoredBlock(self.hazard, terms, np.array(unit[-1] + 1))
