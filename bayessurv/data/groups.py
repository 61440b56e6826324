"""The clusters of a `(1 + x | g)` term."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data import limits
from bayessurv.data.columns import Grouping
from bayessurv.data.design import Design, refuse_redundant
from bayessurv.data.sides import GroupTerm
from bayessurv.errors import DataError
from bayessurv.graphs import Tensor

_UNSEEN = 'For a cluster that was not fitted, pass frailty="marginal" or frailty="new".'


@dataclass(frozen=True)
class Membership:
    """Each row's cluster, and what multiplies each of its effects (None for the intercept)."""

    key: str  # the name of the effects, which come cluster by cluster
    cluster: Tensor
    columns: tuple[Tensor | None, ...]

    def of_cause(self, cause: int, causes: int) -> "Membership":
        """Where each cluster has an intercept for every cause, the lookup of one cause's."""
        return replace(self, cluster=self.cluster * causes + cause)

    def effect(self, effects: Tensor) -> Tensor:
        terms = []
        for position, column in enumerate(self.columns):
            own = effects[self.cluster * len(self.columns) + position]
            terms.append(own if column is None else own * column[:, None])
        return sum(terms[1:], terms[0])


@dataclass(frozen=True)
class Clusters:
    grouping: Grouping
    intercept: bool
    slopes: Design | None

    @classmethod
    def learn(cls, term: GroupTerm, frame: pd.DataFrame) -> "Clusters":
        slopes = Design.learn(term.terms, frame) if term.terms else None
        count, subject = len(slopes.labels) if slopes else 0, "A group term would have"
        limits.require_within(count, limits.GROUP_EFFECTS, subject, "slopes", limits.ID_AS_FACTOR)
        return cls(Grouping.learn(term.by, frame).checked(frame), term.intercept, slopes)

    def __len__(self) -> int:
        return len(self.grouping.levels)

    @property
    def effects(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + (self.slopes.labels if self.slopes else ())

    @property
    def key(self) -> str:
        own = "" if self.intercept else f"[{', '.join(self.effects)}]"
        return f"frailty({self.grouping.name}){own}".replace("/", "_")  # netCDF bars the slash

    @property
    def labels(self) -> pd.Index:
        levels = self.grouping.levels
        if levels.nlevels == 1:
            return pd.Index(np.asarray(levels.get_level_values(0)), name=self.grouping.name)
        return pd.Index([":".join(map(str, level)) for level in levels], name=self.grouping.name)

    def encode(self, frame: pd.DataFrame, look_up: bool) -> Membership:
        """Without `look_up`, all rows are put in one cluster."""
        cluster = self.grouping.codes(frame, _UNSEEN) if look_up else np.zeros(len(frame), np.int64)
        slopes = tuple(self.slopes.matrix(frame).T.copy()) if self.slopes else ()
        return Membership(self.key, cluster, (None,) * self.intercept + slopes)

    def at_zero(self, zeros: np.ndarray) -> Membership:
        slopes = (zeros,) * (len(self.effects) - self.intercept)
        return Membership(self.key, zeros.astype(np.int64), (None,) * self.intercept + slopes)

    def check(self, rows: Membership, strata: np.ndarray | None) -> None:
        name = self.grouping.name
        if np.ptp(rows.cluster) == 0:
            raise DataError(
                f"{name!r} has a single cluster, so nothing can vary between clusters. "
                "Check the column, or take its term out of the formula."
            )
        if self.slopes:
            columns = [column for column in rows.columns if column is not None]
            refuse_redundant(np.column_stack(columns), self.slopes.labels, None)
        if self.intercept and strata is not None and is_nested(strata, rows.cluster):
            raise DataError(
                f"Each stratum lies within one cluster of {name!r}, so the strata absorb the "
                "frailty. Use one or the other."
            )


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether rows with the same inner code always have the same outer code."""
    parent = np.zeros(inner.max() + 1, outer.dtype)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())
