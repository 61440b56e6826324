"""The right side of a formula as arrays, for the fitted rows or for new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data import limits
from bayessurv.data.columns import Grouping, numbers, require_complete
from bayessurv.data.design import Design, design_columns, refuse_redundant
from bayessurv.data.expressions import Expression
from bayessurv.data.groups import Clusters, Membership
from bayessurv.data.sides import RightSide
from bayessurv.data.smooths import Smooth, Varying
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Tensor, map_numbers
from bayessurv.graphs.trees import flatten


@dataclass(frozen=True)
class Covariates:
    """One entry per row. What a model does not use is None, and so costs nothing."""

    x: Tensor
    offset: Tensor | None = None
    stratum: Tensor | None = None
    shape_x: Tensor | None = None
    position: Tensor | None = None  # in the fitted data, for a term that the user added
    groups: tuple[Membership, ...] = ()
    period: Tensor | None = None  # in discrete time, if the row lies within one period
    history: "History | None" = None
    number: Tensor | None = None  # of the repeated event that is waited for, from zero
    parts: dict[str, "Covariates"] = field(default_factory=dict)  # of further predictors
    smooths: dict[str, Tensor] = field(default_factory=dict)  # bases, by parameter
    varying: Tensor = None  # the centred columns whose effects change with time

    @property
    def arrays(self) -> list[np.ndarray]:
        """All that the formulas make of the rows."""
        found: list[np.ndarray] = []
        flatten(replace(self, position=None, history=None), found)
        return found

    def changes(self, subjects: Subjects) -> np.ndarray:
        """The rows that differ in any way from their subject's row before."""
        return np.any([subjects.changes(array) for array in self.arrays], axis=0)

    def take(self, rows: np.ndarray) -> "Covariates":
        own = map_numbers(lambda array: array[rows], replace(self, history=None))
        if self.history is None:
            return own
        origin, previous = self.history.origin[rows], self.history.previous[rows]
        return replace(own, history=replace(self.history, origin=origin, previous=previous))

    def along_paths(self, rows: np.ndarray, subjects: Subjects, stop: np.ndarray) -> "Covariates":
        """The given rows, which are whole subjects, each with a link to the rows before it."""
        before = subjects.previous[rows]
        earlier = np.sort(before[before >= 0])
        # A last entry of no duration ends every chain of links.
        padded = np.append(earlier, rows[0])

        def locate(wanted: np.ndarray) -> np.ndarray:
            return np.where(wanted < 0, len(earlier), np.searchsorted(earlier, wanted))

        jumps = [locate(np.append(subjects.previous[earlier], -1))]
        while 2 ** len(jumps) < subjects.longest - 1:
            jumps.append(jumps[-1][jumps[-1]])
        duration = np.append(stop[earlier] - subjects.origins(stop, earlier), 0.0)
        origin, ends = subjects.origins(stop, rows), np.append(stop[earlier], stop[rows[0]])
        history = History(origin, locate(before), self.take(padded), ends, duration, tuple(jumps))
        return replace(self.take(rows), history=history)


@dataclass(frozen=True)
class History:
    """The earlier rows of each row's subject, for models in which they leave a mark."""

    origin: Tensor
    previous: Tensor  # the row before, as a position in `earlier`
    earlier: Covariates
    stop: Tensor  # of the earlier rows
    duration: Tensor
    jumps: tuple[Tensor, ...]  # the positions 1, 2, 4, ... rows back

    def accumulate(self, total: Tensor) -> Tensor:
        """For each row, the sum of an amount over its subject's earlier rows."""
        # Doubling keeps subjects apart, where one running sum would lose digits between them.
        for jump in self.jumps:
            total = total + total[jump]
        return total[self.previous]


@dataclass(frozen=True)
class Encoder:
    """Turns rows of a DataFrame into `Covariates`, with the coding learnt from the fitted data."""

    design: Design
    offsets: tuple[Expression, ...]
    strata: Grouping | None
    shape: Design | None
    groups: tuple[Clusters, ...]
    parts: dict[str, "Encoder"] = field(default_factory=dict)
    smooths: tuple[Smooth, ...] = ()
    varying: tuple[Varying, ...] = ()

    @staticmethod
    def needs(right: RightSide, shape_terms: tuple[str, ...] = ()) -> list[str]:
        expressions = *right.strata, *right.offsets, *(by for g in right.groups for by in g.by)
        terms = *right.terms, *shape_terms, *(term for g in right.groups for term in g.terms)
        expressions += tuple(term.expression for term in right.smooths)
        terms += tuple(term.term for term in right.varying)
        return [*design_columns(terms), *(column for e in expressions for column in e.columns)]

    @classmethod
    def learn(
        cls,
        right: RightSide,
        shape: tuple[str, ...],
        frame: pd.DataFrame,
        weights: np.ndarray,
        parts: Mapping[str, RightSide] | None = None,
        described: np.ndarray | None = None,
    ) -> "Encoder":
        """`described` marks the rows whose covariates the main predictor needs, if not all.

        The `weights` share out each subject among its rows.
        """
        limits.require_table(
            len(frame), sum(s.size for s in right.smooths), "The s() terms", "Lower k."
        )
        groups = [Clusters.learn(term, frame) for term in right.groups]
        main, own = (
            (frame, weights) if described is None else (frame[described], weights[described])
        )
        return cls(
            Design.learn(right.terms, main, right.implied),
            right.offsets,
            Grouping.learn(right.strata, main).checked(main) if right.strata else None,
            Design.learn(shape, main) if shape else None,
            tuple(sorted(groups, key=len)),
            {name: cls.learn(side, (), frame, weights) for name, side in (parts or {}).items()},
            tuple(Smooth.learn(term, main, own) for term in right.smooths),
            tuple(Varying.learn(term, main, own) for term in right.varying),
        )

    @property
    def columns(self) -> list[str]:
        """The columns that every row needs. A row may do without its cluster."""
        others: tuple[Any, ...] = *(group.slopes for group in self.groups), *self.parts.values()
        others += *self.smooths, *self.varying
        users = (self.design, *self.offsets, self.strata, self.shape, *others)
        return list(dict.fromkeys(column for user in users if user for column in user.columns))

    @property
    def all_columns(self) -> list[str]:
        return [*self.columns, *(name for g in self.groups for name in g.grouping.columns)]

    def encode(
        self,
        frame: pd.DataFrame,
        clustered: Sequence[Clusters] | None = None,
        described: np.ndarray | None = None,
    ) -> Covariates:
        """`clustered` are the group terms whose clusters are looked up: by default, all."""
        clustered = self.groups if clustered is None else clustered
        groupings = [name for group in clustered for name in group.grouping.columns]
        main = frame
        if described is not None:  # the other rows borrow values, which nothing then depends on
            main = frame.iloc[np.where(described, np.arange(len(frame)), described.argmax())]
        require_complete(main, [*self.columns, *groupings])
        require_complete(frame, groupings)
        offsets = [numbers(offset.evaluate(main)) for offset in self.offsets]
        known = {group.key for group in clustered}
        return Covariates(
            x=self.design.matrix(main),
            offset=np.sum(offsets, axis=0) if offsets else None,
            stratum=self.strata.codes(main) if self.strata else None,
            shape_x=self.shape.matrix(main) if self.shape else None,
            groups=tuple(group.encode(frame, group.key in known) for group in self.groups),
            parts={name: part.encode(frame) for name, part in self.parts.items()},
            smooths={smooth.name: smooth.matrix(main) for smooth in self.smooths},
            varying=np.hstack([term.matrix(main) for term in self.varying])
            if self.varying
            else None,
        )

    def at_zero(self, rows: int) -> Covariates:
        """Rows with every covariate at zero: if there are strata, one in each."""
        return Covariates(
            x=np.zeros((rows, len(self.design.labels))),
            stratum=np.arange(rows) if self.strata else None,
            shape_x=np.zeros((rows, len(self.shape.labels))) if self.shape else None,
            groups=tuple(group.at_zero(np.zeros(rows)) for group in self.groups),
            parts={name: part.at_zero(rows) for name, part in self.parts.items()},
            smooths={smooth.name: smooth.at(np.zeros(rows)) for smooth in self.smooths},
            varying=-np.tile(np.hstack([t.means for t in self.varying]), (rows, 1))
            if self.varying
            else None,
        )

    def check(self, rows: Covariates) -> None:
        """Refuse terms that these rows cannot tell apart."""
        # A curve's basis adds up to its covariate, which may repeat another term.
        trends = [basis.sum(axis=1) for basis in rows.smooths.values()]
        columns = np.column_stack(
            [rows.x, *trends, *[np.asarray(rows.varying)] * bool(self.varying)]
        )
        curved = *(s.label for s in self.smooths), *(x for t in self.varying for x in t.labels)
        refuse_redundant(columns, self.design.labels + curved, rows.stratum)
        if self.shape:
            refuse_redundant(np.asarray(rows.shape_x), self.shape.labels, rows.stratum)
        for group, membership in zip(self.groups, rows.groups, strict=True):
            group.check(membership, rows.stratum)
        for name, part in self.parts.items():
            part.check(rows.parts[name])
