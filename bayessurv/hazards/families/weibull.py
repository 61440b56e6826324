"""H(t) = t^shape. The shape is Stata's p, and one over survreg's scale."""

import pytensor.tensor as pt

from bayessurv.graphs.functions import log
from bayessurv.hazards.family import Ancillary, Family

FAMILY = Family(
    "weibull",
    log_hazard=lambda t, shape: pt.log(shape) + (shape - 1) * log(t),
    cumulative_hazard=lambda t, shape: pt.exp(shape * log(t)),
    ancillaries=(Ancillary("shape"),),
    acts_on=("clock", "hazard"),
    time_at=lambda h, shape: pt.exp(log(h) / shape),
    mean=lambda shape: pt.exp(pt.gammaln(1 + 1 / shape)),
    power=lambda shape: shape,
)
