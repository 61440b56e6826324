"""The one place where draws become means and intervals."""

import numpy as np


def summarize(draws: np.ndarray, ci_prob: float) -> dict[str, np.ndarray]:
    """The mean, sd and equal-tailed interval over the last axis."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must be between 0 and 1, such as 0.95, not {ci_prob!r}.")
    ordered, count = np.sort(draws, axis=-1), draws.shape[-1]
    with np.errstate(invalid="ignore", over="ignore"):
        mean = draws.mean(axis=-1)
        sd = np.where(np.isinf(mean), np.inf, draws.std(axis=-1, ddof=min(1, count - 1)))
        lower, upper = (_quantile(ordered, (1 + side * ci_prob) / 2) for side in (-1, 1))
    return {"mean": mean, "sd": sd, "lower": lower, "upper": upper}


def _quantile(ordered: np.ndarray, probability: float) -> np.ndarray:
    """NumPy's default quantile, but infinite and not undefined between infinite draws."""
    position = probability * (ordered.shape[-1] - 1)
    below, above = ordered[..., int(np.floor(position))], ordered[..., int(np.ceil(position))]
    between = below + (above - below) * (position % 1)
    return np.where(np.isnan(ordered[..., -1]), np.nan, np.where(np.isinf(below), below, between))
