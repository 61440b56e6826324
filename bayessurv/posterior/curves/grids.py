"""Grids in time, for quantities that are built up cell by cell."""

from dataclasses import dataclass

import numpy as np

# Times since the start, in typical lengths: close together where most of the events come.
_STRETCHES = ((-40, -20, 2), (-20, -6, 1 / 2), (-6, 20, 1 / 6), (20, 1000, 2))
_EXPONENTS = np.concatenate([np.arange(*stretch) for stretch in _STRETCHES])
MOST_CELLS = 160  # about how many a grid has, for planning memory


@dataclass(frozen=True)
class Grid:
    edges: np.ndarray  # (edge, row or 1, 1), in order
    wanted: np.ndarray  # which of the edges are the times that were asked for

    @classmethod
    def through(
        cls, begin: np.ndarray, ends: np.ndarray, breaks: np.ndarray, scale: float | None
    ) -> "Grid":
        """From `begin`, through the ends and the breaks. With a `scale`, it has cells between."""
        last, parts = ends.max(axis=0, keepdims=True), [ends, begin]
        inner = [breaks]
        if scale is not None:
            steps = (
                scale
                * 2.0 ** _EXPONENTS[: np.searchsorted(_EXPONENTS, _log_span(last, begin, scale))]
            )
            inner.append(begin + steps[:, None, None])
        for times in inner:
            is_inside = ((times > begin) & (times < last)).any(axis=(1, 2))
            parts.append(np.clip(times[is_inside], begin, last))
        rows = max(part.shape[1] for part in parts)
        edges = np.concatenate([np.broadcast_to(part, (len(part), rows, 1)) for part in parts])
        order = np.argsort(edges, axis=0, kind="stable")
        return cls(np.take_along_axis(edges, order, 0), np.argsort(order, axis=0)[: len(ends)])

    @property
    def halved(self) -> np.ndarray:
        """The edges, with the middle of each cell between them."""
        finer = self.edges.repeat(2, axis=0)
        return (finer[1:] + finer[:-1]) / 2

    def totals(self, gains: np.ndarray) -> np.ndarray:
        """At the wanted times, the sums of gains whose last axes are (cell, row, draw)."""
        sums = np.concatenate([np.zeros_like(gains[..., :1, :, :]), gains.cumsum(axis=-3)], axis=-3)
        return np.take_along_axis(sums, self.wanted[(None,) * (gains.ndim - 3)], axis=-3)


def extrapolate(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Richardson's step, for results whose error falls fourfold when the cells are halved."""
    return fine + (fine - coarse) / 3


def mean_survival(gain: np.ndarray) -> np.ndarray:
    """Over a cell in which the cumulative hazard rises evenly by `gain`."""
    return np.where(gain > 0, -np.expm1(-gain) / gain, 1)


def _log_span(last: np.ndarray, begin: np.ndarray, scale: float) -> float:
    return float(np.log2(max((last - begin).max() / scale, 1e-300)))
