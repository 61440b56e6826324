"""The standard log-gamma variable W of Prentice (1974), in log space.

With a = 1 / q², a exp(qW) is Gamma(a, 1). W is standard normal at q = 0, and -W has shape -q.
SciPy's incomplete gamma function underflows in the tails and has no limit at q = 0.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor.elemwise import Elemwise

from bayessurv.graphs.compiled import jit, on_arrays
from bayessurv.graphs.functions import LOG_ROOT_TWO_PI
from bayessurv.graphs.trees import Tensor


@jit
def _excess(y: float) -> float:
    """(exp(y) - 1 - y) / y²."""
    if abs(y) > 0.02:
        return (math.expm1(y) - y) / (y * y)
    return (1 + y / 3 * (1 + y / 4 * (1 + y / 5 * (1 + y / 6 * (1 + y / 7 * (1 + y / 8)))))) / 2


@jit
def _log_density(w: float, q: float) -> float:
    if math.isinf(w):
        return -math.inf
    q2 = q * q
    if q2 < 0.05:
        stirling = q2 * (1 / 12 - q2**2 * (1 / 360 - q2**2 * (1 / 1260 - q2**2 / 1680)))
    else:
        stirling = math.lgamma(1 / q2) + (1 / q2 - 0.5) * math.log(q2) + 1 / q2 - LOG_ROOT_TWO_PI
    return -LOG_ROOT_TWO_PI - stirling - w * w * _excess(q * w)


@jit
def normal_mills_ratio(z: float) -> float:
    if z < 25:
        return 0.5 * math.erfc(z * math.sqrt(0.5)) * math.exp(0.5 * z * z + LOG_ROOT_TWO_PI)
    fraction = z
    for k in range(8, 0, -1):
        fraction = z + k / fraction
    return 1 / fraction


@jit
def _near_normal_ratio(w: float, q: float) -> float:
    """Survival over density for w >= 0 and small q, by Temme's uniform expansion."""
    z = w * math.sqrt(2 * _excess(q * w))
    eta, q2 = q * z, q * q
    if abs(eta) < 0.01:
        first = -1 / 3 + eta * (1 / 12 + eta * (-2 / 135 + eta * (1 / 864 + eta / 2835)))
        second = -1 / 540 + eta * (-1 / 288 + eta / 378)
    else:
        m = math.expm1(q * w)
        first = 1 / m - 1 / eta
        second = 1 / eta**3 - 1 / m**3 - 1 / m**2 - 1 / (12 * m)
    third = 25 / 6048 + eta * (-139 / 51840 + eta / 1296)
    return (normal_mills_ratio(z) + q * (first + q2 * (second + q2 * third))) * math.exp(
        -LOG_ROOT_TWO_PI - _log_density(0.0, q)
    )


@jit
def _lower_gamma_series(a: float, x: float) -> float:
    """The lower incomplete gamma function over x^a exp(-x)."""
    term = total = 1 / a
    while term > 1e-17 * total:
        a += 1
        term *= x / a
        total += term
    return total


@jit
def _upper_gamma_fraction(a: float, x: float) -> float:
    """The upper incomplete gamma function over x^a exp(-x), by Legendre's continued fraction."""
    denominator = x + 1 - a
    step = total = ratio = 1 / denominator
    k = 0
    while abs(step) > 1e-17 * total:
        k += 1
        denominator += 2
        ratio = 1 / (denominator + k * (a - k) * ratio)
        step *= denominator * ratio - 1
        total += step
    return total


@jit
def _tail_ratio(w: float, q: float) -> tuple[float, bool]:
    """One tail's probability over the density at w, and whether that tail is the right one."""
    if abs(q) < 0.05 and abs(q * w) < 1:
        return (_near_normal_ratio(w, q), True) if w >= 0 else (_near_normal_ratio(-w, -q), False)
    a = 1 / (q * q)
    x = a * math.exp(q * w)
    if x < a + 1:
        return _lower_gamma_series(a, x) / abs(q), q < 0
    return _upper_gamma_fraction(a, x) / abs(q), q > 0


@jit
def _log_survival(w: float, q: float) -> float:
    if math.isinf(w):
        return -math.inf if w > 0 else 0.0
    ratio, is_right = _tail_ratio(w, q)
    log_tail = _log_density(w, q) + math.log(ratio)
    return log_tail if is_right else math.log1p(-math.exp(log_tail))


@jit
def _log_hazard(w: float, q: float) -> float:
    ratio, is_right = _tail_ratio(w, q)
    if is_right:
        return -math.log(ratio)
    log_density = _log_density(w, q)
    return log_density - math.log1p(-math.exp(log_density) * ratio)


def _density_loop(w: float, q: float) -> float:
    return _log_density(w, q)


def _survival_loop(w: float, q: float) -> float:
    return _log_survival(w, q)


def _hazard_loop(w: float, q: float) -> float:
    return _log_hazard(w, q)


log_density_ufunc = on_arrays(_density_loop)
log_survival_ufunc = on_arrays(_survival_loop)
log_hazard_ufunc = on_arrays(_hazard_loop)


class _LogGammaOp(ps.BinaryScalarOp):
    """One of the functions above, with central differences for its gradient."""

    kernel: Any

    def impl(self, w: float, q: float) -> float:
        return float(self.kernel(float(w), float(q)))

    def pullback(self, inputs: list[Tensor], _: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        w, q = inputs
        step = np.float64(1e-5)
        by_q = (self(w, q + step) - self(w, q - step)) / (2 * step)
        return [grads[0] * self.slope(w, q), grads[0] * by_q]

    def slope(self, w: Tensor, q: Tensor) -> Tensor:
        step = np.float64(1e-5)
        return (self(w + step, q) - self(w - step, q)) / (2 * step)


class _LogDensity(_LogGammaOp):
    name = "log_gamma_log_density"
    kernel = staticmethod(_log_density)
    nfunc_spec = (f"{__name__}.log_density_ufunc", 2, 1)


class _LogHazard(_LogGammaOp):
    name = "log_gamma_log_hazard"
    kernel = staticmethod(_log_hazard)
    nfunc_spec = (f"{__name__}.log_hazard_ufunc", 2, 1)


class _LogSurvival(_LogGammaOp):
    name = "log_gamma_log_survival"
    kernel = staticmethod(_log_survival)
    nfunc_spec = (f"{__name__}.log_survival_ufunc", 2, 1)

    def slope(self, w: Tensor, q: Tensor) -> Tensor:
        return -ps.exp(log_hazard.scalar_op(w, q))


@register_funcify_and_cache_key(_LogGammaOp)
def _to_numba(op: _LogGammaOp, **_: Any) -> tuple[Callable[..., float], str]:
    # Raise the version when a kernel changes, or PyTensor's disk cache will serve the old one.
    return op.kernel, f"bayessurv_{op.name}_2"


log_density = Elemwise(_LogDensity())
log_hazard = Elemwise(_LogHazard())
log_survival = Elemwise(_LogSurvival())
