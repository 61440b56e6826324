"""A model's draws, and the way into everything that can be asked of them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData

from bayessurv.data.frames import Frame
from bayessurv.errors import check_choice
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.posterior import carrying, comparison, heterogeneity, requests, saving, shapes, views
from bayessurv.posterior.audience import Given, Options
from bayessurv.posterior.checks import Checks
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.figures import FitPlots
from bayessurv.posterior.pointwise import robust_sd
from bayessurv.posterior.prediction import Prediction, Seed
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.state import Posterior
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
        likelihood: CensoredLikelihood | None,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        self.idata, self._spec = idata, spec
        self._posterior = Posterior.from_idata(spec, idata, likelihood, diagnostics)

    def __repr__(self) -> str:
        chains, draws = self._posterior.sizes
        source = self._posterior.source
        tables = [self.summary(), *([self.frailty_summary()] if self._spec.frailties else [])]
        lines = [
            f"{self._spec.title}: {self._spec.formula}",
            f"{self._spec.counts}; {chains} x {draws:,} draws from the {source}",
            *(table.to_string(float_format=_rounded) for table in tables if len(table)),
        ]
        return "\n".join([*lines, *self.cautions, *filter(None, [self.warning])])

    @property
    def warning(self) -> str | None:
        """What is wrong with the draws and what to do about it, or None if they pass the checks."""
        return self._posterior.warning

    @property
    def cautions(self) -> tuple[str, ...]:
        """What the data leave open, such as a cure fraction under too short a follow-up."""
        return self._posterior.cautions

    def summary(
        self, ci_prob: float = 0.95, *, cluster: str | None = None, threshold: float | None = None
    ) -> pd.DataFrame:
        """Each parameter in the user's units, with an equal-tailed interval and diagnostics.

        Args:
            cluster: A column. Adds `robust_sd`, as Stata's `vce(cluster ...)` does, with no refit.
            threshold: Adds `p_above`, the probability that the parameter exceeds it.
        """
        draws = self._posterior.reported
        table = pd.DataFrame(summarize(draws, ci_prob), index=self._spec.labels)
        table = table.join(self._posterior.diagnostics.table)
        if cluster is not None:
            table["robust_sd"] = robust_sd(self._posterior.as_sampled, cluster)
        if threshold is not None:
            table["p_above"] = (draws > threshold).mean(axis=1)
        return self._posterior.marked(table)

    def effects(self, ci_prob: float = 0.95, *, kind: str | None = None) -> pd.DataFrame:
        """The slopes as ratios, computed draw by draw. The column `effect` says of what.

        Weibull and exponential models give both time ratios and hazard ratios, the second with
        their kind in the label. Ask for one alone with `kind="hazard ratio"` or `"time ratio"`.
        """
        effects = list(self._spec.hazard.slope_effects(self._posterior.values))
        if not effects:
            raise ValueError("The model has no constant slopes. See summary(), smooth() or tve().")
        if kind is not None:
            check_choice("kind", kind, dict.fromkeys(effect[1] for effect in effects))
        terms = {parameter.name: parameter.labels for parameter in self._spec.parameters}
        tables, shown = [], set()
        for name, own, draws in (effect for effect in effects if kind in (None, effect[1])):
            labels = [f"{term} ({own})" if name in shown else term for term in terms[name]]
            columns = {"effect": own, "median": np.median(draws, axis=1)}
            tables.append(pd.DataFrame(columns | summarize(draws, ci_prob), index=labels))
            shown.add(name)
        return self._posterior.marked(pd.concat(tables))

    def smooth(self, term: str | None = None, at: shapes.Points = None) -> Estimate:
        """The curve g of an `s(x)` term on the predictor's scale, less its mean over the data.

        Args:
            term: Such as "age", "s(age)" or "cure ~ s(age)", if there are several.
            at: The covariate's values. By default they span the data.
        """
        return shapes.smooth(self._posterior, term, at)

    def tve(self, term: str | None = None, times: shapes.Points = None) -> Estimate:
        """The effect of a `tve(x)` term over time, as the ratio that `effects()` would show."""
        return shapes.effect_over_time(self._posterior, term, times)

    def frailties(self, group: str | None = None, effect: str | None = None) -> Estimate:
        """Each cluster's effect on the linear predictor, for all group terms or for one."""
        return heterogeneity.cluster_effects(self._posterior, group, effect)

    def frailty_summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """Stata's rho, and the median ratio between two clusters, for each random intercept."""
        return heterogeneity.spread_summary(self._posterior, ci_prob)

    def frailty_evidence(self, random_seed: Seed = 0) -> pd.Series:
        """The Bayes factor for the frailty against none, and Stata's likelihood-ratio test."""
        return heterogeneity.evidence_for_frailty(
            self._posterior, np.random.default_rng(random_seed)
        )

    def predict(
        self,
        newdata: Frame | None = None,
        *,
        given: Given = None,
        clock: str = "origin",
        frailty: str | None = None,
        id: str | None = None,
        constant_hazard: bool = False,
        event: int | None = None,
        selected: bool = False,
    ) -> Prediction:
        """Predictions for each row of `newdata`, or of the fitted data, in order.

        Args:
            given: A time, or a column of times, until which the subject is known to be event-free.
            clock: With "ahead", every time going in or out counts from the row's `given`.
            frailty: "marginal" (averaged over clusters), "cluster" (the row's own), "new" (one
                unseen cluster) or "typical" (an effect of zero). Left out, it is "cluster" if the
                rows have the group column and "marginal" if not.
            id: The column that ties (start, stop] rows into one subject's covariate path.
            constant_hazard: In discrete time, allow any time, by taking the hazard as constant
                within each period and after the last.
            event: With repeated events, the number of the one that is waited for, if not the first.
            selected: Under selection, or in a case-control sample, predict for the sample.
        """
        options = Options(given, clock, frailty, id, constant_hazard, event, selected)
        return requests.predict(self._posterior, newdata, options)

    def standardize(
        self,
        at: Mapping[str, Any] | None = None,
        *,
        over: Frame | None = None,
        **options: Any,
    ) -> Prediction:
        """The average over a population within each draw, once for each scenario in `at`.

        Args:
            at: Values to give to everyone, by column. Every combination is a scenario.
            over: The population, if not the fitted data.
            options: As for `predict`.
        """
        return requests.standardize(self._posterior, at, over, Options(**options))

    def baseline(self, *, frailty: str = "typical", **options: Any) -> Prediction:
        """Predictions with every covariate at zero, by stratum. Options are as for `predict`."""
        return requests.baseline(self._posterior, Options(frailty=frailty, **options))

    @property
    def check(self) -> Checks:
        """Checks of the model against its data, and of the sampler."""
        return Checks(self._posterior)

    @property
    def plot(self) -> FitPlots:
        """Plots of the parameters."""
        return FitPlots(self)

    def loo(self, cluster: str | None = None) -> ELPDData:
        """Leave-one-out cross-validation by subject, or by the clusters of a column."""
        return comparison.loo(self._posterior, cluster)

    def save(self, path: str | PathLike[str], *, include_data: bool = False) -> None:
        """Write one netCDF file, which `bayessurv.load` and ArviZ both open.

        The subjects' rows and the clusters' effects are stored only with `include_data`.
        """
        saving.save(self._posterior, self.idata, path, include_data)

    def _carried(self, terms: Sequence[str] | None) -> tuple[Any, ...]:
        return carrying.carried(self._posterior, terms)

    def _repr_html_(self) -> str:
        return views.fit_html(self)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"
