"""Coordinates for cluster effects that are neither centred nor non-centred, but what each needs.

An effect is its approximate conditional mean plus its approximate conditional sd times the
coordinate. That is the centred form where a cluster's data dominate, the non-centred form where the
prior does, and it follows the frailty's sd in between. The approximation shapes the coordinates
alone: the density in them is exact.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.groups import Membership, is_nested
from bayessurv.graphs import Bound, Tensor, Values, matrices
from bayessurv.graphs.functions import LOG_ROOT_TWO_PI, sum_by
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.blocks import gradients
from bayessurv.likelihoods.censored import CensoredBlock, CensoredLikelihood
from bayessurv.priors.sources import Source


@dataclass(frozen=True)
class _Evidence:
    """The log-likelihood of one effect u of each cluster, as pull u - information u² / 2."""

    information: Tensor
    pull: Tensor
    drift: Tensor  # of the pull, with the fixed parameters
    row_weights: Tensor  # the pull lost to the effects of coarser groups
    coarser: tuple[Membership, ...]


@dataclass(frozen=True)
class EffectsPlan:
    frailty: Frailty
    cluster: Tensor
    means: tuple[Tensor, ...]  # of the slopes' covariates, to centre them
    evidence: tuple[_Evidence, ...]
    fixed: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.frailty.key

    @property
    def size(self) -> int:
        return len(self.frailty.clusters) * self.frailty.rank

    def define(self, source: Source, earlier: Values) -> Tensor:
        fixed = pt.concatenate([earlier[name] for name in self.fixed])
        root = self.frailty.root(earlier)
        if self.frailty.clusters.slopes:  # far from the origin, that root would lose its digits
            covariance = self.frailty.covariance(earlier)
            root = matrices.cholesky(matrices.transform(matrices.shear(self.means), covariance))
        count, pulls = self.evidence[0].pull.shape[0], []
        for evidence in self.evidence:
            pull = evidence.pull[:, None] + pt.dot(evidence.drift, fixed)
            for group in evidence.coarser:
                taken = evidence.row_weights[:, None] * group.effect(earlier[group.key])
                pull -= sum_by(taken, self.cluster, count)
            pulls.append(pull)
        factor = matrices.precision_factor(root, [e.information[:, None] for e in self.evidence])
        mean = matrices.solve_lower(factor, matrices.apply(matrices.transpose(root), pulls))
        z = [source.normal(f"{self.name}_standard_{j}", count) for j in range(len(mean))]
        w = matrices.solve_upper(factor, [a + b for a, b in zip(mean, z, strict=True)])
        log_ratio = sum(
            self.frailty.log_density(w[j], root[j][j])
            - pt.log(factor[j][j])
            + (z[j] ** 2 / 2 + LOG_ROOT_TWO_PI)
            for j in range(len(w))
        )
        source.tilt(f"{self.name}_prior", pt.sum(log_ratio, axis=0))
        effects = matrices.apply(root, w)
        if len(effects) == 1:
            return effects[0]
        effects = matrices.apply(matrices.shear([-mean for mean in self.means]), effects)
        return pt.stack(effects, axis=1).reshape((-1, fixed.shape[1]))


def _row_scores(block: CensoredBlock, values: Values) -> tuple[Tensor, ...]:
    return gradients(block.total(values), {name: values[name] for name in block.hazard.extras})


class Linearizer:
    """Makes the plans from the likelihood's slope and curvature in each row's predictor."""

    def __init__(self, likelihood: CensoredLikelihood) -> None:
        self._sample, self._frailties = likelihood.sample, likelihood.frailties
        self._extras, self._curvature = likelihood.hazard.extras, likelihood.curvature
        self._unit = likelihood.hazard.predictor_unit(self._sample)
        self._scores = Bound(_row_scores, likelihood.whole())

    def __call__(self, fixed: Values, current: Values) -> tuple[EffectsPlan, ...]:
        """`fixed` is one draw and a small step along each axis. `current` has the frailties."""
        steps = np.concatenate(list(fixed.values()))
        rows, nudge = len(self._sample.frame), 1e-5 * self._unit
        values = {name: value[:, [*range(steps.shape[1]), 0]] for name, value in fixed.items()}
        values |= {k: v.repeat(steps.shape[1] + 1, 1) for k, v in current.items() if k not in fixed}
        extra = np.tile(np.append(np.zeros(steps.shape[1]), nudge), (rows, 1))
        origin, moves = steps[:, 0], steps[:, 1:] - steps[:, :1]
        sizes, pilots = np.linalg.norm(moves, axis=1), []
        for cause, scores in enumerate(self._scores(values | dict.fromkeys(self._extras, extra))):
            drift = (
                (scores[:, 1:-1] - scores[:, :1])
                @ np.linalg.pinv(moves / sizes[:, None], 1e-14)
                / sizes
            )
            curvature = self._curvature(cause, scores[:, 0], (scores[:, 0] - scores[:, -1]) / nudge)
            pilots.append(_Pilot(scores[:, 0], curvature, drift, origin, current))
        return tuple(
            self._plan(position, pilots, tuple(fixed)) for position in range(len(self._frailties))
        )

    def _plan(self, position: int, pilots: list["_Pilot"], fixed: tuple[str, ...]) -> EffectsPlan:
        frailty, own = self._frailties[position], self._sample.covariates.groups[position]
        evidence = [
            self._evidence(position, cause, column, pilot)
            for cause, pilot in enumerate(pilots)
            for column in range(len(own.columns))
        ]
        means = tuple(frailty.scales(self._sample)[0])
        return EffectsPlan(frailty, own.cluster, means, tuple(evidence), fixed)

    def _evidence(self, position: int, cause: int, column: int, pilot: "_Pilot") -> _Evidence:
        """A term has effects by cause or by column, but never both."""
        frailty, own = self._frailties[position], self._sample.covariates.groups[position]
        groups = [g.of_cause(cause, len(self._extras)) for g in self._sample.covariates.groups]
        (means, units), j = frailty.scales(self._sample), cause + column
        effects = pilot.values[own.key].reshape(-1, frailty.width)
        effect = matrices.apply(matrices.shear(list(means)), list(effects.T))[j]
        values = own.columns[column]
        x = np.ones(len(own.cluster)) if values is None else values - means[j]
        # Effects nested in this one are defined later, so to it they are noise.
        nested = [
            (other, group)
            for other, group in list(zip(self._frailties, groups, strict=True))[position + 1 :]
            if other.clusters.intercept and is_nested(group.cluster, own.cluster)
        ]
        others = sum(
            g.effect(pilot.values[g.key])[:, 0]
            for g in (*groups[:position], *(g for _, g in nested))
        )
        kept = np.ones(len(x))
        for other, group in nested if values is None else ():
            variance = other.row_variance(pilot.values, group, cause).ravel()
            own_information = np.bincount(group.cluster, pilot.curvature * kept).clip(0)
            kept /= 1 + own_information[group.cluster] * variance
        weights = pilot.curvature * kept * x
        information = np.bincount(own.cluster, weights * x).clip(0)
        score = np.bincount(own.cluster, pilot.scores * kept * x)
        # A Newton step overshoots an exponential, so one round moves an effect only so far.
        variance = float(np.ravel(frailty.covariance(pilot.values)[j][j])[0])
        reach = self._unit / units[j]
        bound = information * reach + (reach + np.abs(effect)) / max(variance, 1e-200)
        drift = np.column_stack([np.bincount(own.cluster, d * kept * x) for d in pilot.drift.T])
        pull = score.clip(-bound, bound) + information * effect - drift @ pilot.origin
        pull += np.bincount(own.cluster, weights * others)
        return _Evidence(information, pull, drift, weights, tuple(groups[:position]))


@dataclass(frozen=True)
class _Pilot:
    scores: np.ndarray
    curvature: np.ndarray
    drift: np.ndarray  # (row, fixed parameter)
    origin: np.ndarray
    values: Values
