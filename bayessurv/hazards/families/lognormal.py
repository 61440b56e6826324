"""log T is normal, with sd sigma."""

import pytensor.tensor as pt

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import LOG_ROOT_TWO_PI, log, log_normal_cdf
from bayessurv.hazards.family import Ancillary, Family


def log_density(t: Tensor, sigma: Tensor) -> Tensor:
    return -(LOG_ROOT_TWO_PI + pt.log(sigma)) - pt.square(log(t) / sigma) / 2 - log(t)


def cumulative_hazard(t: Tensor, sigma: Tensor) -> Tensor:
    return -log_normal_cdf(log(t) / -sigma)


FAMILY = Family(
    "lognormal",
    log_hazard=lambda t, sigma: log_density(t, sigma) + cumulative_hazard(t, sigma),
    cumulative_hazard=cumulative_hazard,
    ancillaries=(Ancillary("sigma"),),
    log_density=log_density,
    time_at=lambda h, sigma: pt.exp(-sigma * pt.ndtri_exp(-h)),
    mean=lambda sigma: pt.exp(sigma**2 / 2),
    log_cdf=lambda t, sigma: log_normal_cdf(log(t) / sigma),
)
