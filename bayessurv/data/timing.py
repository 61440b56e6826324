"""Durations and dates, as numbers of the user's `time_unit`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import numbers
from bayessurv.data.expressions import Expression
from bayessurv.data.storage_types import as_temporal, as_written, plain
from bayessurv.data.text import holds_text
from bayessurv.errors import DataError, check_choice

_DAY = 86_400
_YEAR = int(365.25 * _DAY)
_SECONDS = {
    "seconds": 1,
    "minutes": 60,
    "hours": 3600,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": _YEAR // 12,
    "years": _YEAR,
}
# pandas's own abbreviations. "M" and "m" are left out, as each is taken for the other.
_SHORT = {"s": "seconds", "min": "minutes", "h": "hours", "D": "days", "W": "weeks", "Y": "years"}
_ALIASES = _SHORT | {name[:-1]: name for name in _SECONDS}


@dataclass(frozen=True)
class Timing:
    """Numbers are taken to be in the unit already. Dates count from the subject's first start."""

    unit: str | None = None
    id: str | None = None

    @classmethod
    def of(cls, time_unit: str | None, id: str | None) -> "Timing":
        unit = _ALIASES.get(time_unit, time_unit) if isinstance(time_unit, str) else time_unit
        check_choice("time_unit", unit, (*_SECONDS, None))
        return cls(unit, id)

    def origins(self, start: Expression | None, frame: pd.DataFrame) -> pd.Series | None:
        """The date from which each row's times count, or None if its start is not a date."""
        if start is None or not set(start.columns) <= set(frame.columns):
            return None
        if holds_text(dates := time_column(start, frame)):
            numbers(dates)  # it says how to convert them
        if dates.dtype.kind != "M":
            return None
        if self.id not in frame.columns:
            return dates
        return dates.groupby(pd.factorize(frame[self.id])[0]).transform("min")

    def elapsed(self, column: pd.Series, origins: pd.Series | None = None) -> pd.Series:
        """Anything but a duration or a date comes back as it is, for the checks on numbers."""
        column = as_temporal(plain(as_written(column)))
        if column.dtype.kind == "M":
            column = _since(column, origins)
        if column.dtype.kind != "m":
            return column
        if self.unit is None:
            raise DataError(
                f"{column.name!r} holds dates or durations. Say what elapsed time is counted in, "
                'by giving time_unit="days", for example, along with the formula.'
            )
        return column / np.timedelta64(_SECONDS[self.unit], "s")


def time_column(expression: Expression, frame: pd.DataFrame) -> pd.Series:
    rows = pd.DataFrame({name: as_written(frame[name]) for name in expression.columns}, frame.index)
    return as_temporal(expression.evaluate(rows))


def _since(dates: pd.Series, origins: pd.Series | None) -> pd.Series:
    if origins is None:
        raise DataError(
            f"{dates.name!r} holds dates, but no start date says when time begins. Give a "
            "duration, or both dates as in Surv(start, end, event), with time_unit=."
        )
    if (dates.dt.tz is None) != (origins.dt.tz is None):
        raise DataError(
            f"Only one of {origins.name!r} and {dates.name!r} has a time zone. Give the other "
            "its own, with .dt.tz_localize()."
        )
    return (dates - origins.array).rename(dates.name)
