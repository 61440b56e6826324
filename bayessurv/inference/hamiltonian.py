"""Hamiltonian Monte Carlo for many walkers in lockstep, so that each gradient is one NumPy batch.

The walkers share what they learn in warm-up. After it nothing adapts, and each is an independent
Markov chain. A reported chain is the draws of its own walkers, end to end.
"""

from math import ceil

import numpy as np
from tqdm import tqdm

from bayessurv.inference.chains import Chains, Settings
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.metric import Metric
from bayessurv.inference.peaks import Straddling

_OVERHEAD = 300_000  # cells that take as long as the Python around one batch of gradients
_DIVERGENT = 1000.0  # an error in energy, as in NUTS
_UNSTABLE = 8.0  # an error in energy that shows a step to be close to diverging
_WINDOWS = np.array([0.08, 0.1, 0.14, 0.28, 0.4])  # the metric is refitted between these
_MOST_LEAPS, _MOST_THINNING = 64, 6


def sample(
    density: LogDensity,
    whitening: Whitening,
    settings: Settings,
    rng: np.random.Generator,
    progress: tqdm,
) -> Chains:
    tune, target_accept = settings.adaptation(usual=(80, 0.9), careful=(200, 0.98))
    per_chain = _walkers_per_chain(density, settings, tune)
    walkers = _Walkers(density, whitening, per_chain * settings.chains, rng)
    length = ceil(settings.draws / per_chain)
    progress.reset(tune + length)
    progress.set_description("Hamiltonian Monte Carlo")
    correlation = _warm_up(walkers, tune, target_accept, progress)
    thinning = _thinning(correlation, wanted=0.1 if settings.careful else 0.4)
    progress.total = progress.n + length * thinning
    positions = np.empty((density.size, walkers.count, length))
    diverging = np.zeros((walkers.count, length), bool)
    acceptance = []
    for step in range(length * thinning):
        errors = walkers.move()
        diverging[:, step // thinning] |= errors > _DIVERGENT
        positions[..., step // thinning] = walkers.u
        acceptance.append(_acceptance(errors))
        progress.update()
    record = {
        "sampler": "Hamiltonian Monte Carlo",
        "walkers": walkers.count,
        "steps_per_draw": thinning,
        "leapfrog_steps": float(walkers.leaps),
        "target_accept": target_accept,
        "acceptance_rate": float(np.mean(acceptance)),
    }
    positions = whitening.position(positions.reshape(density.size, -1))
    return Chains(
        positions.reshape(density.size, settings.chains, -1)[..., : settings.draws],
        diverging.reshape(settings.chains, -1)[:, : settings.draws],
        record,
    )


def _walkers_per_chain(density: LogDensity, settings: Settings, tune: int) -> int:
    """More walkers share Python's overhead, but each has to be warmed up."""
    cost = density.cost + 10 * density.size
    best = np.sqrt(_OVERHEAD / cost * settings.chains * settings.draws / tune)
    return ceil(np.clip(best, 8, 128) / settings.chains)


class _Walkers:
    """Positions `u` in whitened coordinates, with axes (coordinate, walker)."""

    def __init__(
        self, density: LogDensity, whitening: Whitening, count: int, rng: np.random.Generator
    ) -> None:
        self._density, self._whitening, self._rng, self.count = density, whitening, rng, count
        self.metric = Metric.unit(density.size, len(whitening.centre))
        self.step_size, self.duration = 0.5 * density.size**-0.25, np.pi / 2
        self.most_leaps = 8
        self.u = rng.standard_normal((density.size, count))
        top = density(whitening.position(np.zeros((density.size, 1))))
        for _ in range(30):
            self.height, self.gradient = self._evaluate(self.u)
            is_lost = ~(self.height > top - 10 - 2 * density.size)
            if not is_lost.any():
                break
            self.u = np.where(is_lost, self.u / 2, self.u)

    @property
    def leaps(self) -> float:
        """The mean number of leapfrog steps in a trajectory."""
        return float(np.clip(self.duration / self.step_size, 1, self.most_leaps))

    def move(self) -> np.ndarray:
        """One trajectory for each walker, accepted or not. Returns the errors in energy."""
        rng, metric = self._rng, self.metric
        # Varied lengths cannot resonate, and the odd short step frees a walker from a stiff place.
        leaps = int(self.leaps * rng.uniform(0.7, 1.3) + rng.random()) or 1
        step = self.step_size * 1.2 * rng.random(self.count) ** 0.2
        momentum = rng.standard_normal(self.u.shape)
        energy = np.square(momentum).sum(axis=0) / 2 - self.height
        u, force, has_diverged = self.u, metric.scale(self.gradient), np.zeros(self.count, bool)
        with np.errstate(all="ignore"):
            for _ in range(leaps):
                momentum += step / 2 * force
                # A walker that has diverged waits at its start, where the density is well behaved.
                u = np.where(has_diverged, self.u, u + step * metric.scale(momentum))
                height, gradient = self._evaluate(u)
                force = metric.scale(gradient)
                momentum += step / 2 * force
                errors = np.square(momentum).sum(axis=0) / 2 - height - energy
                has_diverged |= ~(errors <= _DIVERGENT)
        errors[has_diverged] = np.inf
        accepted = errors < rng.standard_exponential(self.count)
        self._accept(accepted, u, height, gradient)
        if isinstance(self._whitening, Straddling):  # trajectories seldom cross between peaks
            u, log_jacobian = self._whitening.jump(self.u, rng)
            height, gradient = self._evaluate(u)
            with np.errstate(invalid="ignore"):
                loss = self.height - height - log_jacobian
            self._accept(loss < rng.standard_exponential(self.count), u, height, gradient)
        return errors

    def _accept(
        self, accepted: np.ndarray, u: np.ndarray, height: np.ndarray, gradient: np.ndarray
    ) -> None:
        self.u = np.where(accepted, u, self.u)
        self.height = np.where(accepted, height, self.height)
        self.gradient = np.where(accepted, gradient, self.gradient)

    def regroup(self, is_stuck: np.ndarray) -> None:
        """Put the stuck walkers where others are. This is valid only in warm-up."""
        if not is_stuck.all():
            others = self._rng.choice(np.flatnonzero(~is_stuck), self.count)
            kept = np.where(is_stuck, others, np.arange(self.count))
            self.u, self.gradient = self.u[:, kept], self.gradient[:, kept]
            self.height = self.height[kept]

    def _evaluate(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, gradient = self._density.with_gradient(self._whitening.position(u))
        height = np.where(np.isfinite(gradient).all(axis=0), height, -np.inf)
        with np.errstate(all="ignore"):
            return height, self._whitening.pull_back(gradient)


def _warm_up(walkers: _Walkers, tune: int, target_accept: float, progress: tqdm) -> float:
    """Adapt the walkers. Returns the highest correlation between one draw and the next."""
    for number, share in enumerate(_WINDOWS):
        visited, gradients, step_sizes = [], [], []
        for step in range(max(round(share * tune), 3)):
            errors = walkers.move()
            walkers.step_size *= _step_change(errors, target_accept) ** (1 + step / 3) ** -0.5
            visited.append(walkers.u)
            gradients.append(walkers.gradient)
            step_sizes.append(walkers.step_size)
            progress.update()
        u = np.stack(visited, axis=-1)
        if number == len(_WINDOWS) - 1:
            break
        is_stuck = (u[..., 0] == u[..., -1]).all(axis=0)
        walkers.regroup(is_stuck)
        if not is_stuck.all():
            late = np.s_[:, ~is_stuck, u.shape[-1] // 4 :]
            pooled = [a[late].reshape(len(u), -1) for a in (u, np.stack(gradients, axis=-1))]
            walkers.metric = walkers.metric.refit(*pooled)
            walkers.duration = np.pi / 2 * walkers.metric.widest(pooled[0])
        walkers.most_leaps = min(2 * walkers.most_leaps, _MOST_LEAPS)
    walkers.step_size = float(np.exp(np.log(step_sizes[len(step_sizes) // 4 :]).mean()))
    return _correlation(u)


def _step_change(errors: np.ndarray, target_accept: float) -> float:
    """The factor for the step size. A rare stiff place counts for more than its share."""
    loss = 1 - _acceptance(errors) + 20 * np.mean(errors > _UNSTABLE)
    return float(np.exp(np.maximum(0.2 * (1 - loss / (1 - target_accept)), -0.7)))


def _acceptance(errors: np.ndarray) -> float:
    return float(np.exp(-np.maximum(errors, 0)).mean())


def _correlation(u: np.ndarray) -> float:
    """The lag-one correlation of the slowest coordinate, or of its distance from the centre."""
    deviations = u - u.mean(axis=(1, 2), keepdims=True)
    both = np.concatenate([deviations, np.abs(deviations)])
    jumps = np.square(np.diff(both)).mean(axis=(1, 2))
    return float(1 - np.min(jumps / np.maximum(2 * both.var(axis=(1, 2)), 1e-300)))


def _thinning(correlation: float, wanted: float) -> int:
    """How many steps bring the correlation between draws down to what is wanted."""
    return min(ceil(np.log(wanted) / np.log(np.clip(correlation, wanted, 0.99))), _MOST_THINNING)
