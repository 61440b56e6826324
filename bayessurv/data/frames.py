"""The one way in for a user's table."""

from typing import Any

import pandas as pd

from bayessurv.errors import DataError

# pandas's own, or one with `to_pandas`: a polars DataFrame or an Arrow table.
type Frame = Any


def as_frame(data: Frame) -> pd.DataFrame:
    """A pandas DataFrame. It may be the caller's own, so it must never be changed."""
    frame = _from_other_library(data) if hasattr(data, "to_pandas") else data
    if not isinstance(frame, pd.DataFrame):
        remedy = "Make one with pandas.DataFrame, or read a file with pandas.read_csv."
        raise DataError(
            f"The data must be a pandas or polars DataFrame, not a {type(data).__name__}. "
            + ("Call .collect() on it." if hasattr(data, "collect") else remedy)
        )
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError("The columns have several levels of names. Give each column one name.")
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
            # Arrow's dictionary is a categorical, which pandas does not treat as one.
            frame = frame.copy(deep=False)
            arrow = frame.iloc[:, position].array.__arrow_array__()
            frame.isetitem(position, arrow.to_pandas().array)
    return frame


def _from_other_library(data: Frame) -> Any:
    frame = data.to_pandas()
    for name, column in frame.items() if isinstance(frame, pd.DataFrame) else ():
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
            # They come in order of appearance, so the first row would pick the reference level.
            frame[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    return frame
