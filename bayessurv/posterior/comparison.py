"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, and comparison by it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare as compare_elpds
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold

from bayessurv.errors import DataError, warn
from bayessurv.graphs.threads import in_parallel
from bayessurv.posterior import pointwise
from bayessurv.posterior.importance import leave_out
from bayessurv.posterior.state import Posterior
from bayessurv.posterior.units import Units, difference, units_of

if TYPE_CHECKING:
    from bayessurv.posterior.fit import Fit

_CELLS = 2**19  # smoothing makes several copies of what it is given
_LEAST_DRAWS = 25  # a fifth of them are the tail, whose shape takes five


@dataclass(kw_only=True, repr=False)
class KFold(ELPDDataLOOKFold):
    """ArviZ's record of k-fold cross-validation, with the `fold` of each unit."""

    fold: xr.DataArray
    units: Units


def loo(posterior: Posterior, cluster: str | None = None) -> ELPDData:
    return _loo(posterior, cluster, _units(posterior, cluster))


def compare(fits: "Mapping[str, Fit | KFold]", cluster: str | None = None) -> pd.DataFrame:
    """Rank fits of the same outcomes by cross-validation, as `arviz.compare` does.

    Args:
        fits: Two or more fits by name, for leave-one-out, or else results of `kfold`. Their
            families and covariates may differ.
        cluster: A column whose clusters are left out whole, in place of subjects.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError('Give two or more fits by name, as in {"weibull": a, "lognormal": b}.')
    folded = {name: one for name, one in fits.items() if isinstance(one, KFold)}
    if folded and len(folded) < len(fits):
        raise ValueError("Give results of kfold for all of the models, or fits for all of them.")
    results = _on_same_folds(folded, cluster) if folded else _left_out(fits, cluster)
    # Stacking exponentiates each unit's score, which underflows for a large cluster. Taking off
    # the unit's best score changes neither the weights nor any difference.
    best = np.max([result.elpd_i for result in results.values()], axis=0)
    centred = {name: replace(one, elpd_i=one.elpd_i - best) for name, one in results.items()}
    return compare_elpds(centred, round_to="none")


def _left_out(fits: Mapping[str, Any], cluster: str | None) -> dict[str, ELPDData]:
    posteriors: dict[str, Any] = {name: getattr(f, "_posterior", None) for name, f in fits.items()}
    for name, posterior in posteriors.items():
        if not isinstance(posterior, Posterior):
            kind = type(fits[name]).__name__
            raise ValueError(f"{name!r} is a {kind}, not a Fit. Pass the result of model.fit().")
    units = {name: _units(posterior, cluster) for name, posterior in posteriors.items()}
    _require_same(units)
    return {name: _loo(posteriors[name], cluster, units[name], name) for name in fits}


def _on_same_folds(results: dict[str, KFold], cluster: str | None) -> Mapping[str, ELPDData]:
    if cluster is not None:
        raise ValueError("The folds are already made. Pass cluster= to kfold, and not here.")
    _require_same({name: result.units for name, result in results.items()})
    first, *others = results
    for name in others:
        if not np.array_equal(results[first].fold, results[name].fold):
            raise ValueError(
                f"{first!r} and {name!r} have different folds. Give kfold the same k and "
                "random_seed for both."
            )
    return results


def _require_same(units: dict[str, Units]) -> None:
    first, *others = units
    for name in others:
        if problem := difference(units[first], units[name]):
            raise DataError(f"{first!r} and {name!r} cannot be compared: {problem}")


def _units(posterior: Posterior, cluster: str | None) -> Units:
    posterior.refuse_bootstrap("Cross-validation")
    if posterior.is_prior:
        raise ValueError("Cross-validation needs a posterior, not prior draws. Use model.fit().")
    return units_of(posterior.likelihood("Cross-validation"), cluster)


def _loo(
    posterior: Posterior, cluster: str | None, units: Units, name: str | None = None
) -> ELPDData:
    posterior = posterior.as_sampled
    chains, length = posterior.sizes
    draws = chains * length
    if draws < _LEAST_DRAWS:
        raise ValueError(f"Cross-validation needs many more draws than {draws}. Raise draws=.")
    efficiency = 1.0
    if chains > 1:
        standard = posterior.reported / np.abs(posterior.reported).max(axis=1, keepdims=True)
        efficiency = (
            array_stats.ess(standard.reshape(-1, chains, length), method="mean").mean() / draws
        )
    found = np.zeros((3, len(units.copies)))
    for own, terms in pointwise.by(posterior, cluster).totals():
        counted = np.flatnonzero(units.copies[own])
        groups = np.array_split(counted, len(counted) * draws // _CELLS + 1)
        calls = [(terms[some] / units.copies[own[some], None], efficiency) for some in groups]
        found[:, own[counted]] = np.hstack(list(in_parallel(leave_out, calls)))
    elpd, p, k = found[:, units.owners]
    good_k = min(1 - 1 / np.log10(draws), 0.7)
    if doubtful := int((k > good_k).sum()):
        remedy = (
            "Those units sway the fit too much to be left out without refitting. Use bsv.kfold."
        )
        if cluster is None and posterior.spec.frailties and not posterior.spec.layout.is_pairwise:
            remedy = "With small clusters, pass cluster= so that the frailty is integrated out."
        warn(
            f"Cross-validation{f' of {name!r}' if name else ''} is unreliable: Pareto k is above "
            f"{good_k:.2f} for {doubtful:,} of {len(k):,} {units.name}s. {remedy}",
            UserWarning,
        )
    if posterior.warning:
        warn(f"{name}: {posterior.warning}" if name else posterior.warning)
    return ELPDDataLOO(
        **units.totals(elpd, p),
        n_samples=draws,
        warning=bool(doubtful),
        good_k=good_k,
        pareto_k=units.labelled(k, "pareto_k"),
        p_loo_i=units.labelled(p, "p_loo_i"),
    )
