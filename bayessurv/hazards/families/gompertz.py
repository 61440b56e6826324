"""h(t) = exp(shape t). With a negative shape, some subjects never have the event."""

import pytensor.tensor as pt

from bayessurv.graphs import Tensor
from bayessurv.hazards.family import Ancillary, Family


def cumulative_hazard(t: Tensor, shape: Tensor) -> Tensor:
    growth = shape * t
    is_flat = pt.abs(growth) < 1e-5
    safe = pt.switch(is_flat, 1.0, growth)
    return t * pt.switch(is_flat, 1 + growth / 2 * (1 + growth / 3), pt.expm1(safe) / safe)


FAMILY = Family(
    "gompertz",
    log_hazard=lambda t, shape: shape * t,
    cumulative_hazard=cumulative_hazard,
    ancillaries=(Ancillary("shape", False, lambda scales: (0.0, 2.5 / scales.event_spread)),),
    acts_on=("hazard",),
    event_at_zero=True,
)
