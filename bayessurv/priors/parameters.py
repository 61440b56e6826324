"""A model's parameters, each a named vector in the user's units, with its prior."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pytensor.tensor as pt

from bayessurv.errors import FormulaError, suggestion
from bayessurv.graphs import Tensor, Values, evaluate
from bayessurv.priors.distributions import Distribution, Prior, RandomWalk
from bayessurv.priors.scopes import Scoped, scoped_name
from bayessurv.priors.sources import PositionSource, RandomSource, Source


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
class Parameter:
    """By default, the value (its log, if `positive`) plus the anchors is Normal(location, scale).

    With `smoothing`, that holds for the mean of each stratum's walk.
    """

    name: str
    labels: tuple[str, ...] = field(compare=False)
    location: Tensor
    scale: Tensor
    positive: bool = False
    anchors: tuple[Anchor, ...] = ()
    smoothing: Smoothing | None = None
    chosen: tuple[tuple[Distribution, Tensor], ...] = ()  # other priors, and their elements
    note: str = field(default="", compare=False)
    root: Tensor | None = None  # R, where R R' is the correlation matrix of the default prior
    bounds: tuple[tuple[float, float], ...] = ()  # of each element, for checking a chosen prior
    spread_power: int = 0  # 1 for an sd and 2 for a variance, whose posterior can pile up at zero
    finish: Callable[[Tensor], Tensor] | None = None  # a last map to the reported values
    scope: str = ""  # the cause or further predictor that it belongs to
    # For a lone value whose likelihood can have several peaks: outward runs of places to look from.
    restarts: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def normal(
        cls, name: str, labels: tuple[str, ...], location: Tensor, scale: Tensor, **options: object
    ) -> "Parameter":
        location, scale = (np.full(len(labels), value, dtype=float) for value in (location, scale))
        return cls(name, labels, location, scale, **options)  # type: ignore[arg-type]

    def within(self, scope: str) -> "Parameter":
        """As a parameter of one cause, or of a further predictor."""
        return replace(
            self,
            name=scoped_name(self.name, scope),
            labels=tuple(f"{scope} ~ {label}" for label in self.labels),
            anchors=tuple(Scoped(anchor, scope) for anchor in self.anchors),
            scope=scope,
        )

    @property
    def role(self) -> str:
        """Its name within its scope."""
        return self.name.removesuffix(scoped_name("", self.scope)) if self.scope else self.name

    @property
    def handles(self) -> list[str]:
        """What a prior for all of its elements can be keyed by, the most particular first."""
        if self.role == "beta":
            return []
        if not self.scope:
            return [self.name]
        return [f"{self.scope} ~ {self.role}", *[self.role] * bool(self.smoothing)]

    @property
    def is_spread(self) -> list[bool]:
        """For each element, whether it is an sd or a variance."""
        bounds = self.bounds or [(-np.inf, np.inf)] * len(self.labels)
        return [bool(self.spread_power) and low == 0 for low, _ in bounds]

    @property
    def dims(self) -> tuple[str, ...]:
        """Its dimensions in a trace. A lone value that goes by the parameter's name has none."""
        if self.labels == (self.name,):
            return ()
        return ("term",) if self.name == "beta" else (f"{self.name}_label",)

    @property
    def defaulted(self) -> np.ndarray:
        """The elements that have the default prior."""
        taken = [element for _, elements in self.chosen for element in elements]
        return np.setdiff1d(np.arange(len(self.labels)), taken)

    def with_priors(self, priors: Mapping[str, Prior]) -> "Parameter":
        whole = next((priors[handle] for handle in self.handles if handle in priors), None)
        smoothing = self.smoothing
        if isinstance(whole, RandomWalk) and smoothing:
            smoothing = replace(smoothing, prior=whole)
            whole = None
        chosen = []
        for element, label in enumerate(self.labels):
            is_signed = (
                bool(self.bounds) and self.bounds[element][0] < 0
            )  # unlike the sds beside it
            prior = priors.get(label, None if is_signed else whole)
            if prior is not None:
                chosen.append((self._checked(element, prior), np.array([element])))
        replaced = {int(elements[0]) for _, elements in chosen}
        kept = [(p, np.setdiff1d(elements, list(replaced))) for p, elements in self.chosen]
        return replace(self, smoothing=smoothing, chosen=_merged([*kept, *chosen]))

    def describe(self) -> Iterator[tuple[str, str]]:
        """Each label and its prior, in the user's units."""
        texts = {e: str(prior) for prior, elements in self.chosen for e in elements.tolist()}
        if self.finish and self.note:
            is_moved = [low < 0 or not element for element, (low, _) in enumerate(self.bounds)]
            texts = {e: f"{text} {self.note}" if is_moved[e] else text for e, text in texts.items()}
        for element in self.defaulted.tolist():
            texts[element] = f"{'LogNormal' if self.positive else 'Normal'}"
            texts[element] += f"(mu={self.location[element]:.4g}, sigma={self.scale[element]:.4g})"
            if self.note and (self.root is None or self._is_correlated(element)):
                texts[element] += f" {self.note}"
            if self.smoothing:
                walk = self.smoothing.prior
                texts[element] = (
                    f"random_walk(scale={walk.scale:.4g}, df={walk.df:.4g}) "
                    f"with mean {texts[element]}"
                )
        return ((label, texts[element]) for element, label in enumerate(self.labels))

    def plan(self) -> "_Plan":
        free, location = self.defaulted, self.location[self.defaulted]
        order = np.argsort(np.concatenate([free, *(elements for _, elements in self.chosen)]))
        walk = _Walk.through(self.smoothing, free) if self.smoothing and len(free) else None
        chosen = tuple((prior, self.scale[elements]) for prior, elements in self.chosen)
        root = self.root
        if root is not None and self.chosen:
            root = np.linalg.qr(root[free].T, mode="r").T
        return _Plan(
            self.name,
            location,
            self.scale[free],
            self.positive,
            self.anchors,
            walk,
            root,
            chosen,
            self.spread_power,
            order,
            self.finish,
        )

    def _is_correlated(self, element: int) -> bool:
        return self.root is not None and bool(np.count_nonzero(self.root @ self.root[element]) > 1)

    def _checked(self, element: int, prior: object) -> Distribution:
        label = self.labels[element]
        if not isinstance(prior, Distribution):
            raise ValueError(
                f"The prior for {label!r} must be a distribution, "
                f'such as bsv.priors.dist("Normal", mu=0, sigma=1), not {prior!r}.'
            )
        low, high = self.bounds[element] if self.bounds else (0, np.inf)
        if (self.bounds or self.positive) and prior.reaches_outside(low, high):
            kind = "positive" if high == np.inf else f"between {low} and {high}"
            limits = f"lower={low}" if high == np.inf else f"lower={low}, upper={high}"
            raise ValueError(
                f"{label!r} is {kind}, but {prior} is not. Use a distribution that is, "
                f"such as TruncatedNormal with {limits}."
            )
        return prior


def _merged(chosen: list[tuple[Distribution, Tensor]]) -> tuple[tuple[Distribution, Tensor], ...]:
    priors = [prior for prior, elements in chosen if len(elements)]
    distinct = [prior for position, prior in enumerate(priors) if prior not in priors[:position]]
    return tuple((d, np.concatenate([e for prior, e in chosen if prior == d])) for d in distinct)


@dataclass(frozen=True)
class _Walk:
    prior: RandomWalk
    stratum: Tensor
    strata: Tensor
    paths: Tensor  # (element, step): each step's effect, centred within its stratum

    @classmethod
    def through(cls, smoothing: Smoothing, elements: np.ndarray) -> "_Walk":
        distinct, stratum = np.unique(smoothing.stratum[elements], return_inverse=True)
        steps = np.flatnonzero(np.diff(stratum) == 0)
        together = stratum[:, None] == stratum[steps]
        after = together & (np.arange(len(elements))[:, None] > steps)
        centred = after - together * after.sum(axis=0) / together.sum(axis=0)
        lengths = np.diff(smoothing.position[elements])[steps]
        return cls(smoothing.prior, stratum, np.array(len(distinct)), centred * np.sqrt(lengths))


@dataclass(frozen=True)
class _Plan:
    """A parameter's prior, arranged for building its graph."""

    name: str
    location: Tensor
    scale: Tensor
    positive: bool
    anchors: tuple[Anchor, ...]
    walk: _Walk | None
    root: Tensor | None
    chosen: tuple[tuple[Distribution, Tensor], ...]  # with the scale of each element
    spread_power: int
    order: Tensor
    finish: Callable[[Tensor], Tensor] | None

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
            if self.chosen and not shift.broadcastable[0]:
                shift = shift[pt.argsort(self.order)[: self.location.shape[0]]]
            value -= shift
        value = pt.exp(value) if self.positive else value
        if not self.chosen:
            return value
        others = [
            source.custom(f"{self.name}_prior_{number}", scale, prior, self.spread_power)
            for number, (prior, scale) in enumerate(self.chosen)
        ]
        value = pt.concatenate([value, *others])[self.order]
        return self.finish(value) if self.finish else value


class Plan(Protocol):
    @property
    def name(self) -> str: ...

    def define(self, source: Source, earlier: Values) -> Tensor: ...


type Plans = tuple[Plan, ...]


def apply_priors(
    parameters: tuple[Parameter, ...], priors: Mapping[str, Prior] | None
) -> tuple[Parameter, ...]:
    priors = priors or {}
    known = [label for parameter in parameters for label in parameter.labels]
    if repeated := [label for label in set(known) if known.count(label) > 1]:
        raise FormulaError(
            f"{repeated[0]!r} names both a covariate and one of the model's own parameters. "
            f"Rename the column, or write I({repeated[0]})."
        )
    # A name reaches all of its elements, unless a covariate goes by that name.
    wholes = list(dict.fromkeys(h for p in parameters for h in p.handles if h not in known))
    for label in priors:
        if label not in known + wholes:
            hint = suggestion(label, wholes + known)
            raise ValueError(f"There is a prior for {label!r}, but no such parameter. {hint}")
    return tuple(
        p.with_priors({k: v for k, v in priors.items() if k in p.labels or k in wholes})
        for p in parameters
    )


def define_all(plans: Plans, source: Source) -> Values:
    values: Values = {}
    for plan in plans:
        values[plan.name] = plan.define(source, values)
    return values


def constrain(plans: Plans, position: Tensor) -> tuple[Values, Tensor]:
    """The parameters at an unconstrained position, and that position's log prior density."""
    source = PositionSource(position)
    return define_all(plans, source), source.log_density


def draw_prior(parameters: tuple[Parameter, ...], draws: int, rng: np.random.Generator) -> Values:
    return evaluate(define_all(tuple(p.plan() for p in parameters), RandomSource(draws, rng)))
