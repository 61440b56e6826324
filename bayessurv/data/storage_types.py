"""The same values, whatever type a column stores them in."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype


def plain(column: pd.Series) -> pd.Series:
    """The column in NumPy's widest types, so that arithmetic neither overflows nor rounds."""
    column = column.infer_objects()
    kind = column.dtype.kind
    if kind == "f" or (kind in "iub" and column.hasnans):
        return column.astype("float64")
    return column.astype("int64" if kind in "iu" else bool) if kind in "iub" else column


def as_numbers(column: pd.Series) -> pd.Series:
    """Floats, if it holds numbers in another guise: as objects, decimals or categories."""
    if column.dtype.kind in "iufbmM":
        return column
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    held = infer_dtype(column.cat.categories if is_categorical else column)
    if held not in ("decimal", "integer", "floating", "mixed-integer-float", "boolean"):
        return column
    return column.astype(object).where(column.notna(), np.nan).astype(float)


def as_written[Values: (pd.Series, np.ndarray)](values: Values) -> Values:
    """Single precision as the decimals that it stands for.

    Merely widened, 0.1 is 0.10000000149: not equal to 0.1 in a formula, and past a cut at 0.1.
    """
    if values.dtype.kind != "f" or getattr(values.dtype, "itemsize", 8) != 4:
        return values
    wide = np.array(values.astype("float64"))
    with np.errstate(all="ignore"):
        magnitude, found = np.floor(np.log10(np.abs(wide))), wide
        for digits in (7, 6):
            power = 10.0 ** np.clip(digits - 1 - magnitude, 0, 22)
            short = np.rint(wide * power) / power
            found = np.where(short.astype("float32") == wide, short, found)
    if isinstance(values, pd.Series):
        return pd.Series(found, values.index, name=values.name)
    return found


def as_temporal(column: pd.Series) -> pd.Series:
    """Dates and durations in NumPy's types, in which their arithmetic is exact."""
    if column.dtype == object and infer_dtype(column) in ("date", "datetime"):
        return pd.to_datetime(column, utc=bool(getattr(column.dropna().iloc[0], "tzinfo", None)))
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM":
        held = column.array.__arrow_array__().to_pandas(date_as_object=False)
        return held.set_axis(column.index).rename(column.name)
    return column
