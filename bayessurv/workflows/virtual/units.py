"""The units on test, by the level of the environment that they ran at."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.sample import Sample
from bayessurv.errors import DataError, listing


@dataclass(frozen=True)
class Units:
    """`x` has a row for each level. The rest have an entry for each row of units."""

    x: np.ndarray
    level: np.ndarray
    entry: np.ndarray
    exit: np.ndarray
    failed: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "Units":
        counted = np.flatnonzero(sample.weights)
        outcome, rows = sample.outcome.take(counted), sample.covariates.x[counted]
        level = _group(rows)
        x = rows[np.unique(level, return_index=True)[1]]
        units = cls(
            x, level, outcome.entry, outcome.exit, outcome.is_event, sample.weights[counted]
        )
        alone = units.sizes[units.sizes <= 1].sum()
        if alone > units.count.sum() / 2:
            raise DataError(
                f"{alone:,.10g} of the {units.count.sum():,.10g} units are alone at their level of "
                f"{listing(map(repr, sample.encoder.design.columns))}, and one unit per level "
                "gives no survival curve. Use bsv.Cox, which needs no repeated levels."
            )
        return units

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.level, self.count)

    @property
    def events(self) -> np.ndarray:
        return np.bincount(self.level, self.count * self.failed)

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / self.count.sum()

    def merged(self, step: float) -> "Units":
        """Like rows whose log times share a cell of this width become one, at their mean."""
        with np.errstate(divide="ignore"):
            logs = np.log([self.entry, self.exit])
        cells = np.floor((logs - logs[1].max()) / step + 0.5)
        row = _group(np.column_stack([self.level, self.failed, *cells]))
        first, count = np.unique(row, return_index=True)[1], np.bincount(row, self.count)
        entry, exit = (np.exp(np.bincount(row, self.count * log) / count) for log in logs)
        level, failed = self.level[first], self.failed[first]
        return replace(self, level=level, entry=entry, exit=exit, failed=failed, count=count)


def _group(rows: np.ndarray) -> np.ndarray:
    """The rank of each row among the distinct ones."""
    table = pd.DataFrame(rows)
    return table.groupby(list(table)).ngroup().to_numpy()
