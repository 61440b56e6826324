"""S(t) = 1 / (1 + t^shape). The shape is one over Stata's gamma and survreg's scale."""

import numpy as np
import pytensor.tensor as pt

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import inverse_softplus, log
from bayessurv.hazards.family import Ancillary, Family


def cumulative_hazard(t: Tensor, shape: Tensor) -> Tensor:
    return pt.softplus(shape * log(t))


FAMILY = Family(
    "loglogistic",
    log_hazard=lambda t, shape: pt.log(shape) + (shape - 1) * log(t) - cumulative_hazard(t, shape),
    cumulative_hazard=cumulative_hazard,
    ancillaries=(Ancillary("shape"),),
    time_at=lambda h, shape: pt.exp(inverse_softplus(h) / shape),
    mean=lambda shape: pt.switch(shape > 1, np.pi / shape / pt.sin(np.pi / shape), np.inf),
    log_cdf=lambda t, shape: -pt.softplus(-shape * log(t)),
)
