"""The speed baseline for `Selection`, and its data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

FORMULA, SELECTION = "Surv(time, event) ~ x0 + x1", "observed ~ x0 + x1 + z"


def simulate_selection(rows: int, seed: int) -> pd.DataFrame:
    """Log-normal times with rho = 0.6. About 60% select in, and a quarter of those are censored."""
    rng = np.random.default_rng(seed)
    x0, x1, z, error, noise = rng.normal(size=(5, rows))
    observed = 0.4 + 0.6 * x0 - 0.3 * x1 + 0.8 * z + 0.6 * error + 0.8 * noise > 0
    failure = np.exp(1 + 0.5 * x0 - 0.3 * x1 + 0.8 * error)
    censoring = rng.uniform(0, 25, rows)
    frame = pd.DataFrame({"x0": x0, "x1": x1, "z": z, "observed": observed.astype(int)})
    return frame.assign(
        time=np.where(observed, np.minimum(failure, censoring), np.nan),
        event=np.where(observed, failure < censoring, np.nan),
    )


def heckman(data: pd.DataFrame) -> pm.Model:
    """Heckman's model for log time, with Owen's T for the censored rows' bivariate normal CDF."""
    covariates = data[["x0", "x1", "z"]].to_numpy(dtype=float)
    z = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)
    x, y = z[:, :2], np.log(data.time.to_numpy())
    out, died, censored = (
        flag.to_numpy() for flag in (data.observed == 0, data.event == 1, data.event == 0)
    )
    normal = pm.Normal.dist()
    with pm.Model() as model:
        level = pm.Normal("level", np.nanmean(y), 5)
        beta = pm.Normal("beta", 0, 2.5, shape=2)
        sigma = pm.LogNormal("sigma", 0, 1)
        threshold = pm.Normal("threshold", 0, 1.5)
        gamma = pm.Normal("gamma", 0, 1.5, shape=3)
        rho = pm.TruncatedNormal("rho", 0, 0.5, lower=-1, upper=1)
        rest = pt.sqrt(1 - rho**2)

        def index_and_error(rows: np.ndarray) -> tuple[pt.TensorVariable, pt.TensorVariable]:
            return threshold + z[rows] @ gamma, (y[rows] - level - x[rows] @ beta) / sigma

        pm.Potential("unselected", pm.logcdf(normal, -threshold - z[out] @ gamma))
        a, e = index_and_error(died)
        selects = pm.logcdf(normal, (a + rho * e) / rest)
        pm.Potential("events", pm.logp(normal, e) - pt.log(sigma) + selects)
        a, e = index_and_error(censored)
        pm.Potential("censored", pt.log(pt.maximum(_bivariate_cdf(a, -e, rho, rest), 1e-300)))
    return model


def _bivariate_cdf(
    h: pt.TensorVariable, k: pt.TensorVariable, rho: pt.TensorVariable, rest: pt.TensorVariable
) -> pt.TensorVariable:
    owen = pt.owens_t(h, (k / h - rho) / rest) + pt.owens_t(k, (h / k - rho) / rest)
    return (pm.math.invprobit(h) + pm.math.invprobit(k) - (h * k < 0)) / 2 - owen
