"""The records of Python's, NumPy's and pandas' own types."""

import datetime as dt
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from bayessurv.storage.codec import Record


def _from_array(array: np.ndarray) -> dict[str, Any]:
    content = array.ravel().tolist() if array.dtype == object else array.tobytes()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "content": content}


def _array(dtype: str, shape: list[int], content: Any) -> np.ndarray:
    if np.dtype(dtype) == object:
        return np.fromiter(content, object, len(content)).reshape(shape)
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _content(column: pd.Series | pd.Index) -> np.ndarray | ExtensionArray:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _from_extension(array: ExtensionArray) -> dict[str, Any]:
    dtype = str(array.dtype)
    if dtype == "string":
        dtype += f"[{array.dtype.storage}]"
    try:
        pd.api.types.pandas_dtype(dtype)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"A column of type {dtype} cannot be saved. Convert it.") from error
    return {"dtype": dtype, "items": array.tolist()}


def _from_index(index: pd.Index) -> dict[str, Any]:
    is_regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    step = index.freqstr if is_regular else None
    return {"content": _content(index), "name": index.name, "step": step}


def _index(content: Any, name: Any, step: str | None) -> pd.Index:
    index = pd.Index(content, dtype=content.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=step) if step else index


def _from_frame(frame: pd.DataFrame) -> dict[str, Any]:
    contents = [_content(column) for _, column in frame.items()]
    return {"index": frame.index, "columns": frame.columns, "contents": contents}


def _frame(index: pd.Index, columns: pd.Index, contents: list[Any]) -> pd.DataFrame:
    # By position, since labels can repeat on either axis.
    series = {j: pd.Series(content, dtype=content.dtype) for j, content in enumerate(contents)}
    return pd.DataFrame(series).set_axis(index).set_axis(columns, axis=1)


def _from_timestamp(time: pd.Timestamp) -> dict[str, Any]:
    return {"utc": np.asarray(time.to_datetime64()), "zone": time.tz and str(time.tz)}


def _timestamp(utc: np.ndarray, zone: str | None) -> pd.Timestamp:
    time = pd.Timestamp(utc[()])
    return time.tz_localize("UTC").tz_convert(zone) if zone else time


def _as_text(tag: str, kind: type, read: Any) -> Record:
    return Record(tag, kind, lambda value: {"text": str(value)}, lambda text: read(text))


VALUES = (
    Record("tuple", tuple, lambda items: {"items": list(items)}, lambda items: tuple(items)),
    Record(
        "dict",
        dict,
        lambda mapping: {"items": [list(pair) for pair in mapping.items()]},
        lambda items: dict(items),
    ),
    _as_text("decimal", Decimal, Decimal),
    _as_text("uuid", UUID, UUID),
    _as_text("date", dt.date, dt.date.fromisoformat),
    _as_text("time", dt.time, dt.time.fromisoformat),
    _as_text("datetime", dt.datetime, dt.datetime.fromisoformat),
    Record.of("duration", dt.timedelta, "days seconds microseconds"),
    Record("array", np.ndarray, _from_array, _array),
    Record("scalar", np.generic, lambda x: {"array": np.asarray(x)}, lambda array: array[()]),
    Record("missing", type(pd.NA), lambda _: {}, lambda: pd.NA),
    Record("missing_time", type(pd.NaT), lambda _: {}, lambda: pd.NaT),
    Record("timestamp", pd.Timestamp, _from_timestamp, _timestamp),
    Record(
        "timedelta",
        pd.Timedelta,
        lambda length: {"length": length.to_timedelta64()},
        lambda length: pd.Timedelta(length),
    ),
    Record(
        "calendar_period",
        pd.Period,
        lambda period: {"ordinal": period.ordinal, "step": period.freqstr},
        lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    ),
    Record.of("interval", pd.Interval, "left right closed"),
    Record.of("categorical", pd.Categorical, "codes categories ordered", pd.Categorical.from_codes),
    Record("column", ExtensionArray, _from_extension, lambda dtype, items: pd.array(items, dtype)),
    Record("index", pd.Index, _from_index, _index),
    Record.of("range_index", pd.RangeIndex, "start stop step name"),
    Record(
        "multi_index",
        pd.MultiIndex,
        lambda index: {name: list(getattr(index, name)) for name in ("levels", "codes", "names")},
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    Record("frame", pd.DataFrame, _from_frame, _frame),
)
