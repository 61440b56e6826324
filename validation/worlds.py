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
    stated: dict[str, str] = field(default_factory=dict)  # each prior, as the model must print it
    effects: dict[str, np.ndarray] = field(default_factory=dict)  # by group, if they are sampled
    sampler: str = "auto"

    def normal(self, label: str, mu: float = 0.0, sigma: float = 0.5) -> float:
        prior = self.priors[label] = _dist("Normal", mu=mu, sigma=sigma)
        return self.drawn(label, self.rng.normal(mu, sigma), prior)

    def lognormal(self, label: str, mu: float = 0.0, sigma: float = 0.3) -> float:
        prior = self.priors[label] = _dist("LogNormal", mu=mu, sigma=sigma)
        return self.drawn(label, self.rng.lognormal(mu, sigma), prior)

    def half_normal(self, label: str, sigma: float = 0.8) -> float:
        prior = self.priors[label] = _dist("HalfNormal", sigma=sigma)
        return self.drawn(label, abs(self.rng.normal(0, sigma)), prior)

    def correlation(self, label: str) -> float:
        prior = self.priors[label] = _dist("Uniform", lower=-0.9, upper=0.9)
        return self.drawn(label, self.rng.uniform(-0.9, 0.9), prior)

    def walk(self, count: int, scale: float, df: float) -> np.ndarray:
        """Values of mean zero, whose steps are Student t with this scale and share one variance."""
        sd = scale * np.sqrt(df / self.rng.chisquare(df))
        path = np.append(0, self.rng.normal(0, sd, count - 1).cumsum())
        return path - path.mean()

    def default_curve(self, term: str, count: int, scale: float) -> np.ndarray:
        """The parameters of `s()` or `tve()`, which move by `scale` from the first to the last."""
        values = self.rng.normal(0, 2.5) + self.walk(count, scale / np.sqrt(count - 1), df=2)
        prior = f"random_walk(scale={scale}, df=2) with mean Normal(mu=0, sigma=2.5)"
        return np.array([self.drawn(f"{term}[{k}]", v, prior) for k, v in enumerate(values, 1)])

    def drawn(self, label: str, value: float, prior: object) -> float:
        self.stated[label] = str(prior)
        return self.known(label, value)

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
