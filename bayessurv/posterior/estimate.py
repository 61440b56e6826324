"""A posterior quantity by row and time, computed a few rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import psutil
import xarray as xr

from bayessurv.errors import check_choice, listing
from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior.state import Posterior
from bayessurv.posterior.summaries import summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Compute = Callable[[np.ndarray], np.ndarray]  # from positions of rows to (time, row, draw)

_CELLS = 2**18


def remembered(compute: Compute) -> Compute:
    """For rows that are few and costly, such as averages over a population."""
    one = cache(lambda row: compute(np.array([row])))
    return lambda rows: np.concatenate([one(row) for row in rows.tolist()], axis=1)


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """Draws of one quantity. They are computed when they are asked for.

    Attributes:
        frailty: How a frailty was treated, or None if the model has none.
    """

    name: str
    compute: Compute
    rows: pd.DataFrame  # indexed by the rows' labels, with any columns that describe them
    axis: pd.Index | None  # the times, or the quantiles' shares
    sizes: tuple[int, int]  # chains, and draws in each
    cells: int | None = 1  # the working memory of a row; None if `compute` shares out its own work
    extrapolated: Any = None  # by row and time
    horizon: np.ndarray | None = None  # by row: the end of follow-up, if the quantity is a time
    frailty: str | None = None
    clock: str = "origin"
    posterior: Posterior | None = None
    reference: int | None = None  # of a contrast: the position of the row that it compares with
    null: float | None = None  # the value that means no effect
    causes: pd.Index | None = None  # with these, `compute` gives every cause at each time in turn

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        by = (
            ""
            if self.axis is None
            else f" at {self.axis.name} {listing(map('{:g}'.format, self.axis), 4)}"
        )
        frailty = f"; frailty: {self.frailty}" if self.frailty else ""
        by += "" if self.causes is None else ", by cause"
        what = f"{self.name} for {len(self):,} rows{by}{frailty}"
        return f"Estimate of {what}. See .summary() and .plot()."

    @cached_property
    def draws(self) -> xr.DataArray:
        """Every draw, with dims chain, draw and row, and then time and cause where they apply."""
        shape = self._points, len(self), int(np.prod(self.sizes))
        if (
            needed := 8 * int(np.prod(shape, dtype=float))
        ) > 0.8 * psutil.virtual_memory().available:
            raise MemoryError(
                f"These draws need {needed / 1e9:,.1f} GB, which is more than is free. Use "
                ".summary(), .prob() or standardize(), which need little, or fewer rows or times."
            )
        array = np.empty(shape)
        for rows, chunk in self._chunks(lambda rows, chunk: (rows, chunk)):
            array[:, rows] = chunk
        coords = {axis.name: axis.to_numpy() for axis in self._axes}
        array = array.reshape(*map(len, self._axes), len(self), *self.sizes)
        dims, coords["row"] = (*coords, "row", "chain", "draw"), self.rows.index.to_numpy()
        attrs = {"frailty": self.frailty} if self.frailty else {}
        return xr.DataArray(array, coords, dims, self.name, attrs).transpose(
            "chain", "draw", "row", ...
        )

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """The mean, sd and equal-tailed interval, and whether they rest on extrapolation."""
        return self._table(lambda chunk: summarize(chunk, ci_prob))

    def prob(self, above: float | None = None, below: float | None = None) -> pd.DataFrame:
        """The posterior probability of being above one value, below another, or between them."""
        if above is None and below is None:
            raise ValueError("Give above=, below=, or both.")

        def share(chunk: np.ndarray) -> dict[str, np.ndarray]:
            inside = (above is None or chunk > above) & (below is None or chunk < below)
            return {"prob": np.where(np.isnan(chunk), np.nan, inside).mean(axis=-1)}

        return self._table(share)

    def contrast(self, kind: str = "difference", reference: int | str = 0) -> "Estimate":
        """Each row less, or over, the reference row, draw by draw.

        `reference` is a position, or a label that is text.
        """
        check_choice("kind", kind, ("difference", "ratio"))
        choices: Sequence[Any] = (
            self.rows.index.tolist() if isinstance(reference, str) else range(-len(self), len(self))
        )
        check_choice("reference", reference, choices)
        position = np.array([choices.index(reference) % len(self)])
        base = cache(lambda: self.compute(position))
        compare = np.subtract if kind == "difference" else np.divide
        beyond = self.extrapolated
        if self.horizon is not None:
            beyond = self.summary()["extrapolated"].to_numpy().reshape(len(self), self._times, -1)
            beyond = beyond.any(axis=2)
        if beyond is not None:
            beyond = np.broadcast_to(beyond, (len(self), self._times))
            beyond = beyond | beyond[position]

        def compute(rows: np.ndarray) -> np.ndarray:
            own = compare(self.compute(rows), base())
            return np.where((rows == position)[:, None], float(kind == "ratio"), own)

        return replace(
            self,
            name=f"{self.name} {kind}",
            compute=compute,
            extrapolated=beyond,
            horizon=None,
            reference=int(position[0]),
            null=float(kind == "ratio"),
        )

    def cause(self, label: object) -> "Estimate":
        """The results for one of the competing causes."""
        if self.causes is None:
            raise ValueError(f"This {self.name} is not by cause.")
        check_choice("cause", label, self.causes)
        own = slice(self.causes.get_loc(label), None, len(self.causes))
        cells = self.cells and self.cells * len(self.causes)
        return replace(self, compute=lambda rows: self.compute(rows)[own], causes=None, cells=cells)

    def plot(
        self,
        ax: "Axes | None" = None,
        ci_prob: float = 0.95,
        at_risk: bool | Sequence[float] | np.ndarray = False,
        *,
        stacked: bool = False,
    ) -> "Axes | np.ndarray":
        """Each row's mean and interval: a curve with a band, or at a single time a point and a bar.

        Args:
            ax: The axes to draw on; by default, new ones.
            at_risk: True for the fitted data's numbers at risk, or the times for them.
            stacked: For incidence by cause, stack the means, in one panel for each row.
        """
        from bayessurv.posterior.drawing import draw_estimate
        from bayessurv.posterior.stacking import draw_stacked

        if stacked:
            return draw_stacked(self, ax, at_risk)
        return draw_estimate(self, ax, ci_prob, at_risk)

    @property
    def _axes(self) -> list[pd.Index]:
        return [axis for axis in (self.axis, self.causes) if axis is not None]

    @property
    def _times(self) -> int:
        return 1 if self.axis is None else len(self.axis)

    @property
    def _points(self) -> int:
        return int(np.prod([len(axis) for axis in self._axes]))

    def _chunks[T](self, use: Callable[[np.ndarray, np.ndarray], T]) -> Iterator[T]:
        def run(rows: np.ndarray) -> T:
            with np.errstate(all="ignore"):
                return use(rows, self.compute(rows))

        positions = np.arange(len(self))
        if self.cells is None:
            return (run(positions[[row]]) for row in positions)
        size = max(_CELLS // (self._points * int(np.prod(self.sizes)) * self.cells), 1)
        return in_parallel(run, [(positions[start : start + size],) for start in positions[::size]])

    def _table(self, reduce: Callable[[np.ndarray], dict[str, np.ndarray]]) -> pd.DataFrame:
        def columns(rows: np.ndarray, chunk: np.ndarray) -> dict[str, np.ndarray]:
            found = reduce(chunk)
            if self.horizon is not None:
                horizon = np.broadcast_to(self.horizon, (len(self), 1))[rows]
                found["extrapolated"] = (chunk > horizon).mean(axis=-1) > 0.025
            return found

        chunks = list(self._chunks(columns))
        values = {
            name: np.hstack([chunk[name] for chunk in chunks]).T.ravel() for name in chunks[0]
        }
        if self.extrapolated is not None:
            beyond = np.broadcast_to(self.extrapolated, (len(self), self._times))
            values["extrapolated"] = beyond.repeat(self._points // self._times)
        keys: dict[Any, Any] = {"row": self.rows.index.repeat(self._points)}
        positions = np.indices((len(self), *map(len, self._axes)))[1:]
        keys |= {axis.name: axis[p.ravel()] for axis, p in zip(self._axes, positions, strict=True)}
        described = {
            n: c.array.repeat(self._points) for n, c in self.rows.items() if n not in keys | values
        }
        table = pd.DataFrame({"row": keys["row"]} | described | keys | values)
        if self.frailty:
            table["frailty"] = table.attrs["frailty"] = self.frailty
        return table if self.posterior is None else self.posterior.marked(table)
