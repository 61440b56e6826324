"""How clusters came to be in data with late entry, as far as their entries and sizes show.

The frail are less likely to survive to entry, so who is seen says something of a cluster's frailty.
What it says depends on the design, and matters in small clusters that lose many before entry.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.outcome import Outcome
from bayessurv.data.ties import weight_from

SURVIVORS, COMPLETE, UNSELECTED = "survivors", "complete", "unselected"
DESIGNS = {
    SURVIVORS: "each member seen if alive at its own entry (a likelihood of pairs)",
    COMPLETE: "each cluster seen only if all of its members are alive at entry",
    UNSELECTED: "clusters of several taken as unselected by entry",
}

_SLIGHT = 0.03  # a share of a slope that may be lost, however large the sample
_RARE = 0.02


@dataclass(frozen=True)
class Entrants:
    """One entry for each subject."""

    cluster: np.ndarray
    weights: np.ndarray
    outcome: Outcome  # from first entry to last exit
    index: pd.Index  # of their first rows
    may_be_split: bool  # whether a subject's rows could be passing for several subjects

    def evident_design(self) -> str | None:
        """It is None if the design matters, and the data do not show it."""
        heads = self.weights * ~self._continues
        sizes = np.bincount(self.cluster, heads)
        own, events = sizes[self.cluster], self.weights @ self.outcome.is_event
        # What a slope of one per sd loses under a frailty of variance one, as simulations show.
        weakening = heads @ (self._lost * (own > 1) * 2 / (own + 1)) / heads.sum()
        if weakening <= max(_SLIGHT, max(events, 1) ** -0.5) or self.are_spells:
            return UNSELECTED
        refuse(
            self._continues,
            self.index,
            "Late entry selects the less frail in these small clusters, but it is unclear who "
            "entered late: follow-up starts just where another row of the cluster stops",
            "If those rows are one subject's, pass id=. If not, pass cluster_entry=.",
        )
        usual, counts = np.unique(sizes[sizes > 0], return_counts=True)
        size, irregular = usual[counts.argmax()], 1 - counts.max() / counts.sum()
        if size <= 1 or irregular > np.average(self._lost, weights=heads) / 2:
            return SURVIVORS
        # Losses would have left gaps, so the size is by design: twins, or perhaps a quota.
        return COMPLETE if size == 2 else None

    @cached_property
    def _lost(self) -> np.ndarray:
        """The chance of an event before each subject's entry, by Nelson and Aalen's estimate."""
        outcome, weights = self.outcome, self.weights
        times, which = np.unique(outcome.exit, return_inverse=True)
        left, unentered = (weight_from(t, weights, times) for t in (outcome.exit, outcome.entry))
        # One event among the first few to enter must not count as most of the population.
        at_risk = np.maximum(left - unentered, np.sqrt(weights.sum()))
        hazard = np.cumsum(np.bincount(which, weights * outcome.is_event) / at_risk)
        return -np.expm1(-np.append(0, hazard)[np.searchsorted(times, outcome.entry, "right")])

    @cached_property
    def _continues(self) -> np.ndarray:
        """Who enters just as another of the cluster leaves, if that is too common for chance."""
        entry, exit = self.outcome.entry, self.outcome.exit
        starts, stops = (pd.MultiIndex.from_arrays([self.cluster, t]) for t in (entry, exit))
        is_late = entry > entry.min()
        follows = starts.isin(stops) & is_late & self.may_be_split
        if not follows.any():
            return follows
        shares = pd.Series(exit).value_counts(normalize=True).reindex(entry, fill_value=0)
        chance = (np.bincount(self.cluster)[self.cluster] - 1) * shares.to_numpy()
        return follows & (follows[is_late].mean() > min(2 * chance[is_late].mean() + _RARE, 0.25))

    @property
    def are_spells(self) -> bool:
        """Whether a cluster's members follow one another, as the spells of one person do."""
        order = np.lexsort((self.outcome.entry, self.cluster))
        entry, exit = self.outcome.entry[order], self.outcome.exit[order]
        are_mates = np.diff(self.cluster[order]) == 0
        overlaps = (are_mates & (entry[1:] < exit[:-1] * (1 - 1e-12))).sum()
        return bool(overlaps + (self.weights > 1).sum() < _RARE * are_mates.sum())
