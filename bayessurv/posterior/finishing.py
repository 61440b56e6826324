"""What is done to any trace of a posterior before it becomes a fit."""

from contextlib import suppress

import numpy as np
import xarray as xr

from bayessurv.graphs import evaluate
from bayessurv.inference.sandwich import Sandwich
from bayessurv.likelihoods.blocks import count_draws
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.posterior.specification import Specification, stack_draws
from bayessurv.priors.parameters import plans_of
from bayessurv.priors.plans import define_all
from bayessurv.priors.sources import TraceSource

# The group that keeps the draws as they were sampled, if the posterior's are calibrated.
UNCALIBRATED = "uncalibrated_posterior"
CAUTIONS = "cautions"
LOG_PRIOR = "log_prior"

_CAUTION_DRAWS = 1000


def finish(
    spec: Specification,
    idata: xr.DataTree,
    likelihood: CensoredLikelihood,
    sandwich: Sandwich | None,
) -> xr.DataTree:
    """A copy with the draws calibrated if need be, and any cautions among their attributes."""
    if "posterior" not in idata.children:
        return idata
    idata, draws = idata.copy(), idata["posterior"].to_dataset()
    values = spec.from_dataset(draws)
    if LOG_PRIOR not in idata.children:
        source = TraceSource(lambda name: stack_draws(draws[name]), count_draws(values))
        with suppress(KeyError):  # the trace need not hold the variables behind the parameters
            define_all(plans_of(spec.parameters), source)
            idata[LOG_PRIOR] = by_draw(evaluate({"total": source.stated})["total"], draws)
    if sandwich and UNCALIBRATED not in idata.children:
        if "extra" in values:
            raise ValueError(
                "Draws with an extra term cannot be calibrated to a robust covariance. Build the "
                'model with robust=False, or with another cluster_entry= than "survivors".'
            )
        calibrated = spec.to_dataset(
            sandwich.calibrate(spec.parameters, values), draws.sizes["chain"]
        )
        idata[UNCALIBRATED] = draws
        # The clusters' effects went with the old draws, so they are drawn again when needed.
        draws = calibrated.assign_coords(chain=draws.chain, draw=draws.draw).assign_attrs(
            draws.attrs
        )
    some = {name: v[:, :: -(-v.shape[1] // _CAUTION_DRAWS)] for name, v in values.items()}
    cautions = [*spec.hazard.cautions(some, likelihood.sample)]
    spreads = {parameter.name: parameter for parameter in spec.parameters}
    cautions += [text for f in spec.frailties for text in f.cautions(some, spreads[f.spread])]
    idata["posterior"] = draws.assign_attrs({CAUTIONS: "\n".join(cautions)} if cautions else {})
    return idata


def by_draw(total: np.ndarray, draws: xr.Dataset) -> xr.Dataset:
    coords = {dim: draws[dim].to_numpy() for dim in ("chain", "draw")}
    return xr.Dataset({"total": (tuple(coords), total.reshape(draws.sizes["chain"], -1))}, coords)
