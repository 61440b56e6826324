"""Log densities that may have several peaks along a parameter that has `restarts`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from bayessurv.inference import mode
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.proposal import Component, Proposal

_NEGLIGIBLE = 1e-4  # a share of the posterior


@dataclass(frozen=True)
class Straddling(Whitening):
    """Wide enough for several peaks, so that walkers which cannot cross will disagree."""

    proposal: Proposal  # with a component at each peak


def find_peaks(density: LogDensity, tolerance: float) -> list[mode.Peak]:
    """The distinct peaks, the highest first."""
    peaks = [first := mode.find_peak(density, tolerance)]
    for begin in _restarts(density, first.whitening):
        found = mode.find_peak(density, tolerance, begin)
        is_higher = found.log_density > peaks[0].log_density + 0.01
        if is_higher or (found.converged and all(_are_apart(found, peak) for peak in peaks)):
            peaks = [found, *(peak for peak in peaks if _are_apart(found, peak))]
            peaks.sort(key=lambda peak: -peak.log_density)
    return peaks


def straddle(peaks: list[mode.Peak]) -> Whitening:
    """The whitening of the one peak that matters, or a `Straddling` of several."""
    shares = softmax([p.log_density + np.log(np.diag(p.whitening.axes)).sum() for p in peaks])
    kept = [(s, p.whitening) for s, p in zip(shares, peaks, strict=True) if not s < _NEGLIGIBLE]
    if len(kept) == 1:
        return kept[0][1]
    # These masses are rough, so a minor peak gets more than its share.
    shares = softmax([np.log(share) / 2 for share, _ in kept])
    df = 8.0 + len(peaks[0].whitening.centre)
    parts = [Component(s, w.centre, w.axes, df) for s, (_, w) in zip(shares, kept, strict=True)]
    centre, axes = Proposal(tuple(parts)).moments()
    inverse = solve_triangular(axes, np.eye(len(axes)), lower=True)
    body = (replace(c, centre=inverse @ (c.centre - centre), root=inverse @ c.root) for c in parts)
    return Straddling(centre, axes, Proposal(tuple(body)))


def _are_apart(one: mode.Peak, other: mode.Peak) -> bool:
    gap = one.whitening.centre - other.whitening.centre
    distances = (solve_triangular(p.whitening.axes, gap, lower=True) for p in (one, other))
    return bool(max(map(np.linalg.norm, distances)) > 1)


def _restarts(density: LogDensity, peak: Whitening) -> Iterator[Whitening]:
    """The best position for each value to restart from, or the search would slide straight back."""
    ends = np.cumsum([len(parameter.labels) for parameter in density.parameters])
    for parameter, end in zip(density.parameters, ends, strict=True):
        others = tuple(p for p in density.parameters if p is not parameter)
        for value in parameter.restarts:
            pinned = replace(parameter, location=np.array([value]), scale=np.array([1e-3]))
            held = mode.start(LogDensity((pinned,), density.likelihood)).centre
            profile = density.with_parameters((*others, parameter)).leading(density.size - 1, held)
            axes = np.delete(np.delete(peak.axes, end - 1, axis=0), end - 1, axis=1)
            best = mode.find_peak(profile, 1.0, Whitening(np.delete(peak.centre, end - 1), axes))
            yield Whitening(np.insert(best.whitening.centre, end - 1, held), peak.axes)
