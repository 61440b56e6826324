"""Replicates of one case, and where each true value falls among the draws."""

import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
import pandas as pd

import bayessurv as bsv
from bayessurv.builders.model import Model
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.posterior.specification import Specification
from validation.worlds import World

type Case = Callable[[World], Model | bsv.Fit]

# The columns of a case's results that are not ranks.
FACTS = ["refused", "warned", "sampler"]
_MOST_REFUSALS = 20


def run_case(case: Case, replicates: int, executor: Executor | None) -> pd.DataFrame:
    """A row for each replicate, with each quantity's rank as a share from 0 to 1."""
    rng = np.random.default_rng(zlib.crc32(case.__name__.encode()))
    for_data, for_fits = rng.spawn(2)
    with warnings.catch_warnings():
        # A doubtful fit is counted, and ranked like any other.
        for category in (bsv.ConvergenceWarning, bsv.IdentificationWarning):
            warnings.simplefilter("ignore", category)
        made = [_replicate(case, own) for own in for_data.spawn(replicates)]
        models = {k: one for k, (_, one, _) in enumerate(made) if isinstance(one, Model)}
        fits = bsv.fit_many(
            models, executor, random_seed=for_fits, progressbar=False, sampler=made[0][0].sampler
        )
    rows = []
    for number, (world, one, refused) in enumerate(made):
        if isinstance(fit := fits.get(number, one), Exception):
            raise fit
        sampler = fit.idata["posterior"].attrs.get("sampler", "none")
        facts = dict(zip(FACTS, (refused, bool(fit.warning), sampler), strict=True))
        rows.append(facts | _ranks(world, fit))
    return pd.DataFrame(rows)


def _replicate(case: Case, rng: np.random.Generator) -> tuple[World, Model | bsv.Fit, int]:
    """Data that a builder refuses, such as those with no events, are drawn again with a new truth.

    That selects on the data alone, which leaves each posterior as it was.
    """
    for refused in range(_MOST_REFUSALS):
        try:
            with np.errstate(divide="ignore", over="ignore"):  # a frailty of zero never fails
                return (world := World(rng)), case(world), refused
        except bsv.DataError as error:
            last = error
    raise last


def _ranks(world: World, fit: bsv.Fit) -> dict[str, float]:
    posterior, truth = fit._posterior, dict(world.truth)
    draws = dict(zip(posterior.spec.labels, posterior.reported, strict=True))
    if world.priors and (others := other_priors(world, posterior.spec)):
        raise ValueError(f"The truth was not drawn from these priors: {others}.")
    for name, question in world.questions.items():
        draws[name] = question(fit).draws.isel(row=0).to_numpy().ravel()
    if world.priors:
        heights = _log_likelihoods(world, fit)
        truth["log-likelihood"], draws["log-likelihood"] = heights[0], heights[1:]
    return {name: rank(value, draws[name], world.rng) for name, value in truth.items()}


def other_priors(world: World, spec: Specification) -> dict[str, str]:
    """Those of the model's priors that are not the world's, such as any scaled from the data."""
    described = (pair for parameter in spec.parameters for pair in parameter.describe())
    return {label: prior for label, prior in described if prior != world.stated.get(label)}


def _log_likelihoods(world: World, fit: bsv.Fit) -> np.ndarray:
    """At the truth, and then at the draws.

    Any function of the parameters and data must rank uniformly. This one also fails a posterior
    that ignores the data, or has the right margins and the wrong dependence.
    """
    posterior = fit._posterior
    conditional = posterior.likelihood("Calibration")
    integrated = None if world.effects else IntegratedLikelihood.of(conditional)
    likelihood = integrated.roughly() if integrated else conditional
    truth = {
        p.name: np.array([world.truth[x] for x in p.labels]) for p in posterior.spec.parameters
    }
    for frailty in () if integrated else posterior.spec.frailties:
        truth[frailty.key] = world.effects[frailty.clusters.grouping.name].ravel()
    return likelihood.total(
        {
            name: np.column_stack([own, posterior.values[name][:, ::4]])
            for name, own in truth.items()
        }
    )


def rank(value: float, draws: np.ndarray, rng: np.random.Generator) -> float:
    """Uniform on (0, 1) if the value is one more draw. Ties are broken at random."""
    if np.isnan(value) or np.isnan(draws).any():
        raise ValueError("A true value or a draw is not a number.")
    below, tied = (draws < value).sum(), (draws == value).sum()
    return float((below + rng.random() * (tied + 1)) / (len(draws) + 1))
