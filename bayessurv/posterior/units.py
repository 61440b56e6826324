"""What cross-validation leaves out, and whether two models leave out the same things."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayessurv.data.columns import keyword_column, refuse, require_complete
from bayessurv.data.periods import Periods
from bayessurv.errors import listing
from bayessurv.graphs import map_numbers
from bayessurv.likelihoods.censored import CensoredLikelihood


@dataclass(frozen=True)
class Units:
    """Subjects or clusters. A subject with a weight of three is three units."""

    name: str
    codes: np.ndarray  # each row's subject or cluster
    copies: np.ndarray  # how many times each of those counts
    labels: pd.Index  # of each copy
    outcomes: np.ndarray  # sums that tell one copy's outcomes from another's
    periods: Periods | None
    kind: str
    is_rounded: bool

    @property
    def owners(self) -> np.ndarray:
        """Each copy's subject or cluster."""
        return np.arange(len(self.copies)).repeat(self.copies)

    def labelled(self, values: np.ndarray, name: str) -> xr.DataArray:
        coords = {self.name: self.labels.to_flat_index().to_numpy()}
        return xr.DataArray(values, coords, self.name, name)

    def totals(self, elpd: np.ndarray, p: np.ndarray) -> dict[str, Any]:
        """The fields that ArviZ's records of cross-validation share."""
        return {
            "elpd": float(elpd.sum()),
            "se": float(np.sqrt(len(elpd) * elpd.var(ddof=1))),
            "p": float(p.sum()),
            "n_data_points": len(elpd),
            "scale": "log",
            "elpd_i": self.labelled(elpd, "elpd_i"),
        }


def units_of(likelihood: CensoredLikelihood, cluster: str | None) -> Units:
    if not likelihood.is_separable:
        raise ValueError(
            "A partial likelihood gives no probability to a subject's outcome, so it cannot be "
            "cross-validated. Use another baseline, or mle().aic."
        )
    sample = likelihood.sample
    frame, weights, periods = sample.frame, sample.weights, sample.layout.periods
    if keyword_column("cluster", cluster) is None:
        codes, labels = sample.subjects.codes, sample.subjects.labels
        problem = f"The weight {sample.layout.weights!r} is not a whole number"
        remedy = "One subject is left out at a time, so round it, or pass cluster=."
        refuse(weights % 1 != 0, frame.index, problem, remedy)
        copies = sample.subject_weights
        weights = np.ones(len(frame))
    elif sample.layout.is_pairwise:
        raise ValueError(
            "A likelihood of pairs gives no probability to a whole cluster. Leave out cluster=."
        )
    else:
        require_complete(frame, [str(cluster)])
        codes, levels = pd.factorize(frame[cluster])
        labels, copies = pd.Index(levels, name=cluster), np.bincount(codes, weights) > 0
    outcome = map_numbers(periods.elapsed, sample.outcome) if periods else sample.outcome
    sums = [np.bincount(codes, weights * terms) for terms in outcome.summands]
    copies = copies.astype(np.int64)
    outcomes = np.repeat(sums, copies, axis=1)
    form, name = sample.layout.form, "subject" if cluster is None else "cluster"
    labels, is_rounded = labels.repeat(copies), sample.layout.is_rounded
    return Units(name, codes, copies, labels, outcomes, periods, form.kind, is_rounded)


def difference(one: Units, other: Units) -> str | None:
    if one.kind != other.kind:
        return f"one predicts {one.kind}, and the other {other.kind}."
    if (one.periods is None) != (other.periods is None):
        return (
            "one gives the probability of a period, and the other a density in continuous time. "
            "Compare discrete-time models only with each other."
        )
    if one.is_rounded != other.is_rounded:
        return (
            "so many events tie that one takes the times as rounded, but the other takes them as "
            "exact. Write Interval(lower, upper) in both, or pass cuts= to keep the times exact."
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
