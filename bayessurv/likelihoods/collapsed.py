"""A cluster's likelihood with frailties that multiply its hazards, by cause, integrated out.

Given the frailties v = L w, its log is a constant plus the sum over causes of d v - E exp(v), for
d events and a cumulative hazard of E. That is concave, so Newton's method finds each cluster's
peak, and a product rule is placed there.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pytensor.tensor as pt

from bayessurv.graphs import Bound, Tensor, Values, matrices
from bayessurv.graphs.functions import LOG_ROOT_TWO_PI
from bayessurv.graphs.linear import simplified
from bayessurv.graphs.quadrature import Rule
from bayessurv.hazards.frailty import Frailty, draw_log_gamma
from bayessurv.likelihoods.blocks import gradients
from bayessurv.likelihoods.censored import CensoredBlock
from bayessurv.likelihoods.clusters import collapsed, gamma_integral

_STEPS = 12  # of a sampler that accepts nearly every proposal
_PROPOSAL_DF = 10.0


@dataclass(frozen=True)
class CollapsedBlock:
    rows: CensoredBlock
    frailty: Frailty

    def summaries(self, values: Values) -> tuple[Tensor, ...]:
        """The constant, d and E with a first axis of causes, and L by (cause, w, 1, draw)."""
        like = pt.zeros((self.rows.units, values[self.frailty.spread].shape[1]))
        by_cause = [
            collapsed(self.rows, values, self.rows.of_cause(cause))
            for cause in range(self.frailty.width)
        ]
        constant, events, exposure = (
            pt.stack([like + part for part in parts]) for parts in zip(*by_cause, strict=True)
        )
        power = self.rows.hazard.of_cause(0).hazard_power(values, self.rows.terms[0].rows)
        root = [pt.stack([like[:1] + power * x for x in row]) for row in self.frailty.root(values)]
        return constant.sum(axis=0), events, exposure, pt.stack(root)

    def by_unit(self, values: Values) -> Tensor:
        """The closed form for independent gamma frailties."""
        constant, events, exposure, _ = self.summaries(values)
        return constant + sum(
            gamma_integral(events[k], exposure[k], self.frailty.sd(values, k))
            for k in range(self.frailty.width)
        )

    def total(self, values: Values) -> Tensor:
        return self.by_unit(values).sum(axis=0)


def _summaries(block: CollapsedBlock, values: Values) -> tuple[Tensor, ...]:
    return tuple(simplified(list(block.summaries(values)), values))


def _chained(
    block: CollapsedBlock, values: Values, by_exposure: Tensor, by_root: Tensor
) -> tuple[Tensor, ...]:
    constant, _, exposure, root = _summaries(block, values)
    linear = constant.sum() + (by_exposure * exposure).sum() + (by_root * root).sum()
    return gradients(linear, values)


@dataclass(frozen=True)
class _Integrand:
    """Arrays end in (cluster, draw), and a `w` has its dimensions first."""

    constant: np.ndarray
    events: np.ndarray
    exposure: np.ndarray
    root: np.ndarray

    def effects(self, w: list[np.ndarray]) -> list[np.ndarray]:
        return matrices.apply(list(self.root), w)

    def __call__(self, w: list[np.ndarray]) -> np.ndarray:
        total = self.constant - len(w) * LOG_ROOT_TWO_PI - sum(np.square(x) for x in w) / 2
        for v, events, exposure in zip(self.effects(w), self.events, self.exposure, strict=True):
            total += events * v - exposure * np.exp(v)
        return np.fmax(total, -np.inf, out=total)

    @cached_property
    def peak(self) -> tuple[list[np.ndarray], matrices.Matrix]:
        """Its position, and the Cholesky factor of the curvature there."""
        root, w = list(self.root), [np.zeros(self.constant.shape)] * self.root.shape[1]
        for _ in range(60):
            expected = [e * np.exp(v) for e, v in zip(self.exposure, self.effects(w), strict=True)]
            pulls = matrices.apply(matrices.transpose(root), list(self.events - expected))
            factor = matrices.precision_factor(root, expected)
            scaled = matrices.solve_lower(factor, [p - x for p, x in zip(pulls, w, strict=True)])
            step = matrices.solve_upper(factor, scaled)
            # A full step would overshoot the exponential.
            damping = np.maximum(np.abs(self.effects(step)).max(axis=0) / 1.5, 1)
            w = [x + move / damping for x, move in zip(w, step, strict=True)]
            if not (np.abs(scaled) > 0.1).any():
                break
        return w, factor

    def around_peak(self, z: list[np.ndarray]) -> list[np.ndarray]:
        centre, factor = self.peak
        return [c + x for c, x in zip(centre, matrices.solve_upper(factor, z), strict=True)]


class _OnNodes:
    """The integrand at w = centre + axes z, for each node z of a product rule.

    Its log is a quadratic in z, less exponentials that factor by dimension, so a node costs little.
    """

    def __init__(self, integrand: _Integrand, rule: Rule) -> None:
        (centre, factor), rank = integrand.peak, rule.nodes.shape[1]
        self._integrand, self._linear = integrand, np.insert(rule.nodes, 0, 1, axis=1)
        units = (matrices.solve_upper(factor, list(unit)) for unit in np.eye(rank))
        self._w = np.array([centre, *units])  # (1 + z, w, cluster, draw)
        v = np.array([integrand.effects(list(part)) for part in self._w])
        self._ratios = np.exp(v[0])
        axis = np.unique(rule.nodes)[:, None, None]
        self._rises = [
            reduce(_outer, np.exp(axis * slopes[:, None])) for slopes in v[1:].swapaxes(0, 1)
        ]

        j, k = np.triu_indices(rank + 1)
        bends = (self._w[j] * self._w[k]).sum(axis=1) * np.where(j == k, -0.5, -1)[:, None, None]
        bends[1 : rank + 1] += (integrand.events * v[1:]).sum(axis=1)
        expected = integrand.exposure * self._ratios
        bends[0] = expected.sum(axis=0)  # so that the log is zero at the peak
        self._shares = np.tensordot(self._linear[:, j] * self._linear[:, k], bends, 1)
        for rise, level in zip(self._rises, expected, strict=True):
            self._shares -= rise * level
        np.exp(self._shares, out=self._shares)
        self._weights = np.exp(rule.log_weights)
        self._mass = np.tensordot(self._weights, self._shares, 1)
        scale = sum(np.log(row[j]) for j, row in enumerate(factor))
        self.log_integral = integrand(centre) + np.log(self._mass) - scale

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """By Fisher's identity, the log integral's slopes in E and L are the integrand's mean."""
        by_exposure, by_root, mean = [], [], self._moments(self._shares)[1]
        for k, rise in enumerate(self._rises):
            ratio, tilted = (m * self._ratios[k] for m in self._moments(self._shares * rise))
            scores = self._integrand.events[k] * mean - self._integrand.exposure[k] * tilted
            by_exposure.append(-ratio)
            by_root.append(scores.sum(axis=1, keepdims=True))
        return np.array(by_exposure), np.array(by_root)

    def _moments(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means of some terms, and of w times them."""
        sums = np.tensordot(self._linear.T * self._weights, terms, 1) / self._mass
        return sums[0], (sums[:, None] * self._w).sum(axis=0)


def _outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, None] * second).reshape(-1, *second.shape[1:])


class CollapsedQuadrature:
    """The NumPy functions of one block."""

    def __init__(self, block: CollapsedBlock, rule: Rule) -> None:
        self._frailty, self._rule = block.frailty, rule
        self._summaries, self._chained = Bound(_summaries, block), Bound(_chained, block)

    def by_unit(self, values: Values) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _OnNodes(_Integrand(*self._summaries(values)), self._rule).log_integral

    def with_gradient(self, values: Values) -> tuple[np.ndarray, ...]:
        with np.errstate(all="ignore"):
            found = _OnNodes(_Integrand(*self._summaries(values)), self._rule)
            return found.log_integral.sum(axis=0), *self._chained(values, *found.slopes())

    def draw(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """The effects, cluster by cluster, from their posterior given each draw."""
        integrand = _Integrand(*self._summaries(values))
        if self._frailty.is_gamma:
            shape = 1 / values[self._frailty.spread][:, None]
            effects = draw_log_gamma(shape + integrand.events, shape + integrand.exposure, rng)
        else:
            with np.errstate(all="ignore"):
                effects = np.array(integrand.effects(_metropolis(integrand, rng)))
        return effects.swapaxes(0, 1).reshape(-1, effects.shape[-1])


def _metropolis(integrand: _Integrand, rng: np.random.Generator) -> list[np.ndarray]:
    """Independence Metropolis, from a t distribution at the peak."""
    rank, shape = integrand.root.shape[1], integrand.constant.shape
    kept, held = np.zeros((rank, *shape)), np.full(shape, -np.inf)
    for _ in range(_STEPS):
        z = rng.standard_normal(kept.shape) * np.sqrt(
            _PROPOSAL_DF / rng.chisquare(_PROPOSAL_DF, shape)
        )
        w = integrand.around_peak(list(z))
        spread = np.log1p(np.square(z).sum(axis=0) / _PROPOSAL_DF)
        log_weight = integrand(w) + (_PROPOSAL_DF + rank) / 2 * spread
        accepted = log_weight + rng.standard_exponential(shape) > held
        kept, held = np.where(accepted, w, kept), np.where(accepted, log_weight, held)
    return list(kept)
