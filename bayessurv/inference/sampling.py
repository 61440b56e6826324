"""The tuned path: whiten at the peak, pick a sampler by a check, and try once more if need be."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from bayessurv.errors import DataError, check_choice
from bayessurv.graphs import Values
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.inference import independence, mode, nuts
from bayessurv.inference.chains import Chains, Settings
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.diagnostics import Diagnostics


@dataclass(frozen=True)
class Draws:
    values: Values  # with the chains end to end
    chains: Chains
    diagnostics: Diagnostics


def sample_posterior(
    density: LogDensity,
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
        whitening = _whiten(density)
        tuned = independence.tune(density, whitening, rng) if sampler == "auto" else None
        for attempt in (settings, replace(settings, careful=True)):
            chains = tuned and independence.sample(density, whitening, tuned, attempt, rng, bar)
            if chains is None:
                tuned = None
                chains = nuts.sample(density, whitening, attempt, rng, bar)
            chains.record["attempts"] = 1 + attempt.careful
            draws = _diagnosed(density, chains)
            if not draws.diagnostics.problems:
                break
    return draws


def _whiten(density: LogDensity) -> Whitening:
    peak = mode.find_peak(density, tolerance=0.01)
    if not np.isfinite(peak.log_density):
        raise DataError(
            "The data are impossible at the centre of the priors. "
            "Check the units of any offset, and of any prior that you gave."
        )
    axes, skew = mode.curvature(density, peak.whitening, step=1.0)
    # The skew is a first-order correction, so it is trusted only for a short way.
    distance = np.linalg.norm(np.linalg.solve(axes, skew)) / np.sqrt(density.size)
    return Whitening(peak.whitening.centre + skew / max(2 * distance, 1), axes)


def _diagnosed(density: LogDensity, chains: Chains) -> Draws:
    values, _ = density.constrain(chains.positions.reshape(density.size, -1))
    labels = [label for parameter in density.parameters for label in parameter.labels]
    stacked = np.concatenate(list(values.values())).reshape(chains.positions.shape)
    return Draws(values, chains, Diagnostics.of(stacked, labels, int(chains.diverging.sum())))
