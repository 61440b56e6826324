"""What a table's left side records: by default, the time of each subject's one event."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from bayessurv.data import ties
from bayessurv.data.causes import Causes
from bayessurv.data.outcome import Outcome, outcome_columns, read_outcome, surv_outcome
from bayessurv.data.sides import Response
from bayessurv.data.subjects import Subjects
from bayessurv.errors import FormulaError


@dataclass(frozen=True)
class Episodes:
    """Waits for one event each. They are made of a table's `rows`, which may repeat."""

    rows: np.ndarray
    outcome: Outcome
    subjects: Subjects
    number: np.ndarray | None = None  # of the event that is waited for, from zero


@dataclass(frozen=True)
class Form:
    is_timed: ClassVar[bool] = True
    has_entries: ClassVar[bool] = True  # whether a subject's first row says when it entered
    keeps_subjects: ClassVar[bool] = True  # whether each subject's rows are all there
    most_leverage: ClassVar[float] = 0.5  # that a robust interval allows a unit
    checks: ClassVar[tuple[str, ...]] = (
        *("kaplan_meier", "residuals", "concordance", "brier", "calibration"),
        "proportional_hazards",
    )

    @property
    def kind(self) -> str:
        """What the likelihood is of. Only models of one kind can be compared."""
        return "one event time"

    @property
    def columns(self) -> list[str]:
        """Those that the outcome needs, beyond the left side of the formula."""
        return []

    @property
    def labels(self) -> pd.Index | None:
        """Of the causes, if there are several."""
        return None

    @property
    def is_likelihood(self) -> bool:
        """Whether the terms make up the probability of the data, if the model is right."""
        return True

    @property
    def ends_at_event(self) -> bool:
        return True

    def relevant(self, gaps: dict[str, pd.Series], data: pd.DataFrame) -> dict[str, pd.Series]:
        """The missing values that matter."""
        return gaps

    def unusable(self, incomplete: np.ndarray, data: pd.DataFrame) -> np.ndarray:
        """The rows that go when the incomplete ones are dropped."""
        return incomplete

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        return read_outcome(response, frame)

    def link(self, ids: pd.Series, outcome: Outcome) -> Subjects:
        remedy = "Keep each subject's rows up to the first event, leave out id=, or use Recurrent."
        return Subjects.until_event(ids, outcome, remedy)

    def observed(self, outcome: Outcome) -> np.ndarray:
        """The one number that stands for each row's outcome."""
        return outcome.exit

    def events(self, outcome: Outcome) -> np.ndarray:
        return outcome.is_event

    def represented(self, outcome: Outcome, weights: np.ndarray) -> np.ndarray:
        """How many rows of the population each row stands for."""
        return weights

    def described(self, outcome: Outcome) -> np.ndarray | None:
        """The rows whose covariates the main predictor needs, if not all of them."""
        return None

    def episodes(self, outcome: Outcome, subjects: Subjects) -> Episodes:
        return Episodes(np.arange(len(outcome.entry)), outcome, subjects)

    def is_rounded(self, outcome: Outcome, weights: np.ndarray, subjects: Subjects) -> bool:
        """Whether so many events tie that taking their times as exact would weaken slopes."""
        return ties.are_heavy(outcome, weights)

    def counts(self, outcome: Outcome, weights: np.ndarray) -> Iterator[str]:
        return iter(())


@dataclass(frozen=True)
class ByCause(Form):
    """One event time, marked with the position of its cause."""

    checks: ClassVar[tuple[str, ...]] = ("aalen_johansen", *Form.checks)

    causes: Causes

    @property
    def kind(self) -> str:
        return "an event time and its cause"

    @property
    def labels(self) -> pd.Index:
        return pd.Index(self.causes.labels, name="cause")

    def read(self, response: Response, frame: pd.DataFrame) -> Outcome:
        values = outcome_columns(response, frame)
        cause = self.causes.codes(values["event"])
        outcome = surv_outcome(values | {"event": pd.Series(cause >= 0, frame.index)})
        return replace(outcome, mark=cause)

    def counts(self, outcome: Outcome, weights: np.ndarray) -> Iterator[str]:
        for cause, label in enumerate(self.causes.labels):
            yield f"{weights @ (outcome.mark == cause):,.10g} of cause {label}"


def require_surv(response: Response, builder: str, event: str) -> None:
    if response.kind != "Surv" or "event" not in response.arguments:
        raise FormulaError(f"{builder} takes Surv(time, {event}) or Surv(start, stop, {event}).")
