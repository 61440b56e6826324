"""T itself is logistic, so it has some mass below zero."""

import numpy as np
import pytensor.tensor as pt

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import inverse_softplus
from bayessurv.hazards.family import Ancillary, Family


def log_cdf(t: Tensor, scale: Tensor) -> Tensor:
    return -pt.softplus(-t / scale)


FAMILY = Family(
    "logistic",
    log_hazard=lambda t, scale: log_cdf(t, scale) - pt.log(scale),
    cumulative_hazard=lambda t, scale: pt.softplus(t / scale),
    ancillaries=(Ancillary("scale", prior=lambda scales: (np.log(scales.exit_spread), 1.5)),),
    acts_on=("time",),
    time_at=lambda h, scale: scale * inverse_softplus(h),
    mean=lambda scale: 0.0,
    log_cdf=log_cdf,
    event_at_zero=True,
)
