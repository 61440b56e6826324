"""A posterior quantity by row and time, computed a few rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.errors import check_choice
from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior.summaries import summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 2**18


@dataclass(frozen=True)
class Estimate:
    name: str
    compute: Callable[[np.ndarray], np.ndarray]  # positions of rows -> (row, time, draw)
    rows: pd.Index
    times: np.ndarray
    sizes: tuple[int, int]  # chains and draws
    time_label: str

    @cached_property
    def draws(self) -> xr.DataArray:
        array = np.concatenate(list(self._chunks(lambda chunk: chunk)))
        array = array.reshape(*array.shape[:-1], *self.sizes)
        coords = {"row": self.rows.to_numpy(), "time": self.times}
        dims = ("row", "time", "chain", "draw")
        return xr.DataArray(array, coords, dims, self.name).transpose("chain", "draw", ...)

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        return self._table(lambda chunk: summarize(chunk, ci_prob))

    def prob(self, above: float | None = None, below: float | None = None) -> pd.DataFrame:
        if above is None and below is None:
            raise ValueError("Give above=, below=, or both.")

        def share(chunk: np.ndarray) -> dict[str, np.ndarray]:
            inside = (above is None or chunk > above) & (below is None or chunk < below)
            return {"prob": np.mean(inside, axis=-1)}

        return self._table(share)

    def contrast(self, kind: str = "difference", reference: int = 0) -> "Estimate":
        check_choice("kind", kind, ("difference", "ratio"))
        base = self.compute(np.arange(len(self.rows))[[reference]])
        compare = np.subtract if kind == "difference" else np.divide
        return replace(
            self, name=f"{self.name} {kind}", compute=lambda r: compare(self.compute(r), base)
        )

    def plot(self, ax: "Axes | None" = None, ci_prob: float = 0.95) -> "Axes":
        from bayessurv.plots.bands import plot_bands

        table = self.summary(ci_prob)
        mean, lower, upper = (
            table[name].to_numpy().reshape(len(self.rows), -1)
            for name in ("mean", "lower", "upper")
        )
        labels = [str(row) for row in self.rows]
        return plot_bands(self.times, mean, lower, upper, labels, self.time_label, self.name, ax)

    def _chunks[T](self, reduce: Callable[[np.ndarray], T]) -> Iterator[T]:
        size = max(_CELLS // (len(self.times) * int(np.prod(self.sizes))), 1)
        positions = np.arange(len(self.rows))
        calls = [(positions[start : start + size],) for start in range(0, len(positions), size)]
        return in_parallel(lambda rows: reduce(self.compute(rows)), calls)

    def _table(self, reduce: Callable[[np.ndarray], dict[str, np.ndarray]]) -> pd.DataFrame:
        chunks = list(self._chunks(reduce))
        keys = {
            "row": self.rows.repeat(len(self.times)),
            "time": np.tile(self.times, len(self.rows)),
        }
        columns = {name: np.concatenate([c[name] for c in chunks]).ravel() for name in chunks[0]}
        return pd.DataFrame(keys | columns)
