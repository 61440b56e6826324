"""Late entry selects the less frail.

A subject who is alone in a cluster is seen only by surviving to entry, so that survival is part of
the cluster's likelihood, which is then divided by its probability over all frailties. A larger
cluster is in the data whoever died before entry, so its frailty is not conditioned.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayessurv.data.columns import refuse
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, matrices
from bayessurv.graphs.quadrature import Rule, normal_average
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.terms import Constant, Need, Rows, cumulative_hazard

_STEPS = (0.3, 0.6, 0.8)  # of the rule, by the number of dimensions


@dataclass(frozen=True)
class MarginalCumulativeHazard(Constant):
    """Minus the log of survival averaged over one frailty, whatever the rows' own effect is."""

    frailty: Frailty
    rule: Rule

    @property
    def nodes(self) -> int:
        return 1 if self.frailty.is_gamma else len(self.rule.nodes)

    def __call__(self, rows: Rows, t: Tensor) -> Tensor:
        values = {name: value for name, value in rows.values.items() if name != self.frailty.key}
        sd = pt.sqrt(
            self.frailty.row_variance(values, self.frailty.membership(rows.covariates.groups))
        )
        if self.frailty.is_gamma and rows.hazard.is_proportional:
            typical = cumulative_hazard(replace(rows, values=values, shift=None), t)
            return pt.log1p(sd**2 * typical) / sd**2
        w = self.rule.nodes[:, None, None]
        log_weights = self.rule.log_weights[:, None, None] + self.frailty.log_density(w, sd)
        terms = log_weights - cumulative_hazard(replace(rows, values=values, shift=sd * w), t)
        return _minus_log_sum(terms)


@dataclass(frozen=True)
class MarginalOverCauses(MarginalCumulativeHazard):
    """The same for survival from every cause."""

    def __call__(self, rows: Rows, t: Tensor) -> Tensor:
        values = {name: value for name, value in rows.values.items() if name != self.frailty.key}
        typical = [
            rows.hazard.of_cause(cause).curve(values, rows.covariates).cumulative_hazard(t)
            for cause in range(self.frailty.width)
        ]
        if self.frailty.is_gamma:
            variances = values[self.frailty.spread]
            return sum(pt.log1p(variances[k] * h) / variances[k] for k, h in enumerate(typical))
        w = [self.rule.nodes[:, j, None, None] for j in range(self.frailty.rank)]
        effects = matrices.apply(self.frailty.root(values), w)
        total = sum(h * pt.exp(v) for h, v in zip(typical, effects, strict=True))
        return _minus_log_sum(self.rule.log_weights[:, None, None] - total)


def _minus_log_sum(terms: Tensor) -> Tensor:
    top = pytensor.gradient.disconnected_grad(terms.max(axis=0))
    return -top - pt.log(pt.exp(terms - top).sum(axis=0))


def selection_by_entry(sample: Sample, hazard: Hazard, frailty: Frailty) -> list[Need]:
    cluster = frailty.membership(sample.covariates.groups).cluster
    subjects = np.unique(np.column_stack([cluster, sample.subjects.codes]), axis=0)
    heads = np.bincount(subjects[:, 0], sample.weights[sample.subjects.first][subjects[:, 1]])
    first = sample.late_entries
    is_alone = np.zeros(len(cluster), bool)
    is_alone[first] = (sample.weights[first] > 0) & (heads[cluster[first]] == sample.weights[first])
    is_alone &= sample.weights <= 1  # a weight of two is two subjects
    survived = Need.where(is_alone, cumulative_hazard, sample.outcome.entry, sign=-1)
    if not hazard.causes:
        marginal = MarginalCumulativeHazard(frailty, frailty.rule(0.3))
        return [survived, replace(survived, formula=marginal, sign=1)]
    refuse(
        is_alone & (frailty.rank > len(_STEPS) and not frailty.is_gamma),
        sample.frame.index,
        f"Late entry can be allowed for with at most {len(_STEPS)} frailties for one subject, but "
        "a subject who is alone in a cluster enters late",
        'Pass dependence="shared", or merge causes.',
    )
    steps = [_STEPS[frailty.rank - 1]] * frailty.rank if frailty.rank <= len(_STEPS) else [1.0]
    marginal = MarginalOverCauses(frailty, normal_average(steps))
    return [
        *(replace(survived, cause=cause) for cause in range(frailty.width)),
        replace(survived, formula=marginal, sign=1, cause=0),
    ]
