"""Step 2: weighted regressions of the levels' log V on their covariates."""

from abc import ABC, abstractmethod

import numpy as np

from bayessurv.workflows.virtual.units import Units

_MOST_POINTS = 25  # at which an unknown g is estimated


class Regression(ABC):
    basis: np.ndarray  # from the coefficients to log V, which averages zero over the units

    @abstractmethod
    def step(
        self, coefficients: np.ndarray, weights: np.ndarray, scores: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """The change in the coefficients. `scores` are the residuals times their weights."""

    @abstractmethod
    def leverages(self, weights: np.ndarray) -> np.ndarray:
        """How far each level's fit follows its own response, for one draw's weights."""

    def targets(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """What each draw's coefficients are shrunk toward."""
        return np.zeros((self.basis.shape[1], draws))


class LeastSquares(Regression):
    """With a ridge of `penalty` on the coefficients of the standardised covariates."""

    def __init__(self, units: Units, penalty: float) -> None:
        self.basis, self._penalty = units.x - units.shares @ units.x, penalty
        self._sd = np.sqrt(units.shares @ self.basis**2)[:, None]
        self._design = np.column_stack([np.ones(len(units.x)), self.basis / self._sd.T])

    def step(
        self, coefficients: np.ndarray, weights: np.ndarray, scores: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        gradient = self._design.T @ scores
        gradient[1:] -= self._penalty * (coefficients - targets) * self._sd
        return _solve(self._normal(weights), gradient.T).T[1:] / self._sd

    def leverages(self, weights: np.ndarray) -> np.ndarray:
        return (_solve(self._normal(weights), self._design) * self._design * weights).sum(axis=1)

    def _normal(self, weights: np.ndarray) -> np.ndarray:
        ridge = np.diag(np.append(0.0, np.full(len(self._sd), self._penalty)))
        return (self._design.T * weights.T[:, None]) @ self._design + ridge

    def targets(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        # Shrinking every draw toward zero would show no doubt about what the design cannot tell.
        if not self._penalty:
            return super().targets(draws, rng)
        return rng.normal(size=(draws, len(self._sd))).T / (self._sd * np.sqrt(self._penalty))


class LocalPolynomial(Regression):
    """The coefficients are g at the points of `grid`, between which it is linear."""

    def __init__(self, units: Units, bandwidth: float, degree: int) -> None:
        x, self.bandwidth, self._degree = units.x[:, 0], bandwidth, degree
        self.grid = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).round().astype(int)]
        self.basis = np.column_stack([np.interp(x, self.grid, y) for y in np.eye(len(self.grid))])
        self._mean = units.shares @ self.basis
        distance = x - self.grid[:, None]
        # Where events are sparse the kernel widens, until it holds enough levels to fix the curve.
        reach = np.sort(np.abs(distance[:, units.events > 0]))[:, degree, None]
        width = np.maximum(bandwidth, reach / 1.5)
        powers = np.arange(2 * degree + 1)[:, None, None]
        unit = np.minimum(width, np.ptp(x))  # in which the powers stay near one
        self._kernels = np.exp(-((distance / width) ** 2) / 2) * (distance / unit) ** powers

    def step(
        self, coefficients: np.ndarray, weights: np.ndarray, scores: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        sums = self._kernels[: self._degree + 1] @ (weights * (self.basis @ coefficients) + scores)
        g = _solve(self._normal(weights), np.moveaxis(sums, 0, -1))[..., 0]
        return g - self._mean @ g - coefficients

    def leverages(self, weights: np.ndarray) -> np.ndarray:
        terms = np.moveaxis(self._kernels[: self._degree + 1], 0, -1) * weights
        return (_solve(self._normal(weights), terms)[..., 0] * self.basis.T).sum(axis=0)

    def _normal(self, weights: np.ndarray) -> np.ndarray:
        orders = np.arange(self._degree + 1)
        return np.moveaxis(self._kernels @ weights, 0, -1)[..., orders[:, None] + orders]


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A trace of ridge lets a fit that runs away be reported as one, not as a singular matrix."""
    sizes = np.trace(matrices, axis1=-2, axis2=-1)[..., None, None]
    steadied = matrices + (1e-14 * sizes + 1e-300) * np.eye(matrices.shape[-1])
    return np.linalg.solve(steadied, vectors[..., None])[..., 0]
