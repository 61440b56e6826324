"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, and comparison by it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare as compare_elpds
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO
from scipy.special import logsumexp

from bayessurv.data.columns import keyword_column, refuse, require_complete
from bayessurv.data.periods import Periods
from bayessurv.errors import DataError, listing, warn
from bayessurv.graphs import map_numbers
from bayessurv.posterior import pointwise
from bayessurv.posterior.state import Posterior

if TYPE_CHECKING:
    from bayessurv.posterior.fit import Fit

_CELLS = 2**19  # smoothing makes several copies of what it is given
_LEAST_DRAWS = 25  # a fifth of them are the tail, whose shape takes five


@dataclass(frozen=True)
class _Units:
    """What is left out, one at a time."""

    copies: np.ndarray  # how many times each subject or cluster counts
    labels: pd.Index  # of each copy
    outcomes: np.ndarray  # sums that tell one copy's outcomes from another's
    periods: Periods | None
    kind: str


def loo(posterior: Posterior, cluster: str | None = None) -> ELPDData:
    return _loo(posterior, cluster, _units(posterior, cluster))


def compare(fits: "Mapping[str, Fit]", cluster: str | None = None) -> pd.DataFrame:
    """Rank fits of the same outcomes by leave-one-out cross-validation, as `arviz.compare` does.

    Args:
        fits: Two or more fits, by name. Their families and covariates may differ.
        cluster: A column whose clusters are left out whole, in place of subjects.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError('Give two or more fits by name, as in {"weibull": a, "lognormal": b}.')
    posteriors: dict[str, Any] = {name: getattr(f, "_posterior", None) for name, f in fits.items()}
    for name, posterior in posteriors.items():
        if not isinstance(posterior, Posterior):
            kind = type(fits[name]).__name__
            raise ValueError(f"{name!r} is a {kind}, not a Fit. Pass the result of model.fit().")
    units = {name: _units(posterior, cluster) for name, posterior in posteriors.items()}
    first, *others = units
    for name in others:
        if problem := _difference(units[first], units[name]):
            raise DataError(f"{first!r} and {name!r} cannot be compared: {problem}")
    results = {name: _loo(posteriors[name], cluster, units[name], name) for name in fits}
    # Stacking exponentiates each unit's score, which underflows for a large cluster. Taking off
    # the unit's best score changes neither the weights nor any difference.
    best = np.max([result.elpd_i for result in results.values()], axis=0)
    centred = {name: replace(one, elpd_i=one.elpd_i - best) for name, one in results.items()}
    return compare_elpds(centred, round_to="none")


def _units(posterior: Posterior, cluster: str | None) -> _Units:
    posterior.refuse_bootstrap("Cross-validation")
    if posterior.is_prior:
        raise ValueError("Cross-validation needs a posterior, not prior draws. Use model.fit().")
    if not posterior.likelihood("Cross-validation").is_separable:
        raise ValueError(
            "A partial likelihood gives no probability to a subject's outcome, so it cannot be "
            "cross-validated. Use another baseline, or mle().aic."
        )
    sample = posterior.sample("Cross-validation")
    frame, weights, periods = sample.frame, sample.weights, sample.layout.periods
    if keyword_column("cluster", cluster) is None:
        codes, labels = sample.subjects.codes, sample.subjects.labels
        problem = f"The weight {sample.layout.weights!r} is not a whole number"
        remedy = "One subject is left out at a time, so round it, or pass cluster=."
        refuse(weights % 1 != 0, frame.index, problem, remedy)
        copies = sample.subject_weights
        weights = np.ones(len(frame))
    else:
        require_complete(frame, [str(cluster)])
        codes, levels = pd.factorize(frame[cluster])
        labels, copies = pd.Index(levels, name=cluster), np.bincount(codes, weights) > 0
    outcome = map_numbers(periods.elapsed, sample.outcome) if periods else sample.outcome
    # These sums are the same however a subject's follow-up is split into rows.
    lower, upper = np.maximum(outcome.lower, outcome.entry), outcome.exit * outcome.is_event
    terms = [lower - outcome.entry, lower**2 - outcome.entry**2, upper, upper**2]
    terms += [outcome.is_event, outcome.is_exact, sample.outcome.mark]
    sums = [np.bincount(codes, weights * term) for term in terms if term is not None]
    copies = copies.astype(np.int64)
    outcomes = np.repeat(sums, copies, axis=1)
    return _Units(copies, labels.repeat(copies), outcomes, periods, sample.layout.form.kind)


def _difference(one: _Units, other: _Units) -> str | None:
    if one.kind != other.kind:
        return f"one predicts {one.kind}, and the other {other.kind}."
    if (one.periods is None) != (other.periods is None):
        return (
            "one gives the probability of a period, and the other a density in continuous time. "
            "Compare discrete-time models only with each other."
        )
    if one.periods and other.periods and not (one.periods.is_numbered or other.periods.is_numbered):
        edges = one.periods.edges, other.periods.edges
        if len(edges[0]) != len(edges[1]) or not np.allclose(*edges, rtol=1e-9, atol=0):
            return "their cuts differ, so they predict different things. Give both the same cuts."
    if len(one.labels) != len(other.labels):
        return (
            f"one has {len(one.labels):,} units to leave out, and the other {len(other.labels):,}. "
            'Fit both to the same rows, with the same id= and weights=; missing="drop" may differ.'
        )
    is_relabelled = one.labels.name != other.labels.name or set(one.labels) != set(other.labels)
    if not is_relabelled and list(one.labels) != list(other.labels):
        return "their units come in different orders. Sort the data in one way for both."
    scale = np.abs(one.outcomes).mean(axis=1, keepdims=True)
    differs = ~np.isclose(one.outcomes, other.outcomes, 1e-9, 1e-12 * scale).all(axis=0)
    if differs.any():
        return (
            f"the outcomes of {listing(one.labels[differs])} differ. Fit both to the same outcome "
            "and rows, in the same order and units of time."
        )
    return None


def _loo(
    posterior: Posterior, cluster: str | None, units: _Units, name: str | None = None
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
    source = (
        pointwise.by_subject(posterior)
        if cluster is None
        else pointwise.by_cluster(posterior, cluster)
    )
    found = np.zeros((3, len(units.copies)))
    for own, terms in source.totals():
        counted = np.flatnonzero(units.copies[own])
        for some in np.array_split(counted, len(counted) * draws // _CELLS + 1):
            found[:, own[some]] = _smoothed(terms[some] / units.copies[own[some], None], efficiency)
    dim = "subject" if cluster is None else "cluster"
    coords = {dim: units.labels.to_flat_index().to_numpy()}
    elpd, p, k = (xr.DataArray(row, coords, dim) for row in found.repeat(units.copies, axis=1))
    good_k = min(1 - 1 / np.log10(draws), 0.7)
    if doubtful := int((k > good_k).sum()):
        remedy = "Those units sway the fit too much to be left out without refitting."
        if cluster is None and posterior.spec.frailties:
            remedy = "With small clusters, pass cluster= so that the frailty is integrated out."
        warn(
            f"Cross-validation{f' of {name!r}' if name else ''} is unreliable: Pareto k is above "
            f"{good_k:.2f} for {doubtful:,} of {len(k):,} {dim}s. {remedy}",
            UserWarning,
        )
    if posterior.warning:
        warn(f"{name}: {posterior.warning}" if name else posterior.warning)
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(len(elpd) * elpd.var(ddof=1))),
        p=float(p.sum()),
        n_samples=draws,
        n_data_points=len(elpd),
        scale="log",
        warning=bool(doubtful),
        good_k=good_k,
        elpd_i=elpd.rename("elpd_i"),
        pareto_k=k.rename("pareto_k"),
        p_loo_i=p.rename("p_loo_i"),
    )


def _smoothed(terms: np.ndarray, efficiency: float) -> np.ndarray:
    """Each unit's elpd, effective number of parameters and Pareto k."""
    found = np.zeros((3, len(terms)))
    found[0] = terms[:, 0]
    # A unit that says nothing, such as one censored at zero, has no tail to fit.
    varies = (terms != terms[:, :1]).any(axis=1)
    if varies.any():
        terms = terms[varies]
        with np.errstate(all="ignore"):
            log_weights, k = array_stats.psislw(terms, r_eff=efficiency)
        elpd = logsumexp(log_weights + terms, axis=1)
        found[:, varies] = elpd, logsumexp(terms, axis=1) - np.log(terms.shape[1]) - elpd, k
    return found
