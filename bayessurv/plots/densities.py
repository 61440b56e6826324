"""A parameter's prior against its posterior."""

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from bayessurv.plots.style import COLOURS, GREY, axes_or_new, literal

_BINS = 512


def plot_densities(
    prior: np.ndarray, posterior: np.ndarray | None, label: str, ax: Axes | None = None
) -> Axes:
    """Both on one scale of density, so that their heights can be compared."""
    ax, window = axes_or_new(ax), _window(prior, posterior)
    ax.plot(*_density(prior, window), color=GREY, ls="--", label="Prior")
    if posterior is not None:
        x, density = _density(posterior, window)
        ax.plot(x, density, color=COLOURS[0], label="Posterior")
        ax.fill_between(x, density, color=COLOURS[0], alpha=0.18, lw=0)
    ax.set(xlabel=literal(label), ylabel="Density", xlim=window, ylim=(0, None))
    return ax


def _window(prior: np.ndarray, posterior: np.ndarray | None) -> tuple[float, float]:
    """All of the posterior, and as much of the prior as leaves the posterior's shape visible."""
    low, high = np.quantile(prior, [0.01, 0.99])
    if posterior is not None:
        left, right = np.quantile(posterior, [0.001, 0.999])
        reach = 1.5 * (right - left)
        low, high = np.clip(low, left - reach, left), np.clip(high, right, right + reach)
    margin = 0.05 * ((high - low) or 1)
    return low - margin, high + margin


def _density(draws: np.ndarray, window: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A kernel estimate within the window, which far tails therefore cannot coarsen."""
    spread = np.ptp(np.quantile(draws, [0.25, 0.75])) / 1.34 or np.ptp(window) / 100
    bandwidth = 1.06 * spread * len(draws) ** -0.2
    low, high = np.clip(
        [draws.min(), draws.max()], *np.add(window, [-4 * bandwidth, 4 * bandwidth])
    )
    if low == high:
        low, high = low - bandwidth, high + bandwidth
    counts, edges = np.histogram(draws, _BINS, (low, high))
    step = edges[1] - edges[0]
    # Reflection keeps the mass of a parameter that piles up at a bound, such as an sd at zero.
    smooth = gaussian_filter1d(counts / len(draws) / step, bandwidth / step, mode="reflect")
    return edges[:-1] + step / 2, smooth
