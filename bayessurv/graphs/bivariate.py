"""Two standard normals X and Y with correlation rho, in log space.

Both rules integrate the density over the correlation r (Plackett 1954). With
u² = (1 - r) / (1 + r), A = (h + k)² / 8 and B = (h - k)² / 8, P(X < h, Y < k) changes by

    -exp(-A (1 + u²) - B (1 + 1 / u²)) / (pi (1 + u²)) du.

From r = 0 a few nodes give a small absolute error. From r = -1 nothing cancels, which costs more
and gives a small relative error.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor.elemwise import Elemwise

from bayessurv.graphs.compiled import jit, on_arrays
from bayessurv.graphs.functions import LOG_EPSILON, LOG_ROOT_TWO_PI, argument_of, log_normal_cdf
from bayessurv.graphs.loggamma import normal_mills_ratio
from bayessurv.graphs.trees import Tensor

_ROOT_HALF = math.sqrt(0.5)
_SMALL = 1e-5  # a probability for which a small absolute error is not enough
_MOST_PANELS = 200


def _legendre(count: int) -> np.ndarray:
    """Rows of a node and its weight, on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.column_stack([nodes + 1, weights]) / 2


_SHORT, _MIDDLE, _LONG = _legendre(6), _legendre(9), _legendre(12)


@jit
def _cdf(z: float) -> float:
    return 0.5 * math.erfc(-z * _ROOT_HALF)


@jit
def _log_cdf(z: float) -> float:
    if z > 0:
        return math.log1p(-_cdf(-z))
    return math.log(normal_mills_ratio(-z)) - z * z / 2 - LOG_ROOT_TWO_PI


@jit
def _covariance(h: float, k: float, rho: float) -> float:
    """Of the events X < h and Y < k, for rho² up to a half."""
    rule = _SHORT if abs(rho) < 0.25 else _MIDDLE if abs(rho) < 0.6 else _LONG
    a, b = (h + k) ** 2 / 8, (h - k) ** 2 / 8
    if rho < 0:  # u for 1 / u, which keeps the nodes away from zero
        a, b = b, a
    length, total = math.sqrt((1 + abs(rho)) / (1 - abs(rho))) - 1, 0.0
    for i in range(len(rule)):
        square = (1 + length * rule[i, 0]) ** 2
        total += rule[i, 1] * math.exp(-(1 + square) * (b + a / square)) / (1 + square)
    return math.copysign(total * length / math.pi, rho)


@jit
def _joint(h: float, k: float, rho: float, below_h: float) -> float:
    """P(X < h, Y < k) to a small absolute error, given P(X < h)."""
    if abs(rho) <= _ROOT_HALF:
        return below_h * _cdf(k) + _covariance(h, k, rho)
    # X is weakly correlated with the part of it that Y does not explain.
    rest = math.sqrt((1 - rho) * (1 + rho))
    corner = (h - rho * k) / rest
    beyond = below_h * _cdf(-corner) + _covariance(h, -corner, -rest)
    if rho > 0:
        return _cdf(corner) * _cdf(k) + beyond
    return below_h - beyond - _cdf(corner) * _cdf(-k)


@jit
def _walk(a: float, b: float, u: float, reach: float) -> float:
    """The integral from u to u (1 + reach), in panels that are as wide as the integrand allows.

    The exponent is counted from its value at u, where its two varying terms are a and b.
    """
    total = done = 0.0
    for _ in range(_MOST_PANELS):
        growth = (1 + done) ** 2
        slope, bend = 2 * abs(a * growth - b / growth), 4 * (a * growth + b / growth)
        width = (1 + done) / ((1.0 if reach > 0 else 2.0) + slope / 14 + math.sqrt(bend) / 4)
        left = abs(reach - done)
        step, height = math.copysign(min(width, left), reach), 0.0
        for i in range(len(_LONG)):
            rise = done + step * _LONG[i, 0]
            gain, square = rise * (2 + rise), (1 + rise) ** 2
            height = math.exp(-gain * (a - b + a * gain) / square) / (1 / u + u * square)
            total += _LONG[i, 1] * abs(step) * height
        done += step
        if left <= width or not height * abs(step) > 1e-13 * total:
            break
    return total


@jit
def _log_joint(h: float, k: float, rho: float) -> float:
    """log P(X < h, Y < k), however small it is."""
    a, b = (h + k) ** 2 / 8, (h - k) ** 2 / 8
    least = math.sqrt((1 - rho) / (1 + rho))
    u = max(least, ((b + 0.25) / (a + 0.25)) ** 0.25)  # near the integrand's peak
    rising, falling = a * u * u, b / (u * u)
    total = _walk(rising, falling, u, math.inf)
    if u > least:
        total += _walk(rising, falling, u, least / u - 1)
    gained = math.log(total / math.pi) - (a + b + rising + falling)
    if h + k <= 0:
        return gained
    # At r = -1, X lies between -k and h.
    upper, lower = _log_cdf(min(h, k)), _log_cdf(-max(h, k))
    return np.logaddexp(gained, upper + math.log(-math.expm1(min(lower - upper, 0.0))))


@jit
def _log_conditional(h: float, k: float, rho: float) -> float:
    if math.isinf(k):
        return 0.0 if k > 0 else -math.inf
    if not (abs(rho) < 1 and math.isfinite(h + k)):
        return math.nan
    below_h = _cdf(h)
    joint = _joint(h, k, rho, below_h)
    if _SMALL < joint < below_h - _SMALL:
        return math.log(joint / below_h)
    # Only the smaller side holds its digits. The median of Y is close to rho times that of X.
    middle = -rho / normal_mills_ratio(-h) if h < 8 else 0.0
    if k < middle:
        return _log_joint(h, k, rho) - _log_cdf(h)
    return math.log1p(-math.exp(_log_joint(h, -k, -rho) - _log_cdf(h)))


def _conditional_loop(h: float, k: float, rho: float) -> float:
    return _log_conditional(h, k, rho)


log_conditional_ufunc = on_arrays(_conditional_loop)


class _LogConditionalCdf(ps.ScalarOp):
    """log P(Y < k | X < h), of h, k and rho. That is log Phi2(h, k; rho) - log Phi(h)."""

    name = "log_conditional_cdf"
    nin = 3
    nfunc_spec = (f"{__name__}.log_conditional_ufunc", 3, 1)

    def impl(self, h: float, k: float, rho: float) -> float:
        return float(_log_conditional(float(h), float(k), float(rho)))

    def pullback(self, inputs: list[Tensor], _: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        h, k, rho = inputs
        log_cdf, value = log_normal_cdf.scalar_op, self(h, k, rho)
        rest = ps.sqrt((1 - rho) * (1 + rho))
        h_given_k, k_given_h = (h - rho * k) / rest, (k - rho * h) / rest
        scale = log_cdf(h) + np.float64(LOG_ROOT_TWO_PI)
        along_k = -k * k / 2 - scale - value
        slopes = (
            ps.exp(-h * h / 2 - scale) * ps.expm1(log_cdf(k_given_h) - value),
            ps.exp(along_k + log_cdf(h_given_k)),
            ps.exp(along_k - h_given_k * h_given_k / 2 - np.float64(LOG_ROOT_TWO_PI)) / rest,
        )
        return [grads[0] * slope for slope in slopes]


@register_funcify_and_cache_key(_LogConditionalCdf)
def _to_numba(op: _LogConditionalCdf, **_: Any) -> tuple[Callable[..., float], str]:
    # Raise the version when a kernel changes, or PyTensor's disk cache will serve the old one.
    return _log_conditional, "bayessurv_log_conditional_cdf_1"


log_conditional_cdf = Elemwise(_LogConditionalCdf())


def normal_score(cumulative_hazard: Tensor, log_cumulative_hazard: Tensor) -> Tensor:
    """The e with Phi(-e) = exp(-H). It undoes a normal CDF rather than following it."""
    log_survival = argument_of(cumulative_hazard, ps.neg)
    if (opposite := argument_of(log_survival, log_normal_cdf.scalar_op)) is not None:
        return -opposite
    is_early = log_cumulative_hazard < LOG_EPSILON
    score = pt.ndtri_exp(pt.switch(is_early, log_cumulative_hazard, -cumulative_hazard))
    return pt.switch(is_early, score, -score)
