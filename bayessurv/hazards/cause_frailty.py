"""A cluster's frailties for competing causes: correlated, independent, or multiples of one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from bayessurv.data.groups import Clusters
from bayessurv.data.sample import Sample
from bayessurv.errors import FormulaError, check_choice
from bayessurv.graphs import Tensor, Values, matrices
from bayessurv.hazards.frailty import Frailty, Reported, frailties_of, spreads
from bayessurv.priors import Distribution
from bayessurv.priors.parameters import Parameter, draw_prior


@dataclass(frozen=True)
class CauseFrailty(Frailty):
    """A `(1 | g)` term with one effect for each cause."""

    dependence: str
    causes: tuple[str, ...] = field(compare=False)

    @property
    def is_intercept(self) -> bool:
        return False

    @property
    def effects(self) -> tuple[str, ...]:
        return self.causes

    @property
    def rank(self) -> int:
        return 1 if self.dependence == "shared" else self.width

    def alone(self) -> Frailty:
        """The term as one cause has it."""
        return Frailty(self.key, 1, self.is_gamma, self.clusters)

    def intercept_sds(self, values: Values) -> dict[str, Tensor]:
        return {f"{label} ~ ": abs(self.sd(values, k)) for k, label in enumerate(self.causes)}

    def covariance(self, values: Values) -> matrices.Matrix:
        if self.dependence == "correlated":
            return super().covariance(values)
        return matrices.transform(self.root(values), matrices.identity(self.rank))

    def root(self, values: Values) -> matrices.Matrix:
        causes = range(self.width)
        if self.dependence == "shared":
            return [[self.sd(values, k)] for k in causes]
        if self.dependence == "independent":
            return [[self.sd(values, k) if j == k else 0.0 for j in causes] for k in causes]
        return super().root(values)

    def parameter(self, sample: Sample, unit: float, overridden: Collection[str]) -> Parameter:
        name, scale = self.clusters.grouping.name, np.full(self.width, unit)
        if self.dependence == "shared":
            return self._loadings(sample, scale)
        sds = tuple(f"{k} ~ {'var' if self.is_gamma else 'sd'}({name})" for k in self.causes)
        if self.dependence == "independent":
            return spreads(self, sds, (), scale, overridden)
        pairs = tuple(f"corr({name})[{a}, {b}]" for a, b in combinations(self.causes, 2))
        parameter = spreads(self, sds, pairs, scale, overridden)
        return replace(parameter, finish=Reported((0.0,) * self.width))

    def cautions(self, values: Values, parameter: Parameter) -> Iterator[str]:
        if self.dependence != "correlated":
            return
        prior = draw_prior((parameter,), 4000, np.random.default_rng(0))[self.spread]
        for element, label in list(enumerate(parameter.labels))[self.width :]:
            before, after = prior[element].std(), values[self.spread][element].std()
            if after**2 > before**2 / 2:  # the prior says more than the data do
                yield (
                    f"The posterior of {label} has hardly moved from its prior: the sd is "
                    f"{after:.2f}, and was {before:.2f}. The data say little about this "
                    "correlation, which takes clusters with several events of each cause."
                )

    def _loadings(self, sample: Sample, scale: np.ndarray) -> Parameter:
        """Turning every sign changes nothing, so one loading is taken as positive.

        It is that of the most clustered cause: one near zero would leave the others two modes.
        """
        labels = tuple(f"{k} ~ loading({self.clusters.grouping.name})" for k in self.causes)
        positive = np.arange(self.width) == self._clustering(sample).argmax()
        kinds = np.where(positive, "HalfStudentT", "StudentT").tolist()
        priors = [Distribution(kind, {"nu": 3.0, "sigma": float(scale[0])}) for kind in kinds]
        bounds = tuple((0 if is_positive else -np.inf, np.inf) for is_positive in positive)
        parameter = Parameter.normal(
            self.spread, labels, 0.5 * scale, scale, bounds=bounds, spread_power=1
        )
        return parameter.with_priors(dict(zip(labels, priors, strict=True)))

    def _clustering(self, sample: Sample) -> np.ndarray:
        """For each cause, how far the clusters' event counts are overdispersed."""
        cluster, outcome = self.membership(sample.covariates.groups).cluster, sample.outcome
        exposure = np.bincount(cluster, sample.weights * (outcome.exit - outcome.entry))
        seen = np.array(
            [np.bincount(cluster, sample.weights * (outcome.mark == k)) for k in range(self.width)]
        )
        expected = np.outer(seen.sum(axis=1), exposure / exposure.sum())
        excess = (np.square(seen - expected) - seen).sum(axis=1)
        return excess / np.sqrt(np.square(expected).sum(axis=1))


def cause_frailties(
    groups: tuple[Clusters, ...], family: str, dependence: str, causes: tuple[str, ...]
) -> tuple[Frailty, ...]:
    check_choice("dependence", dependence, ("correlated", "shared", "independent"))
    if any(group.slopes for group in groups):
        raise FormulaError("Competing risks take (1 | g) terms, but no random slopes.")
    plain = frailties_of(groups, family)
    if family == "gamma" and dependence != "independent":
        raise ValueError(
            f'Gamma frailties cannot be {dependence}. Pass dependence="independent", or leave out '
            "frailty_family=."
        )
    return tuple(
        CauseFrailty(f.key, len(causes), f.is_gamma, f.clusters, dependence, causes) for f in plain
    )
