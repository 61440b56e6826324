"""What every builder can do."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np
import pymc as pm
import xarray as xr

from bayessurv.builders.pymc_model import Extra, build_pymc
from bayessurv.builders.resolving import as_mapping, resolve
from bayessurv.data.sample import Sample
from bayessurv.errors import FormulaError, IdentificationWarning, warn
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.inference.chains import Settings
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.inference.maximum import Maximum, maximize
from bayessurv.inference.sampling import sample_posterior
from bayessurv.inference.sandwich import Sandwich
from bayessurv.likelihoods.entry_design import with_cluster_entry
from bayessurv.likelihoods.partial import likelihood_of
from bayessurv.posterior.finishing import LOG_PRIOR, by_draw, finish
from bayessurv.posterior.fit import Fit
from bayessurv.posterior.prediction import Seed
from bayessurv.posterior.specification import SIGNATURE, Specification
from bayessurv.posterior.state import Posterior, prior_effects
from bayessurv.posterior.views import model_html
from bayessurv.priors import Prior
from bayessurv.priors.parameters import draw_prior


class Model:
    """A formula, checked data and priors. Nothing is compiled until it is needed."""

    def __init__(
        self,
        title: str,
        formula: str,
        sample: Sample,
        hazard: Hazard,
        priors: Mapping[str, Prior] | None,
        frailties: tuple[Frailty, ...],
        *,
        robust: bool = False,
        cluster_entry: str | None = None,
    ) -> None:
        self._sample = sample = with_cluster_entry(sample, hazard, frailties, cluster_entry)
        encoders = sample.encoder, *sample.encoder.parts.values()
        if any(encoder.varying for encoder in encoders) and not hazard.takes_tve:
            raise FormulaError(
                "tve() works in Cox and DiscreteHazard. Here, split follow-up into (start, stop] "
                "rows, and let the covariate interact with the period."
            )
        self._likelihood = likelihood_of(sample, hazard, frailties)
        robust = robust or sample.layout.is_pairwise
        self._sandwich = Sandwich.of(self._likelihood) if robust else None
        given = as_mapping(priors)
        spreads = (f.parameter(sample, hazard.predictor_unit(sample), given) for f in frailties)
        if not (own := hazard.parameters(sample)):
            raise FormulaError(
                "The partial likelihood needs a covariate. Use another baseline, or kaplan_meier."
            )
        self._defaults = (*own, *spreads)
        spec = Specification(
            title=title,
            formula=formula,
            counts=sample.counts() + (f", {self._sandwich}" if self._sandwich else ""),
            layout=sample.layout,
            encoder=sample.encoder,
            hazard=hazard,
            frailties=frailties,
            parameters=self._defaults,
            follow_up=sample.follow_up,
        )
        self._spec = replace(spec, parameters=resolve(spec, sample, given))

    def __repr__(self) -> str:
        spec, rows = self._spec, self._prior_rows()
        width = max(len(label) for label, _ in rows)
        priors = [f"  {label:<{width}}  {text}" for label, text in rows]
        head = [f"{spec.title}: {spec.formula}", spec.counts, *spec.hazard.describe()]
        return "\n".join([*head, "Priors:", *priors])

    def _repr_html_(self) -> str:
        return model_html(self._spec, self._prior_rows())

    def _prior_rows(self) -> list[tuple[str, str]]:
        """Each label and its prior. A run of baseline levels with one prior is a single row."""
        rows = []
        for parameter in self._spec.reported:
            for text, run in groupby(parameter.describe(), key=lambda pair: pair[1]):
                labels = [label for label, _ in run]
                is_long = len(labels) > 2 and (parameter.role == "baseline" or parameter.smoothing)
                rows += [
                    (x, text) for x in ([f"{labels[0]} to {labels[-1]}"] if is_long else labels)
                ]
        return rows

    def fit(
        self,
        draws: int = 1000,
        chains: int = 4,
        random_seed: Seed = None,
        progressbar: bool = True,
        *,
        sampler: str = "auto",
        tune: int | None = None,
        target_accept: float | None = None,
    ) -> Fit:
        """Sample the posterior by exact MCMC, and check the draws.

        If R-hat, the effective sample size or divergences fail, it samples again with careful
        settings, and lastly by NUTS. If they still fail, it warns and marks the summary.

        Args:
            sampler: "auto" uses independence Metropolis if its importance weights pass a check,
                and Hamiltonian Monte Carlo if not. "hmc" and "nuts" use that sampler alone.
                Only NUTS has to compile.
            tune: Warm-up steps for each Hamiltonian walker or NUTS chain.
            target_accept: The acceptance rate that either of those aims for.
        """
        result = sample_posterior(
            self._spec.parameters,
            self._likelihood,
            Settings(draws, chains, tune=tune, target_accept=target_accept),
            np.random.default_rng(random_seed),
            sampler=sampler,
            progressbar=progressbar,
        )
        posterior = self._spec.to_dataset(result.values, chains).assign_attrs(result.chains.record)
        diverging = (("chain", "draw"), result.chains.diverging)
        stats = xr.Dataset({"diverging": diverging}, posterior[["chain", "draw"]].coords)
        idata = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})
        positions = result.chains.positions.reshape(result.density.size, -1)
        idata[LOG_PRIOR] = by_draw(result.density.stated_log_prior(positions), posterior)
        return self._finished(idata, result.diagnostics)

    def build(self, extra: Extra | None = None) -> pm.Model:
        """The model in PyMC, to extend and sample as you like. Pass the trace to `wrap`.

        Args:
            extra: A function that is called inside the model with the fitted rows, and returns a
                term to add to each row's linear predictor.
        """
        return build_pymc(self._spec, self._likelihood, extra)

    def wrap(self, trace: xr.DataTree) -> Fit:
        """A `Fit` from a trace that was sampled from `build()`."""
        if not isinstance(trace, xr.DataTree) or not {"posterior", "prior"} & set(trace.children):
            raise ValueError(
                "wrap() takes the DataTree that pm.sample returns, with its posterior."
            )
        Posterior.from_idata(self._spec, trace, None)  # it names any variable that is missing
        for group in trace.children.values():
            signature = group.attrs.get(SIGNATURE, group.get(SIGNATURE))
            if signature is not None and np.asarray(signature).item() != self._spec.signature:
                raise ValueError(
                    f"The trace is of another family, link or baseline than {self._spec.title}. "
                    "Wrap it with the model that it was sampled from."
                )
        return self._finished(trace)

    def sample_prior(self, draws: int = 1000, random_seed: Seed = None) -> Fit:
        """A `Fit` of draws from the prior, so that any prediction is also a check of the prior."""
        if draws < 1:
            raise ValueError(f"draws must be at least 1, not {draws!r}.")
        values = draw_prior(self._spec.parameters, draws, np.random.default_rng(random_seed))
        values |= prior_effects(self._spec, values)
        idata = xr.DataTree.from_dict({"prior": self._spec.to_dataset(values, chains=1)})
        return Fit(self._spec, idata, self._likelihood)

    def mle(self) -> Maximum:
        """The maximum of the same likelihood with no priors, to check against Stata or R."""
        return maximize(self._defaults, self._likelihood, self._spec.labels, self._sandwich)

    def _reweighted(self, weights: np.ndarray) -> "Model":
        """With the same cuts, coding and priors, and draws that are left as they were sampled."""
        twin, spec = copy.copy(self), self._spec
        twin._sample, twin._sandwich = self._sample.reweighted(weights), None
        twin._likelihood = likelihood_of(twin._sample, spec.hazard, spec.frailties)
        return twin

    def _finished(self, idata: xr.DataTree, diagnostics: Diagnostics | None = None) -> Fit:
        idata = finish(self._spec, idata, self._likelihood, self._sandwich)
        fit = Fit(self._spec, idata, self._likelihood, diagnostics)
        if fit.warning:
            warn(fit.warning)
        for caution in fit.cautions:
            warn(caution, IdentificationWarning)
        return fit
