"""The number of events in a cohort, with both the model's uncertainty and chance."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse, require_complete
from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior.curves.cohort import Cohort

_CELLS = 2**19


def groups(
    frame: pd.DataFrame, by: str | None, weights: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    remedy = "Events are counted among whole subjects, so drop the column or round it."
    refuse(weights % 1 != 0, frame.index, "The weight is not a whole number", remedy)
    if by is None:
        yield "all", np.arange(len(frame))
        return
    require_complete(frame, [by])
    codes, levels = pd.factorize(frame[by], sort=True)
    for code, level in enumerate(levels):
        yield f"{by}={level}", np.flatnonzero(codes == code)


def count_events(
    cohort: Cohort, weights: np.ndarray, times: np.ndarray, seed: list[int]
) -> np.ndarray:
    """Counts with axes (time, draw). Each draw is one history, so its counts never fall."""
    ordered, back = np.unique(times, return_inverse=True)
    rows, draws = cohort.shape
    size = max(_CELLS // (len(ordered) * draws * cohort.cells), 1)

    def count(start: int) -> np.ndarray:
        some, rng = np.arange(start, min(start + size, rows)), np.random.default_rng([*seed, start])
        with np.errstate(all="ignore"):
            reached = cohort.take(some).cumulative_hazard(ordered[:, None, None])
            if (weights[some] == 1).all():
                return (reached > rng.standard_exponential(reached.shape[1:])).sum(axis=1)
            chances = np.nan_to_num(-np.expm1(-np.diff(reached, axis=0, prepend=0)), nan=1).clip(0)
        left, totals = weights[some, None].astype(np.int64), []
        for chance in chances:
            left = left - rng.binomial(left, chance)
            totals.append(weights[some].sum() - left.sum(axis=0))
        return np.array(totals)

    total = np.zeros((len(ordered), draws))
    for part in in_parallel(count, [(start,) for start in range(0, rows, size)]):
        total += part
    return total[back]
