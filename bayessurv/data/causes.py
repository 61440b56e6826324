"""The column that says how each row's follow-up ended, when it can end in several ways."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse, refuse_missing
from bayessurv.data.text import refuse_misspelt
from bayessurv.errors import DataError, listing

type Label = int | float | str

MOST_CAUSES = 30


@dataclass(frozen=True)
class Causes:
    """The causes' labels, and the value that marks a censored row (None if there is none)."""

    labels: tuple[Label, ...]
    censored: Label | None

    @classmethod
    def learn(cls, column: pd.Series, censored: object) -> "Causes":
        name = repr(column.name)
        refuse_missing({str(column.name): column.isna()}, "Give censored rows a value too.")
        found = [_label(value, f"{name} holds") for value in column.drop_duplicates().tolist()]
        found.sort(key=lambda label: (isinstance(label, str), label))
        marker = None if censored is None else _label(censored, "censored= is")
        if (count := len(found) - (marker is not None)) > MOST_CAUSES:
            raise DataError(
                f"{name} would give {count:,} causes, and the most is {MOST_CAUSES}. Check that it "
                "is the cause, as in Surv(time, cause) or Surv(start, stop, cause), or merge some."
            )
        if marker is not None and marker not in found:
            raise DataError(
                f"censored={marker!r} never occurs in {name}, whose values are "
                f"{listing(map(repr, found), MOST_CAUSES)}. Pass the one that marks a censored "
                "row as censored=, or censored=None for data with no censoring."
            )
        _refuse_same_text(found, name)
        refuse_misspelt(column, [marker])
        if isinstance(column.dtype, pd.CategoricalDtype):
            found = _in_category_order(column, found)
        labels = tuple(label for label in found if label != marker)
        if len(labels) < 2:
            has = f"only one cause, {labels[0]!r}" if labels else "only censored rows"
            raise DataError(
                f"Competing risks need at least two causes, but {name} has {has}. Check its "
                "coding, or use Cox or kaplan_meier for a single kind of event."
            )
        return cls(labels, marker)

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's position in `labels`, or -1 if it is censored."""
        known = {label: code for code, label in enumerate(self.labels)}
        remedy = f"The causes are {listing(map(repr, self.labels), MOST_CAUSES)}"
        if self.censored is not None:
            known[self.censored] = -1
            remedy += f", and {self.censored!r} is censored"
        position, distinct = pd.factorize(column, use_na_sentinel=False)
        values = distinct.tolist()
        unseen = listing(repr(value) for value in values if value not in known)
        refuse(
            np.array([value not in known for value in values], bool)[position],
            column.index,
            f"{column.name!r} has a cause that the model has not seen ({unseen})",
            f"{remedy}.",
        )
        return np.array([known[value] for value in values], np.int64)[position]


def _label(value: object, subject: str) -> Label:
    """A value that prints and saves the same whatever the column's type: 1.0 is 1."""
    plain = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(plain, float) and np.isfinite(plain):
        return int(plain) if plain.is_integer() else plain
    if isinstance(plain, int | str):
        return plain
    raise DataError(
        f"{subject} {value!r}, but each cause, and censoring, must be marked by one finite "
        "number or one text. Recode the column in that way."
    )


def _refuse_same_text(labels: list[Label], name: str) -> None:
    seen: dict[str, Label] = {}
    for label in labels:
        if (other := seen.setdefault(str(label), label)) != label:
            raise DataError(
                f"{name} holds both {other!r} and {label!r}, which results could not tell apart. "
                "Convert the column to one type, as with .astype(str)."
            )


def _in_category_order(column: pd.Series, found: list[Label]) -> list[Label]:
    levels = [_label(level, f"{column.name!r} has the level") for level in column.cat.categories]
    if unused := [repr(level) for level in levels if level not in found]:
        raise DataError(
            f"{column.name!r} has a cause with no events: {listing(unused)}. Drop the level with "
            ".cat.remove_unused_categories(), or check that its rows were not filtered out."
        )
    return levels
