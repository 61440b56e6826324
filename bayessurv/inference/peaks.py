"""Log densities with several peaks: along a parameter's `restarts`, or under a mixture prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from bayessurv.inference import mode
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.proposal import Component, Proposal
from bayessurv.priors.joint import Carried
from bayessurv.priors.parameters import coordinates, joints_of

_NEGLIGIBLE = 1e-4  # a share of the posterior


@dataclass(frozen=True)
class Straddling(Whitening):
    """Wide enough for several peaks."""

    proposal: Proposal  # with a component at each peak
    masses: np.ndarray  # their shares of the posterior, by Laplace's approximation

    def jump(self, u: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each point mapped from one random peak's frame to another's, and the log Jacobian."""
        body, size = self.proposal.body, len(self.centre)
        origins = rng.integers(len(body), size=u.shape[1])
        ends = (origins + rng.integers(1, len(body), size=u.shape[1])) % len(body)
        moved = u.copy()
        for number, part in enumerate(body):
            own = u[:size, origins == number] - part.centre[:, None]
            moved[:size, origins == number] = solve_triangular(part.root, own, lower=True)
        for number, part in enumerate(body):
            standard = moved[:size, ends == number]
            moved[:size, ends == number] = part.centre[:, None] + part.root @ standard
        volumes = np.array([np.log(np.diag(part.root)).sum() for part in body])
        return moved, volumes[ends] - volumes[origins]

    def is_slighted(self, positions: np.ndarray) -> bool:
        """Whether a sizeable peak has far fewer of these draws than its share."""
        leading = positions[: len(self.centre)]
        u = solve_triangular(self.axes, (leading.T - self.centre).T, lower=True)
        nearest = np.argmax([part.log_density(u) for part in self.proposal.body], axis=0)
        shares = np.bincount(nearest, minlength=len(self.masses)) / len(nearest)
        return bool(np.any((self.masses > 0.02) & (shares < self.masses / 2)))


def find_peaks(density: LogDensity, tolerance: float) -> list[mode.Peak]:
    """The distinct peaks, the highest first."""
    return by_component(density, lambda part: _along_restarts(part, tolerance))


def by_component(
    density: LogDensity, search: Callable[[LogDensity], list[mode.Peak]]
) -> list[mode.Peak]:
    """Each component's own peaks, since the vague one may be only a shoulder of the whole."""
    peaks = [
        replace(peak, log_density=peak.log_density + log_share)
        for log_share, part in _components(density)
        for peak in search(part)
    ]
    return sorted(peaks, key=lambda peak: -peak.log_density)


def _along_restarts(density: LogDensity, tolerance: float) -> list[mode.Peak]:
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
    masses = np.array([share for share, _ in kept])
    shares = softmax(np.log(masses) / 2)
    df = 8.0 + len(peaks[0].whitening.centre)
    parts = [Component(s, w.centre, w.axes, df) for s, (_, w) in zip(shares, kept, strict=True)]
    centre, axes = Proposal(tuple(parts)).moments()
    inverse = solve_triangular(axes, np.eye(len(axes)), lower=True)
    body = (replace(c, centre=inverse @ (c.centre - centre), root=inverse @ c.root) for c in parts)
    return Straddling(centre, axes, Proposal(tuple(body)), masses)


def _components(density: LogDensity) -> Iterator[tuple[float, LogDensity]]:
    """The log share and the density under each part of a mixture prior, or else the whole."""
    mixtures = (j for j in joints_of(density.parameters) if isinstance(j, Carried))
    if (joint := next((j for j in mixtures if 0 < (j.robust or 0) < 1), None)) is None:
        yield 0.0, density
        return
    robust = float(joint.robust or 0)
    for share, width in ((1 - robust, 1.0), (robust, joint.width)):
        alone = replace(joint, robust=1.0, width=width)
        parameters = tuple(
            replace(
                p,
                borrowed=tuple(
                    replace(b, joint=alone) if b.joint.name == joint.name else b for b in p.borrowed
                ),
            )
            for p in density.parameters
        )
        for log_share, part in _components(density.with_parameters(parameters)):
            yield log_share + np.log(share), part


def _are_apart(one: mode.Peak, other: mode.Peak) -> bool:
    gap = one.whitening.centre - other.whitening.centre
    distances = (solve_triangular(p.whitening.axes, gap, lower=True) for p in (one, other))
    return bool(max(map(np.linalg.norm, distances)) > 1)


def _restarts(density: LogDensity, peak: Whitening) -> Iterator[Whitening]:
    """The best position at each value to restart from, or the search would slide straight back."""
    runs = coordinates(density.parameters)
    for parameter in density.parameters:
        own = runs[parameter.name].stop - 1
        others = tuple(p for p in density.parameters if p is not parameter)
        for outward in parameter.restarts:
            centre, axes = peak.centre, peak.axes
            best = Whitening(np.delete(centre, own), np.delete(np.delete(axes, own, 0), own, 1))
            for value in outward:
                pinned = replace(parameter, location=np.array([value]), scale=np.array([1e-3]))
                held = mode.start(LogDensity((pinned,), density.likelihood)).centre
                profile = density.with_parameters((*others, parameter))
                best = mode.find_peak(profile.leading(density.size - 1, held), 1.0, best).whitening
                yield Whitening(np.insert(best.centre, own, held), axes)
