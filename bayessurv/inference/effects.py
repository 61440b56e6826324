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


@dataclass(frozen=True)
class EffectsPlan:
    frailty: Frailty
    cluster: Tensor
    means: tuple[Tensor, ...]  # of the slopes' covariates, to centre them
    evidence: tuple[_Evidence, ...]
    fixed: tuple[str, ...]
    coarser: tuple[Membership, ...]

    @property
    def name(self) -> str:
        return self.frailty.key

    @property
    def size(self) -> int:
        return len(self.frailty.clusters) * self.frailty.width

    def define(self, source: Source, earlier: Values) -> Tensor:
        fixed = pt.concatenate([earlier[name] for name in self.fixed])
        covariance = matrices.transform(
            matrices.shear(self.means), self.frailty.covariance(earlier)
        )
        root = matrices.cholesky(covariance)
        effects: list[Tensor] = []
        standardized: list[Tensor] = []
        log_ratio = 0.0
        for j, evidence in enumerate(self.evidence):
            count, information = evidence.pull.shape[0], evidence.information[:, None]
            pull = evidence.pull[:, None] + pt.dot(evidence.drift, fixed)
            for group in self.coarser:
                taken = evidence.row_weights[:, None] * group.effect(earlier[group.key])
                pull -= sum_by(taken, self.cluster, count)
            mean, sd = sum(root[j][k] * standardized[k] for k in range(j)), root[j][j]
            shrunk = 1 / pt.sqrt(1 + information * sd**2)
            z = source.normal(f"{self.name}_standard_{j}", count)
            w = shrunk * (z + shrunk * sd * (pull - information * mean))
            log_ratio += (
                self.frailty.log_density(w, sd) + pt.log(shrunk) + z**2 / 2 + LOG_ROOT_TWO_PI
            )
            standardized.append(w)
            effects.append(mean + sd * w)
        source.tilt(f"{self.name}_prior", pt.sum(log_ratio, axis=0))
        if len(effects) == 1:
            return effects[0]
        effects = matrices.apply(matrices.shear([-mean for mean in self.means]), effects)
        return pt.stack(effects, axis=1).reshape((-1, fixed.shape[1]))


def _row_scores(block: CensoredBlock, values: Values) -> Tensor:
    return gradients(block.total(values), {"extra": values["extra"]})[0]


class Linearizer:
    """Makes the plans from the likelihood's slope and curvature in each row's predictor."""

    def __init__(self, likelihood: CensoredLikelihood) -> None:
        self._sample, self._frailties = likelihood.sample, likelihood.frailties
        self._unit = likelihood.hazard.predictor_unit(self._sample)
        self._scores = Bound(_row_scores, likelihood.whole())

    def __call__(self, fixed: Values, current: Values) -> tuple[EffectsPlan, ...]:
        """`fixed` is one draw and a small step along each axis. `current` has the frailties."""
        steps = np.concatenate(list(fixed.values()))
        rows, nudge = len(self._sample.frame), 1e-5 * self._unit
        values = {name: value[:, [*range(steps.shape[1]), 0]] for name, value in fixed.items()}
        values |= {k: v.repeat(steps.shape[1] + 1, 1) for k, v in current.items() if k not in fixed}
        values["extra"] = np.tile(np.append(np.zeros(steps.shape[1]), nudge), (rows, 1))
        scores = self._scores(values)
        origin, moves = steps[:, 0], steps[:, 1:] - steps[:, :1]
        sizes = np.linalg.norm(moves, axis=1)
        drift = (scores[:, 1:-1] - scores[:, :1]) @ np.linalg.inv(moves / sizes[:, None]) / sizes
        curvature = (scores[:, 0] - scores[:, -1]) / nudge
        pilot = _Pilot(scores[:, 0], curvature, drift, origin, current, tuple(fixed))
        return tuple(self._plan(position, pilot) for position in range(len(self._frailties)))

    def _plan(self, position: int, pilot: "_Pilot") -> EffectsPlan:
        frailty, groups = self._frailties[position], self._sample.covariates.groups
        own, coarser = groups[position], groups[:position]
        means, units = frailty.scales(self._sample)
        effects = pilot.values[own.key].reshape(-1, frailty.width)
        effects = np.column_stack(matrices.apply(matrices.shear(list(means)), list(effects.T)))
        # Effects nested in this one are defined later, so to it they are noise.
        nested = [
            (other, group)
            for other, group in zip(
                self._frailties[position + 1 :], groups[position + 1 :], strict=True
            )
            if other.clusters.intercept and is_nested(group.cluster, own.cluster)
        ]
        others = sum(
            g.effect(pilot.values[g.key])[:, 0] for g in (*coarser, *(g for _, g in nested))
        )
        evidence = []
        for j, column in enumerate(own.columns):
            x = np.ones(len(own.cluster)) if column is None else column - means[j]
            kept = np.ones(len(x))
            for other, group in nested if column is None else ():
                variance = other.row_variance(pilot.values, group).ravel()
                own_information = np.bincount(group.cluster, pilot.curvature * kept).clip(0)
                kept /= 1 + own_information[group.cluster] * variance
            weights = pilot.curvature * kept * x
            information = np.bincount(own.cluster, weights * x).clip(0)
            score = np.bincount(own.cluster, pilot.scores * kept * x)
            # A Newton step overshoots an exponential, so one round moves an effect only so far.
            variance = float(np.ravel(frailty.covariance(pilot.values)[j][j])[0])
            reach = self._unit / units[j]
            bound = information * reach + (reach + np.abs(effects[:, j])) / variance
            drift = np.column_stack([np.bincount(own.cluster, d * kept * x) for d in pilot.drift.T])
            pull = score.clip(-bound, bound) + information * effects[:, j] - drift @ pilot.origin
            pull += np.bincount(own.cluster, weights * others)
            evidence.append(_Evidence(information, pull, drift, weights))
        return EffectsPlan(
            frailty, own.cluster, tuple(means), tuple(evidence), pilot.fixed, coarser
        )


@dataclass(frozen=True)
class _Pilot:
    scores: np.ndarray
    curvature: np.ndarray
    drift: np.ndarray  # (row, fixed parameter)
    origin: np.ndarray
    values: Values
    fixed: tuple[str, ...]
