"""A saved fit, and the data that go with it."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.columns import Grouping
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.reading import Records
from bayessurv.data.rereading import reread
from bayessurv.errors import DataError
from bayessurv.likelihoods.partial import likelihood_of
from bayessurv.posterior.fit import Fit
from bayessurv.posterior.records import CODEC
from bayessurv.posterior.saving import DIGEST, digest
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.state import Posterior, prior_effects
from bayessurv.posterior.withholding import regrouped
from bayessurv.storage import netcdf
from bayessurv.workflows.virtual import VirtualResponseFit

_OTHER_DATA = "These are not the data that were fitted."


def load(path: str | PathLike[str], data: Frame | None = None) -> Fit:
    """The fit that `Fit.save` wrote. No code in the file is run.

    Args:
        data: The fitted data, for a file that was saved without them. Other data are refused.
    """
    path = Path(path)
    idata, model = netcdf.read(path, CODEC)
    with netcdf.intact(path):
        spec, stored, expected = model["specification"], model["data"], idata.attrs[DIGEST]
        posterior = Posterior.from_idata(spec, idata, None)
        diagnostics, lacks_extra = model["diagnostics"], model["has_extra"] and stored is None
    draws = idata["prior" if posterior.is_prior else "posterior"]
    kind = VirtualResponseFit if posterior.is_bootstrap else Fit
    if lacks_extra:
        if data is not None:
            raise DataError(
                "The fit has an extra term for each row, which was not saved and which the data "
                "cannot bring back. Save it with include_data=True, or load it without data=."
            )
        # A term that is known for no row makes every prediction raise, rather than leave it out.
        draws["extra"] = xr.Variable(("chain", "draw", "row"), np.empty((*posterior.sizes, 0)))
    if data is None and stored is None:
        return kind(spec, idata, None, diagnostics)

    records = _read(spec, stored if data is None else as_frame(data))
    if data is not None and digest(spec, records.frame) != expected:
        raise DataError(
            f"{_OTHER_DATA} Pass the same rows ({spec.counts}) in the same order, with the same "
            "values in the columns that the model uses. For other rows, use fit.predict(rows)."
        )
    if stored is None:
        spec = regrouped(spec, lambda expressions: Grouping.learn(expressions, records.frame))
        if posterior.is_prior:
            draws.update(_prior_effects(spec, posterior))
    # The draws are for the saved coding, whatever order of levels these data would suggest.
    sample = records.encoded(spec.layout, spec.encoder)
    return kind(spec, idata, likelihood_of(sample, spec.hazard, spec.frailties), diagnostics)


def _read(spec: Specification, data: pd.DataFrame) -> Records:
    """Incomplete rows were not fitted, whether or not they are still in the data."""
    try:
        return reread(spec.layout, data, spec.encoder.all_columns, "drop")
    except DataError as error:
        raise DataError(f"{_OTHER_DATA} {error}") from error


def _prior_effects(spec: Specification, prior: Posterior) -> xr.Dataset:
    """Left until they are asked for, they would be drawn given the data."""
    effects = prior_effects(spec, prior.values)
    dataset = spec.to_dataset(prior.values | effects, prior.chains)
    return dataset[list(effects)].drop_vars(["chain", "draw"], errors="ignore")
