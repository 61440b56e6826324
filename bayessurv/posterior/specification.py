"""A model less its data: all that draws need in order to mean something."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayessurv.data.covariates import Encoder
from bayessurv.data.sample import Layout
from bayessurv.graphs import Values
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.priors.parameters import Parameter

SIGNATURE = "bayessurv_model"


@dataclass(frozen=True)
class Specification:
    title: str
    formula: str
    counts: str
    layout: Layout
    encoder: Encoder
    hazard: Hazard
    frailties: tuple[Frailty, ...]
    parameters: tuple[Parameter, ...]
    follow_up: float

    @property
    def reported(self) -> list[Parameter]:
        """The parameters in the order of a summary: by predictor, and in each the slopes first."""
        rank = {"beta": 0, "Intercept": 1, "shape_intercept": 2}
        scopes = [parameter.scope for parameter in self.parameters]

        def place(p: Parameter) -> tuple[int, ...]:
            is_long = p.role == "baseline" and any(scopes)
            return bool(p.spread_power), is_long, scopes.index(p.scope), rank.get(p.role, len(rank))

        return sorted(self.parameters, key=place)

    @property
    def labels(self) -> list[str]:
        return [label for parameter in self.reported for label in parameter.labels]

    @property
    def signature(self) -> int:
        """Tells apart models whose parameters have the same names but other meanings."""
        return zlib.crc32("\n".join([self.title, *self.hazard.describe()]).encode())

    @property
    def coords(self) -> dict[str, list[str]]:
        return {dim: list(p.labels) for p in self.parameters for dim in p.dims}

    def to_dataset(self, values: Values, chains: int) -> xr.Dataset:
        variables = {}
        for parameter in self.reported:
            draws = values[parameter.name].T.reshape(chains, -1, len(parameter.labels))
            dims = ("chain", "draw", *parameter.dims)
            variables[parameter.name] = dims, draws if parameter.dims else draws[..., 0]
        coords = {"chain": np.arange(chains), "draw": np.arange(draws.shape[1]), **self.coords}
        for frailty in self.frailties:
            if frailty.key in values:
                own = effect_coords(frailty)
                draws = values[frailty.key].T.reshape(chains, -1, *map(len, own.values()))
                variables[frailty.key] = ("chain", "draw", *own), draws
                coords |= own
        return xr.Dataset(variables, coords, {SIGNATURE: self.signature})

    def from_dataset(self, posterior: xr.Dataset) -> Values:
        values = {}
        for parameter in self.parameters:
            variable = posterior.get(parameter.name)
            if (
                variable is None
                or set(variable.dims) != {"chain", "draw", *parameter.dims}
                or any(tuple(variable[dim].values) != parameter.labels for dim in parameter.dims)
            ):
                raise ValueError(
                    f"The trace has no {parameter.name!r} for {', '.join(parameter.labels)}. "
                    "Sample it from this model's build(), and keep all of the variables."
                )
            values[parameter.name] = stack_draws(variable)
        for frailty in self.frailties:
            if frailty.key in posterior:
                own = effect_coords(frailty)
                values[frailty.key] = stack_draws(
                    posterior[frailty.key].sel(own).transpose(*own, ...)
                )
        if "extra" in posterior:
            values["extra"] = stack_draws(posterior["extra"])
        return values


def effect_coords(frailty: Frailty) -> dict[str, Any]:
    """The dimensions of a frailty's effects in a trace."""
    coords = {f"{frailty.key}_cluster": frailty.clusters.labels.to_numpy()}
    if frailty.is_intercept:
        return coords
    return {**coords, f"{frailty.key}_effect": list(frailty.effects)}


def stack_draws(variable: xr.DataArray) -> np.ndarray:
    """The draws with axes (element, draw), and the chains end to end."""
    array = variable.transpose(..., "chain", "draw").to_numpy().astype(float, copy=False)
    return np.ascontiguousarray(array.reshape(-1, array.shape[-2] * array.shape[-1]))
