"""The edges of intervals on the time axis, and their labels."""

from collections.abc import Sequence
from itertools import pairwise
from operator import length_hint

import numpy as np
import pandas as pd

from bayessurv.data import limits
from bayessurv.data.storage_types import as_written

type Cuts = int | Sequence[float] | np.ndarray | None


def increasing(cuts: Cuts) -> np.ndarray:
    require_few_intervals(length_hint(cuts) - 1)
    if pd.Series(np.ravel(np.asarray(cuts))).infer_objects().dtype.kind in "mM":
        raise ValueError("cuts= takes numbers, in the unit that time_unit= names.")
    edges = np.array(as_written(np.asarray(cuts)), dtype=float)
    if edges.ndim != 1 or not len(edges) or not (edges[0] >= 0 and (edges[1:] > edges[:-1]).all()):
        raise ValueError(
            f"cuts={cuts!r} must be strictly increasing times from 0 up. "
            "Cox also takes a number of intervals."
        )
    return edges


def require_few_intervals(count: int) -> None:
    remedy = "Use fewer and wider ones."
    limits.require_within(count, limits.INTERVALS, "cuts= makes", "intervals", remedy)


def edge_labels(edges: np.ndarray) -> list[str]:
    """The edges to six digits, or to as many more as it takes to tell them apart."""
    texts = ([f"{edge:.{digits}g}" for edge in edges] for digits in range(6, 18))
    return next(labels for labels in texts if len(set(labels)) == len(labels))


def interval_labels(edges: np.ndarray, closed: str) -> tuple[str, ...]:
    form = "[{}, {})" if closed == "left" else "({}, {}]"
    return tuple(form.format(*pair) for pair in pairwise(edge_labels(edges)))
