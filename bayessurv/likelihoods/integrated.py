"""The likelihood with one `(1 | g)` term integrated out, by adaptive quadrature."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from bayessurv.data.groups import is_nested
from bayessurv.graphs import Values
from bayessurv.graphs.quadrature import Rule, gauss_hermite, product, trapezoid
from bayessurv.graphs.threads import in_parallel
from bayessurv.likelihoods.blocks import Evaluator, Part, count_draws
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.cluster_quadrature import ClusterQuadrature
from bayessurv.likelihoods.clusters import ClusterBlock, collapses
from bayessurv.likelihoods.collapsed import CollapsedBlock, CollapsedQuadrature
from bayessurv.likelihoods.marginal import MOST_NODES, MarginalLikelihood

_FINE = (
    *(trapezoid(step, 7.5, stretch=0.45) for step in (0.75, 0.5, 0.33, 0.22)),
    trapezoid(0.14, 8.5, stretch=0.45),
)
_RULES = (*map(gauss_hermite, (5, 7, 10, 14)), *_FINE)
_MOST_RANK = 4

type _Block = ClusterBlock | CollapsedBlock


@cache
def _product_rules(rank: int) -> tuple[Rule, ...]:
    rules = (*map(gauss_hermite, (3, 4, 5, 6, 7, 10, 13)), *_FINE)
    return tuple(product(rule, rank) for rule in rules if len(rule.nodes) ** rank <= MOST_NODES)


@dataclass(frozen=True)
class IntegratedLikelihood(MarginalLikelihood):
    @classmethod
    def of(cls, conditional: CensoredLikelihood) -> "IntegratedLikelihood | None":
        """None unless the only frailty is one `(1 | g)` term, which no subject changes."""
        if len(conditional.frailties) != 1 or not conditional.is_separable:
            return None
        (frailty,) = conditional.frailties
        if frailty.clusters.slopes or (frailty.rank > _MOST_RANK and not frailty.is_gamma):
            return None
        integrated = cls(conditional)
        return integrated if is_nested(conditional.row_units, integrated.row_units) else None

    @property
    def cells_per_row(self) -> int:
        per_node = 0 if self.has_closed_form else len(self.rule.nodes) * self.work_per_node
        return max(per_node // len(self.row_units), self.conditional.cells_per_row)

    @cached_property
    def work_per_node(self) -> int:
        """How many clusters and rows have to be visited at each value of the frailty."""
        return int(self.row_units.max()) + 1 + self._uncollapsed

    def block_by(self, rows: np.ndarray, unit: np.ndarray) -> _Block:
        kind = CollapsedBlock if self.conditional.hazard.causes else ClusterBlock
        return kind(self.conditional.block_by(rows, unit), self.conditional.frailties[0])

    def evaluator(self, block: _Block) -> Evaluator:
        if self.has_closed_form:
            return Evaluator.of(block)
        own = self._quadrature(block)
        if isinstance(block, ClusterBlock) and not (self._uncollapsed or block.frailty.is_gamma):
            collapsed = CollapsedBlock(block.rows, block.frailty)
            own = CollapsedQuadrature(collapsed, product(self.rule, 1))
        return Evaluator(lambda v: own.by_unit(v).sum(axis=0), own.by_unit, own.with_gradient)

    def roughly(self) -> "IntegratedLikelihood":
        affordable = [k for k, rule in enumerate(self._rules[:-1]) if len(rule.nodes) <= 81]
        # Nodes cost most where clusters are large, and a large cluster's integrand is near normal.
        are_large = self._uncollapsed > 10 * (self.row_units.max() + 1)
        return replace(self, fineness=min(affordable[-1], 2 if are_large else 5))

    def draw_effects(self, values: Values, seed: int) -> np.ndarray:
        """Each cluster's effect from its posterior given each draw, with axes (cluster, draw)."""

        def draw(part: Part, draws: slice, some: Values) -> np.ndarray:
            rng = np.random.default_rng([seed, part.units.start, draws.start])
            return self._quadrature(part.block).draw(some, rng)

        width = self.conditional.frailties[0].width
        calls = [call for part in self.roughly().parts for call in part.batches(values)]
        effects = np.empty((self.row_units.max() + 1, width, count_draws(values)))
        for (part, draws, _), result in zip(calls, in_parallel(draw, calls), strict=True):
            effects[part.units, :, draws] = result.reshape(-1, width, result.shape[1])
        return effects.reshape(-1, effects.shape[2])

    @cached_property
    def _uncollapsed(self) -> int:
        """The rows whose terms are not linear in the frailty or in its logarithm."""
        hazard, rows = self.conditional.hazard, self.conditional.sample.covariates
        probe: Values = defaultdict(lambda: np.ones((1, 1)))
        multiplies = hazard.hazard_power(probe, rows) is not None
        needs = (n for n in self.conditional.needs if not (multiplies and collapses(n.formula)))
        return sum(len(need.rows) for need in needs)

    @property
    def _rules(self) -> tuple[Rule, ...]:
        frailty = self.conditional.frailties[0]
        return _RULES if frailty.is_intercept or frailty.is_gamma else _product_rules(frailty.rank)

    @property
    def has_closed_form(self) -> bool:
        is_gamma = self.conditional.frailties[0].is_gamma
        return is_gamma and self.conditional.hazard.is_proportional and not self._uncollapsed

    def _quadrature(self, block: _Block) -> ClusterQuadrature | CollapsedQuadrature:
        if isinstance(block, CollapsedBlock):
            return CollapsedQuadrature(block, self.rule)
        return ClusterQuadrature(block, self.rule, self.near)
