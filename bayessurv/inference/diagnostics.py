"""Whether draws can be trusted, and what to do if not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import ndtri

from bayessurv.errors import listing

# The limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
MOST_R_HAT = 1.01
LEAST_ESS_PER_CHAIN = 100


@dataclass(frozen=True)
class Diagnostics:
    table: pd.DataFrame  # ess_bulk, ess_tail and r_hat, by label
    divergences: int
    chains: int

    @classmethod
    def of(cls, draws: np.ndarray, labels: Sequence[str], divergences: int) -> "Diagnostics":
        """From draws with axes (element, chain, draw)."""
        _, chains, length = draws.shape
        # ArviZ takes draws that differ by less than 1e-15 for constant, whatever their units.
        with np.errstate(all="ignore"):
            draws = draws / np.abs(draws).max(axis=(1, 2), keepdims=True)
            half = max(length // 2, 1)
            halves = np.concatenate([draws[..., :half], draws[..., length - half :]], axis=1)
            # Its rank methods would each find these scores again, which is most of their time.
            folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
            scores = np.array([[*map(_normal_scores, own)] for own in (halves, folded)])
            columns = {
                "ess_bulk": array_stats.ess(scores[0], method="identity"),
                "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
                "r_hat": np.fmax(*array_stats.rhat(scores, method="identity")),
            }
        return cls(pd.DataFrame(columns, index=list(labels), dtype=float), divergences, chains)

    @property
    def problems(self) -> list[str]:
        least, problems = LEAST_ESS_PER_CHAIN * self.chains, []
        r_hat, ess = self.table["r_hat"], self.table[["ess_bulk", "ess_tail"]].min(axis=1)
        if len(unmixed := r_hat[~(r_hat <= MOST_R_HAT)]):
            problems.append(
                f"The chains disagree on {listing(unmixed.index, 4)}: "
                f"R-hat reaches {unmixed.max():.3f}, and should be at most {MOST_R_HAT}."
            )
        if len(scarce := ess[~(ess >= least)]):
            problems.append(
                f"There are too few effective draws of {listing(scarce.index, 4)}: "
                f"as few as {scarce.min():.0f}, where {least} are needed."
            )
        if self.divergences:
            problems.append(
                f"{self.divergences} draws diverged, so part of the posterior may be missing."
            )
        return problems

    @property
    def warning(self) -> str | None:
        if not self.problems:
            return None
        remedy = (
            "Give tighter priors to the parameters that the data say little about, or simplify the "
            "model."
        )
        if not self.divergences:
            remedy = f"Raise draws=. If that does not help: {remedy[0].lower()}{remedy[1:]}"
        return " ".join(["Do not rely on this fit.", *self.problems, remedy])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Blom's, with tied draws at their mean rank."""
    _, which, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return np.where(np.isnan(draws), np.nan, ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[which])
