"""The density with the cluster effects as coordinates, and a start for sampling it."""

import numpy as np
from scipy.linalg import block_diag

from bayessurv.inference import mode
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.effects import Linearizer
from bayessurv.inference.peaks import by_component, find_peaks, straddle
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.priors.parameters import Parameter

_MOST_DENSE = 400  # coordinates to whiten; beyond that the matrix costs more than the likelihood


def explicit_density(
    parameters: tuple[Parameter, ...], likelihood: CensoredLikelihood
) -> tuple[LogDensity, Whitening]:
    """Alternate between the effects' coordinates and the peak of the other parameters in them."""
    spreads = {frailty.spread for frailty in likelihood.frailties}
    without = likelihood.without_frailty()
    fixed = LogDensity(tuple(p for p in parameters if p.name not in spreads), without)
    plain = find_peaks(fixed, tolerance=0.1)[0].whitening
    start = mode.start(priors := LogDensity(parameters, likelihood))
    position = np.append(plain.centre, start.centre[fixed.size :])
    whitening = Whitening(position, block_diag(plain.axes, start.axes[fixed.size :, fixed.size :]))
    values, _ = priors.constrain(position[:, None])
    values |= {f.key: np.zeros((len(f.clusters) * f.width, 1)) for f in likelihood.frailties}
    linearize, height = Linearizer(likelihood), -np.inf
    steps = 1e-4 * np.pad(plain.axes, ((0, 0), (1, 0)))
    for _ in range(15):
        around, _ = fixed.constrain(whitening.centre[: fixed.size, None] + steps)
        density = LogDensity(parameters, likelihood, effects=linearize(around, values))
        peak = mode.find_peak(density.leading(priors.size), tolerance=0.1, begin=whitening)
        whitening = peak.whitening
        values, _ = density.leading(priors.size).constrain(whitening.centre[:, None])
        if abs(peak.log_density - height) < 0.1:
            break
        height = peak.log_density
    return density, whitening


def widened(density: LogDensity, whitening: Whitening) -> Whitening:
    """Whiten the coarser effects too. The finest are already defined given all the rest."""
    ends = len(whitening.centre) + np.cumsum([0, *(plan.size for plan in density.effects[:-1])])
    size = max([ends[0], *ends[ends <= _MOST_DENSE]])
    extra = size - len(whitening.centre)
    begin = Whitening(
        np.pad(whitening.centre, (0, extra)), block_diag(whitening.axes, np.eye(extra))
    )
    return straddle(
        by_component(density, lambda part: [mode.find_peak(part.leading(size), 0.5, begin)])
    )
