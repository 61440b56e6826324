"""A cluster's likelihood as a function of its frailty."""

from dataclasses import dataclass

import pytensor.tensor as pt

from bayessurv.graphs import Tensor, Values
from bayessurv.hazards.frailty import Frailty, gamma_integral
from bayessurv.likelihoods.censored import CensoredBlock
from bayessurv.likelihoods.terms import Constant, Formula, Term, cumulative_hazard, log_density


def collapses(formula: Formula) -> bool:
    """Whether, under proportional hazards, the term needs no work at each value of the frailty."""
    return formula in (log_density, cumulative_hazard) or _is_constant(formula)


def _is_constant(formula: Formula) -> bool:
    return isinstance(formula, Constant)


@dataclass(frozen=True)
class ClusterBlock:
    rows: CensoredBlock
    frailty: Frailty

    def log_joint(self, values: Values, w: Tensor) -> Tensor:
        """The log density of each cluster's data and standardised effect, at each node of `w`."""
        hazard, sd = self.rows.hazard, self.frailty.sd(values)
        power = hazard.hazard_power(values, self.rows.terms[0].rows)
        simple = [t for t in self.rows.terms if collapses(t.formula) and power is not None]
        total = self.frailty.log_density(w, sd)
        if simple:
            constant, events, exposure = collapsed(self.rows, values, simple)
            log_ratio = (power * sd) * w
            total += constant + events * log_ratio - exposure * pt.exp(log_ratio)
        for term in self.rows.terms:
            if not any(term is other for other in simple):
                shift = sd * w[:, term.unit]
                total += self.rows.add_up(term, term.unweighted(hazard, values, shift))
        return total

    def by_unit(self, values: Values) -> Tensor:
        """The closed form for a gamma frailty, where every term collapses."""
        constant, events, exposure = collapsed(self.rows, values, list(self.rows.terms))
        return constant + gamma_integral(events, exposure, self.frailty.sd(values))

    def total(self, values: Values) -> Tensor:
        return self.by_unit(values).sum(axis=0)


def collapsed(block: CensoredBlock, values: Values, terms: list[Term]) -> tuple[Tensor, ...]:
    """Each cluster's terms that ignore the frailty, its events and its cumulative hazard."""
    constant = events = exposure = 0.0
    for term in terms:
        t = term.times[0][:, None]
        if _is_constant(term.formula):
            constant += block.add_up(term, term.unweighted(block.hazard, values))
            continue
        curve = block.hazard.of_cause(term.cause).curve(values, term.rows)
        summed = block.add_up(term, curve.cumulative_hazard(t))
        if term.formula is log_density:
            constant += block.add_up(term, curve.log_hazard(t))
            events += block.add_up(term, pt.ones_like(t))
        exposure += summed if term.formula is log_density else -summed
    return constant, events, exposure
