"""One replicate's true values, and the ways of making data that the cases share.

Data come from NumPy and SciPy alone, so that a slip in a likelihood cannot be repeated here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import bayessurv as bsv

END = 2.0  # of follow-up
PROFILE = pd.DataFrame({"x": [1.0]})  # the subject whom the predictions are for

_dist = cache(bsv.priors.dist)


@dataclass
class World:
    """Each method that draws a true value also notes its prior, for the model to be given."""

    rng: np.random.Generator
    truth: dict[str, float] = field(default_factory=dict)
    priors: dict[str, Any] = field(default_factory=dict)
    questions: dict[str, Callable[[bsv.Fit], bsv.Estimate]] = field(default_factory=dict)

    def normal(self, label: str, mu: float = 0.0, sigma: float = 0.5) -> float:
        self.priors[label] = _dist("Normal", mu=mu, sigma=sigma)
        return self.known(label, self.rng.normal(mu, sigma))

    def lognormal(self, label: str, mu: float = 0.0, sigma: float = 0.3) -> float:
        self.priors[label] = _dist("LogNormal", mu=mu, sigma=sigma)
        return self.known(label, self.rng.lognormal(mu, sigma))

    def half_normal(self, label: str, sigma: float = 0.8) -> float:
        self.priors[label] = _dist("HalfNormal", sigma=sigma)
        return self.known(label, abs(self.rng.normal(0, sigma)))

    def correlation(self, label: str) -> float:
        self.priors[label] = _dist("Uniform", lower=-0.9, upper=0.9)
        return self.known(label, self.rng.uniform(-0.9, 0.9))

    def known(self, label: str, value: float) -> float:
        self.truth[label] = float(value)
        return float(value)

    def asks(self, name: str, value: float, question: Callable[[bsv.Fit], bsv.Estimate]) -> None:
        """A prediction's true value, and how to get it from a fit."""
        self.questions[name] = question
        self.known(name, value)

    def asks_survival(self, value: float, **options: Any) -> None:
        self.asks("S(1)", value, lambda fit: fit.predict(PROFILE, **options).survival(1))

    def subjects(self, count: int, per_cluster: int = 1) -> pd.DataFrame:
        """The covariate is off centre, which shows up a prior that is put on a centred level."""
        ids = np.arange(count)
        x = self.rng.normal(0.5, 1, count)
        return pd.DataFrame({"id": ids, "g": ids // per_cluster, "x": x})

    def gamma_effects(self, variance: float, count: int) -> np.ndarray:
        return self.rng.gamma(1 / variance, variance, count)

    def times(self, cumulative_hazard: Callable[[np.ndarray], Any], count: int) -> np.ndarray:
        """Where each H reaches a unit exponential, by bisection. Infinite if after `END`."""
        target, low, high = self.rng.exponential(size=count), np.zeros(count), np.full(count, END)
        for _ in range(50):
            middle = (low + high) / 2
            is_later = cumulative_hazard(middle) < target
            low, high = np.where(is_later, middle, low), np.where(is_later, high, middle)
        return np.where(high < END, high, np.inf)

    def censored(self, data: pd.DataFrame, time: Any, late: bool = False) -> pd.DataFrame:
        """With `late`, those who fail before their entry are never seen."""
        entry = self.rng.uniform(0, 0.8, len(data)) * late
        last = np.minimum(entry + self.rng.uniform(0.3, 4, len(data)), END)
        return data.assign(entry=entry, time=np.minimum(time, last), event=time < last)[
            time > entry
        ]

    def inspected(self, data: pd.DataFrame, time: Any, late: bool = False) -> pd.DataFrame:
        """Three visits each, which leaves times left-, interval- or right-censored."""
        entry = self.rng.uniform(0, 0.8, len(data)) * late
        visits = entry[:, None] + self.rng.uniform(0.2, 1.2, (len(data), 3)).cumsum(axis=1)
        is_before = visits < np.asarray(time)[:, None]
        lower = np.where(is_before, visits, entry[:, None]).max(axis=1)
        upper = np.where(is_before, np.inf, visits).min(axis=1)
        return data.assign(entry=entry, lower=lower, upper=upper)[time > entry]

    def repeated(
        self, data: pd.DataFrame, following: Callable[[pd.DataFrame], Any]
    ) -> pd.DataFrame:
        """(start, stop] rows, where `following` gives the next event after each row's start."""
        rows, data = [], data.assign(start=0.0, last=self.rng.uniform(1, END, len(data)))
        while len(data):
            time = following(data)
            rows.append(data.assign(stop=np.minimum(time, data["last"]), event=time < data["last"]))
            data = data.assign(start=time)[time < data["last"]]
        return pd.concat(rows, ignore_index=True)


def normal_mean(function: Callable[[np.ndarray], Any], sd: float) -> float:
    """The mean of a function of a Normal(0, sd) effect."""
    z = np.linspace(-8, 8, 401)
    return float(np.average(function(sd * z), weights=stats.norm.pdf(z)))
