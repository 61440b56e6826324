"""Text that is not what it seems: numbers, dates, gaps, or one level in two spellings.

None of it is converted, since only the user knows whether "1,200" is 1.2, 1200 or a code.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from numbers import Number

import pandas as pd

from bayessurv.errors import DataError, listing, rows_text

_DIGITS = r"[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?"
_NUMBER = re.compile(rf"\s*{_DIGITS}\s*")
_DATE = re.compile(
    r"\s*(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d\d?\W?[^\W\d]{3,9}\W?\d{2,4}|\w{3,9} \d\d?, \d{4})"
    r"([ T]\d\d?:\d\d.*)?\s*"
)
_DURATION = re.compile(r"\s*(\d+ days?,? )?\d+:\d\d(:[\d.]+)?\s*|\s*\d+ days?\s*")
_WITH_UNIT = re.compile(
    rf"\W*([A-Z]{{3}}\s)?{_DIGITS}(?!st|nd|rd|th)([a-z\xb5/]{{1,6}}|\s[^\d\s]{{1,8}})?\W*"
)
_GAP = re.compile(r"\s*(\.[a-z]?)?\s*")  # blank, or as Stata and SAS write a missing value
_UNSEEN = re.compile(r"[\x00-\x1f\xad\u200b\u200e\u200f\ufeff]")
_SAMPLED = 2000  # distinct values, which are enough to tell what a column holds


def holds_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iufbmM" and any(isinstance(v, str) for v in _sample(column))


def refuse_numbers_as_text(column: pd.Series, alternative: str = "") -> None:
    """A few codes may well be levels, in a categorical or with a unit such as "5 mg"."""
    if not holds_text(column):
        return
    texts = [text for text in map(str, _sample(column)) if not _GAP.fullmatch(text)]
    bare = sum(bool(_NUMBER.fullmatch(text)) for text in texts)
    kinds = _NUMBER, _WITH_UNIT, _DATE, _DURATION
    alike = sum(any(kind.fullmatch(text) for kind in kinds) for text in texts)
    is_mostly = bare > len(texts) / 2 or alike > max(len(texts) / 2, 10)
    if alike > 30 or (is_mostly and column.dtype != "category"):
        example, remedy = obstacle(column)
        kind = "dates" if _DATE.fullmatch(str(column.dropna().iloc[0])) else "numbers"
        raise DataError(
            f"{column.name!r} holds {kind} as text, such as {example}. {remedy}{alternative}"
        )


def obstacle(column: pd.Series) -> tuple[str, str]:
    """A value that keeps a column from being numbers, with its rows, and what to do about it."""
    values = pd.Series(column.dropna().unique(), dtype=object)
    unreadable = values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
    value = (unreadable if len(unreadable) else values).iloc[0]
    example, text = f"{value!r} in {_rows(column, [value])}", str(value)
    if _DATE.fullmatch(text):
        remedy = "Convert it with pandas.to_datetime, whose format= says which part is the day."
    elif _DURATION.fullmatch(text):
        remedy = "Convert it with pandas.to_timedelta."
    elif isinstance(column.dtype, pd.CategoricalDtype):
        remedy = "Make it numbers, as read_stata does with convert_categoricals=False."
    elif not len(unreadable):
        remedy = "Convert it with pandas.to_numeric."
    elif _NUMBER.fullmatch(text):
        remedy = "Say what its separators mean, with decimal= and thousands= in pandas.read_csv."
    elif text.strip() == str(column.name):
        remedy = "That is the header again, so drop those rows and convert the column."
    elif _WITH_UNIT.fullmatch(text):
        remedy = "Take off the symbol or unit, and convert it with pandas.to_numeric."
    else:
        remedy = f"If that marks a missing value, pass na_values=[{text!r}] to pandas.read_csv."
    return example, remedy


def refuse_misspelt(column: pd.Series, named: Collection[object] = ()) -> None:
    """Refuse levels that are gaps or each other's twins. Those `named` are meant as they stand."""
    if column.dtype.kind in "iufbmM":
        return
    values = column.dropna().unique().tolist()
    _refuse_gaps(column, values, named)
    keeps_case = _is_declared(column)
    seen: dict[str, object] = {}
    for value in values:
        if (other := seen.setdefault(_spelling(value, keeps_case), value)) is not value:
            _refuse_twins(column, f"holds both {other!r} and", value)


def refuse_padded(ids: pd.Series) -> None:
    """Stray spaces would split a subject. Case is left alone, as generated ids do differ by it."""
    if holds_text(ids):
        texts = ids.astype(str)
        stripped = texts.str.strip()
        suspect = stripped[(stripped != texts) | stripped.isin(["", "."])]
        refuse_misspelt(ids[stripped.isin(suspect.unique())])


def refuse_incomparable(column: pd.Series, constants: Sequence[object]) -> None:
    """A comparison between text and a number, or between two spellings, is false without a word."""
    words = [constant for constant in constants if isinstance(constant, str)]
    if words and column.dtype.kind in "iufb":
        raise DataError(
            f"{column.name!r} holds numbers, but is compared with the text {words[0]!r}. "
            "Take the quotes out of the formula."
        )
    if not holds_text(column):
        return
    values = column.dropna().unique().tolist()
    if not words:
        refuse_numbers_as_text(column)
    if absent := [c for c in constants if isinstance(c, Number) and c not in values]:
        raise DataError(
            f"{column.name!r} holds text ({listing(map(repr, values))}), but is compared with "
            f"{absent[0]!r}. Compare it with a label, as in {column.name} == {values[0]!r}."
        )
    _refuse_gaps(column, values, words)
    keeps_case = _is_declared(column) and set(words) <= set(column.cat.categories)
    meant = {_spelling(word, keeps_case): word for word in words}
    for value in values:
        if value not in words and (word := meant.get(_spelling(value, keeps_case))) is not None:
            _refuse_twins(column, f"is compared with {word!r}, but holds", value)


def _refuse_gaps(column: pd.Series, values: list[object], named: Collection[object]) -> None:
    if gaps := [v for v in values if isinstance(v, str) and _GAP.fullmatch(v) and v not in named]:
        raise DataError(
            f"{column.name!r} holds {listing(map(repr, gaps))} in {_rows(column, gaps)}. If that "
            f"is a missing value, say so with .replace({gaps!r}, None). If not, give it a name."
        )


def _refuse_twins(column: pd.Series, problem: str, value: object) -> None:
    raise DataError(
        f"{column.name!r} {problem} {value!r} in {_rows(column, [value])}, and they differ only by "
        "case, spaces, a full stop or encoding. Spell them alike, as with "
        ".str.normalize('NFKC').str.strip(' .').str.lower(). If case does matter, "
        "declare the levels with pandas.Categorical(..., ordered=True)."
    )


def _is_declared(column: pd.Series) -> bool:
    return bool(getattr(column.dtype, "ordered", False))


def _spelling(value: object, keeps_case: bool) -> str:
    text = _UNSEEN.sub("", " ".join(unicodedata.normalize("NFKC", str(value)).split()))
    return text if keeps_case else text.casefold().rstrip(".")


def _sample(column: pd.Series) -> list[object]:
    values = column.unique()
    return pd.Series(values[:: len(values) // _SAMPLED + 1]).dropna().tolist()


def _rows(column: pd.Series, values: Sequence[object]) -> str:
    return rows_text(column.index, column.astype(object).isin(values))
