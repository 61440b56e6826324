"""The scales along which Hamiltonian trajectories move, learnt from draws and their gradients.

The covariance of the draws gives the widest scales, and the inverse covariance of the gradients the
stiffest. Their geometric mean is right for a normal density even from few draws, since the two err
in opposite ways. nutpie adapts on the same principle.
"""

from dataclasses import dataclass

import numpy as np

_LEAST_DENSE = 128  # up to this size, a full matrix costs next to nothing


@dataclass(frozen=True)
class Metric:
    """A symmetric root of a covariance: dense for the leading coordinates, then diagonal."""

    dense: np.ndarray
    diagonal: np.ndarray  # (coordinate, 1)

    @classmethod
    def unit(cls, size: int, leading: int) -> "Metric":
        leading = size if size <= _LEAST_DENSE else leading
        return cls(np.eye(leading), np.ones((size - leading, 1)))

    def scale(self, vectors: np.ndarray) -> np.ndarray:
        size = len(self.dense)
        return np.concatenate([self.dense @ vectors[:size], self.diagonal * vectors[size:]])

    def refit(self, points: np.ndarray, gradients: np.ndarray) -> "Metric":
        """From arrays with axes (coordinate, draw)."""
        size = len(self.dense)
        sds = np.sqrt(points.std(axis=1) / np.maximum(gradients.std(axis=1), 1e-8))
        sds = sds.clip(1e-6, 1e6)[:, None]
        spread = _covariance(points[:size] / sds[:size])
        stiffness = _covariance(gradients[:size] * sds[:size])
        root, inverse = _power(stiffness, 0.5), _power(stiffness, -0.5)
        mean = inverse @ _power(root @ spread @ root, 0.5) @ inverse
        return Metric(_power(sds[:size] * mean * sds[:size].T, 0.5), sds[size:])

    def widest(self, points: np.ndarray) -> float:
        """The largest sd of any coordinate of these points, in the metric's units."""
        size = len(self.dense)
        scaled = np.linalg.solve(self.dense, points[:size]), points[size:] / self.diagonal
        return float(np.concatenate(scaled).std(axis=1).max())


def _covariance(points: np.ndarray) -> np.ndarray:
    """Shrunk toward its diagonal, the more so the fewer the points."""
    size, count = points.shape
    covariance = np.atleast_2d(np.cov(points, bias=True))
    return covariance + np.diag(np.diag(covariance) * size / count + 1e-8)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-14 * values.max()) ** exponent @ vectors.T
