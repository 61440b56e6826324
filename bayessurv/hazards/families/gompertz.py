"""h(t) = exp(shape t). With a negative shape, some subjects never have the event."""

import pytensor.tensor as pt

from bayessurv.graphs import Tensor
from bayessurv.graphs.functions import log
from bayessurv.hazards.family import Ancillary, Family


def cumulative_hazard(t: Tensor, shape: Tensor) -> Tensor:
    # As one exponential, it joins the linear predictor's before either can overflow.
    growth = shape * t
    is_flat = pt.abs(growth) < 1e-5
    size = pt.abs(pt.switch(is_flat, 1.0, growth))
    log_mean = pt.maximum(growth, 0) + pt.log(-pt.expm1(-size) / size)
    return pt.exp(log(t) + pt.switch(is_flat, growth / 2 * (1 + growth / 12), log_mean))


FAMILY = Family(
    "gompertz",
    log_hazard=lambda t, shape: shape * t,
    cumulative_hazard=cumulative_hazard,
    ancillaries=(Ancillary("shape", False, lambda scales: (0.0, 2.5 / scales.event_spread)),),
    acts_on=("hazard",),
    event_at_zero=True,
)
