"""Does the virtual-response algorithm's error approach the partial likelihood's? Two simulations.

The sizes, the baselines' means, and Study 1's censoring and coefficients are those of the two
published studies. Study 1's design matrix, and Study 2's g and censoring, are our own choices.

Set REPEATS=500 in the environment for the published number of repeats.
"""

import os
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

import bayessurv as bsv

REPEATS = int(os.environ.get("REPEATS", "2"))
B = np.array([0.30, 0.21, 0.53, 0.80])
UNITS = np.array([70, 62, 41, 50, 37])
# Five runs of a two-level factorial in four stresses.
DESIGN = np.array([[0, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 1]])
KNOTS = np.pi * np.array([2, 2, 2, 2, 2.5, 3, 3.5, 4, 4, 4, 4])

rng = np.random.default_rng(1)


def life_test(covariates: pd.DataFrame, log_ratio: np.ndarray, mean: float) -> pd.DataFrame:
    failure = rng.exponential(mean * np.exp(-log_ratio))
    censoring = 30 + rng.exponential(30, len(failure))
    return covariates.assign(time=np.minimum(failure, censoring), event=failure < censoring)


def partial_likelihood(data: pd.DataFrame, terms: pd.Index) -> np.ndarray:
    formula = f"Surv(time, event) ~ {' + '.join(terms)}"
    return bsv.Cox(formula, data, baseline="partial").mle().summary()["estimate"].to_numpy()


def linear_errors(multiple: int) -> Sequence[np.ndarray]:
    x = pd.DataFrame(DESIGN.repeat(multiple * UNITS, axis=0)).add_prefix("x")
    data = life_test(x, x.to_numpy() @ B, mean=100)
    fit = bsv.virtual_response("Surv(time, event) ~ x0 + x1 + x2 + x3", data, draws=1)
    return fit.estimate.to_numpy() - B, partial_likelihood(data, x.columns) - B


def curve_errors(levels: int, units: int) -> Sequence[np.ndarray]:
    """At the levels, for g(x) = sin x. The partial likelihood is given a cubic spline."""
    x = np.linspace(2 * np.pi, 4 * np.pi, levels)
    basis = pd.DataFrame(BSpline.design_matrix(x, KNOTS, 3).toarray()[:, 1:]).add_prefix("b")
    rows = basis.assign(x=x).loc[basis.index.repeat(units)].reset_index(drop=True)
    data = life_test(rows, np.sin(rows.x), mean=150)
    fit = bsv.virtual_response("Surv(time, event) ~ x", data, method="local", draws=1)
    local = np.interp(x, fit.smooth().summary()["x"], fit.estimate)
    spline = basis.to_numpy() @ partial_likelihood(data, basis.columns)
    return [g - g.mean() - np.sin(x) for g in (local, spline)]


def compare(errors: Callable[..., Sequence[np.ndarray]], *size: int) -> dict[str, float]:
    """Root mean squares, over the repeats and over the coefficients or levels."""
    found = np.array([errors(*size) for _ in range(REPEATS)])
    own, partial = np.sqrt(np.mean(found**2, axis=(0, 2)))
    bias = np.abs(found[:, 0].mean(axis=0)).max()
    return {"virtual": own, "partial": partial, "ratio": own / partial, "largest bias": bias}


print(f"Study 1: error in b, over {REPEATS} repeats")
table = [{"units": k * UNITS.sum(), **compare(linear_errors, k)} for k in (1, 5, 20, 40)]
print(pd.DataFrame(table).round(4).to_string(index=False))

print(f"\nStudy 2: error in g, over {REPEATS} repeats")
sizes = product((60, 120, 300), (20, 80))
table = [{"levels": j, "units each": n, **compare(curve_errors, j, n)} for j, n in sizes]
print(pd.DataFrame(table).round(4).to_string(index=False))
