"""S(t) = 1 / (1 + t^shape). The shape is one over Stata's gamma and survreg's scale."""

import pytensor.tensor as pt

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import log
from bayessurv.hazards.family import Ancillary, Family


def cumulative_hazard(t: Tensor, shape: Tensor) -> Tensor:
    return pt.softplus(shape * log(t))


FAMILY = Family(
    "loglogistic",
    log_hazard=lambda t, shape: pt.log(shape) + (shape - 1) * log(t) - cumulative_hazard(t, shape),
    cumulative_hazard=cumulative_hazard,
    ancillaries=(Ancillary("shape"),),
    log_cdf=lambda t, shape: -pt.softplus(-shape * log(t)),
)
