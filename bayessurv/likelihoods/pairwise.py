"""The likelihood of clusters whose members are each seen only if alive at their own entry.

A cluster's own likelihood would need the members who were lost. But any one or two who are seen
have a frailty that is conditioned on just their own survival, whatever became of the rest. So this
adds up the log-likelihoods of every subject and of every pair in a cluster. That estimates the
truth, and needs a sandwich for its intervals.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt

from bayessurv.data.runs import expand_runs
from bayessurv.graphs import Tensor, Values, matrices
from bayessurv.graphs.functions import sum_by
from bayessurv.graphs.quadrature import Rule, gauss_hermite, product, trapezoid
from bayessurv.hazards.frailty import Frailty, gamma_integral
from bayessurv.likelihoods.censored import CensoredBlock, CensoredLikelihood
from bayessurv.likelihoods.clusters import collapsed, given_effects
from bayessurv.likelihoods.entry import survival_to_entry
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.likelihoods.marginal import MOST_NODES, MarginalLikelihood


@dataclass(frozen=True)
class PairBlock:
    """Its units are the clusters, or whatever else `unit` says that a subject belongs to."""

    followed: CensoredBlock  # by subject, from entry on
    survived: CensoredBlock  # to entry
    frailty: Frailty
    rule: Rule | None  # None if there is a closed form
    weights: Tensor
    pairs: tuple[Tensor, Tensor]
    pair_weights: Tensor
    unit: Tensor
    units: Tensor

    def total(self, values: Values) -> Tensor:
        singles, pairs = self._log_likelihoods(values)
        return pt.dot(self.weights, singles) + pt.dot(self.pair_weights, pairs)

    def by_unit(self, values: Values) -> Tensor:
        singles, pairs = self._log_likelihoods(values)
        halves = self.pair_weights[:, None] / 2 * pairs
        shares = (sum_by(halves, self.unit[member], self.units) for member in self.pairs)
        return sum(shares, sum_by(self.weights[:, None] * singles, self.unit, self.units))

    def _log_likelihoods(self, values: Values) -> list[Tensor]:
        """Of each subject, and of each pair."""
        if self.rule is not None:
            return self._by_rule(values, self.rule)
        by_cause = (self._in_closed_form(values, cause) for cause in range(self.frailty.width))
        return [sum(terms) for terms in zip(*by_cause, strict=True)]

    def _in_closed_form(self, values: Values, cause: int) -> list[Tensor]:
        (one, other), sd = self.pairs, self.frailty.sd(values, cause)

        def given_entry(constant: Tensor, events: Tensor, after: Tensor, before: Tensor) -> Tensor:
            seen = gamma_integral(events, before + after, sd)
            return constant + seen - gamma_integral(0.0, before, sd)

        followed = collapsed(self.followed, values, self.followed.of_cause(cause))
        before = collapsed(self.survived, values, self.survived.of_cause(cause))[2]
        singles = [part + pt.zeros_like(before) for part in (*followed, before)]
        return [given_entry(*singles), given_entry(*(x[one] + x[other] for x in singles))]

    def _by_rule(self, values: Values, rule: Rule) -> list[Tensor]:
        frailty = self.frailty
        w = [rule.nodes[:, j, None, None] for j in range(frailty.rank)]
        densities = (frailty.log_density(x, frailty.sd(values, j)) for j, x in enumerate(w))
        log_weights = sum(densities, rule.log_weights[:, None, None])
        effects = list(enumerate(matrices.apply(frailty.root(values), w)))
        survived, followed = (
            sum(given_effects(block, values, *of_cause) for of_cause in effects)
            for block in (self.survived, self.followed)
        )
        seen, entered = (self._averages(t, log_weights) for t in (survived + followed, survived))
        return [seen[0] - entered[0], seen[1] - entered[1]]

    def _averages(self, terms: Tensor, log_weights: Tensor) -> list[Tensor]:
        """The log of each subject's and pair's mean. A pair needs no exponential of its own."""
        root = pt.exp(log_weights / 2)
        terms = terms + log_weights / 2
        top = pytensor.gradient.disconnected_grad(terms.max(axis=0))
        scaled, (one, other) = pt.exp(terms - top), self.pairs
        together = pt.log((scaled[:, one] * scaled[:, other]).sum(axis=0)) + top[one] + top[other]
        return [pt.log((scaled * root).sum(axis=0)) + top, together]


def _pairs_of(cluster: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Both members of each pair, and how many it stands for. `cluster` is in order."""
    position = np.arange(len(cluster))
    # A weight of two is two subjects, who pair with each other.
    start = position + (weights <= 1)
    one, other = expand_runs(start, np.searchsorted(cluster, cluster, "right") - start)
    count = weights[one] * np.where(one == other, (weights[one] - 1) / 2, weights[other])
    return one[count > 0], other[count > 0], count[count > 0]


@cache
def _fixed_rules(rank: int, is_gamma: bool) -> tuple[Rule, ...]:
    """Two subjects say so little of a frailty that the nodes need not move to its peak."""
    steps = (0.7, 0.6, 0.47, 0.36, 0.27, 0.19, 0.13, 0.08, 0.05)
    if is_gamma:
        rules = [product(trapezoid(step, 8.5, stretch=0.45), rank) for step in steps]
    else:
        rules = [product(gauss_hermite(count), rank) for count in (6, 8, 11)]
        rules += [_within(product(trapezoid(step, 6.0), rank), 6.01) for step in steps]
    return tuple(rule for rule in rules if len(rule.nodes) <= MOST_NODES)


def _within(rule: Rule, radius: float) -> Rule:
    is_near = np.linalg.norm(rule.nodes, axis=1) < radius
    return Rule(rule.nodes[is_near], rule.log_weights[is_near])


@dataclass(frozen=True)
class PairwiseLikelihood(MarginalLikelihood):
    @cached_property
    def cells_per_row(self) -> int:
        heads = np.bincount(self.row_units[self.conditional.sample.subjects.first])
        pairs_per_row = int(heads @ (heads - 1) / 2 / len(self.row_units))
        nodes = 1 if self.has_closed_form else len(self.rule.nodes)
        return nodes * max(pairs_per_row, self.conditional.cells_per_row)

    @cached_property
    def has_closed_form(self) -> bool:
        return IntegratedLikelihood(self.conditional).has_closed_form

    def block_by(self, rows: np.ndarray, unit: np.ndarray) -> PairBlock:
        sample = self.conditional.sample
        subject = pd.factorize(sample.subjects.codes[rows])[0]
        first = np.unique(subject, return_index=True)[1]
        order = np.argsort(subject, kind="stable")
        followed, survived = (part.block_by(rows[order], subject[order]) for part in self._parts)
        weights = sample.weights[rows[first]]
        cluster = pd.factorize(self.row_units[rows[first]])[0]
        one, other, counts = _pairs_of(cluster, weights)
        return PairBlock(
            followed,
            survived,
            self.conditional.frailties[0],
            None if self.has_closed_form else self.rule,
            weights * self._share,
            (one, other),
            counts * self._share,
            unit[first],
            np.array(unit.max() + 1),
        )

    def by_subject(self) -> PairBlock:
        """All of it, with each pair's term shared between its members."""
        rows = np.argsort(self.row_units, kind="stable")
        return self.block_by(rows, self.conditional.row_units[rows])

    def roughly(self) -> "PairwiseLikelihood":
        affordable = [k for k, rule in enumerate(self._rules[:-1]) if len(rule.nodes) <= 45]
        return replace(self, fineness=max([*affordable, 1]))

    @cached_property
    def _parts(self) -> tuple[CensoredLikelihood, CensoredLikelihood]:
        """Of one copy of each subject: what follows entry, and survival to it."""
        sample, hazard = self.conditional.sample, self.conditional.hazard
        once = CensoredLikelihood(replace(sample, weights=np.sign(sample.weights)), hazard)
        return once, once.with_needs(
            survival_to_entry(sample, hazard, np.sort(sample.late_entries))
        )

    @cached_property
    def _share(self) -> float:
        """It makes a subject count once on average, so that the prior keeps its weight."""
        sample = self.conditional.sample
        sizes = np.bincount(self.row_units[sample.subjects.first], sample.subject_weights)
        return float(sizes.sum() / (sizes @ np.maximum(sizes, 1)))

    @property
    def _rules(self) -> tuple[Rule, ...]:
        (frailty,) = self.conditional.frailties
        return _fixed_rules(frailty.rank, frailty.is_gamma)


def marginal_of(conditional: CensoredLikelihood) -> MarginalLikelihood | None:
    """What is fitted when the frailty is integrated out, if it can be."""
    integrated = IntegratedLikelihood.of(conditional)
    is_pairwise = integrated and conditional.sample.layout.is_pairwise
    return PairwiseLikelihood(conditional) if is_pairwise else integrated
