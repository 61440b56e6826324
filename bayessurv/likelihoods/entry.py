"""Late entry selects the less frail.

A subject who is alone in a cluster is seen only by surviving to entry, so that survival is part of
the cluster's likelihood, which is then divided by its probability over all frailties. A larger
cluster is in the data whoever died before entry, so its frailty is not conditioned.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor
from bayessurv.graphs.quadrature import Rule
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.terms import Need, Rows, cumulative_hazard


@dataclass(frozen=True)
class MarginalCumulativeHazard:
    """Minus the log of survival averaged over one frailty, whatever the rows' own effect is."""

    frailty: Frailty
    rule: Rule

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
        top = pytensor.gradient.disconnected_grad(terms.max(axis=0))
        return -top - pt.log(pt.exp(terms - top).sum(axis=0))


def selection_by_entry(sample: Sample, frailty: Frailty) -> list[Need]:
    cluster = frailty.membership(sample.covariates.groups).cluster
    subjects = np.unique(np.column_stack([cluster, sample.subjects.codes]), axis=0)
    heads = np.bincount(subjects[:, 0], sample.weights[sample.subjects.first][subjects[:, 1]])
    first = sample.late_entries
    is_alone = np.zeros(len(cluster), bool)
    is_alone[first] = (sample.weights[first] > 0) & (heads[cluster[first]] == sample.weights[first])
    is_alone &= sample.weights <= 1  # a weight of two is two subjects
    marginal = MarginalCumulativeHazard(frailty, frailty.rule(0.3))
    return [
        Need.where(is_alone, cumulative_hazard, sample.outcome.entry, sign=-1),
        Need.where(is_alone, marginal, sample.outcome.entry),
    ]
