"""A proposal that follows the funnel of each random walk.

A walk's steps are normals that share an unknown precision. Given the precisions the posterior is
nearly normal, so a mixture over a grid of them covers both the neck and the mouth.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.proposal import Component, Proposal
from bayessurv.priors.parameters import coordinates

_NEGLIGIBLE = 6.0  # a fall in log density
_MOST_COMPONENTS = 40
_MOST_WALKS = 3  # beyond which so few components cannot cover the grid


@dataclass(frozen=True)
class _Steps:
    """A walk's steps, which are `centre + axes @ point` at a whitened point."""

    centre: np.ndarray
    axes: np.ndarray
    df: float

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.centre[:, None] + self.axes @ points

    def precision(self, points: np.ndarray) -> np.ndarray:
        """Its mean, given the steps at each point."""
        return (self.df + len(self.centre)) / (self.df + np.square(self.at(points)).sum(axis=0))

    def gradient(self, points: np.ndarray) -> np.ndarray:
        return -self.axes.T @ self.at(points) * self.precision(points)


@dataclass(frozen=True)
class _Approximation:
    """The walks' own priors, times a normal curve for the rest of the posterior."""

    walks: list[_Steps]
    curvature: np.ndarray
    slope: np.ndarray

    def given(self, log_precisions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log mass at these precisions, and the centre and covariance there."""
        curvature, slope, log_mass = self.curvature, self.slope, 0.0
        for walk, log_precision in zip(self.walks, log_precisions, strict=True):
            precision = np.exp(log_precision)
            curvature = curvature + precision * walk.axes.T @ walk.axes
            slope = slope - precision * walk.axes.T @ walk.centre
            log_mass += (walk.df + len(walk.centre)) * log_precision / 2
            log_mass -= precision * (walk.df + walk.centre @ walk.centre) / 2
        covariance = np.linalg.inv(curvature)
        centre = covariance @ slope
        log_mass += slope @ centre / 2 - np.log(np.diag(np.linalg.cholesky(curvature))).sum()
        return log_mass, centre, covariance

    def levels(self, middle: np.ndarray, which: int) -> list[tuple[float, float]]:
        """One walk's plausible log precisions, each with its log mass relative to the best."""
        walk, found = self.walks[which], {middle[which]: self.given(middle)[0]}
        # Neighbours overlap when they are two sds apart, of the log precision given the steps.
        stride = 2 * np.sqrt(2 / (walk.df + len(walk.centre))) * np.eye(len(middle))[which]
        for side in (-1, 1):
            for count in range(1, 12):
                moved = middle + side * count * stride
                found[moved[which]] = log_mass = self.given(moved)[0]
                if log_mass < max(found.values()) - _NEGLIGIBLE:
                    break
        return [(level, log_mass - max(found.values())) for level, log_mass in found.items()]


def follow_funnels(
    density: LogDensity, whitening: Whitening, rng: np.random.Generator
) -> Proposal | None:
    walks = _walks(density, whitening)
    if not 0 < len(walks) <= _MOST_WALKS:
        return None
    points = np.sqrt(density.size) * np.linalg.qr(rng.standard_normal(2 * [density.size]))[0]
    points = np.hstack([points, -points])  # opposite pairs keep skew out of the curvature
    _, gradients = density.with_gradient(whitening.position(points))
    if not np.isfinite(gradients).all():
        return None
    rest = whitening.axes.T @ gradients - sum(walk.gradient(points) for walk in walks)
    bends = -rest @ points.T / points.shape[1]
    curvatures, directions = np.linalg.eigh((bends + bends.T) / 2)
    curvature = directions * np.maximum(curvatures, 1e-3) @ directions.T
    approximation = _Approximation(walks, curvature, rest.mean(axis=1))
    middle = np.log([walk.precision(points).mean() for walk in walks])
    grid = np.array(list(product(*(approximation.levels(middle, w) for w in range(len(walks))))))
    falls = -grid[..., 1].sum(axis=1)
    kept = np.sort(np.argsort(falls)[: min(_MOST_COMPONENTS, np.sum(falls < _NEGLIGIBLE))])
    log_masses, centres, covariances = zip(*map(approximation.given, grid[kept, :, 0]), strict=True)
    df = Proposal.standard(density.size).body[0].df
    parts = zip(softmax(0.9 * np.array(log_masses)), centres, covariances, strict=True)
    return Proposal(tuple(Component(s, c, np.linalg.cholesky(v), df) for s, c, v in parts))


def _walks(density: LogDensity, whitening: Whitening) -> list[_Steps]:
    runs, walks = coordinates(density.parameters), []
    for parameter in density.parameters:
        if parameter.smoothing and (walk := parameter.plan().walk):
            start = runs[parameter.name].start
            steps = slice(start + int(walk.strata), start + len(parameter.defaulted))
            if steps.stop > steps.start:
                walks.append(_Steps(whitening.centre[steps], whitening.axes[steps], walk.prior.df))
    return walks
