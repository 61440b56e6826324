"""Event times that are rounded so coarsely that many of them tie.

Taken as exact, tied events are all at risk for the whole of their period, which weakens effects as
Breslow's method does. So they are taken as interval-censored, since the event time before. That
keeps the order which Kaplan-Meier and the partial likelihood assume: events, then censorings.
"""

from dataclasses import replace

import numpy as np

from bayessurv.data.outcome import Outcome

_LEAST_TIE = 10  # fewer than this may be chance, or weights
_SLIGHT = 0.02  # a share of a slope that may be lost, however large the sample


def are_heavy(outcome: Outcome, weights: np.ndarray) -> bool:
    """Whether slopes would lose much. They lose half the share of a risk set that ties."""
    if (outcome.is_event & ~outcome.is_exact)[weights > 0].any():
        return False
    times, events = _tally(outcome, weights)
    is_large = events >= _LEAST_TIE
    if not is_large.any():
        return False
    left, entered = (
        weight_from(t, weights, times[is_large]) for t in (outcome.exit, outcome.entry)
    )
    at_risk = np.where(times[is_large] > 0, left - entered, left)
    tied = events[is_large]
    weakening = tied @ ((tied - 1) / at_risk) / 2 / events.sum()
    # The second bound is half a standard error, for a slope of one per sd.
    return bool(weakening > max(_SLIGHT, 0.5 / np.sqrt(events.sum())))


def are_moved_apart(outcome: Outcome, weights: np.ndarray, previous: np.ndarray) -> bool:
    """Whether a subject's further events in a period were kept, by moving each a little later.

    No event is hidden then, so the counts give the right slopes. The sign is times between the
    large ties whose events all follow the same subjects' `previous` ones, since the tie before.
    """
    times, events = _tally(outcome, weights)
    counted = outcome.is_event & (weights > 0)
    earliest = np.full(len(times), np.inf)
    np.minimum.at(earliest, np.searchsorted(times, outcome.lower[counted]), previous[counted])
    large = np.append(0.0, times[events >= _LEAST_TIE])
    is_moved = earliest >= large[np.searchsorted(large[1:], times)]
    return bool(events @ is_moved > _SLIGHT * events.sum())


def in_periods(outcome: Outcome, weights: np.ndarray, subject: np.ndarray) -> Outcome:
    """With each tied event in a period, which starts at the event time before or at entry."""
    outcome = _off_zero(outcome, weights)
    times, events = _tally(outcome, weights)
    is_tied = _has_event(outcome) & np.isin(outcome.lower, times[events > 1])
    entered, starts = np.full((2, len(subject)), np.inf)
    np.minimum.at(entered, subject, outcome.entry)
    before = np.append(0.0, times)[np.searchsorted(times, outcome.lower[is_tied])]
    starts[subject[is_tied]] = np.maximum(before, entered[subject[is_tied]])
    # The row with the event takes over the period, and the subject's other rows end at its start.
    entry, lower = (np.minimum(t, starts[subject]) for t in (outcome.entry, outcome.lower))
    # An event of another cause ends the risk half-way through, on average.
    lower = np.where(is_tied & ~outcome.is_event, (lower + outcome.lower) / 2, lower)
    return replace(outcome, entry=entry, lower=lower)


def knots_for_periods(knots: np.ndarray, outcome: Outcome, weights: np.ndarray) -> np.ndarray:
    """The first inner knot, and later ones that leave at least two periods to each piece.

    A knot at every period would give a spline more weights than there are periods to fix them.
    """
    ends, _ = _tally(_off_zero(outcome, weights), weights)
    passed, kept = np.searchsorted(ends, knots, "right"), [0, 1]
    for k in range(2, len(knots) - 1):
        if passed[kept[-1]] + 2 <= passed[k] <= len(ends) - 2:
            kept.append(k)
    # Events at zero squeeze two periods into one, so the hazard must be free to leap there.
    has_zero = _tally(outcome, weights)[0][0] == 0
    return np.unique([*knots[kept], knots[-1], *(has_zero * ends[0] * np.arange(1, 5) / 2)])


def _off_zero(outcome: Outcome, weights: np.ndarray) -> Outcome:
    """Events at zero need a period too, so they get the first half of the next one."""
    times, _ = _tally(outcome, weights)
    if not (times == 0).any():
        return outcome
    half = np.append(times, outcome.exit.max())[1] / 2
    lower, upper = (np.where(t == 0, half, t) for t in (outcome.lower, outcome.upper))
    return replace(outcome, lower=lower, upper=upper)


def _has_event(outcome: Outcome) -> np.ndarray:
    """Of any cause, even where the other causes are taken as censoring."""
    return outcome.is_event if outcome.mark is None else outcome.mark >= 0


def _tally(outcome: Outcome, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counted = _has_event(outcome) & (weights > 0)
    times, which = np.unique(outcome.lower[counted], return_inverse=True)
    return times, np.bincount(which, weights[counted])


def weight_from(values: np.ndarray, weights: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The weight of the values at or after each time."""
    passed = np.bincount(np.searchsorted(times, values, side="right"), weights, len(times) + 1)
    return passed[::-1].cumsum()[::-1][1:]
