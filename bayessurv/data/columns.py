"""Checks on a DataFrame's columns, with errors that name the column, the rows and the remedy."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.expressions import Expression
from bayessurv.data.storage_types import as_numbers
from bayessurv.data.text import obstacle, refuse_misspelt
from bayessurv.errors import (
    DataError,
    UnknownColumnError,
    check_choice,
    listing,
    rows_text,
    suggestion,
)


def refuse(flagged: Any, index: pd.Index, problem: str, remedy: str) -> None:
    if np.any(flagged):
        raise DataError(f"{problem} in {rows_text(index, flagged)}. {remedy}")


def keyword_column(keyword: str, name: object) -> Expression | None:
    if name is not None and not isinstance(name, str):
        raise DataError(f"{keyword}= takes the name of a column, not a {type(name).__name__}.")
    return None if name is None else Expression.of_column(name)


def require_columns(data: pd.DataFrame, columns: Iterable[str]) -> None:
    for column in columns:
        if column not in data.columns:
            raise UnknownColumnError(f"The data have no column {column!r}. {_where(column, data)}")
        if isinstance(data[column], pd.DataFrame):
            raise DataError(f"Several columns are named {column!r}. Rename or drop all but one.")


def _where(column: str, data: pd.DataFrame) -> str:
    """Where a column that is not there has probably gone."""
    names = [str(name) for name in data.columns]
    if column in data.index.names:
        return "It is in the index, so call .reset_index() first."
    if any(column in name and re.search(r"[;,|\t]", name) for name in names[:1]):
        return f"The first is {names[0]!r}: give pandas.read_csv the file's separator as sep=."
    if data.head(20).astype(object).eq(column).any(axis=None):
        return "It is in a row, so give pandas.read_csv the header's line as header=."
    for name in names:
        if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", column):
            return f"One that looks the same is stored as {name!a}. Rename it."
        if name.strip().casefold() == column.casefold():
            return f"Did you mean {name!r}?"
    return suggestion(column, names)


def refuse_missing(gaps: Mapping[str, pd.Series], remedy: str) -> None:
    found = [f"{name!r} in {rows_text(gap.index, gap)}" for name, gap in gaps.items() if gap.any()]
    if found:
        raise DataError(f"Values are missing from {'; '.join(found)}. {remedy}")


def require_complete(data: pd.DataFrame, columns: list[str]) -> None:
    require_columns(data, columns)
    gaps = {column: data[column].isna() for column in columns}
    refuse_missing(gaps, "Fill them in, or leave those rows out.")


def incomplete_rows(data: pd.DataFrame, gaps: Mapping[str, pd.Series], missing: str) -> np.ndarray:
    """The rows that have gaps. Unless they are wholly empty, `missing` says if they may."""
    check_choice("missing", missing, ("raise", "drop"))
    incomplete = np.any([gap.to_numpy() for gap in gaps.values()], axis=0)
    if missing == "raise":
        is_filled = ~empty_rows(data, incomplete)
        remedy = 'Fill them in, or pass missing="drop" to leave those rows out.'
        refuse_missing({name: gap & is_filled for name, gap in gaps.items()}, remedy)
    return incomplete


def empty_rows(data: pd.DataFrame, among: np.ndarray) -> np.ndarray:
    empty = among.copy()
    empty[among] = data[among].isna().all(axis=1)
    return empty


def numbers(column: pd.Series, *, finite: bool = True) -> np.ndarray:
    column = as_numbers(column)
    if column.dtype.kind not in "iufb" and not column.isna().all():
        example, remedy = obstacle(column)
        if column.dtype.kind in "mM":
            remedy = "Convert it to elapsed time, as in (end - start) / pandas.Timedelta(days=1)."
        raise DataError(f"{column.name!r} must be numbers, but holds {example}. {remedy}")
    values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if finite:
        problem = f"{column.name!r} is infinite or undefined"
        refuse(~np.isfinite(values), column.index, problem, "Correct or drop those rows.")
    return values


def frequencies(expression: Expression | None, frame: pd.DataFrame) -> np.ndarray:
    if expression is None:
        return np.ones(len(frame))
    weights = numbers(expression.evaluate(frame))
    remedy = "A weight is the number of times that a row counts."
    refuse(weights < 0, frame.index, f"The weight {str(expression)!r} is negative", remedy)
    return weights


def refuse_unseen(column: pd.Series, levels: Iterable[object]) -> None:
    unseen = ~column.isin(list(levels))
    values = listing(map(repr, column[unseen].drop_duplicates().tolist()))
    problem = f"{column.name!r} has a level that the model has not seen ({values})"
    refuse(unseen, column.index, problem, f"Its levels are {listing(map(repr, levels))}.")


@dataclass(frozen=True)
class Grouping:
    """The distinct values of one or more columns, such as strata or clusters."""

    expressions: tuple[Expression, ...]
    levels: pd.MultiIndex

    @classmethod
    def learn(cls, expressions: tuple[Expression, ...], frame: pd.DataFrame) -> "Grouping":
        levels = _keys(expressions, frame).unique()
        # The codes follow pandas's order of each column's values, which allows for mixed types.
        return cls(expressions, levels[np.lexsort(levels.codes[::-1])])

    def checked(self, frame: pd.DataFrame) -> "Grouping":
        """Refuse levels that are misspelt, in the rows that they were learnt from."""
        for expression in self.expressions:
            refuse_misspelt(expression.evaluate(frame))
        return self

    @property
    def name(self) -> str:
        return ":".join(map(str, self.expressions))

    @property
    def columns(self) -> list[str]:
        return [column for expression in self.expressions for column in expression.columns]

    @property
    def labels(self) -> list[str]:
        return [
            ", ".join(
                f"{name}={value}" for name, value in zip(self.expressions, level, strict=True)
            )
            for level in self.levels
        ]

    def own_codes(self, frame: pd.DataFrame) -> np.ndarray:
        """By the frame's own levels, whether or not they were fitted."""
        require_complete(frame, self.columns)
        return Grouping.learn(self.expressions, frame).codes(frame)

    def codes(self, frame: pd.DataFrame, remedy: str = "") -> np.ndarray:
        keys = _keys(self.expressions, frame)
        codes = self.levels.get_indexer(keys)
        if (codes < 0).any():
            values = pd.Series([":".join(map(str, key)) for key in keys[codes < 0].unique()])
            problem = f"{self.name!r} has a level that the model has not seen ({listing(values)})"
            known = listing(":".join(map(str, level)) for level in self.levels)
            refuse(codes < 0, frame.index, problem, remedy or f"Its levels are {known}.")
        return codes.astype(np.int64)


def _keys(expressions: tuple[Expression, ...], frame: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([expression.evaluate(frame) for expression in expressions])
