"""The three steps, repeated until the estimates stop moving."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import kl_div

from bayessurv.errors import DataError
from bayessurv.workflows.virtual.regressions import LocalPolynomial, Regression
from bayessurv.workflows.virtual.responses import Response

_LONGEST_STEP = 2.0  # in the log of any level's expected events
_MOST_GAIN = 1.5
_WIDEST_RANGE = 30.0  # of log V. Beyond it, the estimates are on their way to infinity
_WIDEST_DRAW = 300.0  # a draw is finite if the estimate is, so this only prevents overflow
_PLAIN_STEPS = 30  # of a draw, before it is hurried
_FREE_STEPS = 200  # of a draw, before its steps are made to shrink
_BANDWIDTHS = np.geomspace(1, 1 / 40, 12)  # as shares of the covariate's range


class NotConvergedError(DataError):
    """The iteration did not settle."""


@dataclass(frozen=True)
class Path:
    """The iteration on the data as they are."""

    coefficients: np.ndarray  # by (iteration, coefficient)
    responses: np.ndarray  # V by (iteration, level)
    expected: np.ndarray  # the events, by (level, 1), at the end

    @property
    def estimate(self) -> np.ndarray:
        return self.coefficients[-1][:, None]


@dataclass(frozen=True)
class Iteration:
    response: Response
    regression: Regression
    tolerance: float
    limit: int

    def path(self) -> Path:
        units, basis = self.response.units, self.regression.basis
        zeros, coefficients, responses = np.zeros((basis.shape[1], 1)), [], []
        for before, expected, after in self._steps(units.count[:, None], zeros, zeros):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                ratio = (units.events[:, None] / expected) ** (1 / self.response.slope)
            responses.append((np.exp(before) * ratio)[:, 0])
            coefficients.append(after[:, 0].copy())
        return Path(np.array(coefficients), np.array(responses), expected)

    def leverages(self, path: Path, edges: np.ndarray) -> np.ndarray:
        """Of one unit in each row: its level's, times its share of the level's expected events."""
        response, units = self.response, self.response.units
        own = response.exposures(edges, self.regression.basis @ path.estimate)
        totals = np.maximum(np.bincount(units.level, units.count * own), np.finfo(float).tiny)
        by_level = self.regression.leverages(response.slope**2 * path.expected)
        return by_level[units.level] * (own / totals[units.level])

    def solve(self, weights: np.ndarray, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The coefficients under each column of weights."""
        for *_, coefficients in self._steps(weights, start, targets, is_draw=True):  # noqa: B007
            pass
        return coefficients

    def _steps(
        self, weights: np.ndarray, start: np.ndarray, targets: np.ndarray, is_draw: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Log V and the expected events of the draws still moving, then all the coefficients."""
        response, basis, slope = self.response, self.regression.basis, self.response.slope
        observed, expectation = response.observed(weights), response.expectation(weights)
        coefficients, moving = start.repeat(weights.shape[1], axis=1), np.arange(weights.shape[1])
        gain = taken = np.ones(len(moving))
        previous = np.zeros(observed.shape)
        for count in range(self.limit):
            log_v = basis @ coefficients[:, moving]
            if not (np.ptp(log_v, axis=0) < (_WIDEST_DRAW if is_draw else _WIDEST_RANGE)).all():
                break
            expected = expectation(log_v, moving)
            # The log of observed / expected, to first order: it is finite with no events, and
            # right on average with few, which the log itself is not.
            scores = slope * (observed[:, moving] - expected)
            step = self.regression.step(
                coefficients[:, moving], slope**2 * expected, scores, targets[:, moving]
            )
            change = slope * basis @ step
            turn = (expected * change * previous).sum(axis=0)
            if is_draw and response.is_smooth and count >= _PLAIN_STEPS:
                gain = _secant_gain(taken, turn, (expected * previous**2).sum(axis=0))
            else:
                # A rough score can jump across zero, and a draw would circle that place for ever.
                most = _MOST_GAIN * 0.98 ** (is_draw * max(count - _FREE_STEPS, 0))
                gain = np.minimum(gain * np.select([turn < 0, turn > 0], [0.5, 1.2], 1), most)
            distance = gain * np.abs(change).max(axis=0)
            taken = gain / np.maximum(distance / _LONGEST_STEP, 1)
            coefficients[:, moving] += step * taken
            yield log_v, expected, coefficients
            goes_on = ~(distance < self.tolerance)
            if not goes_on.any():
                return
            moving, previous = moving[goes_on], change[:, goes_on]
            gain, taken = gain[goes_on], taken[goes_on]
        raise NotConvergedError(
            f"The virtual responses did not converge within max_iterations={self.limit:,}. That "
            "happens when some levels' events all come before any of the others', so that an "
            "effect has no finite estimate. Use bsv.Cox, whose priors keep it finite."
        )


def _secant_gain(taken: np.ndarray, turn: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Barzilai and Borwein's step, for draws that put little weight where the levels overlap.

    The estimate itself is never hurried, as one that is infinite could then seem to settle.
    """
    shrinkage = 1 - turn / np.maximum(size, 1e-300)
    return taken / np.where(shrinkage > 0, np.maximum(shrinkage, 0.01), 1)


def best_local(response: Response, degree: int, tolerance: float, limit: int) -> LocalPolynomial:
    """The bandwidth with the least AIC for the levels' counts of events."""
    units, scored = response.units, []
    for share in _BANDWIDTHS:
        regression = LocalPolynomial(units, share * float(np.ptp(units.x)), degree)
        aic = np.inf
        with suppress(NotConvergedError):
            expected = Iteration(response, regression, max(tolerance, 1e-4), limit).path().expected
            misfit = kl_div(units.events, np.maximum(expected[:, 0], 0)).sum()
            aic = 2 * (misfit + regression.leverages(expected).sum())
        scored.append((round(aic, 2), regression))
    return min(scored, key=lambda pair: pair[0])[1]
