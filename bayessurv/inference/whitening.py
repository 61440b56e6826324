"""The centre and axes of a posterior's bulk, with any single frailty integrated out."""

from dataclasses import replace

import numpy as np

from bayessurv.errors import DataError
from bayessurv.inference import mode
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.peaks import Straddling, find_peaks, straddle
from bayessurv.likelihoods.marginal import MarginalLikelihood
from bayessurv.priors.parameters import Parameter

# How far quadrature may move the log density of one part of the posterior against another.
QUADRATURE_ERROR = 0.02


def integrate(
    parameters: tuple[Parameter, ...], marginal: MarginalLikelihood
) -> tuple[LogDensity, Whitening] | None:
    """The density by the cheapest rule that is accurate well out along each axis, if any is."""
    density = LogDensity(parameters, marginal.roughly())
    whitening = _at_peak(density)
    reach = 3.5 * np.eye(density.size)[:, -8:]  # the last axes move the frailty's sd
    values, _ = density.constrain(whitening.position(np.hstack([reach, -reach])))
    near, _ = density.constrain(whitening.centre[:, None])
    accurate = replace(marginal, near=near).accurate_at(values, QUADRATURE_ERROR)
    if accurate is None:
        return None
    return (density := LogDensity(parameters, accurate)), _in_bulk(density, whitening)


def whiten(density: LogDensity) -> Whitening:
    return _in_bulk(density, _at_peak(density))


def _at_peak(density: LogDensity) -> Whitening:
    peaks = find_peaks(density, tolerance=0.01)
    if not np.isfinite(peaks[0].log_density):
        raise DataError(
            "The data are impossible at the centre of the priors. "
            "Check the units of any offset, and of any prior that you gave."
        )
    return straddle(peaks)


def _in_bulk(density: LogDensity, whitening: Whitening) -> Whitening:
    if isinstance(whitening, Straddling):
        return whitening
    return mode.toward_bulk(density, mode.toward_bulk(density, whitening))
