"""The tuned path: whiten at the peak, pick a sampler by a check, and try once more if need be."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from tqdm import tqdm

from bayessurv.errors import DataError, check_choice
from bayessurv.graphs import Values
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.inference import explicit, independence, mode, nuts
from bayessurv.inference.chains import Chains, Settings
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.integrated import IntegratedLikelihood, extremes
from bayessurv.priors.parameters import Parameter

# How far quadrature may move the log density of one part of the posterior against another.
_QUADRATURE_ERROR = 0.02


@dataclass(frozen=True)
class Draws:
    values: Values  # with the chains end to end
    chains: Chains
    diagnostics: Diagnostics
    density: LogDensity  # that the chains' positions belong to
    whitening: Whitening


def sample_posterior(
    parameters: tuple[Parameter, ...],
    likelihood: CensoredLikelihood,
    settings: Settings,
    rng: np.random.Generator,
    *,
    sampler: str = "auto",
    progressbar: bool = True,
) -> Draws:
    check_choice("sampler", sampler, ("auto", "nuts"))
    # Plain text shows in terminals and notebooks alike, with no widgets to install.
    bar = tqdm(desc="Finding the mode", disable=not progressbar, unit=" steps", total=1)
    with one_blas_thread(), bar:
        run = _Run(parameters, likelihood, rng, bar)
        try_independence = sampler == "auto"
        for attempt in (settings, replace(settings, careful=True)):
            draws = run.by_independence(attempt) if try_independence else None
            try_independence = draws is not None
            draws = draws or run.by_nuts(attempt)
            draws.chains.record["attempts"] = 1 + attempt.careful
            if not draws.diagnostics.problems:
                return draws
        assert draws is not None
        return draws


@dataclass
class _Run:
    parameters: tuple[Parameter, ...]
    likelihood: CensoredLikelihood
    rng: np.random.Generator
    bar: tqdm

    def by_independence(self, settings: Settings) -> Draws | None:
        if self._tuned is None:
            return None
        density, whitening, tuned = self._tuned
        chains = independence.sample(density, whitening, tuned, settings, self.rng, self.bar)
        draws = None if chains is None else diagnosed(density, whitening, chains)
        if draws is None or not isinstance(density.likelihood, IntegratedLikelihood):
            return draws
        draws.chains.record["frailty"] = "integrated out"
        finer = density.likelihood.accurate_at(extremes(draws.values), 2 * _QUADRATURE_ERROR)
        if finer is density.likelihood:
            return draws
        self._tuned = (LogDensity(self.parameters, finer), whitening, tuned) if finer else None
        return self.by_independence(settings)

    def by_nuts(self, settings: Settings) -> Draws:
        density, whitening = self._whole
        chains = nuts.sample(density, whitening, settings, self.rng, self.bar)
        draws = diagnosed(density, whitening, chains)
        if self.likelihood.frailties:
            draws.chains.record["frailty"] = "sampled"
        return draws

    @cached_property
    def _whole(self) -> tuple[LogDensity, Whitening]:
        """The density with nothing integrated out."""
        if self.likelihood.frailties:
            density, whitening = explicit.explicit_density(self.parameters, self.likelihood)
            return density, explicit.widened(density, whitening)
        density = LogDensity(self.parameters, self.likelihood)
        return density, whiten(density)

    @cached_property
    def _tuned(self) -> tuple[LogDensity, Whitening, independence.Tuned] | None:
        if not self.likelihood.frailties:
            prepared: tuple[LogDensity, Whitening] | None = self._whole
        else:
            marginal = IntegratedLikelihood.of(self.likelihood)
            # Visiting every row at every node pays only if it saves sampling many effects.
            clusters = len(self.likelihood.frailties[0].clusters)
            is_worthwhile = marginal is not None and marginal.work_per_node < 20 * clusters
            prepared = integrate(self.parameters, marginal) if marginal and is_worthwhile else None
        return prepared and (*prepared, independence.tune(*prepared, self.rng))


def integrate(
    parameters: tuple[Parameter, ...], marginal: IntegratedLikelihood
) -> tuple[LogDensity, Whitening] | None:
    """The density by the cheapest rule that is accurate well out along each axis, if any is."""
    density = LogDensity(parameters, marginal.roughly())
    whitening = whiten(density)
    reach = 3.5 * np.eye(density.size)[:, -8:]  # the last axes move the frailty's sd
    values, _ = density.constrain(whitening.position(np.hstack([reach, -reach])))
    accurate = marginal.accurate_at(values, _QUADRATURE_ERROR)
    return (LogDensity(parameters, accurate), whitening) if accurate else None


def whiten(density: LogDensity) -> Whitening:
    peak = mode.find_peak(density, tolerance=0.01)
    if not np.isfinite(peak.log_density):
        raise DataError(
            "The data are impossible at the centre of the priors. "
            "Check the units of any offset, and of any prior that you gave."
        )
    return mode.toward_bulk(density, mode.toward_bulk(density, peak.whitening))


def diagnosed(density: LogDensity, whitening: Whitening, chains: Chains) -> Draws:
    positions = chains.positions.reshape(density.size, -1)
    # Defining effects visits every row, so the draws go through a few at a time.
    count = min(positions.shape[1] * density.cost // 2**22 + 1, positions.shape[1])
    groups = np.array_split(positions, count if density.effects else 1, axis=1)
    batches = [density.constrain(some)[0] for some in groups]
    values = {name: np.hstack([batch[name] for batch in batches]) for name in batches[0]}
    labels = [label for parameter in density.parameters for label in parameter.labels]
    reported = np.concatenate([values[parameter.name] for parameter in density.parameters])
    by_chain = reported.reshape(len(labels), *chains.diverging.shape)
    diagnostics = Diagnostics.of(by_chain, labels, int(chains.diverging.sum()))
    return Draws(values, chains, diagnostics, density, whitening)
