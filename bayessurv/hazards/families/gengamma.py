"""Prentice's generalised gamma: log T = sigma W, with W standard log-gamma of shape Q.

Q = 0 is the log-normal, Q = 1 the Weibull, and Q = sigma the gamma. Stata calls Q kappa.
"""

import numpy as np
import pytensor.tensor as pt

from bayessurv.graphs import Tensor, loggamma
from bayessurv.graphs.functions import log
from bayessurv.hazards.family import Ancillary, Family


def log_hazard(t: Tensor, sigma: Tensor, q: Tensor) -> Tensor:
    return loggamma.log_hazard(log(t) / sigma, q) - pt.log(sigma) - log(t)


def log_density(t: Tensor, sigma: Tensor, q: Tensor) -> Tensor:
    return loggamma.log_density(log(t) / sigma, q) - pt.log(sigma) - log(t)


def mean(sigma: Tensor, q: Tensor) -> Tensor:
    # Tilting W by exp(sigma W) gives another log-gamma variable, so the mean is a density ratio.
    growth = 1 + sigma * q
    peak = sigma * pt.switch(pt.eq(growth, 1), 1, pt.log(growth) / (growth - 1))
    tilted = loggamma.log_density(0.0, q / pt.sqrt(growth)) + pt.log(growth) / 2
    log_mean = sigma * peak + loggamma.log_density(peak, q) - tilted
    return pt.switch(growth > 0, pt.exp(log_mean), np.inf)


FAMILY = Family(
    "gengamma",
    log_hazard=log_hazard,
    cumulative_hazard=lambda t, sigma, q: -loggamma.log_survival(log(t) / sigma, q),
    ancillaries=(Ancillary("sigma"), Ancillary("Q", positive=False, prior=lambda _: (0.5, 1.5))),
    log_density=log_density,
    mean=mean,
    log_cdf=lambda t, sigma, q: loggamma.log_survival(-log(t) / sigma, -q),
)
