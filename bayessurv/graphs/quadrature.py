"""Rules for integrals over the real line of functions about as wide as a standard normal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_softmax

from bayessurv.graphs.trees import Tensor


@dataclass(frozen=True)
class Rule:
    """The integral of f is the sum of exp(log_weights) f(nodes). Both have a leading axis."""

    nodes: Tensor
    log_weights: Tensor


def gauss_hermite(count: int) -> Rule:
    nodes, weights = hermegauss(count)
    return Rule(nodes, np.log(weights) + nodes**2 / 2)


def trapezoid(step: float, reach: float, stretch: float = 1e-6) -> Rule:
    """Even steps in x, for nodes at sinh(stretch x) / stretch, which reach exponential tails."""
    x = step * np.arange(-round(reach / step), round(reach / step) + 1)
    return Rule(np.sinh(stretch * x) / stretch, np.log(step * np.cosh(stretch * x)))


def product(rule: Rule, dimensions: int) -> Rule:
    """The rule along each of several axes. Its nodes have axes (node, dimension)."""
    index = np.indices([len(rule.nodes)] * dimensions).reshape(dimensions, -1).T
    return Rule(rule.nodes[index], rule.log_weights[index].sum(axis=1))


def normal_average(steps: Sequence[float], reach: float = 6.0) -> Rule:
    """Nodes, by (node, dimension), and weights that sum to one, for a standard normal vector."""
    axes = np.meshgrid(*(trapezoid(step, reach).nodes for step in steps), indexing="ij")
    nodes = np.column_stack([axis.ravel() for axis in axes])
    nodes = nodes[np.linalg.norm(nodes, axis=1) < 1.001 * reach]
    return Rule(nodes, log_softmax(-np.square(nodes).sum(axis=1) / 2))


def log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Over the first axis. It overwrites `terms`, and takes a third of the time of SciPy's."""
    top = terms.max(axis=0)
    top = np.where(np.isfinite(top), top, 0)
    terms -= top
    with np.errstate(all="ignore"):
        return np.log(np.exp(terms, out=terms).sum(axis=0)) + top
