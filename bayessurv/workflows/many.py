"""Many fits at once."""

import inspect
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayessurv.builders.model import Model
from bayessurv.errors import FailedFitWarning, check_choice, suggestion, warn
from bayessurv.inference.chains import Settings
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.inference.sampling import SAMPLERS
from bayessurv.posterior.fit import Fit
from bayessurv.posterior.prediction import Seed
from bayessurv.workflows.jobs import run_jobs

type Models = Mapping[Any, Model] | Iterable[Model]


def fit_many(
    models: Models,
    executor: Executor | None = None,
    *,
    workers: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Fit each model, side by side. A list gives a list of fits, and a dict gives a dict.

    A fit that fails has its exception in its place, with a `FailedFitWarning`. The fits' own
    warnings are repeated here, each with its model's position or key.

    Args:
        executor: Any `concurrent.futures` executor, or a Dask client. By default, local processes.
        workers: The number of those local processes, if not one for each core.
        random_seed: The models get `np.random.default_rng(random_seed).spawn(len(models))`.
        options: Those of `fit`, such as `draws`.
    """
    named = by_name(models)
    check_options(options)
    seeds = np.random.default_rng(random_seed).spawn(len(named))
    jobs = [partial(_draws, *pair, options) for pair in zip(named.values(), seeds, strict=True)]
    reports, fits = run_jobs(jobs, executor, workers, progressbar), dict[Any, Any]()
    for (name, model), report in zip(named.items(), reports, strict=True):
        report.repeat_warnings(f"Model {name!r}")
        if report.error is None:
            idata, diagnostics = report.value
            fits[name] = Fit(model._spec, idata, model._likelihood, diagnostics)
        else:
            fits[name] = report.error
            problem = f"{type(report.error).__name__}: {report.error}"
            warn(f"Model {name!r} failed, and its result is the error. {problem}", FailedFitWarning)
    return fits if isinstance(models, Mapping) else list(fits.values())


def by_name(models: Models) -> dict[Any, Model]:
    if not isinstance(models, Iterable):
        raise ValueError(f"Give a list or a dict of models, not a {type(models).__name__}.")
    named = dict(models.items() if isinstance(models, Mapping) else enumerate(models))
    for name, model in named.items():
        if not isinstance(model, Model):
            raise ValueError(
                f"Item {name!r} is a {type(model).__name__}. Give models that are not yet fitted, "
                "such as bsv.Cox(formula, data)."
            )
    return named


def check_options(options: Mapping[str, Any]) -> None:
    """Here, so that a slip is one error at once, and not one from each worker."""
    _, *parameters = inspect.signature(Model.fit).parameters.values()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    for name in options.keys() - defaults.keys():
        raise TypeError(f"fit() has no option {name!r}. {suggestion(name, defaults)}")
    given = defaults | dict(options)
    check_choice("sampler", given["sampler"], SAMPLERS)
    Settings(**{name: given[name] for name in ("draws", "chains", "tune", "target_accept")})


def _draws(model: Model, seed: Seed, options: Mapping[str, Any]) -> tuple[xr.DataTree, Diagnostics]:
    """The caller has the data already, so they are not sent back."""
    fit = model.fit(random_seed=seed, progressbar=False, **options)
    return fit.idata, fit._posterior.diagnostics
