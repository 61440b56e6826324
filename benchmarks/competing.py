"""Competing risks: simulated data, and the model as it is written by hand in PyMC."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def simulate_causes(rows: int, seed: int, clusters: int = 0) -> pd.DataFrame:
    """Two Weibull causes, three covariates, and for any clusters correlated normal frailties."""
    rng = np.random.default_rng(seed)
    x, cluster = rng.normal(size=(rows, 3)), rng.integers(max(clusters, 1), size=rows)
    covariance = np.outer([0.5, 0.7], [0.5, 0.7]) * [[1, 0.5], [0.5, 1]]
    frailty = rng.multivariate_normal([0, 0], covariance, clusters)[cluster] if clusters else 0
    ratios = np.exp(x @ rng.normal(0, 0.3, (3, 2)) + frailty)
    times = [4, 5] * (rng.exponential(size=(rows, 2)) / ratios) ** (1 / np.array([1.4, 0.9]))
    times = np.column_stack([rng.uniform(0, 8, rows), times])
    frame = pd.DataFrame(x, columns=["x0", "x1", "x2"])
    return frame.assign(time=times.min(axis=1), cause=times.argmin(axis=1), cluster=cluster)


def piecewise_causes(
    data: pd.DataFrame, covariates: list[str], dependence: str | None = None
) -> pm.Model:
    """A piecewise-exponential model for each of two causes, with non-centred frailties."""
    x = baselines.standardized(data, covariates)
    with pm.Model() as model:
        frailty = np.zeros((len(data), 2))
        if dependence:
            cluster, labels = pd.factorize(data.cluster)
            frailty = _frailties(len(labels), dependence)[cluster]
        for cause in (1, 2):
            linear = x @ pm.Normal(f"beta{cause}", 0, 2.5, shape=x.shape[1]) + frailty[:, cause - 1]
            events = data.cause.to_numpy() == cause
            baselines.poisson_rows(
                str(cause), np.zeros(len(data)), data.time.to_numpy(), events, linear
            )
    return model


def _frailties(clusters: int, dependence: str) -> pt.TensorVariable:
    if dependence == "shared":
        # With a free sign, a chain can stick where z and the second loading are both mirrored.
        loadings = pm.HalfNormal("loadings", 1, shape=2)
        return pm.Normal("z", shape=clusters)[:, None] * loadings
    z, rho = (
        pm.Normal("z", shape=(2, clusters)),
        pm.TruncatedNormal("rho", 0, 0.5, lower=-1, upper=1),
    )
    return pt.stack([z[0], rho * z[0] + pt.sqrt(1 - rho**2) * z[1]], 1) * pm.HalfNormal(
        "sd", 1, shape=2
    )
