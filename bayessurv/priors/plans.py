"""Priors arranged for building their graph, from any source of random inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pytensor.tensor as pt

from bayessurv.graphs import Tensor, Values
from bayessurv.priors.beliefs import Belief
from bayessurv.priors.distributions import Distribution, RandomWalk
from bayessurv.priors.joint import Carried, Horseshoe
from bayessurv.priors.sources import PositionSource, Source

type Chosen = tuple[Distribution | Belief, Tensor]


class Placement(Protocol):
    """What is added to each stratum's levels, to put them at a normal score of some belief."""

    @property
    def strata(self) -> Tensor: ...

    def __call__(self, values: Values, standard: Tensor) -> Tensor: ...


class Anchor(Protocol):
    """What is added to an intercept to move it to the middle of the data."""

    def __call__(self, values: Values) -> Tensor: ...


@dataclass(frozen=True)
class Smoothing:
    """A random walk through the elements of each stratum."""

    prior: RandomWalk
    stratum: Tensor
    position: Tensor  # from 0 at the first event to 1 at the last


@dataclass(frozen=True)
class Walk:
    prior: RandomWalk
    stratum: Tensor
    strata: Tensor
    paths: Tensor  # (element, step): each step's effect, centred within its stratum

    @classmethod
    def through(cls, smoothing: Smoothing, elements: np.ndarray) -> "Walk":
        distinct, stratum = np.unique(smoothing.stratum[elements], return_inverse=True)
        steps = np.flatnonzero(np.diff(stratum) == 0)
        together = stratum[:, None] == stratum[steps]
        after = together & (np.arange(len(elements))[:, None] > steps)
        centred = after - together * after.sum(axis=0) / together.sum(axis=0)
        lengths = np.diff(smoothing.position[elements])[steps]
        return cls(smoothing.prior, stratum, np.array(len(distinct)), centred * np.sqrt(lengths))


@dataclass(frozen=True)
class ParameterPlan:
    """A parameter's prior, arranged for building its graph."""

    name: str
    location: Tensor
    scale: Tensor
    positive: bool
    anchors: tuple[Anchor, ...]
    walk: Walk | None
    root: Tensor | None
    chosen: tuple[Chosen, ...]  # with the scale of each element
    spread_power: int
    order: Tensor
    finish: Callable[[Tensor], Tensor] | None
    borrowed: tuple[tuple[str, Tensor], ...]  # a joint prior's name, and positions in it
    belief: Placement | None

    def define(self, source: Source, earlier: Values) -> Tensor:
        size = self.walk.strata if self.walk else self.location.shape[0]
        standard = source.normal(f"{self.name}_standard", size)
        value = standard[self.walk.stratum] if self.walk else standard
        value = value if self.root is None else pt.dot(self.root, value)
        value = self.location[:, None] + self.scale[:, None] * value
        if self.walk:
            steps = source.student(
                f"{self.name}_steps", self.walk.paths.shape[1], self.walk.prior.df
            )
            value += pt.dot(self.walk.paths * self.walk.prior.scale, steps)
        for anchor in self.anchors:
            shift = anchor(earlier)
            if (self.chosen or self.borrowed) and not shift.broadcastable[0]:
                shift = shift[pt.argsort(self.order)[: self.location.shape[0]]]
            value -= shift
        if self.belief:
            # The shift cancels the stratum's mean, whose coordinate is then free for the belief.
            strata = self.belief.strata
            scores = standard.reshape((strata, -1, standard.shape[1]))
            scores = scores.sum(axis=1) / pt.sqrt(scores.shape[1])
            shifts = self.belief({**earlier, self.name: value}, scores)
            value += shifts[pt.arange(value.shape[0]) // (value.shape[0] // strata)]
        value = pt.exp(value) if self.positive else value
        if not (self.chosen or self.borrowed):
            return value
        others = [
            prior.define(source, f"{self.name}_prior_{number}", scale, self.spread_power)
            for number, (prior, scale) in enumerate(self.chosen)
        ]
        lent = (earlier[name][positions] for name, positions in self.borrowed)
        others += map(pt.exp, lent) if self.positive else lent
        value = pt.concatenate([value, *others])[self.order]
        return self.finish(value) if self.finish else value


class Plan(Protocol):
    @property
    def name(self) -> str: ...

    def define(self, source: Source, earlier: Values) -> Tensor: ...


type Plans = tuple[Plan, ...]


def define_all(plans: Plans, source: Source) -> Values:
    values: Values = {}
    for plan in plans:
        values[plan.name] = plan.define(source, values)
    joints = {plan.name for plan in plans if isinstance(plan, Carried | Horseshoe)}
    return {name: value for name, value in values.items() if name not in joints}


def constrain(plans: Plans, position: Tensor) -> tuple[Values, Tensor]:
    """The parameters at an unconstrained position, and that position's log prior density."""
    source = PositionSource(position)
    return define_all(plans, source), source.log_density
