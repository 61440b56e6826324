"""T is Gamma(shape, 1), so the linear predictor is minus the log of flexsurv's rate."""

import pytensor.tensor as pt

from bayessurv.graphs import Tensor, loggamma
from bayessurv.graphs.functions import log
from bayessurv.hazards.family import Ancillary, Family


def _standardized(t: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """The value and the shape of the equivalent standard log-gamma variable."""
    return (log(t) - pt.log(shape)) * pt.sqrt(shape), 1 / pt.sqrt(shape)


def log_hazard(t: Tensor, shape: Tensor) -> Tensor:
    return loggamma.log_hazard(*_standardized(t, shape)) + pt.log(shape) / 2 - log(t)


def log_cdf(t: Tensor, shape: Tensor) -> Tensor:
    w, q = _standardized(t, shape)
    return loggamma.log_survival(-w, -q)


FAMILY = Family(
    "gamma",
    log_hazard=log_hazard,
    cumulative_hazard=lambda t, shape: -loggamma.log_survival(*_standardized(t, shape)),
    # The sd of log T falls only as the root of the shape, so its prior is twice as wide.
    ancillaries=(Ancillary("shape", prior=lambda _: (0.0, 2.0)),),
    log_density=lambda t, shape: (shape - 1) * log(t) - t - pt.gammaln(shape),
    mean=lambda shape: shape,
    log_cdf=log_cdf,
)
