"""The proposal of the independence sampler: a mixture of multivariate t distributions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, logsumexp, softmax

# A heavy-tailed share keeps importance weights bounded where the rest is too narrow.
_DEFENSIVE_SHARE, _DEFENSIVE_DF = 0.08, 3.0


@dataclass(frozen=True)
class Component:
    share: float
    centre: np.ndarray
    root: np.ndarray  # lower triangular
    df: float

    @cached_property
    def _inverse(self) -> np.ndarray:
        return solve_triangular(self.root, np.eye(len(self.root)), lower=True)

    def distances(self, points: np.ndarray) -> np.ndarray:
        standard = self._inverse @ points
        standard -= (self._inverse @ self.centre)[:, None]
        return np.einsum("ij,ij->j", standard, standard)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.log_density_at(self.distances(points))

    def log_density_at(self, distances: np.ndarray) -> np.ndarray:
        size, power = len(self.centre), (self.df + len(self.centre)) / 2
        constant = gammaln(power) - gammaln(self.df / 2) - size / 2 * np.log(self.df * np.pi)
        constant += np.log(self.share) - np.log(np.diag(self.root)).sum()
        return constant - power * np.log1p(distances / self.df)

    def refit(self, points: np.ndarray, weights: np.ndarray) -> "Component":
        """One weighted EM step, held back toward the old shape when few points count."""
        size, share = len(self.centre), weights.sum()
        count = share**2 / np.square(weights).sum()
        weights = weights / share * (self.df + size) / (self.df + self.distances(points))
        centre = points @ weights / weights.sum()
        centre += (self.centre - centre) * size / (size + 4 * count)
        deviations = points - centre[:, None]
        trust = count / (count + size**2)
        scatter = (
            trust * (deviations * weights) @ deviations.T + (1 - trust) * self.root @ self.root.T
        )
        return Component(share, centre, np.linalg.cholesky(scatter), self.df)


@dataclass(frozen=True)
class Proposal:
    body: tuple[Component, ...]

    @classmethod
    def standard(cls, size: int) -> "Proposal":
        return cls((Component(1.0, np.zeros(size), np.eye(size), 30.0 + 4 * size),))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre of the whole mixture, and a root of its spread."""
        centre = np.sum([part.share * part.centre for part in self.body], axis=0)
        spreads = [
            part.share * (part.root @ part.root.T + np.outer(*2 * [part.centre - centre]))
            for part in self.body
        ]
        return centre, np.linalg.cholesky(np.sum(spreads, axis=0))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Independent points, with axes (coordinate, draw), and their log densities."""
        kinds = [(1 - _DEFENSIVE_SHARE, 1, np.inf), (_DEFENSIVE_SHARE, 1.15, _DEFENSIVE_DF)]
        parts = [
            Component(part.share * share, part.centre, part.root * width, min(part.df, df))
            for part in self.body
            for share, width, df in kinds
        ]
        which = rng.choice(len(parts), count, p=[part.share for part in parts])
        points = rng.standard_normal((len(parts[0].centre), count))
        for number, part in enumerate(parts):
            chosen = which == number
            # With a fixed use of random numbers, a rounding error cannot alter every later draw.
            stretch = np.sqrt(part.df / rng.chisquare(part.df, count)[chosen])
            points[:, chosen] = part.centre[:, None] + part.root @ points[:, chosen] * stretch
        unwidened = [part.distances(points) for part in self.body]
        distances = (distance / width**2 for distance in unwidened for _, width, _ in kinds)
        return points, logsumexp(list(map(Component.log_density_at, parts, distances)), axis=0)

    def refit(self, points: np.ndarray, weights: np.ndarray, *, grow: bool) -> "Proposal":
        """Fit the mixture to weighted points, by EM. With `grow`, it gains a component."""
        body = self._grown(points, weights) if grow else self.body
        for _ in range(1 if len(body) == 1 else 5):
            owned = softmax([part.log_density(points) for part in body], axis=0) * weights
            owned = owned / owned.sum()
            pairs = [pair for pair in zip(body, owned, strict=True) if pair[1].sum() > 1e-3]
            total = sum(share.sum() for _, share in pairs)
            body = tuple(part.refit(points, share / total) for part, share in pairs)
        return Proposal(body)

    def _grown(self, points: np.ndarray, weights: np.ndarray) -> tuple[Component, ...]:
        """Add a component where the weights are largest, which is where the mixture falls short."""
        neglected = points @ weights**2 / np.square(weights).sum()
        df = 8.0 + len(neglected)
        kept = (Component(0.8 * part.share, part.centre, part.root, df) for part in self.body)
        return *kept, Component(0.2, neglected, self.moments()[1], df)
