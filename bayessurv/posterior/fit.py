"""A model's draws, and the way into everything that can be asked of them."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.sample import Sample
from bayessurv.errors import check_choice
from bayessurv.graphs import Values
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.posterior.prediction import Prediction, predict
from bayessurv.posterior.specification import Specification, stack_draws
from bayessurv.posterior.summaries import summarize


class Fit:
    """Draws from a model's posterior, or from its prior.

    Attributes:
        idata: The ArviZ `DataTree`. The attributes of its `posterior` record how it was sampled.
    """

    def __init__(
        self,
        spec: Specification,
        idata: xr.DataTree,
        sample: Sample,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        self.idata, self._spec, self._sample, self._known_diagnostics = (
            idata,
            spec,
            sample,
            diagnostics,
        )
        self._is_prior = "posterior" not in idata.children
        self._draws = idata["prior" if self._is_prior else "posterior"].to_dataset()
        self._values: Values = spec.from_dataset(self._draws)
        if "extra" in self._draws:
            self._values["extra"] = stack_draws(self._draws["extra"])

    def __repr__(self) -> str:
        chains, draws = self._draws.sizes["chain"], self._draws.sizes["draw"]
        source = "prior" if self._is_prior else "posterior"
        lines = [
            f"{self._spec.title}: {self._spec.formula}",
            f"{self._spec.counts}; {chains} x {draws:,} draws from the {source}",
            self.summary().to_string(float_format="{:.4g}".format),
        ]
        return "\n".join([*lines, self.warning] if self.warning else lines)

    @property
    def warning(self) -> str | None:
        """What is wrong with the draws and what to do about it, or None if they pass the checks."""
        return None if self._is_prior else self._diagnostics.warning

    def summary(self, ci_prob: float = 0.95, *, threshold: float | None = None) -> pd.DataFrame:
        """Each parameter in the user's units, with an equal-tailed interval and diagnostics.

        `threshold` adds `p_above`, the probability that the parameter exceeds it.
        """
        table = pd.DataFrame(summarize(self._stacked, ci_prob), index=self._spec.labels)
        table = table.join(self._diagnostics.table)
        if threshold is not None:
            table["p_above"] = (self._stacked > threshold).mean(axis=1)
        return self._marked(table)

    def effects(self, ci_prob: float = 0.95, *, kind: str | None = None) -> pd.DataFrame:
        """The slopes as ratios, computed draw by draw. The column `effect` says of what.

        Weibull and exponential models give both time ratios and hazard ratios, the second with
        their kind in the label. Ask for one alone with `kind="hazard ratio"` or `"time ratio"`.
        """
        if "beta" not in self._values:
            raise ValueError("The model has no covariates, so it has no effects. See summary().")
        effects = self._spec.hazard.effects(self._values)
        if kind is not None:
            check_choice("kind", kind, effects)
            effects = {kind: effects[kind]}
        tables: list[pd.DataFrame] = []
        for name, draws in effects.items():
            labels = [f"{term} ({name})" if tables else term for term in self._spec.coords["term"]]
            columns = {"effect": name, "median": np.median(draws, axis=1)}
            tables.append(pd.DataFrame(columns | summarize(draws, ci_prob), index=labels))
        return self._marked(pd.concat(tables))

    def predict(
        self,
        newdata: pd.DataFrame | None = None,
        *,
        given: float | str | None = None,
        clock: str = "origin",
    ) -> Prediction:
        """Predictions for each row of `newdata`, or of the fitted data, in order.

        Args:
            given: A time, or a column of times, until which the subject is known to be event-free.
            clock: With "ahead", every time going in or out counts from the row's `given`.
        """
        chains = self._draws.sizes["chain"]
        return predict(self._spec, self._values, chains, self._sample, newdata, given, clock)

    @cached_property
    def _stacked(self) -> np.ndarray:
        return np.concatenate([self._values[parameter.name] for parameter in self._spec.reported])

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        if self._known_diagnostics is not None:
            return self._known_diagnostics
        stats = self.idata.children.get("sample_stats")
        divergences = int(stats["diverging"].sum()) if stats and "diverging" in stats else 0
        by_chain = self._stacked.reshape(len(self._stacked), self._draws.sizes["chain"], -1)
        return Diagnostics.of(by_chain, self._spec.labels, divergences)

    def _marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put any warning where it shows whenever the table does."""
        if self.warning:
            table.attrs["warning"] = self.warning
            table.columns.name = "NOT CONVERGED: see fit.warning"
        return table
