"""What is known of each row's event time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.columns import numbers, refuse
from bayessurv.data.sides import Response
from bayessurv.data.timing import Timing, time_column
from bayessurv.errors import DataError, FormulaError, listing
from bayessurv.graphs import map_numbers


@dataclass(frozen=True)
class Outcome:
    """A row is at risk after `entry`, and its event is in (lower, upper].

    Equal bounds are an exact time. An open bound is infinite.
    """

    entry: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    mark: np.ndarray | None = None  # what else was recorded, such as the event's cause

    @property
    def is_event(self) -> np.ndarray:
        return np.isfinite(self.upper)

    @property
    def is_exact(self) -> np.ndarray:
        return self.lower == self.upper

    @property
    def cause(self) -> np.ndarray:
        """The position of each event's cause, and -1 for no event."""
        return np.where(self.is_event, 0 if self.mark is None else self.mark, -1)

    @property
    def exit(self) -> np.ndarray:
        """The last time at which the row was seen."""
        return np.where(self.is_event, self.upper, self.lower)

    @property
    def midpoint(self) -> np.ndarray:
        """The exit time, or the middle of a censoring interval."""
        return (np.maximum(self.lower, self.entry) + self.exit) / 2

    @property
    def summands(self) -> list[np.ndarray]:
        """Numbers whose sums tell outcomes apart, however follow-up is split into rows."""
        lower, upper = np.maximum(self.lower, self.entry), self.exit * self.is_event
        found = [lower - self.entry, lower**2 - self.entry**2, upper, upper**2]
        return [*found, self.is_event, self.is_exact, *([] if self.mark is None else [self.mark])]

    def take(self, rows: np.ndarray) -> "Outcome":
        return map_numbers(lambda array: array[rows], self)

    def only(self, counts: np.ndarray | bool) -> "Outcome":
        """With the events that do not count taken as censored."""
        return replace(self, upper=np.where(counts, self.upper, np.inf))


def outcome_gaps(response: Response, data: pd.DataFrame) -> dict[str, pd.Series]:
    """The missing values of the left side. One missing bound of an interval is no gap."""
    if response.kind != "Interval":
        return {column: data[column].isna() for column in response.columns()}
    lower, upper = (response.arguments[role] for role in ("lower", "upper"))
    gaps = {f"{lower} and {upper}": lower.evaluate(data).isna() & upper.evaluate(data).isna()}
    return gaps | {column: data[column].isna() for column in response.columns("entry")}


def read_outcome(response: Response, frame: pd.DataFrame) -> Outcome:
    if response.kind == "y":
        raise FormulaError(
            f"The outcome {str(response.arguments['y'])!r} must be written as Surv(time, event), "
            "Surv(start, stop, event) or Interval(lower, upper)."
        )
    values = outcome_columns(response, frame)
    return surv_outcome(values) if response.kind == "Surv" else _interval(values)


def outcome_columns(response: Response, frame: pd.DataFrame) -> dict[str, pd.Series]:
    """The left side's arguments by role, with dates and durations as elapsed times."""
    timing, values = response.timing, {}
    origins = timing.origins(response.start, frame) if timing else None
    for role, argument in response.arguments.items():
        if timing is None or role == "event":
            values[role] = argument.evaluate(frame)
            continue
        column = time_column(argument, frame)
        if origins is not None and column.dtype.kind in "iufm" and column.notna().any():
            raise DataError(
                f"{origins.name!r} holds dates, but {column.name!r} does not. Give both as dates, "
                "or leave out the start if the time already counts from it."
            )
        values[role] = timing.elapsed(column, origins)
    if origins is not None and "start" in values and not values["start"].any():
        # Everyone starts at their own origin, so this is a duration, which may be zero.
        values["time"] = values.pop("stop").rename(f"{response.time_name} - {origins.name}")
        del values["start"]
    return values


def without_origin(response: Response, data: pd.DataFrame, dropped: np.ndarray) -> np.ndarray:
    """The rows whose dates count from a row that is dropped, and so would count from too late."""
    timing, start = response.timing, response.start
    if timing and timing.id and start and dropped.any():
        origins = timing.origins(start, data)
        if origins is not None:
            is_lost = dropped & ~(time_column(start, data) > origins).to_numpy()
            return data[timing.id].isin(data[timing.id][is_lost]).to_numpy(bool)
    return np.zeros(len(data), bool)


def asked_times(response: Response, asked: object, name: str = "times") -> np.ndarray:
    """Times that a user asks a fit about: numbers or durations."""
    column = pd.Series(np.atleast_1d(np.asarray(asked)), name=name)
    return times((response.timing or Timing()).elapsed(column))


def event_indicator(column: pd.Series) -> np.ndarray:
    flagged = ~column.astype(object).isin([0, 1]) if column.dtype.kind != "b" else False
    if np.any(flagged):
        values = sorted(column.drop_duplicates().tolist(), key=str)
        refuse(
            flagged,
            column.index,
            f"{column.name!r} must be 1 for an event and 0 for none, but is something else",
            f"Its values are {listing(map(repr, values))}: say which one is the event, "
            f"as in {column.name} == {values[-1]!r}.",
        )
    return column.to_numpy(dtype=bool)


def times(column: pd.Series, *, finite: bool = True) -> np.ndarray:
    if column.dtype.kind == "b":
        raise DataError(f"The time {column.name!r} is boolean. Check the order of the arguments.")
    values = numbers(column, finite=finite)
    flagged = (values < 0) & np.isfinite(values)
    remedy = "Times count from the start of risk, so correct them or move the origin."
    refuse(flagged, column.index, f"The time {column.name!r} is negative", remedy)
    return values


def spells(start: pd.Series, stop: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    entry, exit = times(start), times(stop)
    remedy = "A row covers (start, stop], so correct or drop those rows."
    refuse(exit <= entry, stop.index, f"{stop.name!r} is not after {start.name!r}", remedy)
    return entry, exit


def surv_outcome(values: dict[str, pd.Series]) -> Outcome:
    if "start" in values:
        entry, exit = spells(values["start"], values["stop"])
    else:
        exit = times(values["time"])
        entry = np.zeros_like(exit)
    is_event = event_indicator(values["event"]) if "event" in values else True
    return Outcome(entry, exit, np.where(is_event, exit, np.inf))


def _interval(values: dict[str, pd.Series]) -> Outcome:
    lower, upper = times(values["lower"], finite=False), times(values["upper"], finite=False)
    lower[np.isnan(lower)], upper[np.isnan(upper)] = -np.inf, np.inf
    index, lower_name, upper_name = (
        values["lower"].index,
        values["lower"].name,
        values["upper"].name,
    )
    bounds = f"{lower_name!r} and {upper_name!r}"
    refuse(np.isinf(lower) & np.isinf(upper), index, f"{bounds} are both open", "Drop those rows.")
    refuse(upper < lower, index, f"{bounds} are in the wrong order", "Correct or drop those rows.")
    entry = times(values["entry"]) if "entry" in values else np.zeros(len(index))
    outcome = Outcome(entry, lower, upper)
    if "entry" in values:
        refuse(
            (entry > 0) & ((outcome.exit <= entry) | ((lower > 0) & (lower < entry))),
            index,
            f"{bounds} do not follow the entry time {values['entry'].name!r}",
            "A subject is event-free at entry, so correct or drop those rows.",
        )
    return outcome
