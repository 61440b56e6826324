"""What a saved fit holds."""

import hashlib
import json
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.discrete import FRACTION
from bayessurv.data.storage_types import plain
from bayessurv.posterior.records import CODEC
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.state import Posterior
from bayessurv.posterior.withholding import Withheld, regrouped, shared_draws
from bayessurv.storage import netcdf

# An attribute of the draws, so that a fit which was loaded without its data can be saved again.
DIGEST = "bayessurv_data_digest"


def save(
    posterior: Posterior, idata: xr.DataTree, path: str | PathLike[str], include_data: bool
) -> None:
    if not isinstance(include_data, bool | np.bool_):  # "no" must not publish the records
        raise ValueError(f"include_data must be True or False, not {include_data!r}.")
    spec, frame = posterior.spec, None
    if include_data:
        idata, frame = idata.copy(), posterior.sample("include_data=True").frame
    else:
        idata, spec = shared_draws(spec, idata), regrouped(spec, Withheld.of)
    if posterior.attached is not None:
        idata.attrs = {**idata.attrs, DIGEST: digest(spec, posterior.attached.sample.frame)}
    model = {
        "specification": spec,
        "diagnostics": posterior.diagnostics,
        "data": frame,
        "has_extra": "extra" in posterior.values,
    }
    netcdf.write(Path(path), idata, model, CODEC)


def digest(spec: Specification, frame: pd.DataFrame) -> str:
    """Of the values that the model reads, in order, whatever their index and storage types."""
    layout, encoder = spec.layout, spec.encoder
    names = {*layout.response.columns(), *layout.form.columns, *encoder.all_columns}
    names |= {name for name in (layout.weights, layout.id, layout.period) if name}
    if layout.period and layout.censored_period == "fraction" and FRACTION in frame:
        names.add(FRACTION)
    total = hashlib.sha256()
    for name in sorted(names):
        column = plain(
            frame[name].astype(object) if frame[name].dtype == "category" else frame[name]
        )
        if column.dtype.kind in "biuf":
            # NaN and zero each have more than one pattern of bits.
            values = column.to_numpy(float) + 0.0
            total.update(np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes())
        else:
            total.update(json.dumps([str(value) for value in column.tolist()]).encode())
    return total.hexdigest()
