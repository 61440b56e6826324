"""A right side that names groups."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.columns import Grouping
from bayessurv.data.expressions import Expression, parse
from bayessurv.data.sides import RightSide
from bayessurv.errors import DataError, FormulaError


@dataclass(frozen=True)
class Groups:
    """Each row's group, and a row of `levels` and a label for each group."""

    codes: np.ndarray
    levels: pd.DataFrame
    labels: list[str]

    @classmethod
    def learn(cls, expressions: Sequence[Expression], frame: pd.DataFrame) -> "Groups":
        if not expressions:
            return cls(np.zeros(len(frame), np.int64), pd.DataFrame(index=range(1)), ["All"])
        distinct = tuple({str(e): e for e in expressions}.values())
        grouping = Grouping.learn(distinct, frame).checked(frame)
        return cls(grouping.codes(frame), grouping.levels.to_frame(index=False), grouping.labels)

    def __len__(self) -> int:
        return len(self.levels)

    def crossed(self, causes: pd.Index) -> "Groups":
        """Each group once for each cause. The codes are those of its first."""
        levels = self.levels.merge(causes.to_frame(index=False), "cross", suffixes=("_group", ""))
        starts = [f"{label}, " for label in self.labels] if len(self.levels.columns) else [""]
        labels = [f"{start}cause {cause}" for start in starts for cause in causes]
        return Groups(self.codes * len(causes), levels, labels)

    def table(self, parts: Sequence[Mapping[str, np.ndarray]]) -> pd.DataFrame:
        """Each group's columns, one group after another, behind the columns that name it."""
        for name in self.levels.columns.intersection(list(parts[0])):
            raise DataError(f"The table has a column {name!r} of its own. Rename the data's.")
        lengths = [len(next(iter(part.values()))) for part in parts]
        keys = self.levels.iloc[np.repeat(np.arange(len(self)), lengths)].reset_index(drop=True)
        return keys.assign(**{name: np.concatenate([p[name] for p in parts]) for name in parts[0]})


def members(codes: np.ndarray) -> list[np.ndarray]:
    """The rows that have each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def group_terms(right: RightSide) -> list[Expression]:
    """`a + b`, `a:b`, `a * b` and `C(a) + b` all mean each combination of a and b."""
    if right.offsets or right.groups or right.smooths or right.varying:
        raise FormulaError(
            "The right side names groups here, as in ~ sex + arm. "
            "Take out s(), tve(), offset() and (1 | g)."
        )
    expressions = []
    for factor in (factor for term in right.terms for factor in term[1:-1].split("}:{")):
        node = parse(factor)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "C" and len(node.args) == 1:
            node = node if node.keywords else node.args[0]
        expressions.append(Expression.from_node(node))
    return expressions
