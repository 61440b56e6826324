"""Draws, with the model that they are of and, if it is at hand, its data."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.sample import Sample
from bayessurv.errors import DataError
from bayessurv.graphs import Values
from bayessurv.hazards.frailty import Frailty
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.inference.sampling import FAULT
from bayessurv.likelihoods.blocks import count_draws
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.likelihoods.partial import PartialLikelihood
from bayessurv.posterior.finishing import CAUTIONS, LOG_PRIOR, UNCALIBRATED
from bayessurv.posterior.specification import Specification, stack_draws

BOOTSTRAP = "bayesian_bootstrap"  # an attribute of draws that come from no likelihood or prior
_NO_DATA = "needs the fitted data. Pass data= to bsv.load, or save with include_data=True."


@dataclass(frozen=True)
class Posterior:
    spec: Specification
    values: Values  # with the chains end to end
    chains: int
    attached: CensoredLikelihood | None
    is_prior: bool
    divergences: int
    cautions: tuple[str, ...] = ()
    uncalibrated: Values | None = None
    log_prior: np.ndarray | None = None
    fault: str | None = None
    is_bootstrap: bool = False
    _effects: Values = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_idata(
        cls,
        spec: Specification,
        idata: xr.DataTree,
        likelihood: CensoredLikelihood | None,
        diagnostics: Diagnostics | None = None,
    ) -> "Posterior":
        is_prior = "posterior" not in idata.children
        draws = idata["prior" if is_prior else "posterior"].to_dataset()
        stats = idata.children.get("sample_stats")
        divergences = int(stats["diverging"].sum()) if stats and "diverging" in stats else 0
        sampled = idata.children.get(UNCALIBRATED)
        posterior = cls(
            spec,
            spec.from_dataset(draws),
            draws.sizes["chain"],
            likelihood,
            is_prior,
            divergences,
            tuple(draws.attrs.get(CAUTIONS, "").splitlines()),
            None if sampled is None else spec.from_dataset(sampled.to_dataset()),
            _log_prior(idata, draws),
            draws.attrs.get(FAULT),
            BOOTSTRAP in draws.attrs,
        )
        if diagnostics is not None:
            in_order = replace(diagnostics, table=diagnostics.table.loc[spec.labels])
            vars(posterior)["diagnostics"] = in_order  # the sampler has just computed them
        return posterior

    @property
    def as_sampled(self) -> "Posterior":
        """With the draws of the likelihood's own posterior, which any reweighting starts from."""
        if self.uncalibrated is None:
            return self
        return replace(self, values=self.uncalibrated, uncalibrated=None)

    @cached_property
    def reported(self) -> np.ndarray:
        """The draws of the summary's rows."""
        return np.concatenate([self.values[parameter.name] for parameter in self.spec.reported])

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of(
            self.as_sampled.reported.reshape(-1, *self.sizes), self.spec.labels, self.divergences
        )

    @cached_property
    def warning(self) -> str | None:
        if self.is_prior or self.is_bootstrap:
            return None
        return self.diagnostics.warning or self.fault

    @property
    def source(self) -> str:
        return "prior" if self.is_prior else "bootstrap" if self.is_bootstrap else "posterior"

    def refuse_bootstrap(self, purpose: str) -> None:
        if self.is_bootstrap:
            raise ValueError(
                f"{purpose} needs a model with priors and a likelihood, and these draws are from "
                "the Bayesian bootstrap. Fit bsv.Cox or bsv.AFT for it."
            )

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put any warning where it shows whenever the table does."""
        if self.warning:
            table.attrs["warning"] = self.warning
            table.columns.name = "NOT CONVERGED: see fit.warning"
        return table

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of chains and of draws in each."""
        return self.chains, count_draws(self.values) // self.chains

    @property
    def parameters(self) -> Values:
        """The draws without any cluster effects, or any term that the user added."""
        return {parameter.name: self.values[parameter.name] for parameter in self.spec.parameters}

    def likelihood(self, purpose: str) -> CensoredLikelihood:
        if self.attached is None:
            raise DataError(f"{purpose} {_NO_DATA}")
        return self.attached

    def sample(self, purpose: str) -> Sample:
        return self.likelihood(purpose).sample

    def effects(self, frailty: Frailty) -> np.ndarray:
        """The clusters' effects. If they were integrated out, they are drawn when first needed."""
        if frailty.key in self.values:
            return self.values[frailty.key]
        if frailty.key not in self._effects:
            integrated = IntegratedLikelihood.of(self.likelihood("A cluster's own effect"))
            if integrated is None:
                raise DataError(
                    f"The draws do not hold {frailty.key!r}. Keep it when you sample or save."
                )
            self._effects[frailty.key] = integrated.draw_effects(self.values, self.seed(frailty))
        return self._effects[frailty.key]

    @cached_property
    def baselines(self) -> Values:
        """Draws of any baseline that the model leaves out, given each draw of the rest."""
        if not self.spec.hazard.ties:
            return {}
        likelihood = self.likelihood("Under a partial likelihood, a prediction")
        assert isinstance(likelihood, PartialLikelihood)
        seed = zlib.crc32(np.ascontiguousarray(self.reported).data)
        return likelihood.draw_baselines(self.with_effects(), seed)

    def with_effects(self) -> Values:
        """All that the subjects' own likelihoods depend on."""
        return self.values | {frailty.key: self.effects(frailty) for frailty in self.spec.frailties}

    def seed(self, frailty: Frailty) -> int:
        return _seed(self.values, frailty)


def _log_prior(idata: xr.DataTree, draws: xr.Dataset) -> np.ndarray | None:
    if LOG_PRIOR not in idata.children or "posterior" not in idata.children:
        return None
    terms = [stack_draws(term) for term in idata[LOG_PRIOR].to_dataset().values()]
    is_whole = terms and terms[0].shape[1] == draws.sizes["chain"] * draws.sizes["draw"]
    return np.concatenate(terms).sum(axis=0) if is_whole else None


def prior_effects(spec: Specification, values: Values) -> Values:
    """The clusters' effects that go with draws from the prior."""
    return {
        f.key: f.draw(values, len(f.clusters), np.random.default_rng([1, _seed(values, f)]))
        for f in spec.frailties
    }


def _seed(values: Values, frailty: Frailty) -> int:
    """A seed from the draws, which makes what is drawn from them as repeatable as they are."""
    return zlib.crc32(np.ascontiguousarray(values[frailty.spread]).data)
