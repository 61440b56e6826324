"""A fit less all that belongs to one subject or one cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.columns import Grouping
from bayessurv.data.expressions import Expression
from bayessurv.errors import DataError
from bayessurv.posterior.finishing import LOG_PRIOR, UNCALIBRATED
from bayessurv.posterior.specification import Specification

_SHARED_GROUPS = ("posterior", "prior", "sample_stats", LOG_PRIOR, UNCALIBRATED)


@dataclass(frozen=True)
class Withheld(Grouping):
    """Clusters whose labels were left out of a file."""

    @classmethod
    def of(cls, expressions: tuple[Expression, ...]) -> "Withheld":
        return cls(expressions, pd.MultiIndex.from_arrays([[] for _ in expressions]))

    def codes(self, frame: pd.DataFrame, remedy: str = "") -> np.ndarray:
        raise DataError(
            f"The clusters of {self.name!r} were not saved, so a row's own effect needs the fitted "
            "data. Pass data= to bsv.load, or save with include_data=True. For rows from any "
            'cluster, pass frailty="marginal", "new" or "typical".'
        )


def regrouped(
    spec: Specification, grouping: Callable[[tuple[Expression, ...]], Grouping]
) -> Specification:
    """The specification with each group term's clusters made anew from its expressions."""
    groups = {
        group.key: replace(group, grouping=grouping(group.grouping.expressions))
        for group in spec.encoder.groups
    }
    return replace(
        spec,
        encoder=replace(spec.encoder, groups=tuple(groups.values())),
        frailties=tuple(replace(f, clusters=groups[f.clusters.key]) for f in spec.frailties),
    )


def shared_draws(spec: Specification, idata: xr.DataTree) -> xr.DataTree:
    """Only what varies by draw and by the summary's rows: any other dimension could be people."""
    dims = {"chain", "draw", *spec.coords}
    groups = {"/": xr.Dataset(attrs=idata.attrs)}
    for name in _SHARED_GROUPS:
        if name in idata.children:
            group = idata[name].to_dataset().reset_coords(drop=True)
            groups[name] = group.drop_dims(set(group.dims) - dims)
    return xr.DataTree.from_dict(groups)
