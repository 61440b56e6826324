"""The tuned path: whiten at the peak, pick a sampler by a check, and try again if need be."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from tqdm import tqdm

from bayessurv.errors import check_choice, listing
from bayessurv.graphs import Values
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.inference import explicit, hamiltonian, independence, nuts
from bayessurv.inference.chains import Chains, Settings
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.diagnostics import LEAST_ESS_PER_CHAIN, Diagnostics
from bayessurv.inference.peaks import Straddling
from bayessurv.inference.whitening import QUADRATURE_ERROR, integrate, whiten
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.marginal import MarginalLikelihood, extremes
from bayessurv.likelihoods.pairwise import PairwiseLikelihood, marginal_of
from bayessurv.priors.parameters import Parameter

# In a run's record: what is wrong with the draws, where the usual diagnostics cannot tell.
FAULT = "fault"
SAMPLERS = ("auto", "hmc", "nuts")
_CHEAP_QUADRATURE = 1000  # cells per log density
_PASSES = 2.5  # that quadrature makes over its cells, to place the nodes and then to use them

type _Target = tuple[LogDensity, Whitening]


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
    check_choice("sampler", sampler, SAMPLERS)
    # Plain text shows in terminals and notebooks alike, with no widgets to install.
    bar = tqdm(desc="Finding the mode", disable=not progressbar, unit=" steps", total=1)
    with one_blas_thread(), bar:
        attempts = _Run(parameters, likelihood, rng, bar).attempts(sampler, settings)
        for number, draws in enumerate(attempts, start=1):
            draws.chains.record["attempts"] = number
            if not draws.diagnostics.problems:
                break
    _check_peaks(draws)
    return draws


def _check_peaks(draws: Draws) -> None:
    """Walkers that all stay on one peak agree with each other, so R-hat cannot tell."""
    if "importance_efficiency" in draws.chains.record:  # those draws are weighed across peaks
        return
    positions = draws.chains.positions.reshape(draws.density.size, -1)
    if isinstance(draws.whitening, Straddling) and draws.whitening.is_slighted(positions):
        parameters = (p for p in draws.density.parameters if p.restarts or p.borrowed)
        labels = listing(label for parameter in parameters for label in parameter.labels)
        draws.chains.record[FAULT] = (
            f"The posterior has several peaks in {labels}, and the draws do not cover them in "
            "proportion. Try another family, or a prior that rules out all but one peak."
        )


@dataclass
class _Run:
    parameters: tuple[Parameter, ...]
    likelihood: CensoredLikelihood
    rng: np.random.Generator
    bar: tqdm

    def attempts(self, sampler: str, settings: Settings) -> Iterator[Draws]:
        """Ever more costly runs, for as long as the caller finds fault with them."""
        careful = replace(settings, careful=True)
        if sampler == "nuts":
            yield from map(self._by_nuts, (settings, careful))
            return
        try_independence = sampler == "auto"
        for attempt in (settings, careful):
            draws = self._by_independence(attempt) if try_independence else None
            try_independence = draws is not None
            yield (draws := draws or self._by_hamiltonian(attempt))
        assert draws is not None
        if sampler == "auto" and not _only_lacks_draws(draws.diagnostics, settings):
            yield self._by_nuts(careful)

    def _by_independence(self, settings: Settings) -> Draws | None:
        def sample(density: LogDensity, whitening: Whitening) -> Chains | None:
            return independence.sample(
                density, whitening, self._tuned, settings, self.rng, self.bar
            )

        return self._on_marginal(sample)

    def _by_hamiltonian(self, settings: Settings) -> Draws:
        def sample(density: LogDensity, whitening: Whitening) -> Chains:
            return hamiltonian.sample(density, whitening, settings, self.rng, self.bar)

        draws = self._on_marginal(sample) if self._is_marginal_cheaper() else None
        return draws or self._on_whole(sample)

    def _is_marginal_cheaper(self) -> bool:
        if self._marginal is None or not self.likelihood.frailties:
            return False
        if self.likelihood.sample.layout.is_pairwise:
            return True
        marginal, conditional = self._marginal[0], LogDensity(self.parameters, self.likelihood)
        # A trajectory's steps go as the fourth root of the number of coordinates.
        steps = (1 + len(self.likelihood.frailties[0].clusters) / marginal.size) ** 0.25
        return marginal.cost < max(conditional.cost * steps / _PASSES, _CHEAP_QUADRATURE)

    def _by_nuts(self, settings: Settings) -> Draws:
        return self._on_whole(
            partial(nuts.sample, settings=settings, rng=self.rng, progress=self.bar)
        )

    def _on_whole(self, sample: Callable[[LogDensity, Whitening], Chains]) -> Draws:
        draws = diagnosed(*self._whole, sample(*self._whole))
        if self.likelihood.frailties:
            draws.chains.record["frailty"] = (
                "sampled" if draws.density.effects else "integrated out"
            )
        return draws

    def _on_marginal(
        self, sample: Callable[[LogDensity, Whitening], Chains | None]
    ) -> Draws | None:
        """Sample again with finer quadrature, until it is accurate wherever the draws went."""
        while self._marginal and (chains := sample(*self._marginal)):
            density, whitening = self._marginal
            draws = diagnosed(density, whitening, chains)
            if not isinstance(density.likelihood, MarginalLikelihood):
                return draws
            chains.record["frailty"] = "integrated out"
            finer = density.likelihood.accurate_at(extremes(draws.values), 2 * QUADRATURE_ERROR)
            if finer is density.likelihood:
                return draws
            self._marginal = (LogDensity(self.parameters, finer), whitening) if finer else None
        return None

    @cached_property
    def _whole(self) -> _Target:
        """The density with nothing integrated out, or by the finest rule if it must be."""
        if self.likelihood.sample.layout.is_pairwise:
            density = LogDensity(self.parameters, PairwiseLikelihood(self.likelihood))
            return density, whiten(density)
        if self.likelihood.frailties:
            density, whitening = explicit.explicit_density(self.parameters, self.likelihood)
            return density, explicit.widened(density, whitening)
        density = LogDensity(self.parameters, self.likelihood)
        return density, whiten(density)

    @cached_property
    def _marginal(self) -> _Target | None:
        """The density of the parameters alone, unless cluster effects have to be sampled too."""
        if not self.likelihood.frailties:
            return self._whole
        marginal = marginal_of(self.likelihood)
        return integrate(self.parameters, marginal) if marginal else None

    @cached_property
    def _tuned(self) -> independence.Tuned:
        assert self._marginal is not None
        return independence.tune(*self._marginal, self.rng)


def _only_lacks_draws(diagnostics: Diagnostics, settings: Settings) -> bool:
    """Whether the run is so short, or mixes so well, that no other sampler would do better."""
    if settings.draws < LEAST_ESS_PER_CHAIN:
        return True
    mixes = (diagnostics.table["ess_bulk"] > settings.chains * settings.draws / 2).all()
    return bool(mixes) and not diagnostics.divergences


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
