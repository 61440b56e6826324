"""How much wider an interval must be because subjects share a cluster.

It is Kish's design effect. The correlation within clusters is estimated from all the residuals
together, so it also serves a group that holds only a few clusters, where a sandwich would not.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bayessurv.data.groups import is_nested
from bayessurv.posterior.checks.empirical import normal_quantile
from bayessurv.posterior.checks.observed import Observed

# A fitted intercept takes up what all the clusters have in common, but only the part of a
# residual that is linear in the cluster's effect. The share is set by simulation.
_TAKEN_UP = 0.95


@dataclass(frozen=True)
class Inflation:
    """By group: the variance that clusters add, over that of independent subjects."""

    excess: np.ndarray
    doubt: np.ndarray  # half the variance of that estimate, as in Satterthwaite's rule

    def reach(self, ci_prob: float) -> np.ndarray:
        """How many of the independent standard errors an interval reaches on each side."""
        normal, total = normal_quantile(ci_prob), 1 + self.excess
        student = stdtrit(total**2 / np.maximum(self.doubt, 1e-12), (1 + ci_prob) / 2)
        return np.sqrt(total) * np.where(self.doubt > 0, student, normal)


@dataclass(frozen=True)
class Clustering:
    weights: np.ndarray
    effects: tuple[tuple[np.ndarray, np.ndarray], ...]  # each one's clusters, and its multiplier
    person: np.ndarray | None  # if a subject has several waits
    is_fitted: bool

    @classmethod
    def of(cls, observed: Observed, subjects: np.ndarray) -> "Clustering":
        """For residuals of these subjects. New rows without a group column are independent."""
        rows = observed.subjects.first[subjects]
        frame, weights = observed.frame.iloc[rows], observed.weights[rows]
        effects: list[tuple[np.ndarray, np.ndarray]] = []
        person = None if observed.number is None else observed.persons[subjects]
        for term in observed.posterior.spec.encoder.groups:
            if not set(term.grouping.columns) <= set(frame):
                continue
            codes = term.grouping.own_codes(frame)
            if person is not None and is_nested(codes, person):
                continue
            if not any(np.array_equal(codes, known) for known, _ in effects):
                effects.append((codes, np.ones(len(rows))))
            for slope in term.slopes.matrix(frame).T if term.slopes else ():
                effects.append((codes, slope - np.average(slope, weights=weights)))
        return cls(weights, tuple(effects), person, observed.position is not None)

    def __bool__(self) -> bool:
        return bool(self.effects) or self.person is not None

    def scaled(self, residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """To a mean square of one in each group."""
        squares = np.bincount(groups, self.weights * residuals**2)
        squares = np.where(squares > 0, squares, 1) / np.bincount(groups, self.weights)
        return residuals / np.sqrt(squares)[groups]

    def inflation(self, residuals: np.ndarray, groups: np.ndarray) -> Inflation:
        """For each group's sum of residuals, which are scaled to a variance of about one."""
        sizes = np.bincount(groups, self.weights)
        excess, doubt = np.zeros((2, len(sizes)))
        if self.person is not None:
            excess += self._within_subjects(residuals, groups)
        for clusters, multiplier in self.effects:
            loads = self.weights * multiplier
            counts = np.bincount(clusters, loads * multiplier)
            variance, df, residuals = self._component(residuals, clusters, multiplier)
            cells, owner = _cells(groups, clusters)
            pairs = np.bincount(owner, np.bincount(cells, loads) ** 2)
            own = variance * (pairs - np.bincount(groups, loads * multiplier))
            if self.is_fitted and variance:
                others = np.maximum(counts - counts.sum() / sizes.sum(), 0)
                information = (counts / (1 + others * variance)).sum()
                own -= _TAKEN_UP * np.bincount(groups, loads) ** 2 / information
            own = np.maximum(own, 0) / sizes
            excess, doubt = excess + own, doubt + own**2 / df
        return Inflation(excess, doubt)

    def _component(
        self, residuals: np.ndarray, clusters: np.ndarray, multiplier: np.ndarray
    ) -> tuple[float, float, np.ndarray]:
        """An effect's variance by one-way ANOVA, its degrees of freedom, and what it leaves."""
        loads = self.weights * multiplier
        counts, sums = (np.bincount(clusters, loads * v) for v in (multiplier, residuals))
        means = np.divide(sums, counts, np.zeros(len(sums)), where=counts > 0)
        left, df = residuals - means[clusters] * multiplier, int(np.count_nonzero(counts)) - 1
        if df < 1 or (spare := self.weights.sum() - df - 1) < 1:
            return 0.0, 1.0, residuals
        between = means @ sums - sums.sum() ** 2 / counts.sum()
        noise = df * (self.weights @ left**2) / spare
        return max(between - noise, 0) / (counts.sum() - counts @ counts / counts.sum()), df, left

    def _within_subjects(self, residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """A sandwich, since the number of a subject's waits depends on their residuals."""
        assert self.person is not None
        sizes, cells = np.bincount(groups, self.weights), _cells(groups, self.person)[0]
        residuals = residuals - (np.bincount(groups, self.weights * residuals) / sizes)[groups]
        others = np.bincount(cells, residuals)[cells] - residuals
        return np.maximum(np.bincount(groups, self.weights * residuals * others), 0) / sizes


def _cells(groups: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes for the pairs of a group and a cluster, and each pair's group."""
    keys, cells = np.unique(groups * (clusters.max() + 1) + clusters, return_inverse=True)
    return cells, keys // (clusters.max() + 1)
