"""A fit of the virtual-response algorithm, with the record of its iteration."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.columns import numbers
from bayessurv.errors import DataError, check_choice
from bayessurv.graphs import Values, evaluate
from bayessurv.hazards.virtual import interpolate
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.figures import FitPlots
from bayessurv.posterior.fit import Fit
from bayessurv.posterior.shapes import Points, curve_estimate
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.state import BOOTSTRAP
from bayessurv.workflows.virtual.iteration import Path
from bayessurv.workflows.virtual.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ITERATIONS = "virtual_response_iterations"  # an attribute, so that every saved file keeps it
_LEVELS = "levels"  # a group, so that only a file with the data does


def bootstrap_trace(spec: Specification, values: Values, units: Units, path: Path) -> xr.DataTree:
    levels = {
        "x": (("level", "column"), units.x),
        "units": ("level", units.sizes),
        "events": ("level", units.events),
        "V": (("iteration", "level"), path.responses),
    }
    attrs = {BOOTSTRAP: 1, ITERATIONS: json.dumps(path.coefficients.tolist())}
    posterior = spec.to_dataset(values, chains=1).assign_attrs(attrs)
    return xr.DataTree.from_dict({"posterior": posterior, _LEVELS: xr.Dataset(levels)})


class VirtualResponseFit(Fit):
    """A `Fit` whose draws are from the Bayesian bootstrap."""

    @property
    def estimate(self) -> pd.Series:
        """The coefficients, or g, for the data as they are: where the iteration ended."""
        return self._coefficients.iloc[-1].rename("estimate")

    @property
    def iterations(self) -> pd.DataFrame:
        """The coefficients, and as `V[j]` the virtual response of row j of `levels`, by iteration.

        A fit that was saved without its data has only the coefficients.
        """
        return pd.concat([self._coefficients, self._responses], axis=1)

    @property
    def levels(self) -> pd.DataFrame:
        """Each level's covariates, units, events and last V, against the average unit."""
        if _LEVELS not in self.idata.children:
            raise DataError("The levels were not saved. Save the fit with include_data=True.")
        group = self.idata.children[_LEVELS].to_dataset()
        x = pd.DataFrame(group["x"].to_numpy(), columns=list(self._spec.encoder.design.labels))
        found = {
            "units": group["units"],
            "events": group["events"],
            "V": group["V"].isel(iteration=-1),
        }
        facts = pd.DataFrame({name: column.to_numpy() for name, column in found.items()})
        return pd.concat([x, facts], axis=1).rename_axis("level")

    def smooth(self, term: str | None = None, at: Points = None) -> Estimate:
        """The unknown function g of method="local", less its mean over the units.

        Args:
            term: The formula's one term, which need not be named.
            at: The term's values, as the formula computes them. By default they span the levels.
        """
        grid, label = getattr(self._spec.hazard, "grid", None), self._spec.encoder.design.labels[0]
        if grid is None:
            raise ValueError('Only method="local" estimates a curve. See summary().')
        if term is not None:
            check_choice("term", term, (label, f"g({label})"))
        x = grid if at is None else numbers(pd.Series(np.ravel(at), name="at"))
        draws = evaluate({"g": interpolate(grid, self._posterior.values["g"], x)})["g"]
        axis, beyond = pd.Index(x, name=label), (x < grid[0]) | (x > grid[-1])
        return curve_estimate(self._posterior, f"g({label})", draws, axis, "smooth effect", beyond)

    @property
    def plot(self) -> "VirtualResponsePlots":
        """Plots of the parameters and of the iteration."""
        return VirtualResponsePlots(self)

    @property
    def _coefficients(self) -> pd.DataFrame:
        rows = json.loads(self.idata["posterior"].attrs[ITERATIONS])
        index = pd.RangeIndex(1, len(rows) + 1, name="iteration")
        return pd.DataFrame(rows, index, list(self._spec.parameters[0].labels))

    @property
    def _responses(self) -> pd.DataFrame:
        index = self._coefficients.index
        if _LEVELS not in self.idata.children:
            return pd.DataFrame(index=index)
        return pd.DataFrame(self.idata[_LEVELS]["V"].to_numpy(), index).rename(
            columns="V[{}]".format
        )


@dataclass(frozen=True, repr=False)
class VirtualResponsePlots(FitPlots):
    _fit: VirtualResponseFit

    def __repr__(self) -> str:
        return "Plots of a fit. Ask for forest() or iterations()."

    def iterations(self, ax: "Sequence[Axes] | np.ndarray | None" = None) -> np.ndarray:
        """The coefficients and the levels' V by iteration, on a pair of axes."""
        from bayessurv.plots.paths import plot_paths
        from bayessurv.plots.style import panels

        axes = panels(2) if ax is None else list(np.ravel(np.asarray(ax, object)))
        if len(axes) != 2:
            raise ValueError("ax= must hold two axes: one for the coefficients, and one for V.")
        plot_paths(self._fit._coefficients, "Coefficient", axes[0])
        plot_paths(self._fit._responses, "Virtual response", axes[1], log=True)
        return np.array(axes)
