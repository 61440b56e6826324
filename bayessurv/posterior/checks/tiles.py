"""Going through curves a tile at a time, so that memory grows with neither rows nor draws."""

from collections.abc import Callable

import numpy as np

from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior.curves.cohort import Cohort

CELLS = 2**19


def posterior_mean(
    curves: Cohort, quantity: Callable[[Cohort, np.ndarray], np.ndarray], times: int = 1
) -> np.ndarray:
    """The mean over draws, with axes (time, row), of a quantity of some curves and their rows."""
    rows, draws = curves.shape
    size = max(CELLS // (times * draws * curves.cells), 1)

    def mean(start: int) -> np.ndarray:
        some = np.arange(start, min(start + size, rows))
        with np.errstate(all="ignore"):
            return quantity(curves.take(some), some).mean(axis=2)

    calls = [(start,) for start in range(0, rows, size)]
    return np.concatenate(list(in_parallel(mean, calls)), axis=1)
