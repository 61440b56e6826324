"""Independence Metropolis: exact MCMC at one log density a step, with all steps in one batch.

It suits only a posterior that its proposal covers well, so the importance weights are checked both
before and after the run.
"""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from tqdm import tqdm

from bayessurv.inference.chains import Chains, Settings
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.funnels import follow_funnels
from bayessurv.inference.peaks import Straddling
from bayessurv.inference.proposal import Proposal
from bayessurv.inference.ridge import follow_ridge

# Beyond this, Hamiltonian Monte Carlo costs less. It is twice this on cheap densities, where that
# sampler's time is mostly Python's.
_MOST_THINNING = 15
_CHEAP = 5000  # cells per log density below which a thorough pilot costs next to nothing
_CELLS_PER_COORDINATE = 750
_WARM_UP = 25
_BATCH = 2048


@dataclass(frozen=True)
class Tuned:
    proposal: Proposal
    stay: float


def tune(density: LogDensity, whitening: Whitening, rng: np.random.Generator) -> Tuned:
    """Adapt the proposal for as long as that pays. None of these points becomes a draw."""
    proposal = Proposal.standard(density.size)
    # A short pilot would miss the shelf that an sd's posterior has near zero.
    has_shelf = _has_shelf(density, whitening)
    has_one_ridge = not isinstance(whitening, Straddling)
    if isinstance(whitening, Straddling):
        proposal = whitening.proposal
    elif has_shelf and len(density.parameters[-1].labels) == 1:
        proposal = follow_ridge(density, whitening) or proposal
    count = min(2000 + 8 * density.size**2, 8000) * (2 if density.cost < _CHEAP / 5 else 1)
    is_cheap = density.cost <= _CHEAP
    pilot = 2048 if is_cheap else 512 if has_shelf else 256
    stay = _stay(propose(density, whitening, proposal, pilot, rng)[1])
    if stay >= 2 and has_one_ridge and (funnels := follow_funnels(density, whitening, rng)):
        other = _stay(propose(density, whitening, funnels, pilot, rng)[1])
        # So short a pilot often misses a funnel's neck, which flatters the first proposal.
        if other < stay * (1 if has_shelf else 1.5):
            proposal, stay = funnels, other
    # Adapting would cost more steps than it could save, or leave too many of them.
    is_vain = not is_cheap and density.size > 30 and stay > _MOST_THINNING
    if stay < (3 if is_cheap else max(3, count / 1000)) or is_vain:
        return Tuned(proposal, stay)
    best = Tuned(proposal, np.inf)
    for attempt in range(8):
        points, log_weights = propose(density, whitening, proposal, count, rng)
        stay = _stay(log_weights)
        best = min(best, Tuned(proposal, stay), key=lambda tuned: tuned.stay)
        is_hopeless = attempt > 1 and efficiency(log_weights) * count < density.size
        if best.stay < 2 + attempt**2 / 2 or is_hopeless or np.isinf(stay):
            break
        if attempt == 0 and stay > 8 and 1 < density.size <= 10 and has_one_ridge and not has_shelf:
            proposal = follow_ridge(density, whitening) or proposal
            continue
        # Truncating keeps one lucky point from deciding the fit.
        weights = np.exp(log_weights - log_weights.max())
        weights = np.minimum(weights, np.sort(weights)[-5] or 1)
        proposal = proposal.refit(points, weights, grow=attempt > 0)
    return best


def _has_shelf(density: LogDensity, whitening: Whitening) -> bool:
    """Whether an sd comes near zero within five of its own posterior sds."""
    last = density.parameters[-1]
    if not last.spread_power:
        return False
    rows = whitening.axes[-len(last.labels) :]
    steps = -5 * (rows / np.linalg.norm(rows, axis=1, keepdims=True)).T
    values = density.constrain(whitening.position(np.pad(steps, ((0, 0), (1, 0)))))[0][last.name]
    sds = values[last.is_spread] ** (1 / last.spread_power)
    return bool((sds[:, 1:] < 0.4 * sds[:, :1]).any())


def sample(
    density: LogDensity,
    whitening: Whitening,
    tuned: Tuned,
    settings: Settings,
    rng: np.random.Generator,
    progress: tqdm,
) -> Chains | None:
    """The chains, or None if the importance weights show that they cannot be trusted."""
    patience = 2 if density.cost < _CHEAP else 1
    if isinstance(whitening, Straddling):  # no other sampler can jump between peaks
        patience *= 4
    if tuned.stay > _MOST_THINNING * patience:
        return None
    # One more step pays where it costs little beside finding the peak and checking the draws.
    is_cheap = density.cost < max(_CHEAP, _CELLS_PER_COORDINATE * density.size)
    thinning = int(tuned.stay + is_cheap) * (4 if settings.careful else 1)
    length = (_WARM_UP + settings.draws) * thinning
    progress.reset(settings.chains * length)
    progress.set_description("Independence Metropolis")
    kept, all_log_weights, moves = [], [], []
    for _ in range(settings.chains):
        batches = []
        for start in range(0, length, _BATCH):
            count = min(_BATCH, length - start)
            batches.append(propose(density, whitening, tuned.proposal, count, rng))
            progress.update(count)
        points, log_weights = (
            np.concatenate(parts, axis=-1) for parts in zip(*batches, strict=True)
        )
        states = _metropolis(log_weights, rng)
        kept.append(whitening.position(points[:, states[_WARM_UP * thinning :: thinning]]))
        all_log_weights.append(log_weights)
        moves.append(np.mean(np.diff(states) > 0))
    log_weights = np.concatenate(all_log_weights)
    if not _weights_pass(log_weights, thinning):
        return None
    record = {
        "sampler": "independence Metropolis",
        "steps_per_draw": thinning,
        "acceptance_rate": float(np.mean(moves)),
        "importance_efficiency": efficiency(log_weights),
    }
    return Chains(np.stack(kept, axis=1), np.zeros((settings.chains, settings.draws), bool), record)


def propose(
    density: LogDensity,
    whitening: Whitening,
    proposal: Proposal,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    points, log_proposal = proposal.draw(count, rng)
    return points, density(whitening.position(points)) - log_proposal


def _metropolis(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The proposal that the chain is at after each step."""
    bids = log_weights + rng.standard_exponential(len(log_weights))
    states, state, held = [], 0, -np.inf
    for step, (bid, log_weight) in enumerate(zip(bids.tolist(), log_weights.tolist(), strict=True)):
        if bid > held:
            state, held = step, log_weight
        states.append(state)
    return np.array(states)


def efficiency(log_weights: np.ndarray) -> float:
    """The effective share of the proposals."""
    if not np.isfinite(log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / np.square(weights).mean())


def _stay(log_weights: np.ndarray) -> float:
    """How many steps a chain stays put in the twentieth of the posterior that is proposed least."""
    if not np.isfinite(log_weights.max()):
        return np.inf
    weights = np.sort(np.exp(log_weights - log_weights.max()))[::-1]
    weights /= weights.mean()
    heaviest = weights[: np.searchsorted(weights.cumsum(), len(weights) / 20) + 1]
    return float(np.square(heaviest).sum() / heaviest.sum())


def _weights_pass(log_weights: np.ndarray, thinning: int) -> bool:
    """Whether no region is so neglected that a chain would stick there, or miss it."""
    if efficiency(log_weights) * thinning < 0.25:
        return False
    weights = np.exp(log_weights - log_weights.max())
    longest_stay = 1 / weights.mean() / thinning
    if longest_stay < 10:  # the shape of the tail says nothing when the tail is this short
        return True
    _, pareto_k = array_stats.psislw(-log_weights)
    return bool(pareto_k < 0.7 and longest_stay < 30)
