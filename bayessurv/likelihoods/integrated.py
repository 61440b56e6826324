"""The likelihood with one random intercept integrated out, by adaptive quadrature."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayessurv.data.groups import is_nested
from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.graphs.quadrature import Rule, gauss_hermite, log_sum_exp, trapezoid
from bayessurv.graphs.threads import in_parallel
from bayessurv.likelihoods.blocks import Evaluator, Likelihood, Part, count_draws, gradients
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.clusters import ClusterBlock, collapses

_RULES = (
    *map(gauss_hermite, (5, 7, 10, 14)),
    *(trapezoid(step, 7.5, stretch=0.45) for step in (0.75, 0.5, 0.33, 0.22)),
)
FINEST = trapezoid(0.14, 8.5, stretch=0.45)
_GRID = trapezoid(0.4, 7.2, stretch=0.45)
_PROBES = np.array([-0.5, 0.0, 0.5])[:, None, None]


@dataclass(frozen=True)
class IntegratedLikelihood(Likelihood):
    """Its units are the clusters."""

    conditional: CensoredLikelihood
    rule: Rule = FINEST

    @classmethod
    def of(cls, conditional: CensoredLikelihood) -> "IntegratedLikelihood | None":
        """None unless the only frailty is one intercept, which no subject changes."""
        if len(conditional.frailties) != 1 or not conditional.frailties[0].is_intercept:
            return None
        integrated = cls(conditional)
        return integrated if is_nested(conditional.row_units, integrated.row_units) else None

    @property
    def row_units(self) -> np.ndarray:
        return self.conditional.sample.covariates.groups[0].cluster

    @property
    def cells_per_row(self) -> int:
        per_node = 0 if self._has_closed_form else len(self.rule.nodes) * self.work_per_node
        return max(per_node // len(self.row_units), self.conditional.cells_per_row)

    @cached_property
    def work_per_node(self) -> int:
        """How many clusters and rows have to be visited at each value of the frailty."""
        hazard, rows = self.conditional.hazard, self.conditional.sample.covariates
        probe: Values = defaultdict(lambda: np.ones((1, 1)))
        multiplies = hazard.hazard_power(probe, rows) is not None
        needs = [n for n in self.conditional.needs if not (multiplies and collapses(n.formula))]
        return int(self.row_units.max()) + 1 + sum(len(need.rows) for need in needs)

    def block(self, rows: np.ndarray) -> ClusterBlock:
        unit = self.row_units[rows] - self.row_units[rows[0]]
        return ClusterBlock(self.conditional.block_by(rows, unit), self.conditional.frailties[0])

    def evaluator(self, block: ClusterBlock) -> Evaluator:
        if self._has_closed_form:
            return Evaluator.of(block)
        by_unit = partial(_by_unit, block, self.rule)
        with_gradient = partial(_with_gradient, block, self.rule, Bound(_expected_gradient, block))
        return Evaluator(lambda values: by_unit(values).sum(axis=0), by_unit, with_gradient)

    def roughly(self) -> "IntegratedLikelihood":
        """With a rule that is good enough for finding the peak, whatever the frailty's size."""
        return IntegratedLikelihood(self.conditional, _RULES[5])

    def accurate_at(self, values: Values, tolerance: float) -> "IntegratedLikelihood | None":
        """With the cheapest rule whose error varies by less than `tolerance` across these draws."""
        if self._has_closed_form:
            return self
        exact = IntegratedLikelihood(self.conditional).total(values)
        usable = np.isfinite(exact)
        for rule in _RULES:
            if self.rule is FINEST or len(rule.nodes) >= len(self.rule.nodes):
                candidate = (
                    self if rule is self.rule else IntegratedLikelihood(self.conditional, rule)
                )
                if np.ptp((candidate.total(values) - exact)[usable]) < tolerance:
                    return candidate
        return None

    def draw_effects(self, values: Values, seed: int) -> np.ndarray:
        """Each cluster's effect from its posterior given each draw, with axes (cluster, draw)."""

        def draw(part: Part, draws: slice, some: Values) -> np.ndarray:
            rng = np.random.default_rng([seed, part.units.start, draws.start])
            return _draw(part.block, some, rng) * part.block.frailty.sd(some)

        on_grid = IntegratedLikelihood(self.conditional, _GRID)
        calls = [call for part in on_grid.parts for call in part.batches(values)]
        effects = np.empty((self.row_units.max() + 1, count_draws(values)))
        for (part, draws, _), result in zip(calls, in_parallel(draw, calls), strict=True):
            effects[part.units, draws] = result
        return effects

    @property
    def _has_closed_form(self) -> bool:
        conditional = self.conditional
        is_simple = all(collapses(need.formula) for need in conditional.needs)
        return (
            is_simple and conditional.frailties[0].is_gamma and conditional.hazard.is_proportional
        )


def extremes(values: Values) -> Values:
    """The draws at the extremes of each of the last parameters, the frailty's among them."""
    stacked = np.concatenate([value for name, value in values.items() if name != "extra"])[-8:]
    draws = np.unique([stacked.argmin(axis=1), stacked.argmax(axis=1)])
    return {name: value[:, draws] for name, value in values.items()}


def _log_joint(block: ClusterBlock, values: Values, w: Tensor) -> Tensor:
    return block.log_joint(values, w)


def _expected_gradient(block: ClusterBlock, values: Values, w: Tensor, shares: Tensor) -> Tensor:
    """Fisher's identity: the gradient of the integral is the mean gradient of the integrand."""
    return gradients(shares * block.log_joint(values, w), values)


def _integrand(block: ClusterBlock, rule: Rule, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """The rule's nodes, moved to each cluster's peak, and the log of their terms."""
    log_joint = Bound(_log_joint, block, values)
    with np.errstate(all="ignore"):
        centre, scale = _peaks(log_joint, (int(block.rows.units), count_draws(values)))
        w = centre + scale * rule.nodes[:, None, None]
        terms = log_joint(w)
        terms += rule.log_weights[:, None, None]
        terms += np.log(scale)
    # Overflow at an outer node, as in inf - inf, stands for a density of zero.
    return w, np.fmax(terms, -np.inf, out=terms)


def _peaks(
    log_joint: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method by parabolas through three points, for every cluster and draw at once."""
    centre, scale, reach, last = (np.full(shape, value) for value in (0.0, 0.3, 2.0, 0.0))
    for _ in range(60):
        left, middle, right = log_joint(centre + scale * _PROBES)
        slope, bend = (right - left) / scale, 4 * (2 * middle - left - right) / scale**2
        is_sound = np.isfinite(bend)
        fitted = np.where(is_sound, np.clip(bend, 0.01, (0.05 * scale) ** -2) ** -0.5, scale / 4)
        step = np.where(is_sound, slope * fitted**2, -last / 2)
        is_far = (np.abs(step) > 0.5 * fitted) | (fitted < 0.4 * scale)
        # The reach grows while steps keep their direction, and shrinks once they overshoot.
        reach = np.where(step * last < 0, np.abs(last) * 0.7, np.maximum(reach, 2 * np.abs(last)))
        last = np.clip(step, -reach, reach)
        centre, scale = centre + last, fitted
        if not (is_far & np.isfinite(middle) | (~is_sound & (last != 0))).any():
            break
    return centre, scale


def _by_unit(block: ClusterBlock, rule: Rule, values: Values) -> np.ndarray:
    return log_sum_exp(_integrand(block, rule, values)[1])


def _with_gradient(
    block: ClusterBlock, rule: Rule, expected_gradient: Bound, values: Values
) -> tuple[np.ndarray, ...]:
    w, terms = _integrand(block, rule, values)
    by_unit = log_sum_exp(terms.copy())
    with np.errstate(all="ignore"):
        shares = np.exp(terms - by_unit)
    # A node of no weight may have an infinite gradient, so it borrows the middle node's place.
    w = np.where(shares > 1e-30, w, w[len(w) // 2])
    return by_unit.sum(axis=0), *expected_gradient(values, w, shares)


def _draw(block: ClusterBlock, values: Values, rng: np.random.Generator) -> np.ndarray:
    """Invert the distribution whose log density is linear between the nodes of a fine grid."""
    w, terms = _integrand(block, _GRID, values)
    terms -= _GRID.log_weights[:, None, None]
    terms = np.maximum(terms - terms.max(axis=0), -700)
    rises = np.diff(terms, axis=0)
    rises[np.abs(rises) < 1e-6] = 1e-6
    masses = np.cumsum(np.exp(terms[:-1]) * np.expm1(rises) / rises * np.diff(w, axis=0), axis=0)
    cell = (masses < rng.random(masses.shape[1:]) * masses[-1]).sum(axis=0)[None]
    start, stop, rise = (np.take_along_axis(array, cell, 0)[0] for array in (w, w[1:], rises))
    return start + (stop - start) * np.log1p(rng.random(rise.shape) * np.expm1(rise)) / rise
