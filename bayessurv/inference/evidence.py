"""The marginal likelihood, by importance sampling from the independence sampler's proposal."""

import numpy as np
from scipy.special import logsumexp

from bayessurv.errors import warn
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.inference import independence
from bayessurv.inference.density import LogDensity
from bayessurv.inference.whitening import integrate, whiten
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.priors.parameters import Parameter

_DRAWS = 4000


def log_evidence(
    parameters: tuple[Parameter, ...], likelihood: CensoredLikelihood, rng: np.random.Generator
) -> float:
    marginal = IntegratedLikelihood.of(likelihood)
    with one_blas_thread():
        density = LogDensity(parameters, marginal or likelihood)
        density, whitening = (marginal and integrate(parameters, marginal)) or (
            density,
            whiten(density),
        )
        proposal = independence.tune(density, whitening, rng).proposal
        _, log_weights = independence.propose(density, whitening, proposal, _DRAWS, rng)
    if independence.efficiency(log_weights) * _DRAWS < 100:
        warn("Few importance draws count, so the Bayes factor is rough. Use bsv.compare as well.")
    return float(logsumexp(log_weights) - np.log(_DRAWS) + np.log(np.diag(whitening.axes)).sum())
