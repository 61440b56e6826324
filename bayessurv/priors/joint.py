"""Priors that tie several parameters together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayessurv.graphs import Tensor, Values
from bayessurv.priors.distributions import Distribution, require_numbers
from bayessurv.priors.sources import LOCAL, Source


@dataclass(frozen=True)
class Sparse:
    """A request for a horseshoe, which a model then scales to its data."""

    expected: float

    def __repr__(self) -> str:
        return f"horseshoe({self.expected:g})"


@dataclass(frozen=True, eq=False)
class Earlier(Mapping[str, "Earlier"]):
    """What an earlier fit found. As a mapping, it is the prior for each of its labels."""

    labels: tuple[str, ...]
    meanings: tuple[tuple[str, str], ...]  # of each: its scale, and how its covariate was coded
    mean: np.ndarray  # of the logs, for what is positive
    covariance: np.ndarray
    vague_sds: np.ndarray
    discount: float
    robust: float

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, label: str) -> "Earlier":
        if label not in self.labels:
            raise KeyError(label)
        return self

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"from_fit({list(self.labels)}, discount={self.discount:g}, robust={self.robust:g})"


def horseshoe(expected: float) -> Sparse:
    """The regularised horseshoe, for many covariates of which about `expected` matter.

    Pass it as `priors={"slopes": horseshoe(3)}`, or under the labels that it is for. Each
    cause or further predictor gets its own.
    """
    require_numbers("horseshoe", expected)
    if not 0 < expected < np.inf:
        raise ValueError(
            f"expected is how many slopes matter, so it is positive, not {expected!r}."
        )
    return Sparse(float(expected))


def from_fit(
    fit: Any, terms: Sequence[str] | None = None, discount: float = 1, robust: float = 0
) -> Earlier:
    """An earlier posterior, as a multivariate normal. Pass it as `priors=`, or merge it with `**`.

    Args:
        terms: The summary's rows to carry. By default, they are the slopes.
        discount: The share of the earlier data's weight to keep. It divides the covariance.
        robust: The prior probability of a vague component, which takes over if new data disagree.
    """
    if not hasattr(fit, "_carried"):
        raise ValueError(f"from_fit() takes the result of model.fit(), not a {type(fit).__name__}.")
    require_numbers("from_fit", discount, robust)
    if not 0 < discount <= 1:
        raise ValueError(f"discount must be above 0 and at most 1, not {discount!r}.")
    if not 0 <= robust < 1:
        raise ValueError(f"robust must be at least 0 and below 1, not {robust!r}.")
    labels, meanings, mean, covariance, sds = fit._carried(terms)
    return Earlier(labels, meanings, mean, covariance, sds, float(discount), float(robust))


@dataclass(frozen=True)
class Carried:
    """mean + root u, where u is standard normal, or with probability `robust` that much wider."""

    name: str
    mean: Tensor
    root: Tensor
    robust: Tensor | None
    width: Tensor

    @property
    def size(self) -> int:
        return len(self.mean)

    def define(self, source: Source, earlier: Values) -> Tensor:
        size = self.mean.shape[0]
        if self.robust is None:
            standard = source.normal(f"{self.name}_standard", size)
        else:
            standard = source.contaminated(f"{self.name}_standard", size, self.robust, self.width)
        return self.mean[:, None] + pt.dot(self.root, standard)

    def describe(self, position: int, positive: bool) -> str:
        sd = np.linalg.norm(self.root[position])
        text = f"{'Log' * positive}Normal(mu={self.mean[position]:.4g}, sigma={sd:.4g})"
        text += f" from an earlier fit{', with its correlations' * (self.size > 1)}"
        if self.robust is None:
            return text
        return f"{text}; with probability {self.robust:g}, {self.width:.3g} times as wide"


@dataclass(frozen=True)
class Horseshoe:
    """Piironen and Vehtari (2017). Standardised slopes are normal, with sds that are half-Cauchy
    multiples of one half-Cauchy scale, and that level off at a slab."""

    name: str
    root: Tensor  # from standardised slopes to the user's units
    expected: Tensor
    error: Tensor  # about how well the data alone would know a standardised slope

    @property
    def size(self) -> int:
        return 2 * len(self.root) + 2

    def define(self, source: Source, earlier: Values) -> Tensor:
        count, one = self.root.shape[0], np.ones(1)
        cauchy = Distribution("HalfCauchy", {"beta": 1.0})
        overall = source.custom(f"{self.name}_scale", one, cauchy, 0)[0]
        overall *= self.error * self.expected / (count - self.expected)
        slab = Distribution("InverseGamma", {"alpha": 2.0, "beta": 8.0})  # Student(4, 0, 2)
        ceiling = source.custom(f"{self.name}_slab", one, slab, 0)[0]
        own = source.custom(f"{self.name}_sd{LOCAL}", self.root[0], cauchy, 0)
        sds = 1 / pt.sqrt((overall * own) ** -2 + 1 / ceiling)
        return pt.dot(self.root, source.scaled(f"{self.name}{LOCAL}", count, sds, self.error))

    def describe(self, position: int, positive: bool) -> str:
        return f"horseshoe(expected={self.expected:g}) among {len(self.root)} slopes"


type Joint = Carried | Horseshoe


@dataclass(frozen=True)
class Borrowed:
    """Some elements of a parameter, and their positions in a joint prior."""

    joint: Joint
    positions: Tensor
    elements: Tensor
