"""The interface between hazards and everything that uses them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Tensor, Values
from bayessurv.graphs.functions import log, log1mexp
from bayessurv.priors.parameters import Parameter

type SlopeEffect = tuple[str, str, np.ndarray]  # a parameter's name, a kind of effect, its draws
# The hazard that an intercept is the level of, or None if it is a log odds; and its rows.
type Level = tuple["Hazard | None", Sample]

TIME_PREDICTIONS = (
    *("survival", "incidence", "hazard", "cumulative_hazard", "density", "quantile", "median"),
    *("mean", "rmst", "time_lost", "simulate", "events"),
)


class Curve(ABC):
    """The distribution of some rows' event times, at some draws of the parameters."""

    @abstractmethod
    def log_hazard(self, t: Tensor) -> Tensor: ...

    @abstractmethod
    def cumulative_hazard(self, t: Tensor) -> Tensor: ...

    def log_cumulative_hazard(self, t: Tensor) -> Tensor:
        return log(self.cumulative_hazard(t))

    def log_density(self, t: Tensor) -> Tensor:
        return self.log_hazard(t) - self.cumulative_hazard(t)

    def log_increment(self, lower: Tensor, upper: Tensor) -> Tensor:
        """log(H(upper) - H(lower))."""
        log_upper = self.log_cumulative_hazard(upper)
        return log_upper + log1mexp(self.log_cumulative_hazard(lower) - log_upper)

    def time_at(self, cumulative_hazard: Tensor) -> Tensor | None:
        """The inverse of the cumulative hazard, if it has a closed form."""
        return None

    def mean(self) -> Tensor | None:
        """The mean event time, if it has a closed form."""
        return None


def numbered_stratum(rows: Covariates, baselines: int, xp: Any = np) -> Tensor:
    first = xp.zeros(rows.x.shape[:1], "int64")
    number = first if rows.number is None else xp.minimum(rows.number, baselines - 1)
    return number if rows.stratum is None else rows.stratum * baselines + number


class Hazard(ABC):
    """A regression model for the event time. Subclasses are frozen dataclasses."""

    takes_tve: ClassVar[bool] = False

    @property
    def causes(self) -> tuple[str, ...]:
        """The labels of the ways in which the event can come, if there are several."""
        return ()

    def of_cause(self, cause: int | None) -> "Hazard":
        return self

    @property
    def population(self) -> "Hazard":
        """What predictions are of. It differs if the data hold only some of those at risk."""
        return self

    @property
    def predictions(self) -> tuple[str, ...]:
        """The methods of a prediction that mean something."""
        return TIME_PREDICTIONS

    @property
    def ties(self) -> str | None:
        """How a partial likelihood treats tied times. It is None if the baseline is modelled."""
        return None

    @property
    def baselines(self) -> int:
        """How many each stratum has, one for each of a subject's first events."""
        return 1

    def stratum(self, rows: Covariates, xp: Any = np) -> Tensor:
        """Which baseline each row has. `xp` is NumPy or PyTensor."""
        return numbered_stratum(rows, self.baselines, xp)

    @property
    def changes(self) -> np.ndarray:
        """The times at which an effect changes."""
        return np.empty(0)

    @property
    def extras(self) -> tuple[str, ...]:
        """The names of the values that add a term to each row's predictor, cause by cause."""
        return ("extra",)

    @abstractmethod
    def curve(self, values: Values, rows: Covariates, shift: Tensor | None = None) -> Curve:
        """The rows' curve, with `shift` added to their linear predictor."""

    @abstractmethod
    def parameters(self, sample: Sample) -> tuple[Parameter, ...]:
        """The parameters, with default priors scaled to the sample."""

    @abstractmethod
    def effects(self, values: Values) -> dict[str, np.ndarray]:
        """Draws of each kind of effect that the slopes imply, the model's own kind first."""

    @abstractmethod
    def check(self, sample: Sample) -> None:
        """Refuse data for which the likelihood is undefined."""

    def slope_effects(self, values: Values) -> Iterator[SlopeEffect]:
        """The effects of the slopes of every predictor."""
        if "beta" in values:
            yield from (("beta", kind, draws) for kind, draws in self.effects(values).items())

    def level(self, sample: Sample, scope: str) -> Level | None:
        """What a belief about the scope's intercept or baseline is of, if it can have one."""
        return None if scope else (self.population, sample)

    @property
    def level_subject(self) -> str:
        """Whom a belief about the level is of."""
        return "a subject"

    @property
    def latest_event(self) -> float | None:
        """The time after which no event can come, if there is one."""
        return None

    def event_shares(self, values: Values) -> tuple[float, np.ndarray] | None:
        """Of a sample that was drawn on its outcome: the share of events there, and in truth."""
        return None

    def draw(self, formula: Callable[[str], np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Outcomes that are not times, from the values of the curve's formulas by name."""
        raise TypeError("Event times are drawn by inverting the cumulative hazard.")

    def check_paths(self, rows: Covariates, subjects: Subjects, index: pd.Index) -> None:
        """Refuse covariates that change within a subject, where they cannot."""
        return

    def cautions(self, values: Values, sample: Sample) -> Iterator[str]:
        """What the data leave open, by this posterior."""
        return iter(())

    def describe(self) -> Iterator[str]:
        return iter(())

    @property
    def remembers_history(self) -> bool:
        """Whether past values of the covariates bear on the present hazard."""
        return False

    @property
    def start(self) -> float:
        """The time at which survival is one."""
        return 0.0

    @property
    def is_proportional(self) -> bool:
        """Whether the linear predictor is a log hazard ratio."""
        return False

    def hazard_power(self, values: Values, rows: Covariates) -> Tensor | None:
        """The k such that a shift u multiplies every row's hazard by exp(k u), if there is one."""
        return 1.0 if self.is_proportional else None

    def shares_baseline(self, values: Values, rows: Covariates) -> bool:
        """Whether the rows' hazards are all multiples of one."""
        is_common = rows.stratum is None and rows.history is None
        return is_common and self.hazard_power(values, rows) is not None

    def predictor_unit(self, sample: Sample) -> float:
        """A sizeable change in the linear predictor."""
        return 1.0

    def residual_variance(self, values: Values) -> np.ndarray | float | None:
        """The variance of the error, if the model is read as a regression on a latent scale."""
        return np.pi**2 / 6 if self.is_proportional else None

    @property
    def breaks(self) -> np.ndarray:
        """The times at which the hazard is not smooth."""
        return np.empty(0)

    @property
    def is_stepwise(self) -> bool:
        """Whether the hazard is constant between the breaks."""
        return False
