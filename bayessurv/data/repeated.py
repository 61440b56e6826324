"""Repeated events: from one long table to each event's time at risk, on the chosen clock."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data import ties
from bayessurv.data.columns import refuse
from bayessurv.data.forms import Episodes, Form
from bayessurv.data.outcome import Outcome, read_outcome
from bayessurv.data.runs import expand_runs
from bayessurv.data.sides import Response
from bayessurv.data.subjects import Subjects

_OVERLAP = "Each row covers its own (start, stop], so correct those times or drop the duplicates."


@dataclass(frozen=True)
class Repeated(Form):
    id: str
    is_gap: bool  # whether the clock starts again at each event
    marginals: int = 0  # if any: the number of events that everyone is at risk of from the start

    @property
    def kind(self) -> str:
        return f"{self.marginals} event times taken apart" if self.marginals else "repeated events"

    @property
    def is_likelihood(self) -> bool:
        return not self.marginals

    @property
    def ends_at_event(self) -> bool:
        return False

    def unusable(self, incomplete: np.ndarray, data: pd.DataFrame) -> np.ndarray:
        """Without one of a subject's rows, the later events would be misnumbered."""
        return incomplete | data[self.id].isin(data[self.id][incomplete]).to_numpy()

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        outcome = read_outcome(response, frame)
        if "start" in response.arguments:
            return outcome
        # With times from the origin alone, each row takes up where the one before it ended.
        subject = pd.factorize(frame[self.id])[0]
        order = np.lexsort((~outcome.is_event, outcome.exit, subject))
        is_later, entry = np.zeros(len(frame), bool), np.zeros(len(frame))
        is_later[order[1:]] = np.diff(subject[order]) == 0
        entry[order[1:]] = outcome.exit[order[:-1]] * is_later[order[1:]]
        refuse(
            is_later & outcome.is_event & (entry == outcome.exit),
            frame.index,
            f"The same {self.id!r} has two events at the same {response.time_name!r}",
            "Drop the duplicates, or record the times more finely.",
        )
        return replace(outcome, entry=entry)

    def link(self, ids: pd.Series, outcome: Outcome) -> Subjects:
        return Subjects.link(ids, outcome.entry, outcome.exit, _OVERLAP)

    def is_rounded(self, outcome: Outcome, weights: np.ndarray, subjects: Subjects) -> bool:
        """A tie then says that a period had an event, and hides any more of the same subject's."""
        number, since = past_events(outcome, subjects)
        episodes = self.episodes(outcome, subjects)
        counted = weights[episodes.rows]
        if self.marginals:  # the waits for later events would swell the risk sets
            counted = counted * (episodes.number == 0)
        if not ties.are_heavy(episodes.outcome, counted):
            return False
        previous = np.where(number > 0, since, -np.inf)
        # On the gap clock, events that were moved apart have a period of their own.
        return self.is_gap or not ties.are_moved_apart(outcome, weights, previous)

    def episodes(self, outcome: Outcome, subjects: Subjects) -> Episodes:
        number, since = past_events(outcome, subjects)
        rows = np.flatnonzero(outcome.is_event | (outcome.exit > outcome.entry))
        own, waited = outcome.take(rows), number[rows]
        if self.marginals:
            # Until an event has happened, all of a subject's time counts toward it.
            run, waited = expand_runs(waited, np.maximum(self.marginals - waited, 0))
            rows, own = rows[run], own.take(run).only(waited == number[rows[run]])
        elif self.is_gap:
            # Rounding keeps equal gaps equal, wherever they fell in the follow-up.
            digits = 12 - int(np.ceil(np.log10(outcome.exit.max() or 1)))
            times = own.entry, own.lower, own.upper
            own = Outcome(*(np.round(t - since[rows], digits).clip(0) for t in times))
        most = number.max() + self.marginals + 1
        codes = pd.Series(subjects.codes[rows] * most + waited)
        linked = Subjects.link(codes, own.entry, own.exit, _OVERLAP)
        subject, nth = np.divmod(linked.labels.to_numpy(), most)
        labels = pd.MultiIndex.from_arrays(
            [subjects.labels[subject], nth + 1], names=[subjects.labels.name, "event"]
        )
        return Episodes(rows, own, replace(linked, labels=labels), waited)


def past_events(outcome: Outcome, subjects: Subjects) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many events its subject has had before it, and the time of the last."""
    order = np.lexsort((outcome.exit, outcome.entry, subjects.codes))
    is_event, subject = outcome.is_event[order], subjects.codes[order]
    count = pd.Series(is_event).groupby(subject).cumsum().to_numpy() - is_event
    latest = pd.Series(outcome.exit[order] * is_event).groupby(subject).cummax()
    back = np.argsort(order)
    return count[back], latest.groupby(subject).shift(fill_value=0.0).to_numpy()[back]
