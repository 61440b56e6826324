"""Discrete-time hazards as they are written by hand in PyMC, on person-period rows."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

CUTS = [0.0, 1, 2, 3, 4, 6, 8]


def person_periods(data: pd.DataFrame, covariates: list[str], link: str) -> pm.Model:
    x, periods = baselines.standardized(data, covariates), np.digitize(data.time, CUTS)
    row = np.repeat(np.arange(len(data)), periods)
    period = np.concatenate([np.arange(count) for count in periods])
    died = (data.event.to_numpy() == 1)[row] & (period == periods[row] - 1)
    with pm.Model() as model:
        level = pm.Normal("level", -1, 2.5, shape=len(CUTS) - 1)
        linear = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        failed, survived = (level[period[own]] + linear[row[own]] for own in (died, ~died))
        pm.Potential("y", sum(terms.sum() for terms in _log_chances(link, failed, survived)))
    return model


def _log_chances(
    link: str, failed: pt.TensorVariable, survived: pt.TensorVariable
) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    if link == "cloglog":
        return pt.log1mexp(-pt.exp(failed)), -pt.exp(survived)
    if link == "loglog":
        return -pt.exp(-failed), pt.log1mexp(-pt.exp(-survived))
    if link == "probit":
        return pm.logcdf(pm.Normal.dist(), failed), pm.logcdf(pm.Normal.dist(), -survived)
    if link == "logit":
        return -pt.softplus(-failed), -pt.softplus(survived)
    skew = pm.LogNormal("skew", 0, 1)
    return pt.log1mexp(-skew * pt.softplus(failed)), -skew * pt.softplus(survived)
