"""Models at fixed parameters, and data to try them on."""

import os
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

import bayessurv as bsv
from bayessurv.hazards.families import acting_on
from bayessurv.inference.density import LogDensity

# How many times their usual number of examples the fuzzing and combination tests try.
EXAMPLES = int(os.environ.get("BAYESSURV_EXAMPLES", "1"))
BUILDERS = {
    **{f"aft-{name}": partial(bsv.AFT, family=name) for name in acting_on("clock", "time")},
    **{f"cox-{name}": partial(bsv.Cox, baseline=name) for name in acting_on("hazard")},
    **{f"cox-{name}": partial(bsv.Cox, baseline=name) for name in ("piecewise", "spline")},
}
ON_TIME = {f"aft-{name}" for name in acting_on("time")}
FROM_ZERO = [name for name in BUILDERS if name not in ON_TIME]


def fit(model, **options):
    return model.fit(**{"random_seed": 1, "progressbar": False, **options})


def density(model):
    return LogDensity(model._spec.parameters, model._likelihood)


def fixed(model, **given):
    """One draw of the model's parameters, each a number or a list."""
    assert set(given) == {p.name for p in model._spec.parameters}
    return {
        p.name: np.full(len(p.labels), given[p.name], dtype=float)[:, None]
        for p in model._spec.parameters
    }


def plausible(model, draws=3, seed=0):
    """Draws from near the centre of the priors."""
    target = density(model)
    return target.constrain(np.random.default_rng(seed).normal(0, 0.1, (target.size, draws)))[0]


def pointwise(model, values):
    return np.concatenate([chunk for _, chunk in model._likelihood.by_unit(values)])


def inject(model, values=None, **given):
    """A Fit that holds exactly these draws."""
    dataset = model._spec.to_dataset(values or fixed(model, **given), chains=1)
    return model.wrap(xr.DataTree.from_dict({"prior": dataset}))


def numbers(estimate):
    """The draws of a one-chain estimate, without axes of length one."""
    return estimate.draws.to_numpy().squeeze()


def mixed_outcomes(rows=60, seed=0, entry=True):
    """Exact, right-, left- and interval-censored rows, with every optional column."""
    rng = np.random.default_rng(seed)
    start = np.where(rng.random(rows) < 0.5, rng.uniform(0, 1, rows), 0) * entry
    time = start + rng.weibull(1.3, rows) * 2 + 0.05
    kind = np.arange(rows) % 4
    return pd.DataFrame(
        {
            "entry": start,
            "lower": np.where(kind == 2, np.nan, time),
            "upper": np.select([kind == 0, kind == 1], [time, np.nan], time + rng.random(rows)),
            "x": rng.normal(size=rows),
            "z": rng.integers(0, 2, rows),
            "g": rng.choice(["a", "b"], rows),
            "o": rng.normal(0, 0.2, rows),
            "w": rng.integers(0, 4, rows),
            "id": np.arange(rows),
        }
    )


def split_follow_up(data, seed=0):
    """The same subjects, with most of their event-free time cut off into a row of its own."""
    cut = data.entry + np.random.default_rng(seed).uniform(0.2, 0.8, len(data)) * (
        data.lower - data.entry
    )
    early = data.assign(lower=cut, upper=np.nan)[cut.notna()]
    return pd.concat([data.assign(entry=cut.fillna(data.entry)), early], ignore_index=True)
