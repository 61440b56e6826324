"""A model's parameters, each a named vector in the user's units, with its prior."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayessurv.errors import FormulaError, suggestion
from bayessurv.graphs import Tensor, Values, evaluate
from bayessurv.priors.beliefs import Belief
from bayessurv.priors.distributions import Distribution, RandomWalk
from bayessurv.priors.joint import Borrowed, Joint
from bayessurv.priors.plans import (
    Anchor,
    Chosen,
    ParameterPlan,
    Placement,
    Plans,
    Smoothing,
    Walk,
    define_all,
)
from bayessurv.priors.scopes import Scoped, scoped_name
from bayessurv.priors.sources import RandomSource

LEVELS = ("Intercept", "baseline")  # the roles that set the height of a predictor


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
    chosen: tuple[Chosen, ...] = ()  # other priors, and their elements
    note: str = field(default="", compare=False)
    root: Tensor | None = None  # R, where R R' is the correlation matrix of the default prior
    bounds: tuple[tuple[float, float], ...] = ()  # of each element, for checking a chosen prior
    spread_power: int = 0  # 1 for an sd and 2 for a variance, whose posterior can pile up at zero
    finish: Callable[[Tensor], Tensor] | None = None  # a last map to the reported values
    scope: str = ""  # the cause or further predictor that it belongs to
    # For a lone value whose likelihood can have several peaks: outward runs of places to look from.
    restarts: tuple[tuple[float, ...], ...] = ()
    borrowed: tuple[Borrowed, ...] = ()  # the elements that have joint priors
    belief: Placement | None = None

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
        taken = [element for elements in self._taken for element in elements]
        return np.setdiff1d(np.arange(len(self.labels)), taken)

    @property
    def is_partly_chosen(self) -> bool:
        return bool(self._taken)

    @property
    def size(self) -> int:
        """The number of coordinates that are its own."""
        return len(self.labels) - sum(len(part.elements) for part in self.borrowed)

    def borrowing(self, joint: Joint, labels: Sequence[str]) -> "Parameter":
        """With any of these labels that are its own taken from the joint prior for them all."""
        elements = np.flatnonzero(np.isin(self.labels, labels))
        if not len(elements):
            return self
        positions = np.array([labels.index(self.labels[element]) for element in elements])
        chosen = _merged([(prior, np.setdiff1d(own, elements)) for prior, own in self.chosen])
        borrowed = *self.borrowed, Borrowed(joint, positions, elements)
        return replace(self, chosen=chosen, borrowed=borrowed)

    def with_priors(self, priors: Mapping[str, object]) -> "Parameter":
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
        for part in self.borrowed:
            pairs = zip(part.elements.tolist(), part.positions, strict=True)
            texts |= {e: part.joint.describe(position, self.positive) for e, position in pairs}
        for element in self.defaulted.tolist():
            texts[element] = f"{'LogNormal' if self.positive else 'Normal'}"
            texts[element] += f"(mu={self.location[element]:.4g}, sigma={self.scale[element]:.4g})"
            if self.note and (self.root is None or self._is_correlated(element)):
                texts[element] += f" {self.note}"
            if self.belief:
                texts[element] = f"{self.belief} {self.note}"
            if self.smoothing:
                walk = self.smoothing.prior
                texts[element] = (
                    f"random_walk(scale={walk.scale:.4g}, df={walk.df:.4g}) "
                    f"with {'' if self.belief else 'mean '}{texts[element]}"
                )
        return ((label, texts[element]) for element, label in enumerate(self.labels))

    def plan(self) -> ParameterPlan:
        free, location = self.defaulted, self.location[self.defaulted]
        order = np.argsort(np.concatenate([free, *self._taken]))
        walk = Walk.through(self.smoothing, free) if self.smoothing and len(free) else None
        chosen = tuple((prior, self.scale[elements]) for prior, elements in self.chosen)
        root = self.root
        if root is not None and self._taken:
            root = np.linalg.qr(root[free].T, mode="r").T
        return ParameterPlan(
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
            tuple((part.joint.name, part.positions) for part in self.borrowed),
            self.belief,
        )

    @property
    def _taken(self) -> list[np.ndarray]:
        return [*(elements for _, elements in self.chosen), *(b.elements for b in self.borrowed)]

    def _is_correlated(self, element: int) -> bool:
        return self.root is not None and bool(np.count_nonzero(self.root @ self.root[element]) > 1)

    def _checked(self, element: int, prior: object) -> Distribution | Belief:
        label = self.labels[element]
        if isinstance(prior, Belief) and prior.kind in ("ratio", self.name):
            return prior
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


def _merged(chosen: list[Chosen]) -> tuple[Chosen, ...]:
    priors = [prior for prior, elements in chosen if len(elements)]
    distinct = [prior for position, prior in enumerate(priors) if prior not in priors[:position]]
    return tuple((d, np.concatenate([e for prior, e in chosen if prior == d])) for d in distinct)


def require_labels(parameters: tuple[Parameter, ...], keys: Collection[str]) -> list[str]:
    """Refuse a prior for no parameter, and return the keys that reach a whole parameter."""
    known = [label for parameter in parameters for label in parameter.labels]
    if repeated := [label for label in set(known) if known.count(label) > 1]:
        raise FormulaError(
            f"{repeated[0]!r} names both a covariate and one of the model's own parameters. "
            f"Rename the column, or write I({repeated[0]})."
        )
    # A name reaches all of its elements, unless a covariate goes by that name.
    wholes = list(dict.fromkeys(h for p in parameters for h in p.handles if h not in known))
    for label in keys:
        if label not in known + wholes:
            hint = suggestion(label, wholes + known)
            raise ValueError(f"There is a prior for {label!r}, but no such parameter. {hint}")
    return wholes


def apply_priors(
    parameters: tuple[Parameter, ...], priors: Mapping[str, object]
) -> tuple[Parameter, ...]:
    wholes = require_labels(parameters, priors)
    return tuple(
        p.with_priors({k: v for k, v in priors.items() if k in p.labels or k in wholes})
        for p in parameters
    )


def joints_of(parameters: tuple[Parameter, ...]) -> tuple[Joint, ...]:
    return tuple({b.joint.name: b.joint for p in parameters for b in p.borrowed}.values())


def plans_of(parameters: tuple[Parameter, ...]) -> Plans:
    return *joints_of(parameters), *(parameter.plan() for parameter in parameters)


def coordinates(parameters: tuple[Parameter, ...]) -> dict[str, slice]:
    """By name, the run of a position that each joint prior, and then each parameter, takes."""
    parts: list[Joint | Parameter] = [*joints_of(parameters), *parameters]
    ends = np.cumsum([part.size for part in parts]).tolist()
    return {part.name: slice(end - part.size, end) for part, end in zip(parts, ends, strict=True)}


def draw_prior(parameters: tuple[Parameter, ...], draws: int, rng: np.random.Generator) -> Values:
    return evaluate(define_all(plans_of(parameters), RandomSource(draws, rng)))
