"""A model as PyMC objects."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayessurv.graphs import Tensor, Values, map_numbers
from bayessurv.inference.explicit import explicit_density
from bayessurv.inference.whitening import integrate
from bayessurv.likelihoods.blocks import Block
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.pairwise import PairwiseLikelihood
from bayessurv.posterior.audience import Options, from_covariates
from bayessurv.posterior.curves.assembly import Paths
from bayessurv.posterior.specification import SIGNATURE, Specification, effect_coords
from bayessurv.posterior.state import Posterior
from bayessurv.priors.parameters import plans_of
from bayessurv.priors.plans import define_all
from bayessurv.priors.sources import ModelSource

type Extra = Callable[[pd.DataFrame], Tensor]


def build_pymc(
    spec: Specification, likelihood: CensoredLikelihood, extra: Extra | None
) -> pm.Model:
    sample = likelihood.sample
    labels = sample.subjects.labels
    is_usable = labels.is_unique and labels.nlevels == 1
    coords = {**spec.coords, "subject": labels.to_numpy() if is_usable else np.arange(len(labels))}
    plans = plans_of(spec.parameters)
    sampled = () if sample.layout.is_pairwise else spec.frailties
    if sampled:
        plans = explicit_density(spec.parameters, likelihood)[0].plans
        coords |= {dim: v for f in sampled for dim, v in effect_coords(f).items()}
    with pm.Model(coords=coords) as model:
        pm.Data(SIGNATURE, np.float64(spec.signature))
        defined = define_all(plans, ModelSource())
        named = {
            p.name: pm.Deterministic(
                p.name,
                defined[p.name][:, 0] if p.dims else defined[p.name][0, 0],
                dims=p.dims or None,
            )
            for p in spec.parameters
        }
        sizes = {p.name: len(p.labels) for p in spec.parameters}
        for frailty in sampled:
            shape = {dim: len(labels) for dim, labels in effect_coords(frailty).items()}
            effects = defined[frailty.key].reshape(tuple(shape.values()))
            named[frailty.key] = pm.Deterministic(frailty.key, effects, dims=tuple(shape))
            sizes[frailty.key] = len(frailty.clusters) * frailty.width
        if extra is not None:
            sizes["extra"] = len(sample.frame)
            model.add_coord("row", np.arange(sizes["extra"]))
            named["extra"] = pm.Deterministic("extra", _term(extra, sample.frame), dims="row")
        block = map_numbers(pt.as_tensor, _by_subject(spec, likelihood))

        ends = np.cumsum(list(sizes.values()))

        def split(joined: Tensor) -> Values:
            pieces = zip(sizes.items(), ends, strict=True)
            return {name: joined.ravel()[end - size : end][:, None] for (name, size), end in pieces}

        pm.CustomDist(
            "outcome",
            pt.concatenate([variable.ravel() for variable in named.values()]),
            logp=lambda _, joined: block.by_unit(split(joined))[:, 0],
            random=lambda joined, rng, size: _simulate(spec, likelihood, split(joined), rng),
            signature="(p)->()",
            observed=sample.layout.form.observed(sample.outcome)[sample.subjects.last],
            dims="subject",
        )
    return model


def _by_subject(spec: Specification, likelihood: CensoredLikelihood) -> Block:
    if not spec.layout.is_pairwise:
        return likelihood.whole()
    pairwise = PairwiseLikelihood(likelihood)
    found = integrate(spec.parameters, pairwise)
    return cast(PairwiseLikelihood, found[0].likelihood if found else pairwise).by_subject()


def _simulate(
    spec: Specification, likelihood: CensoredLikelihood, values: Values, rng: np.random.Generator
) -> np.ndarray:
    """Each subject's outcome: if it is a time, the first event's, uncensored and after entry."""
    sample, posterior = likelihood.sample, Posterior(spec, values, 1, likelihood, True, 0)
    rows = replace(sample.covariates, position=np.arange(len(sample.frame)))
    paths = Paths(sample.subjects, sample.outcome.entry, sample.outcome.exit)
    modes = {frailty.key: "cluster" for frailty in spec.frailties}
    cohort = from_covariates(
        posterior, spec.hazard, sample.frame, rows, modes, Options(), paths
    ).cohort
    if not spec.layout.form.is_timed:
        return spec.hazard.draw(cohort.inner.formula, rng).ravel()
    entry = sample.outcome.entry[sample.subjects.first][None, :, None]
    cohort = replace(cohort, given=entry) if len(sample.late_entries) else cohort
    with np.errstate(all="ignore"):
        return cohort.time_at(rng.standard_exponential(entry.shape)).ravel()


def _term(extra: Extra, frame: pd.DataFrame) -> Tensor:
    if not callable(extra):
        raise TypeError(
            "extra= takes a function of the fitted rows, which returns a term for each."
        )
    term = pt.as_tensor(extra(frame.copy()))
    if term.ndim != 1 or term.type.shape[0] not in (None, len(frame)):
        raise ValueError(f"extra must return one value for each of the {len(frame)} fitted rows.")
    return pt.specify_shape(term, len(frame))
