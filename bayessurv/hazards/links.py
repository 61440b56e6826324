"""Links from a linear predictor to the probability p of an event in one period."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
import scipy.special

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import LOG_EPSILON, log_normal_cdf
from bayessurv.hazards.family import Ancillary, Formula


@dataclass(frozen=True)
class Link:
    """Each formula takes the linear predictor, and then the ancillary parameters."""

    name: str
    rate: Formula  # -log(1 - p)
    log_probability: Formula | None  # needed only where the rate underflows
    inverse: Callable[[float], float]  # from p, roughly, to centre the prior
    ratio: str | None = None  # what an exponentiated slope is
    residual_variance: float | None = None
    ancillaries: tuple[Ancillary, ...] = ()


def _loglog_rate(eta: Tensor) -> Tensor:
    moderate = pt.minimum(eta, -LOG_EPSILON)
    return -pt.log1mexp(-pt.exp(-moderate)) + (eta - moderate)


LINKS = {
    link.name: link
    for link in (
        Link(
            "cloglog", pt.exp, None, lambda p: np.log(-np.log1p(-p)), "hazard ratio", np.pi**2 / 6
        ),
        Link(
            "logit",
            pt.softplus,
            lambda eta: -pt.softplus(-eta),
            scipy.special.logit,
            "odds ratio",
            np.pi**2 / 3,
        ),
        Link(
            "probit",
            lambda eta: -log_normal_cdf(-eta),
            log_normal_cdf,
            scipy.special.ndtri,
            residual_variance=1.0,
        ),
        Link(
            "loglog",
            _loglog_rate,
            lambda eta: -pt.exp(-eta),
            lambda p: -np.log(-np.log(p)),
            residual_variance=np.pi**2 / 6,
        ),
        # Nagler (1994): p = 1 - (1 + exp(eta))^-skew.
        Link(
            "scobit",
            lambda eta, skew: skew * pt.softplus(eta),
            lambda eta, skew: pt.log(skew) - pt.softplus(-eta),
            scipy.special.logit,
            ancillaries=(Ancillary("skew"),),
        ),
    )
}
LINKS["expit"] = LINKS["logit"]
