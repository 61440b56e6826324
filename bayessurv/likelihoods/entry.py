"""Late entry selects the less frail.

If a cluster is seen only when all its members survive to entry, that survival is part of its
likelihood, which is then divided by its probability over all frailties. A subject who is alone in
a cluster is such a case.

Where members are lost one by one, a likelihood of pairs is fitted, and this one serves only to draw
the clusters' effects. It conditions each on the survival of one average member, since that is how
the frailties of those who are seen are distributed.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayessurv.data.columns import refuse
from bayessurv.data.covariates import Covariates
from bayessurv.data.entrants import ALONE, UNSELECTED
from bayessurv.data.runs import expand_runs
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values, matrices
from bayessurv.graphs.functions import sum_by
from bayessurv.graphs.quadrature import Rule, normal_average
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.terms import Constant, Need, Rows, Term, cumulative_hazard

_STEPS = (0.3, 0.6, 0.8)  # of the rule, by the number of dimensions


@dataclass(frozen=True)
class Pool:
    """Adds up the members of each cluster."""

    cluster: Tensor
    weights: Tensor
    count: Tensor

    def __call__(self, terms: Tensor) -> Tensor:
        return sum_by(self.weights[:, None] * terms, self.cluster, self.count)


@dataclass(frozen=True)
class MarginalCumulativeHazard(Constant):
    """Minus the log of a cluster's survival averaged over one frailty, whatever its own is."""

    frailty: Frailty
    rule: Rule

    @property
    def nodes(self) -> int:
        return 1 if self.frailty.is_gamma else len(self.rule.nodes)

    def __call__(self, rows: Rows, t: Tensor, pool: Pool) -> Tensor:
        values = {name: value for name, value in rows.values.items() if name != self.frailty.key}
        sd = pt.sqrt(
            self.frailty.row_variance(values, self.frailty.membership(rows.covariates.groups))
        )
        if self.frailty.is_gamma and rows.hazard.is_proportional:
            typical = pool(cumulative_hazard(replace(rows, values=values, shift=None), t))
            return pt.log1p(sd**2 * typical) / sd**2
        w = self.rule.nodes[:, None, None]
        log_weights = self.rule.log_weights[:, None, None] + self.frailty.log_density(w, sd)
        total = pool(cumulative_hazard(replace(rows, values=values, shift=sd * w), t))
        return -log_sum(log_weights - total)


@dataclass(frozen=True)
class MarginalOverCauses(MarginalCumulativeHazard):
    """The same for survival from every cause."""

    def __call__(self, rows: Rows, t: Tensor, pool: Pool) -> Tensor:
        values = {name: value for name, value in rows.values.items() if name != self.frailty.key}
        typical = [
            pool(rows.hazard.of_cause(cause).curve(values, rows.covariates).cumulative_hazard(t))
            for cause in range(self.frailty.width)
        ]
        if self.frailty.is_gamma:
            variances = values[self.frailty.spread]
            return sum(pt.log1p(variances[k] * h) / variances[k] for k, h in enumerate(typical))
        w = [self.rule.nodes[:, j, None, None] for j in range(self.frailty.rank)]
        effects = matrices.apply(self.frailty.root(values), w)
        total = sum(h * pt.exp(v) for h, v in zip(typical, effects, strict=True))
        return -log_sum(self.rule.log_weights[:, None, None] - total)


def log_sum(terms: Tensor) -> Tensor:
    top = pytensor.gradient.disconnected_grad(terms.max(axis=0))
    return top + pt.log(pt.exp(terms - top).sum(axis=0))


@dataclass(frozen=True, kw_only=True)
class ClusterTerm(Term):
    """Its `rows` and `times` are the members', and its `weights` and `unit` the clusters'."""

    pool: Pool

    def unweighted(self, hazard: Hazard, values: Values, shift: Tensor | None = None) -> Tensor:
        return self.formula(Rows(hazard, values, self.rows), self.times[0][:, None], self.pool)


@dataclass(frozen=True, kw_only=True)
class ClusterNeed(Need):
    """Each cluster's term goes with one of its rows, since a block may not hold all of them."""

    members: Covariates  # cluster by cluster, as are `times` and `member_weights`
    member_weights: np.ndarray
    starts: np.ndarray

    def term(self, rows: np.ndarray, _: Covariates, __: np.ndarray, unit: np.ndarray) -> Term:
        within, entries = self.among(rows)
        starts = self.starts[entries]
        cluster, member = expand_runs(starts, self.starts[entries + 1] - starts)
        pool = Pool(cluster, self.member_weights[member], np.array(len(entries)))
        own, times = self.members.take(member), (self.times[0][member],)
        weights = np.ones(len(entries))
        return ClusterTerm(self.formula, own, times, weights, unit[within], self.cause, pool=pool)


def finest(frailties: tuple[Frailty, ...]) -> Frailty:
    """The term that entry conditions, given the effects of any others."""
    return max(frailties, key=lambda f: (len(f.clusters), f.clusters.intercept))


def is_alone(sample: Sample, frailty: Frailty, rows: np.ndarray) -> np.ndarray:
    cluster, weights = frailty.membership(sample.covariates.groups).cluster, sample.entered
    count = len(sample.subjects)
    home, subject = np.divmod(np.unique(cluster * count + sample.subjects.codes), count)
    heads = np.bincount(home, weights[sample.subjects.first][subject])
    # A weight of two is two subjects.
    return (heads[cluster[rows]] == weights[rows]) & (weights[rows] <= 1)


def conditioned(sample: Sample, frailty: Frailty) -> np.ndarray:
    """The first rows of the subjects whose survival to entry conditions their cluster's frailty."""
    design, first = sample.layout.cluster_entry, sample.late_entries
    applies = sample.layout.form.ends_at_event and design != UNSELECTED
    first = np.sort(first[(sample.entered[first] > 0) & applies])
    return first[is_alone(sample, frailty, first)] if design == ALONE and len(first) else first


def survival_to_entry(sample: Sample, hazard: Hazard, rows: np.ndarray) -> list[Need]:
    need = Need(cumulative_hazard, rows, (sample.outcome.entry[rows],), -1)
    return [replace(need, cause=cause) for cause in range(len(hazard.causes)) or [None]]


def selection_by_entry(
    sample: Sample, hazard: Hazard, frailty: Frailty, covariates: Covariates
) -> list[Need]:
    if not len(rows := conditioned(sample, frailty)):
        return []
    cluster, weights = frailty.membership(covariates.groups).cluster, sample.entered
    if sample.layout.is_pairwise:
        first = sample.subjects.first
        sizes = np.bincount(cluster[first], weights[first], cluster.max() + 1)
        weights = weights / np.maximum(sizes, 1)[cluster]
    _, leader, own = np.unique(cluster[rows], return_index=True, return_inverse=True)
    members = rows[np.argsort(leader[own], kind="stable")]
    marginal = ClusterNeed(
        _marginal(sample, hazard, frailty, rows),
        rows[np.sort(leader)],
        (sample.outcome.entry[members],),
        cause=0 if hazard.causes else None,
        members=covariates.take(members),
        member_weights=weights[members],
        starts=np.append(0, np.cumsum(np.bincount(own)[np.argsort(leader)])),
    )
    survived = survival_to_entry(sample, hazard, rows)
    return [*(replace(need, weights=weights[rows]) for need in survived), marginal]


def _marginal(
    sample: Sample, hazard: Hazard, frailty: Frailty, rows: np.ndarray
) -> MarginalCumulativeHazard:
    if not hazard.causes:
        return MarginalCumulativeHazard(frailty, frailty.rule(0.3))
    is_too_wide = frailty.rank > len(_STEPS)
    refuse(
        np.isin(np.arange(len(sample.frame)), rows) & (is_too_wide and not frailty.is_gamma),
        sample.frame.index,
        f"Late entry can be allowed for with at most {len(_STEPS)} frailties for one subject, but "
        "a subject whose survival conditions the frailties enters late",
        'Pass dependence="shared", or merge causes.',
    )
    steps = [1.0] if is_too_wide else [_STEPS[frailty.rank - 1]] * frailty.rank
    return MarginalOverCauses(frailty, normal_average(steps))
