"""Cure: simulated data, and the Weibull mixture as it is written by hand in PyMC."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def simulate_cure(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    failure = np.exp(x @ rng.normal(0, 0.2, 3)) * rng.weibull(1.4, rows)
    failure[rng.logistic(size=rows) < x @ rng.normal(0, 0.5, 3) - 0.5] = np.inf
    censoring = rng.uniform(0, 8, rows)
    frame = pd.DataFrame(x, columns=["x0", "x1", "x2"])
    return frame.assign(time=np.minimum(failure, censoring), event=1 * (failure < censoring))


def weibull_mixture(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    x, events = baselines.standardized(data, covariates), data.event.to_numpy() == 1
    log_time = np.log(data.time.to_numpy())
    with pm.Model() as model:
        location = pm.Normal("level", 0, 2.5) + x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        odds = pm.Normal("cure", 0, 1.6) + x @ pm.Normal("gamma", 0, 2.5, shape=x.shape[1])
        shape = pm.LogNormal("shape", 0, 1)
        z = shape * (log_time - location)
        failed = pt.log(shape) + z[events] - pt.exp(z[events])
        censored = pt.logaddexp(odds[~events], -pt.exp(z[~events]))
        pm.Potential("y", failed.sum() + censored.sum() - pt.softplus(odds).sum())
    return model
