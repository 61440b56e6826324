"""Cox's partial likelihood as it is written by hand in PyMC, for times with no ties."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def partial_likelihood(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    latest_first = data.sort_values("time", ascending=False)
    x, events = baselines.standardized(latest_first, covariates), np.flatnonzero(latest_first.event)
    with pm.Model() as model:
        linear = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        pm.Potential("y", (linear[events] - pt.log(pt.cumsum(pt.exp(linear))[events])).sum())
    return model
