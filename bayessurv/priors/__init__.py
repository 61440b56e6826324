"""Priors as plain data. Pass them to a builder as `priors={label: prior}`."""

from bayessurv.priors.distributions import Distribution, Prior, RandomWalk, dist, random_walk

__all__ = ["Distribution", "Prior", "RandomWalk", "dist", "random_walk"]
