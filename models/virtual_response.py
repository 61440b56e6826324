"""Does the virtual-response algorithm's error approach the partial likelihood's? Two simulations.

The sizes, the baselines' means, and Study 1's censoring and coefficients are those of the two
published studies. Study 1's design matrix, and Study 2's g and censoring, are our own choices.

Each study runs twice, unless REPEATS_1 or REPEATS_2 in the environment gives another number.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

import bayessurv as bsv

B = np.array([0.30, 0.21, 0.53, 0.80])
UNITS = np.array([70, 62, 41, 50, 37])
# Five runs of a two-level factorial in four stresses.
DESIGN = np.array([[0, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 1]])
KNOTS = np.pi * np.array([2, 2, 2, 2, 2.5, 3, 3.5, 4, 4, 4, 4])

Rng = np.random.Generator


def life_test(
    rng: Rng, covariates: pd.DataFrame, log_ratio: np.ndarray, mean: float
) -> pd.DataFrame:
    failure = rng.exponential(mean * np.exp(-log_ratio))
    censoring = 30 + rng.exponential(30, len(failure))
    return covariates.assign(time=np.minimum(failure, censoring), event=failure < censoring)


def partial_likelihood(data: pd.DataFrame, terms: pd.Index) -> np.ndarray:
    formula = f"Surv(time, event) ~ {' + '.join(terms)}"
    return bsv.Cox(formula, data, baseline="partial").mle().summary()["estimate"].to_numpy()


def linear_errors(rng: Rng, multiple: int) -> Sequence[np.ndarray]:
    x = pd.DataFrame(DESIGN.repeat(multiple * UNITS, axis=0)).add_prefix("x")
    data = life_test(rng, x, x.to_numpy() @ B, mean=100)
    fit = bsv.virtual_response("Surv(time, event) ~ x0 + x1 + x2 + x3", data, draws=1)
    return fit.estimate.to_numpy() - B, partial_likelihood(data, x.columns) - B


def curve_errors(rng: Rng, levels: int, units: int) -> Sequence[np.ndarray]:
    """At the levels, for g(x) = sin x. The partial likelihood is given a cubic spline."""
    x = np.linspace(2 * np.pi, 4 * np.pi, levels)
    basis = pd.DataFrame(BSpline.design_matrix(x, KNOTS, 3).toarray()[:, 1:]).add_prefix("b")
    rows = basis.assign(x=x).loc[basis.index.repeat(units)].reset_index(drop=True)
    data = life_test(rng, rows, np.sin(rows.x), mean=150)
    fit = bsv.virtual_response("Surv(time, event) ~ x", data, method="local", draws=1)
    local = np.interp(x, fit.smooth().summary()["x"], fit.estimate)
    spline = basis.to_numpy() @ partial_likelihood(data, basis.columns)
    return [g - g.mean() - np.sin(x) for g in (local, spline)]


def study(
    number: int,
    errors: Callable[..., Sequence[np.ndarray]],
    names: list[str],
    sizes: Iterable[tuple[int, ...]],
) -> None:
    """Root mean squares, over the repeats and over the coefficients or levels."""
    repeats = int(os.environ.get(f"REPEATS_{number}", "2"))
    rng, rows = np.random.default_rng(number), []
    for size in sizes:
        found = np.array([errors(rng, *size) for _ in range(repeats)])
        own, partial = np.sqrt(np.mean(found**2, axis=(0, 2)))
        gap = np.sqrt(np.mean((found[:, 0] - found[:, 1]) ** 2))
        rows.append([*size, own, partial, own / partial, gap])
    table = pd.DataFrame(rows, columns=[*names, "virtual", "partial", "ratio", "gap between"])
    print(f"Study {number}: error over {repeats} repeats")
    print(table.round(4).to_string(index=False), end="\n\n")


study(1, linear_errors, ["times 260 units"], product((1, 5, 20, 40)))
study(2, curve_errors, ["levels", "units each"], product((60, 120, 300), (20, 80)))
