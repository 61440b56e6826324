"""What is done to any trace of a posterior before it becomes a fit."""

import xarray as xr

from bayessurv.inference.sandwich import Sandwich
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.posterior.specification import Specification

# The group that keeps the draws as they were sampled, if the posterior's are calibrated.
UNCALIBRATED = "uncalibrated_posterior"
CAUTIONS = "cautions"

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
    if sandwich and UNCALIBRATED not in idata.children:
        if "extra" in values:
            raise ValueError(
                "Draws with an extra term cannot be calibrated to a robust covariance. Build the "
                "model with robust=False."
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
