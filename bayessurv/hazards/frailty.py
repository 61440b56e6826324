"""Frailty: an effect on the linear predictor that a cluster's rows share."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.groups import Clusters, Membership
from bayessurv.data.sample import Sample
from bayessurv.errors import FormulaError, check_choice
from bayessurv.graphs import Tensor, Values, loggamma, matrices
from bayessurv.graphs.functions import LOG_ROOT_TWO_PI
from bayessurv.graphs.quadrature import Rule, trapezoid
from bayessurv.priors import Distribution
from bayessurv.priors.parameters import Parameter


@dataclass(frozen=True)
class Frailty:
    """One group term. Its effect is sd W, where W is standard normal or standard log-gamma.

    In the second case exp(effect) is gamma, with mean 1 and variance sd².
    """

    key: str  # the name of the effects
    width: int  # effects per cluster
    is_gamma: bool
    clusters: Clusters = field(compare=False)

    @property
    def spread(self) -> str:
        """The name of the parameter that holds the sds and correlations, or the variance."""
        return self.key.replace("frailty", "var" if self.is_gamma else "sd", 1)

    @property
    def is_intercept(self) -> bool:
        return self.clusters.slopes is None

    @property
    def effects(self) -> tuple[str, ...]:
        return self.clusters.effects

    @property
    def rank(self) -> int:
        """How many independent variables W make a cluster's effects."""
        return self.width

    def membership(self, groups: tuple[Membership, ...]) -> Membership:
        return next(group for group in groups if group.key == self.key)

    def sd(self, values: Values, effect: int = 0) -> Tensor:
        return values[self.spread][effect] ** (0.5 if self.is_gamma else 1)

    def intercept_sds(self, values: Values) -> dict[str, Tensor]:
        """Of each effect that is an intercept, by what its labels start with."""
        return {"": self.sd(values)} if self.clusters.intercept else {}

    def root(self, values: Values) -> matrices.Matrix:
        """The L that takes W to the effects."""
        return matrices.cholesky(self.covariance(values))

    def covariance(self, values: Values) -> matrices.Matrix:
        sds = [self.sd(values, j) for j in range(self.width)]
        matrix = [[a * b for a in sds] for b in sds]
        for position, (j, k) in enumerate(combinations(range(self.width), 2), self.width):
            matrix[j][k] = matrix[k][j] = matrix[j][k] * values[self.spread][position]
        return matrix

    def row_variance(self, values: Values, rows: Membership, cause: int = 0) -> Tensor:
        """The variance, between clusters, of each row's linear predictor."""
        columns = [1.0 if column is None else column[:, None] for column in rows.columns]
        own = slice(cause, cause + len(columns))
        covariance = [row[own] for row in self.covariance(values)[own]]
        return matrices.transform([columns], covariance)[0][0]

    def log_density(self, w: Tensor, sd: Tensor) -> Tensor:
        if self.is_gamma:
            return loggamma.log_density(w, sd)
        return -pt.square(w) / 2 - LOG_ROOT_TWO_PI

    def rule(self, step: float) -> Rule:
        """Nodes for averaging over W."""
        return trapezoid(step, 9.0, stretch=0.45) if self.is_gamma else trapezoid(step, 7.0)

    def draw(self, values: Values, count: int, rng: np.random.Generator) -> np.ndarray:
        """The effects of `count` new clusters for each draw."""
        spread = values[self.spread]
        if self.is_gamma:
            shape = (1 / spread)[:, None].repeat(count, axis=1)
            effects = list(draw_log_gamma(shape, shape, rng))
        else:
            w = rng.standard_normal((self.rank, count, spread.shape[1]))
            effects = matrices.apply(self.root(values), list(w))
        return np.stack(effects, axis=1).reshape(-1, spread.shape[1])

    def cautions(self, values: Values, parameter: Parameter) -> Iterator[str]:
        """What the data leave open, by this posterior."""
        return iter(())

    def parameter(self, sample: Sample, unit: float, overridden: Collection[str]) -> Parameter:
        name, effects = self.clusters.grouping.name, self.clusters.effects
        means, units = self.scales(sample)
        sds: tuple[str, ...] = (f"{'var' if self.is_gamma else 'sd'}({name})",)
        if not self.is_intercept:
            sds = tuple(f"sd({name})[{effect}]" for effect in effects)
        pairs = tuple(f"corr({name})[{a}, {b}]" for a, b in combinations(effects, 2))
        parameter = spreads(self, sds, pairs, unit / units, overridden)
        if not pairs:
            return parameter
        # By default the intercept that varies is the one at the mean of the covariates, so that
        # their origin does not matter. A user's prior is for the intercept that is reported.
        is_centred = not {sds[0], *pairs, self.spread} & set(overridden)
        note = "at the mean of the covariates" if is_centred and self.clusters.intercept else ""
        return replace(parameter, finish=Reported(tuple(-means * is_centred)), note=note)

    def scales(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the unit of what multiplies each effect."""
        means, units = np.zeros(self.width), np.ones(self.width)
        for j, column in enumerate(self.membership(sample.covariates.groups).columns):
            if column is not None:
                means[j] = sample.scales.centre(column) * self.clusters.intercept
                units[j] = sample.scales.unit(column)
        return means, units


def spreads(
    frailty: Frailty,
    sds: tuple[str, ...],
    pairs: tuple[str, ...],
    units: np.ndarray,
    overridden: Collection[str],
) -> Parameter:
    """The parameter with these labels for its sds, or variances, and its correlations."""
    for label in set(pairs[len(sds) - 1 :]) & set(overridden):
        raise ValueError(f"{label!r} cannot have its own prior: only the first effect's can.")
    priors = [Distribution("HalfStudentT", {"nu": 3.0, "sigma": unit}) for unit in units]
    if frailty.is_gamma:
        priors = [Distribution("Weibull", {"alpha": 0.5, "beta": 1.0})] * len(sds)  # exponential sd
    correlation = {"mu": 0.0, "sigma": 0.5, "lower": -1.0, "upper": 1.0}
    priors += [Distribution("TruncatedNormal", correlation)] * len(pairs)
    return Parameter.normal(
        frailty.spread,
        sds + pairs,
        np.append(0.5 * units, np.zeros(len(pairs))),
        np.append(units, np.ones(len(pairs))),
        bounds=((0, np.inf),) * len(sds) + ((-1, 1),) * len(pairs),
        spread_power=2 if frailty.is_gamma else 1,
    ).with_priors(dict(zip(sds + pairs, priors, strict=True)))


def gamma_integral(events: Tensor, exposure: Tensor, sd: Tensor) -> Tensor:
    """The log of the mean of z^events exp(-z exposure), for a gamma z with mean one."""
    shape, gain = sd**-2, sd**2 * events
    # This is log(gamma(shape + events) / gamma(shape) / shape^events) by Stirling's formula and
    # its remainder. Differences of lgamma would be all rounding error as the variance vanishes.
    remainder = loggamma.log_density(0.0, sd) - loggamma.log_density(0.0, sd / pt.sqrt(1 + gain))
    rising = (shape + events - 0.5) * pt.log1p(gain) - events + remainder
    return rising - (shape + events) * pt.log1p(exposure / shape)


def draw_log_gamma(shape: np.ndarray, rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A gamma of small shape underflows, so it is made from one of a larger shape."""
    return np.log(rng.gamma(shape + 1, 1 / rate)) - rng.exponential(1 / shape)


@dataclass(frozen=True)
class Reported:
    """From sds and partial correlations, which are always valid, to sds and correlations."""

    moves: tuple[Tensor, ...]  # of the intercept, by each effect

    def __call__(self, value: Tensor) -> Tensor:
        width = len(self.moves)
        pairs = list(combinations(range(width), 2))
        root: matrices.Matrix = [[0.0] * width for _ in range(width)]
        for j in range(width):
            left = value[j]
            for k in range(j):
                partial = value[width + pairs.index((k, j))]
                root[j][k], left = left * partial, left * pt.sqrt(1 - partial**2)
            root[j][j] = left
        covariance = matrices.transform(root, matrices.identity(width))
        covariance = matrices.transform(matrices.shear(self.moves), covariance)
        sds = [pt.sqrt(covariance[j][j]) for j in range(width)]
        return pt.stack([*sds, *(covariance[j][k] / (sds[j] * sds[k]) for j, k in pairs)])


def frailties_of(groups: tuple[Clusters, ...], family: str) -> tuple[Frailty, ...]:
    check_choice("frailty_family", family, ("lognormal", "gamma"))
    if family == "gamma" and not (groups and all(group.slopes is None for group in groups)):
        raise FormulaError(
            'frailty_family="gamma" needs a (1 | g) term, and takes no random slopes.'
        )
    return tuple(Frailty(g.key, len(g.effects), family == "gamma", g) for g in groups)
