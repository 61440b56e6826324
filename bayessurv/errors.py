"""What bayessurv raises and warns."""

import difflib
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class DataError(ValueError):
    """The data cannot be used as they are. The message names the column, rows and remedy."""


class FormulaError(ValueError):
    """The formula cannot be read, or asks for something that the model does not offer."""


class UnknownColumnError(DataError, FormulaError):
    """The formula and the data disagree on a name, and either could be the one at fault."""


class ConvergenceWarning(UserWarning):
    """The draws, or the maximum, should not be trusted."""


class IdentificationWarning(UserWarning):
    """The draws are sound, but the data say too little about a part of the model."""


class FailedFitWarning(UserWarning):
    """One of many fits raised an error, which stands in its place among the results."""


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def rows_text(index: pd.Index, flagged: Any) -> str:
    """The flagged rows, by their index labels."""
    labels = index[np.asarray(flagged)]
    return f"row {labels[0]}" if len(labels) == 1 else f"{len(labels)} rows ({listing(labels)})"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = [str(item) for item in known]
    close = difflib.get_close_matches(str(name), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {listing(names, 20)}."


def check_choice(keyword: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{keyword}={value!r} is not one of {listing(map(repr, choices), 20)}.")
