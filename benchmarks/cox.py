"""Proportional hazards models as they are written by hand in PyMC."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline


def partial_likelihood(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    """For times with no ties."""
    latest_first = data.sort_values("time", ascending=False)
    x, events = baselines.standardized(latest_first, covariates), np.flatnonzero(latest_first.event)
    with pm.Model() as model:
        linear = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        pm.Potential("y", (linear[events] - pt.log(pt.cumsum(pt.exp(linear))[events])).sum())
    return model


def parametric(data: pd.DataFrame, covariates: list[str], baseline: str) -> pm.Model:
    x, time = baselines.standardized(data, covariates), data.time.to_numpy()
    events = np.flatnonzero(data.event)
    with pm.Model() as model:
        level = pm.Normal("level", np.log(len(events) / time.sum()), 2.5)
        linear = level + x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        log_hazard, cumulative = 0.0, time
        if baseline == "weibull":
            shape = pm.LogNormal("shape", 0, 1)
            log_hazard = pt.log(shape) + (shape - 1) * np.log(time[events])
            cumulative = pt.exp(shape * np.log(time))
        elif baseline == "gompertz":
            shape = pm.Normal("shape", 0, 2.5 / time.std())
            log_hazard, cumulative = shape * time[events], pt.expm1(shape * time) / shape
        pm.Potential("y", (log_hazard + linear[events]).sum() - cumulative @ pt.exp(linear))
    return model


def spline(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    """Ten cubic basis functions with positive weights, as in rstanarm and brms."""
    x, time = baselines.standardized(data, covariates), data.time.to_numpy()
    events = np.flatnonzero(data.event)
    knots = np.r_[0, np.quantile(time[events], np.arange(1, 7) / 7), time.max()]
    basis = BSpline(np.pad(knots, 3, "edge"), np.eye(10), 3)
    with pm.Model() as model:
        weights = pt.exp(pm.Normal("level", np.log(len(events) / time.sum()), 2.5, shape=10))
        linear = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        log_hazard = pt.log(basis(time[events]) @ weights) + linear[events]
        cumulative = basis.antiderivative()(time) @ weights
        pm.Potential("y", log_hazard.sum() - cumulative @ pt.exp(linear))
    return model
