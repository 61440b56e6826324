"""The ways in which clusters come to be in data with late entry, and whether the way matters.

The frail are less likely to survive to entry, so who is seen says something of a cluster's frailty.
What it says depends on the design, which the data cannot show: the same rows could be of people who
were not at risk until entry.
"""

import numpy as np

from bayessurv.data.outcome import Outcome
from bayessurv.data.ties import weight_from

SURVIVORS, COMPLETE, UNSELECTED = "survivors", "complete", "unselected"
ALONE = "alone"  # only a subject who is alone in a cluster is selected
DESIGNS = {
    SURVIVORS: "each member seen if alive at its own entry (a likelihood of pairs)",
    COMPLETE: "each cluster seen only if all of its members are alive at entry",
    UNSELECTED: "clusters taken as unselected by entry",
}

_SLIGHT = 0.03  # a share of a slope that may be lost, however large the sample
_FEW = 30  # clusters, whose scatter outweighs the bias


def design_matters(cluster: np.ndarray, weights: np.ndarray, outcome: Outcome) -> bool:
    """Each argument has one entry for each subject, from first entry to last exit."""
    sizes = np.bincount(cluster, weights)
    first_exit = np.full(len(sizes), np.inf)
    np.minimum.at(first_exit, cluster, outcome.exit)
    # A row that starts after another has ended may be the same person's next spell.
    entrants = weights * (outcome.entry < first_exit[cluster] * (1 - 1e-12))
    # What a slope of one per sd loses under a frailty of variance one, as simulations show.
    weakening = _lost(weights, outcome) * 2 / (sizes[cluster] + 1)
    least = max(_SLIGHT, max(weights @ outcome.is_event, 1) ** -0.5)
    return bool(np.count_nonzero(sizes) >= _FEW and entrants @ weakening > least * entrants.sum())


def _lost(weights: np.ndarray, outcome: Outcome) -> np.ndarray:
    """The chance of an event before each subject's entry, by Nelson and Aalen's estimate."""
    times, which = np.unique(outcome.exit, return_inverse=True)
    left, unentered = (weight_from(t, weights, times) for t in (outcome.exit, outcome.entry))
    # One event among the first few to enter must not count as most of the population.
    at_risk = np.maximum(left - unentered, np.sqrt(weights.sum()))
    hazard = np.cumsum(np.bincount(which, weights * outcome.is_event) / at_risk)
    return -np.expm1(-np.append(0, hazard)[np.searchsorted(times, outcome.entry, "right")])
