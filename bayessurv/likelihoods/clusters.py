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
        sd = self.frailty.sd(values)
        return self.frailty.log_density(w, sd) + given_effects(self.rows, values, 0, sd * w)

    def by_unit(self, values: Values) -> Tensor:
        """The closed form for a gamma frailty, where every term collapses."""
        constant, events, exposure = collapsed(self.rows, values, list(self.rows.terms))
        return constant + gamma_integral(events, exposure, self.frailty.sd(values))

    def total(self, values: Values) -> Tensor:
        return self.by_unit(values).sum(axis=0)


def given_effects(block: CensoredBlock, values: Values, cause: int, effects: Tensor) -> Tensor:
    """Each unit's terms for one cause. Effects are by (node, unit, draw), or the same for all."""
    terms = block.of_cause(cause)
    power = block.hazard.of_cause(cause).hazard_power(values, terms[0].rows)
    simple = [term for term in terms if collapses(term.formula) and power is not None]
    total = 0.0
    if simple:
        constant, events, exposure = collapsed(block, values, simple)
        log_ratio = power * effects
        total = constant + events * log_ratio - exposure * pt.exp(log_ratio)
    for term in terms:
        if not any(term is other for other in simple):
            shift = effects if effects.broadcastable[1] else effects[:, term.unit]
            total += block.add_up(term, term.unweighted(block.hazard, values, shift))
    return total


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
