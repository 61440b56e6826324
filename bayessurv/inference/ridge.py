"""A proposal that follows the posterior along its last coordinate.

That coordinate is a model's highest-level parameter, such as a frailty's sd. The others are nearly
normal given it, but their centre and spread change with it, and its own tail can be a long shelf.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.special import softmax

from bayessurv.inference import mode
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.proposal import Component, Proposal

_NEGLIGIBLE = 9.0  # a fall in log density


@dataclass(frozen=True)
class _Slice:
    position: np.ndarray
    axes: np.ndarray  # of the other coordinates
    log_mass: float


def follow_ridge(density: LogDensity, whitening: Whitening) -> Proposal | None:
    covariance = whitening.axes @ whitening.axes.T
    sd = np.sqrt(covariance[-1, -1])
    middle = _slice(density, whitening.centre, whitening.axes[:-1, :-1])
    if middle is None:
        return None
    below, above = (_walk(density, middle, side * covariance[-1] / sd) for side in (-1, 1))
    slices = [*below[::-1], middle, *above]
    if len(slices) < 3:
        return None
    strides = np.gradient([piece.position for piece in slices], axis=0)
    shares = softmax(
        0.9 * (np.array([piece.log_mass for piece in slices]) + np.log(strides[:, -1]))
    )
    body = []
    for piece, stride, share in zip(slices, strides, shares, strict=True):
        root = block_diag(piece.axes, 0.0)
        root[:, -1] = 0.5 * stride
        root = solve_triangular(whitening.axes, root, lower=True)
        centre = solve_triangular(whitening.axes, piece.position - whitening.centre, lower=True)
        body.append(Component(share, centre, np.linalg.cholesky(root @ root.T), 20 + 3 * len(root)))
    return Proposal(tuple(body))


def _walk(density: LogDensity, middle: _Slice, stride: np.ndarray) -> list[_Slice]:
    slices, top = [middle], middle.log_mass
    while len(slices) < 14 and slices[-1].log_mass > top - _NEGLIGIBLE:
        last = slices[-1]
        found = _slice(density, last.position + stride, last.axes)
        if found is None:
            break
        is_gentle = abs(found.log_mass - last.log_mass) < 0.8 and len(slices) > 1
        stride = (found.position - last.position) * (1.4 if is_gentle else 1)
        slices.append(found)
        top = max(top, found.log_mass)
    return slices[1:]


def _slice(density: LogDensity, guess: np.ndarray, axes: np.ndarray) -> _Slice | None:
    others = density.leading(density.size - 1, held=guess[-1:])
    peak = mode.find_peak(others, tolerance=0.1, begin=Whitening(guess[:-1], axes))
    if not peak.converged:
        return None
    centre, axes = peak.whitening.centre, peak.whitening.axes
    return _Slice(
        np.append(centre, guess[-1]), axes, peak.log_density + np.log(np.diag(axes)).sum()
    )
