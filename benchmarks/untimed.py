"""Rare events and counts: simulated data, and each model as it is written by hand in PyMC."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.optimize import brentq
from scipy.special import expit
from scipy.special import logit as log_odds

PREVALENCE = 0.005
COLUMNS = ["x0", "x1", "x2"]


def simulate_rare(rows: int, seed: int) -> pd.DataFrame:
    """A case-control sample, one fifth of it events, from a population with 0.5% of them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1_000_000, 3))
    score = x @ rng.normal(0, 0.5, 3)
    chance = expit(brentq(lambda a: expit(a + score).mean() - PREVALENCE, -20, 0) + score)
    cases = rng.choice(len(x), rows // 5, p=chance / chance.sum())
    controls = rng.choice(len(x), rows - len(cases), p=(1 - chance) / (1 - chance).sum())
    frame = pd.DataFrame(x[np.append(cases, controls)], columns=COLUMNS)
    return frame.assign(y=1 * (np.arange(rows) < len(cases)))


def simulate_counts(rows: int, seed: int) -> pd.DataFrame:
    """Negative binomial counts, with extra zeros that depend on x0."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    y = rng.poisson(np.exp(1.2 + x @ rng.normal(0, 0.3, 3)) * rng.gamma(2, 0.5, rows))
    y[rng.logistic(size=rows) < 0.7 * x[:, 0] - 1] = 0
    return pd.DataFrame(x, columns=COLUMNS).assign(y=y)


def logit(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    x, y = baselines.standardized(data, covariates), data.y.to_numpy()
    with pm.Model() as model:
        level = pm.Normal("level", log_odds(PREVALENCE), 5)
        level += log_odds(y.mean()) - log_odds(PREVALENCE)
        beta = pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        pm.Bernoulli("y", logit_p=level + x @ beta, observed=y)
    return model


def inflated_negbinomial(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    x, y = baselines.standardized(data, covariates), data.y.to_numpy()
    z = x[:, covariates.index("x0")]
    with pm.Model() as model:
        level = pm.Normal("level", np.log(y.mean()), 2.5)
        mean = pt.exp(level + x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1]))
        odds = pm.Normal("zero", 0, 2.5) + z * pm.Normal("gamma", 0, 2.5)
        shape = pm.LogNormal("shape", 0, 2)
        pm.ZeroInflatedNegativeBinomial(
            "y", psi=pt.sigmoid(-odds), mu=mean, alpha=shape, observed=y
        )
    return model


def plain_counts(data: pd.DataFrame, covariates: list[str], family: str) -> pm.Model:
    x, y = baselines.standardized(data, covariates), data.y.to_numpy()
    with pm.Model() as model:
        level = pm.Normal("level", np.log(y.mean()), 2.5)
        mean = pt.exp(level + x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1]))
        if family == "poisson":
            pm.Poisson("y", mean, observed=y)
        else:
            pm.NegativeBinomial("y", mu=mean, alpha=pm.LogNormal("shape", 0, 2), observed=y)
    return model
