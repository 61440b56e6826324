"""Duration dependence in discrete time: how the baseline's parameters give each period a level."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from bayessurv.data.periods import Periods
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards import cuts, predictor
from bayessurv.priors.parameters import Parameter

_DEGREE = 3


@dataclass(frozen=True)
class Duration:
    basis: Callable[[Sample, Periods], np.ndarray | None]  # (period, parameter); None is identity
    parameters: Callable[[Sample, Periods, np.ndarray, float], tuple[Parameter, ...]]


def _labels(periods: Periods) -> tuple[str, ...]:
    return tuple(f"baseline{label}" for label in periods.labels)


def _interval(sample: Sample, periods: Periods, _: np.ndarray, level: float) -> tuple[Parameter]:
    labels = _labels(periods)
    return (predictor.intercepts(sample, level, predictor.WEAK, name="baseline", labels=labels),)


def _smooth(sample: Sample, periods: Periods, _: np.ndarray, level: float) -> tuple[Parameter]:
    positions = cuts.event_positions(sample.scales.event_share(np.arange(len(periods) + 1)))
    return (cuts.smooth_levels(sample, _labels(periods), positions, level),)


def _numbers(periods: Periods, baseline: str) -> np.ndarray:
    """t, which is 1 in the first period."""
    if len(periods) <= _DEGREE:
        raise DataError(
            f'A {baseline} baseline needs at least 4 periods, not {len(periods)}. Use "interval".'
        )
    if periods.is_numbered:
        return (periods.edges[1:] - periods.edges[0]) / (periods.edges[1] - periods.edges[0])
    return np.arange(1.0, len(periods) + 1)


def _powers(_: Sample, periods: Periods) -> np.ndarray:
    return _numbers(periods, "cubic")[:, None] ** np.arange(1, _DEGREE + 1)


@dataclass(frozen=True)
class MeanDuration:
    means: Tensor  # (stratum, coefficient)

    def __call__(self, values: Values) -> Tensor:
        return self.means @ values["baseline"]


def _cubic(sample: Sample, _: Periods, powers: np.ndarray, level: float) -> tuple[Parameter, ...]:
    # Powers are nearly collinear, so the prior is independent on orthogonal polynomials instead.
    labels = predictor.stratified(sample, "baseline[t]", "baseline[t^2]", "baseline[t^3]")
    strata = len(labels) // _DEGREE
    centred = (powers - powers.mean(axis=0)) / np.sqrt(len(powers))
    root = np.linalg.inv(np.linalg.qr(centred, mode="r"))
    scale = np.linalg.norm(root, axis=1)
    root = block_diag(*[root / scale[:, None]] * strata)
    slopes = Parameter.normal("baseline", labels, 0.0, np.tile(scale, strata) * predictor.WEAK)
    anchor = MeanDuration(block_diag(*[powers.mean(axis=0)] * strata))
    note = f"for the average period, {predictor.AT_CENTRE}"
    return (
        replace(slopes, root=root, note="and independent on orthogonal polynomials"),
        predictor.intercepts(sample, level, predictor.WEAK, anchors=(anchor,), note=note),
    )


def _b_splines(sample: Sample, periods: Periods) -> np.ndarray:
    t = _numbers(periods, "spline")
    count = int(np.clip(round(sample.scales.events ** (1 / 3)), 1, min(len(t) - _DEGREE, 10)))
    inner = sample.scales.event_quantiles(np.arange(1, count) / count).astype(int) - 1
    # A knot in the outer two periods would leave a basis function with no period of its own.
    knots = np.unique([0, *inner[(inner > 1) & (inner < len(t) - 2)], len(t) - 1])
    return BSpline.design_matrix(t, np.pad(t[knots], _DEGREE, "edge"), _DEGREE).toarray()


def _spline(sample: Sample, _: Periods, basis: np.ndarray, level: float) -> tuple[Parameter]:
    return (cuts.spline_weights(sample, basis.shape[1], level),)


DURATIONS = {
    "interval": Duration(lambda *_: None, _interval),
    "smooth": Duration(lambda *_: None, _smooth),
    "cubic": Duration(_powers, _cubic),
    "spline": Duration(_b_splines, _spline),
}
