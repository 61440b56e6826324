"""Adaptive quadrature over one frailty, with the nodes moved to each cluster's peak."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.graphs.linear import simplified
from bayessurv.graphs.quadrature import Rule, log_sum_exp, trapezoid
from bayessurv.likelihoods.blocks import count_draws, gradients
from bayessurv.likelihoods.clusters import ClusterBlock

_GRID = trapezoid(0.4, 7.2, stretch=0.45)
_PROBES = np.array([-0.5, 0.0, 0.5])[:, None, None]


class ClusterQuadrature:
    """The NumPy functions of one block. Peaks are sought from where they are at the draw `near`."""

    def __init__(self, block: ClusterBlock, rule: Rule, near: Values | None) -> None:
        self._block, self._rule, self._near = block, rule, near
        self._log_joint = Bound(_log_joint, block)
        self._expected_gradient = Bound(_expected_gradient, block)

    def by_unit(self, values: Values) -> np.ndarray:
        return log_sum_exp(self._integrand(self._rule, values)[1])

    def with_gradient(self, values: Values) -> tuple[np.ndarray, ...]:
        w, terms = self._integrand(self._rule, values)
        by_unit = log_sum_exp(terms.copy())
        with np.errstate(all="ignore"):
            shares = np.exp(terms - by_unit)
        # A node of no weight may have an infinite gradient, so it borrows the middle node's place.
        w = np.where(shares > 1e-30, w, w[len(w) // 2])
        return by_unit.sum(axis=0), *self._expected_gradient(values, w, shares)

    def draw(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """The effects, from their posterior given each draw."""
        return _inverted(*self._integrand(_GRID, values), rng) * self._block.frailty.sd(values)

    @cached_property
    def _start(self) -> tuple[np.ndarray, np.ndarray]:
        centre, scale = (np.full((int(self._block.rows.units), 1), value) for value in (0.0, 0.3))
        if self._near is None:
            return centre, scale
        return _peaks(self._log_joint.given(self._near, _PROBES), centre, scale)

    def _integrand(self, rule: Rule, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The rule's nodes, moved to each cluster's peak, and the log of their terms."""
        log_joint = self._log_joint.given(values, _PROBES)
        with np.errstate(all="ignore"):
            start = (part.repeat(count_draws(values), axis=1) for part in self._start)
            centre, scale = _peaks(log_joint, *start)
            w = scale * rule.nodes[:, None, None]
            w += centre
            terms = log_joint(w)
            terms += rule.log_weights[:, None, None]
            terms += np.log(scale)
        # Overflow at an outer node, as in inf - inf, stands for a density of zero.
        return w, np.fmax(terms, -np.inf, out=terms)


def _log_joint(block: ClusterBlock, values: Values, w: Tensor) -> Tensor:
    return simplified([block.log_joint(values, w)], values, w)[0]


def _expected_gradient(block: ClusterBlock, values: Values, w: Tensor, shares: Tensor) -> Tensor:
    """Fisher's identity: the gradient of the integral is the mean gradient of the integrand."""
    return gradients(shares * _log_joint(block, values, w), values)


def _peaks(
    log_joint: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method by parabolas through three points, for every cluster and draw at once."""
    reach, last = np.full((1, 1), 2.0), np.zeros((1, 1))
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


def _inverted(w: np.ndarray, terms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Invert the distribution whose log density is linear between the nodes of a fine grid."""
    terms -= _GRID.log_weights[:, None, None]
    terms = np.maximum(terms - terms.max(axis=0), -700)
    rises = np.diff(terms, axis=0)
    rises[np.abs(rises) < 1e-6] = 1e-6
    masses = np.cumsum(np.exp(terms[:-1]) * np.expm1(rises) / rises * np.diff(w, axis=0), axis=0)
    cell = (masses < rng.random(masses.shape[1:]) * masses[-1]).sum(axis=0)[None]
    start, stop, rise = (np.take_along_axis(array, cell, 0)[0] for array in (w, w[1:], rises))
    return start + (stop - start) * np.log1p(rng.random(rise.shape) * np.expm1(rise)) / rise
