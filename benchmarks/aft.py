"""The accelerated failure time families as they are written by hand in PyMC."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def accelerated(data: pd.DataFrame, covariates: list[str], family: str) -> pm.Model:
    """Events and censored rows go apart, so that neither pays for the other's formula."""
    x, events = baselines.standardized(data, covariates), data.event.to_numpy() == 1
    y = data.time.to_numpy() if family == "logistic" else np.log(data.time.to_numpy())
    with pm.Model() as model:
        level = pm.Normal("level", y.mean(), 5)
        beta = pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        scale = 1.0 if family in ("exponential", "gamma") else pm.LogNormal("scale", 0, 1)
        failed, censored = (
            (y[rows] - level - x[rows] @ beta) / scale for rows in (events, ~events)
        )
        log_density, log_survival = _errors(family, failed, censored)
        pm.Potential("y", (log_density - pt.log(scale)).sum() + log_survival.sum())
    return model


def _errors(
    family: str, failed: pt.TensorVariable, censored: pt.TensorVariable
) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    if family == "exponential":
        return failed - pt.exp(failed), -pt.exp(censored)
    if family == "lognormal":
        return -(failed**2) / 2, pm.logcdf(pm.Normal.dist(), -censored)
    if family in ("loglogistic", "logistic"):
        return failed - 2 * pt.softplus(failed), -pt.softplus(censored)
    shape, jacobian = pm.LogNormal("shape", 0, 1), 0.0
    if family == "gengamma":  # Prentice's form with Q > 0, which mixes far better than Stacy's
        failed, censored = (w / pt.sqrt(shape) + pt.log(shape) for w in (failed, censored))
        jacobian = -pt.log(shape) / 2
    log_density = shape * failed - pt.exp(failed) - pt.gammaln(shape) + jacobian
    return log_density, pt.log(pt.gammaincc(shape, pt.exp(censored)))
