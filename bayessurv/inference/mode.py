"""Finding the peak of a log density, and its curvature there."""

from dataclasses import dataclass, replace

import numpy as np

from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.priors.parameters import coordinates

_LEAST_CURVATURE = 1e-8
_REACH = 3.0  # of a step with no prior, in sds of the default priors
_STEP_LENGTHS = np.array([1.0, 2.0, 0.5]), 0.5 ** np.arange(2, 40, 2)


@dataclass(frozen=True)
class Peak:
    whitening: Whitening
    log_density: float
    converged: bool


def find_peak(density: LogDensity, tolerance: float, begin: Whitening | None = None) -> Peak:
    """Newton's method, until the next step would gain less than `tolerance`.

    The Hessian comes from differences of gradients, in one batch, along the axes of the last one.
    """
    begin = begin or start(density)
    position, axes = begin.centre, begin.axes
    height, gain = -np.inf, np.inf
    for _ in range(200):
        steps = 1e-4 * axes / np.maximum(np.linalg.norm(axes, axis=0) / 100, 1)
        probes = position[:, None] + np.pad(steps, ((0, 0), (1, 0)))
        heights, gradients = density.with_gradient(probes)
        height, gradient = heights[0], gradients[:, 0]
        if not (np.isfinite(height) and np.isfinite(gradients).all()):
            break
        axes = _whiten(steps, gradients[:, 1:] - gradient[:, None])
        pull = axes.T @ gradient
        gain = pull @ pull / 2
        if gain < tolerance:
            position, height = position + axes @ pull, height + gain
            break
        if not density.with_prior:
            # Where the likelihood is flat the step is rounding error, so a ridge holds it back.
            ridge = min(gain / _REACH, np.linalg.norm(gradient)) / _REACH * axes.T @ axes
            pull = np.linalg.solve(np.eye(len(pull)) + ridge, pull)
        if (better := _search(density, position, axes @ pull, height)) is None:
            break
        position = better
    return Peak(Whitening(position, axes), float(height), bool(gain < max(tolerance, 1e-6)))


def exact_axes(density: LogDensity, peak: Whitening) -> np.ndarray:
    """The axes at a peak, from central differences."""
    steps = 1e-3 * peak.axes / np.maximum(np.linalg.norm(peak.axes, axis=0) / 500, 1)
    _, gradients = density.with_gradient(peak.centre[:, None] + np.hstack([steps, -steps]))
    changes = np.subtract(*np.split(gradients, 2, axis=1)) / 2
    return _whiten(steps, changes) if np.isfinite(changes).all() else peak.axes


def toward_bulk(density: LogDensity, around: Whitening) -> Whitening:
    """A Newton step with the gradient and Hessian averaged over the bulk of the density.

    With skew, or in many dimensions, the bulk lies away from the peak and is wider than it.
    """
    # Any well-spread points will do, so these are the same every time.
    count = max(3 * density.size // 2, 24)
    spread = np.random.default_rng(0).standard_normal((count, density.size))
    u = np.linalg.qr(spread)[0].T * np.sqrt(count)
    _, gradients = density.with_gradient(around.position(np.hstack([u, -u])))
    if not np.isfinite(gradients).all():
        return around
    ahead, behind = np.split(around.axes.T @ gradients, 2, axis=1)
    bends = (behind - ahead) @ u.T / (2 * count)
    curvatures, directions = np.linalg.eigh((bends + bends.T) / 2)
    if curvatures.max() > 5:  # an exponential wall at a few points, which says little of the rest
        return around
    root = directions / np.sqrt(np.maximum(curvatures, 0.5))
    step = root @ root.T @ (ahead + behind).mean(axis=1) / 2
    return Whitening(around.position(step), _triangular(around.axes @ root))


def _whiten(steps: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Axes A with A A' = -1 / Hessian. Upward curvature counts as downward, to leave saddles."""
    bends = -steps.T @ changes
    curvatures, directions = np.linalg.eigh((bends + bends.T) / 2)
    axes = steps @ directions
    least = _LEAST_CURVATURE * np.square(axes).sum(axis=0)
    return _triangular(axes / np.sqrt(np.maximum(np.abs(curvatures), least)))


def _triangular(axes: np.ndarray) -> np.ndarray:
    """This root is unique, so rounding errors cannot turn the axes and change the draws."""
    root = np.linalg.qr(axes.T, mode="r").T
    return root * np.sign(np.diag(root))


def _search(
    density: LogDensity, position: np.ndarray, step: np.ndarray, height: float
) -> np.ndarray | None:
    for lengths in _STEP_LENGTHS:
        candidates = position[:, None] + step[:, None] * lengths
        heights = density(candidates)
        if heights.max() > height:
            return candidates[:, heights.argmax()]
    return None


def start(density: LogDensity) -> Whitening:
    """The centre of the default priors, which know the data's units where a user's may not."""
    position, lengths = np.zeros(density.size), np.ones(density.size)
    magnitudes = np.logspace(-14, 14, 225)
    grid = np.concatenate([-magnitudes[::-1], [0], magnitudes])
    runs = coordinates(density.parameters)
    # A finishing map mixes elements, which are here placed one at a time.
    density = LogDensity(
        tuple(replace(p, finish=None) for p in density.parameters), density.likelihood
    )
    for parameter in density.parameters:
        coordinate = runs[parameter.name].start + len(parameter.defaulted)
        for element in (element for _, elements in parameter.chosen for element in elements):
            candidates = np.repeat(position[:, None], len(grid), axis=1)
            candidates[coordinate] = grid
            values, log_prior = density.constrain(candidates)
            with np.errstate(all="ignore"):
                value = values[parameter.name][element]
                value = np.log(value) if parameter.positive else value
                distance = (value - parameter.location[element]) / parameter.scale[element]
                best = np.argmax(
                    np.nan_to_num(log_prior - distance**2 / 2, nan=-np.inf, posinf=-np.inf)
                )
                lengths[coordinate] = np.fmin(1 / np.abs(np.gradient(distance, grid)[best]), 1e6)
            position[coordinate] = grid[best]
            coordinate += 1
    return Whitening(position, np.diag(lengths))
