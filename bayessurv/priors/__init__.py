"""Priors as plain data. Pass them to a builder as `priors={label: prior}`."""

from bayessurv.priors.beliefs import Belief, median_survival, prevalence, ratio, survival_at
from bayessurv.priors.distributions import Distribution, RandomWalk, dist, random_walk
from bayessurv.priors.joint import Earlier, Sparse, from_fit, horseshoe

type Prior = Distribution | RandomWalk | Belief | Earlier | Sparse

__all__ = [
    "Distribution",
    "Prior",
    "RandomWalk",
    "dist",
    "from_fit",
    "horseshoe",
    "median_survival",
    "prevalence",
    "random_walk",
    "ratio",
    "survival_at",
]
