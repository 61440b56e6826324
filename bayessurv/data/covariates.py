"""The right side of a formula as arrays, for the fitted rows or for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.columns import Grouping, numbers, require_complete
from bayessurv.data.design import Design, design_columns
from bayessurv.data.expressions import Expression
from bayessurv.data.formula import RightSide
from bayessurv.data.groups import Clusters, Membership
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Tensor, map_numbers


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
        history = History(
            subjects.origins(stop, rows), locate(before), self.take(padded), duration, tuple(jumps)
        )
        return replace(self.take(rows), history=history)


@dataclass(frozen=True)
class History:
    """The earlier rows of each row's subject, for models in which they leave a mark."""

    origin: Tensor
    previous: Tensor  # the row before, as a position in `earlier`
    earlier: Covariates
    duration: Tensor
    jumps: tuple[Tensor, ...]  # the positions 1, 2, 4, ... rows back

    def accumulate(self, rate: Tensor) -> Tensor:
        """The integral up to each row's origin of a rate given on the earlier rows."""
        # Doubling keeps subjects apart, where one running sum would lose digits between them.
        total = rate * self.duration[:, None]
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

    @staticmethod
    def needs(right: RightSide, shape_terms: tuple[str, ...]) -> list[str]:
        expressions = *right.strata, *right.offsets, *(by for g in right.groups for by in g.by)
        terms = *right.terms, *shape_terms, *(term for g in right.groups for term in g.terms)
        return [*design_columns(terms), *(column for e in expressions for column in e.columns)]

    @classmethod
    def learn(cls, right: RightSide, shape: tuple[str, ...], frame: pd.DataFrame) -> "Encoder":
        groups = [Clusters.learn(term, frame) for term in right.groups]
        return cls(
            Design.learn(right.terms, frame),
            right.offsets,
            Grouping.learn(right.strata, frame) if right.strata else None,
            Design.learn(shape, frame) if shape else None,
            tuple(sorted(groups, key=len)),
        )

    @property
    def columns(self) -> list[str]:
        """The columns that every row needs. A row may do without its cluster."""
        slopes = (group.slopes for group in self.groups)
        parts = (self.design, *self.offsets, self.strata, self.shape, *slopes)
        return list(dict.fromkeys(column for part in parts if part for column in part.columns))

    def encode(
        self, frame: pd.DataFrame, clustered: Sequence[Clusters] | None = None
    ) -> Covariates:
        """`clustered` are the group terms whose clusters are looked up: by default, all."""
        clustered = self.groups if clustered is None else clustered
        columns = [*self.columns, *(name for group in clustered for name in group.grouping.columns)]
        require_complete(frame, columns)
        offsets = [numbers(offset.evaluate(frame)) for offset in self.offsets]
        known = {group.key for group in clustered}
        return Covariates(
            x=self.design.matrix(frame),
            offset=np.sum(offsets, axis=0) if offsets else None,
            stratum=self.strata.codes(frame) if self.strata else None,
            shape_x=self.shape.matrix(frame) if self.shape else None,
            groups=tuple(group.encode(frame, group.key in known) for group in self.groups),
        )
