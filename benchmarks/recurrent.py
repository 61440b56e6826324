"""Repeated events: simulated data, and the Andersen-Gill model written by hand in PyMC."""

import baselines
import numpy as np
import pandas as pd
import pymc as pm


def simulate_repeats(rows: int, seed: int) -> pd.DataFrame:
    """About this many (start, stop] rows, of Poisson processes with a log-normal frailty."""
    rng, subjects = np.random.default_rng(seed), round(rows / 3.4)
    x, end = rng.normal(size=(subjects, 3)), rng.uniform(1, 3, subjects)
    counts = rng.poisson(end * np.exp(x @ [0.3, -0.2, 0.1] + rng.normal(0, 0.5, subjects)))
    subject = np.arange(subjects).repeat(counts)
    events = pd.DataFrame({"id": subject, "stop": rng.uniform(0, end[subject]), "event": 1})
    exits = pd.DataFrame({"id": np.arange(subjects), "stop": end, "event": 0})
    frame = pd.concat([events, exits]).sort_values(["id", "stop"], ignore_index=True)
    frame[["x0", "x1", "x2"]] = x[frame.id]
    return frame.assign(start=frame.groupby("id").stop.shift(fill_value=0.0))


def andersen_gill(data: pd.DataFrame, covariates: list[str]) -> pm.Model:
    """Piecewise exponential, and with no correction for dependence."""
    x, times = baselines.standardized(data, covariates), data[["start", "stop"]].to_numpy().T
    with pm.Model() as model:
        linear = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        baselines.poisson_rows("", *times, data.event.to_numpy() == 1, linear)
    return model
