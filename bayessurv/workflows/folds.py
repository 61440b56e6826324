"""K-fold cross-validation, by subject or by cluster."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayessurv.builders.model import Model
from bayessurv.posterior import pointwise
from bayessurv.posterior.comparison import KFold
from bayessurv.posterior.prediction import Seed
from bayessurv.posterior.units import Units, units_of
from bayessurv.workflows.jobs import Job, Report, run_jobs
from bayessurv.workflows.many import Models, by_name, check_options


def kfold(
    models: Model | Models,
    k: int = 10,
    *,
    cluster: str | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    random_seed: Seed = 0,
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Score each subject by a fit that did not see it. `compare` ranks the results.

    It estimates what `fit.loo()` does, by refitting. Every fold keeps the model's cuts, coding and
    priors. One model gives one result, and a list or a dict of them gives a list or a dict.
    It takes the keywords of `fit_many` too.

    Args:
        k: The number of folds.
        cluster: A column whose clusters are left out whole, in place of subjects.
        random_seed: For the folds and the draws. Models of the same outcomes get the same folds.
    """
    named = by_name([models] if isinstance(models, Model) else models)
    check_options(options)
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    plans, jobs = {}, list[Job]()
    for name, model in named.items():
        units = units_of(model._likelihood, cluster)
        if cluster is not None:
            pointwise.clusters_of(model._likelihood, cluster)
        rng = np.random.default_rng(seed)
        folds = _deal(units, k, rng)
        plans[name] = units, folds
        # The last fit leaves nothing out, which gives the effective number of parameters.
        jobs += [
            partial(_scores, model, cluster, units, folds != fold, own, options)
            for fold, own in enumerate(rng.spawn(k + 1))
        ]
    reports, results = iter(run_jobs(jobs, executor, workers, progressbar)), {}
    for name, (units, folds) in plans.items():
        prefix = "The model" if isinstance(models, Model) else f"Model {name!r}"
        results[name] = _gathered(prefix, units, folds, list(islice(reports, k + 1)))
    if isinstance(models, Model):
        return results[0]
    return results if isinstance(models, Mapping) else list(results.values())


def _deal(units: Units, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each unit's fold. Balancing the events would tell each fit of those that it has not seen."""
    count = len(units.labels)
    if not isinstance(k, Integral) or not 2 <= k <= count:
        raise ValueError(
            f"k must be a whole number from 2 to the {count:,} {units.name}s, not {k!r}."
        )
    return rng.permutation(count) % k


def _scores(
    model: Model,
    cluster: str | None,
    units: Units,
    is_kept: np.ndarray,
    seed: Seed,
    options: Mapping[str, Any],
) -> tuple[np.ndarray, int]:
    """Every unit's log predictive density from a fit to those kept, and the number of draws."""
    copies = np.maximum(units.copies, 1)
    kept = np.bincount(units.owners, is_kept, len(copies))
    weights = model._sample.weights * kept[units.codes] / copies[units.codes]
    fit = model._reweighted(weights).fit(random_seed=seed, progressbar=False, **options)
    posterior = fit._posterior
    # A cluster's effect is drawn before the rows that were left out come back.
    values = posterior.with_effects() if cluster is None else posterior.values
    posterior = replace(posterior, values=values, attached=model._likelihood)
    scores = np.zeros(len(copies))
    for own, terms in pointwise.by(posterior, cluster).totals():
        scores[own] = logsumexp(terms / copies[own, None], axis=1) - np.log(terms.shape[1])
    return scores[units.owners], int(np.prod(posterior.sizes))


def _gathered(name: str, units: Units, folds: np.ndarray, reports: list[Report]) -> KFold:
    for fold, report in enumerate(reports):
        where = f"{name} without fold {fold}" if fold < len(reports) - 1 else name
        report.repeat_warnings(where)
        if report.error is not None:  # a total without that fold would mean nothing
            report.error.add_note(f"{where} could not be fitted.")
            raise report.error
    scores = np.array([report.value[0] for report in reports])
    elpd = scores[folds, np.arange(len(folds))]
    return KFold(
        **units.totals(elpd, scores[-1] - elpd),
        n_samples=reports[0].value[1],
        warning=any(report.warnings for report in reports),
        good_k=np.nan,
        n_folds=len(reports) - 1,
        p_kfold_i=units.labelled(scores[-1] - elpd, "p_kfold_i"),
        fold=units.labelled(folds, "fold"),
        units=units,
    )
