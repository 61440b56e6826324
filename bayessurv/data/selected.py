"""Durations that are recorded only for the subjects who select in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.expressions import Expression
from bayessurv.data.forms import Episodes, Form
from bayessurv.data.outcome import Outcome, read_outcome
from bayessurv.data.sides import Response
from bayessurv.data.subjects import Subjects
from bayessurv.errors import DataError, listing


def is_selected(outcome: Outcome) -> np.ndarray:
    # The others are the marked ones, so that splitting follow-up leaves the sum of marks alone.
    return np.asarray(outcome.mark) == 0


@dataclass(frozen=True)
class Selected(Form):
    """An unselected row is read as censored at time zero, whatever it holds."""

    indicator: Expression
    always_needed: tuple[str, ...]  # the columns that an unselected row has to fill too

    @property
    def kind(self) -> str:
        return "selection and an event time"

    @property
    def columns(self) -> list[str]:
        return self.indicator.columns

    def relevant(self, gaps: dict[str, pd.Series], data: pd.DataFrame) -> dict[str, pd.Series]:
        selected = data[self.columns].notna().all(axis=1).to_numpy(copy=True)
        selected[selected] = self._indicated(data[selected])
        always = {*self.columns, *self.always_needed}
        return {name: gap if name in always else gap & selected for name, gap in gaps.items()}

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        selected = self._indicated(frame)
        entry, lower, upper = (np.full(len(frame), time) for time in (0.0, 0.0, np.inf))
        if selected.any():
            seen = read_outcome(response, frame[selected])
            entry[selected], lower[selected], upper[selected] = seen.entry, seen.lower, seen.upper
        return Outcome(entry, lower, upper, (~selected).astype(np.int64))

    def link(self, ids: pd.Series, outcome: Outcome) -> Subjects:
        codes, selected = pd.factorize(ids)[0], is_selected(outcome)
        refuse(
            ~selected & np.isin(codes, codes[selected]),
            ids.index,
            f"{str(self.indicator)!r} changes within the same {ids.name!r}",
            "Selection is settled at the start, so give all of a subject's rows one value.",
        )
        return super().link(ids, outcome)

    def described(self, outcome: Outcome) -> np.ndarray:
        return is_selected(outcome)

    def episodes(self, outcome: Outcome, subjects: Subjects) -> Episodes:
        rows = np.flatnonzero(is_selected(outcome))
        kept, codes = np.unique(subjects.codes[rows], return_inverse=True)
        before = subjects.previous[rows]
        previous = np.where(before < 0, -1, np.searchsorted(rows, before))
        return Episodes(rows, outcome.take(rows), Subjects(subjects.labels[kept], codes, previous))

    def counts(self, outcome: Outcome, weights: np.ndarray) -> Iterator[str]:
        yield f"{weights @ ~is_selected(outcome):,.10g} rows not selected"

    def require_both(self, selected: np.ndarray) -> None:
        name = repr(str(self.indicator))
        if not selected.any():
            raise DataError(f"{name} selects no row, so there are no durations. Check its coding.")
        if selected.all():
            raise DataError(
                f"{name} selects every row, so selection cannot be modelled. Add the rows of "
                "those who did not select in, or use AFT."
            )

    def _indicated(self, frame: pd.DataFrame) -> np.ndarray:
        column = self.indicator.evaluate(frame)
        if (flagged := ~column.isin([0, 1, False, True])).any():
            values = sorted(column.drop_duplicates().tolist(), key=str)
            refuse(
                flagged,
                frame.index,
                f"{column.name!r} must be 1 for the selected and 0 for the rest, but is neither",
                f"Its values are {listing(map(repr, values))}: say which one is selected, "
                f"as in {column.name} == {values[-1]!r}.",
            )
        return column.to_numpy(dtype=bool)
