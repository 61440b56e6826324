"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

It gives ArviZ's numbers, but for many units at once, where ArviZ loops over them in Python.
"""

import numpy as np
from scipy.special import softmax


def leave_out(terms: np.ndarray, efficiency: float) -> np.ndarray:
    """From (unit, draw) log-likelihoods: each unit's elpd, effective parameters and Pareto k."""
    draws = terms.shape[1]
    size = int(3 * np.sqrt(draws / efficiency)) if draws * efficiency > 225 else draws // 5
    with np.errstate(all="ignore"):
        terms = np.partition(terms, size, axis=1)
        least, most = terms[:, : size + 1].min(axis=1), terms[:, size:].max(axis=1)
        fitted = most + np.log(np.exp(terms - most[:, None]).mean(axis=1))
        ratios = np.exp(least[:, None] - terms)
        log_tail = np.sort(least[:, None] - terms[:, :size], axis=1)
        smoothed, k = _smoothed(np.exp(log_tail), ratios[:, size, None])
        smoothed = np.where(np.isfinite(k[:, None]), np.log(smoothed), log_tail)
        # Below the tail a ratio times its likelihood is one constant, so those need no sum.
        gains = np.logaddexp.reduce(smoothed - log_tail, axis=1, initial=np.log(draws - size))
        total = ratios[:, size:].sum(axis=1) + np.exp(smoothed).sum(axis=1)
        elpd = least + gains - np.log(total)
    # A unit that says nothing, such as one censored at zero, has no tail to fit.
    return np.where(least == most, [least, 0 * least, 0 * least], [elpd, fitted - elpd, k])


def _smoothed(tail: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles and the shape of a generalised Pareto fit, by Zhang and Stephens's method."""
    excess, size = tail - cutoff, tail.shape[1]
    quartile, count = excess[:, int(size / 4 - 0.5), None], 30 + int(np.sqrt(size))
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-b[:, None] * excess).mean(axis=1) for b in grid.T])
    profile = size * (np.log(-grid / shapes) - shapes - 1)
    rate = (grid * softmax(profile, axis=1)).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    k = (size * shape + 5) / (size + 10)  # ten draws' worth of a prior at one half
    stretch = np.expm1(-k * np.log1p(-(np.arange(size) + 0.5) / size)) / k
    k = np.where(quartile > excess[:, :1], np.where(np.isnan(k), np.inf, k), np.nan)
    return np.minimum(cutoff - shape / rate * stretch, tail[:, -1:]), k[:, 0]
