"""Building blocks for expressions that stay exact far into the tails."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
import scipy.special
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import Elemwise

from bayessurv.graphs.trees import Tensor

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
# Below exp(-36), x, 1 - exp(-x) and -log(1 - x) are one number in double precision.
LOG_EPSILON = -36.0


def log(x: Tensor) -> Tensor:
    """The logarithm, which undoes an `exp` rather than following it."""
    exponent = argument_of(x, ps.exp)
    return pt.log(x) if exponent is None else exponent


def times_exp(x: Tensor, y: Tensor) -> Tensor:
    """x exp(y), in one exponential if x is one, so that neither factor overflows alone."""
    exponent = argument_of(x, ps.exp)
    return x * pt.exp(y) if exponent is None else pt.exp(exponent + y)


def log1mexp(x: Tensor) -> Tensor:
    """log(1 - exp(x)) for x < 0, to an absolute error of one rounding."""
    return pt.log(-pt.expm1(x))


def log_event_probability(log_cumulative_hazard: Tensor) -> Tensor:
    """log(1 - exp(-H)) from log H."""
    moderate = pt.clip(log_cumulative_hazard, LOG_EPSILON, -LOG_EPSILON)
    is_tiny = log_cumulative_hazard < LOG_EPSILON
    return pt.switch(is_tiny, log_cumulative_hazard, log1mexp(-pt.exp(moderate)))


def log_of_small(cumulative_hazard: Tensor, log_cdf: Tensor) -> Tensor:
    """log H, which is log F where H would underflow."""
    is_tiny = log_cdf < LOG_EPSILON
    # The inner switch keeps log(0) out of the gradient.
    return pt.switch(is_tiny, log_cdf, pt.log(pt.switch(is_tiny, 1.0, cumulative_hazard)))


def inverse_softplus(x: Tensor) -> Tensor:
    return x + log1mexp(-x)


def lookup(table: Tensor, index: Tensor) -> Tensor:
    """Entries of an (element, draw) table, at an index whose last axis is the draw's."""
    if index.broadcastable[-1]:
        return table[index.squeeze(-1)]
    return table[index, pt.arange(table.shape[-1])]


def sum_by(terms: Tensor, index: Tensor, count: Tensor) -> Tensor:
    """Sums of the rows that share an index, for `count` groups."""
    total = pt.zeros((*tuple(terms.shape)[:-2], count, terms.shape[-1]))
    return pt.inc_subtensor(total[..., index, :], terms)


def argument_of(x: Tensor, function: ps.ScalarOp) -> Tensor | None:
    """The y such that x was built as `function(y)`, if it was."""
    node = getattr(x, "owner", None)
    return node.inputs[0] if node and applies(node, function) else None


def applies(node: Apply, function: ps.ScalarOp) -> bool:
    """Whether the node computes this function, element by element."""
    return isinstance(node.op, Elemwise) and type(node.op.scalar_op) is type(function)


class _LogNormalCdf(ps.UnaryScalarOp):
    name = "log_normal_cdf"
    nfunc_spec = ("scipy.special.log_ndtr", 1, 1)

    def impl(self, z: float) -> float:
        return float(scipy.special.log_ndtr(z))

    def pullback(self, inputs: list[Tensor], _: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        return [grads[0] * np.sqrt(2 / np.pi) / ps.erfcx(-inputs[0] * np.sqrt(0.5))]


log_normal_cdf = Elemwise(_LogNormalCdf())
