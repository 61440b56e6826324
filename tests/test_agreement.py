"""The default fit against long runs of PyMC's own NUTS, on posteriors that are far from normal."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats

import bayessurv as bsv

from support import fit

LEVELS = np.array([0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995])
RNG = np.random.default_rng(0)
X, FAILURE = RNG.normal(size=120), RNG.weibull(1.3, 120)


def followed(until, failure=FAILURE, **columns):
    return pd.DataFrame({"t": failure.clip(0, until), "d": failure < until, "x": X, **columns})


MODELS = {
    "three events and separation": lambda: bsv.Cox(
        "Surv(t, d) ~ x + spared",
        followed(np.sort(FAILURE)[3], spared=(np.median(FAILURE) < FAILURE) * 1),
        baseline="weibull",
    ),
    "an sd near zero": lambda: bsv.Cox(
        "Surv(t, d) ~ x + (1 | g)", followed(2, g=np.arange(120) % 12), baseline="exponential"
    ),
    "a weak cure fraction": lambda: bsv.Cure(
        "Surv(t, d) ~ x", followed(1, np.where(np.arange(120) % 4, FAILURE, np.inf))
    ),
}


@pytest.mark.filterwarnings("ignore::bayessurv.IdentificationWarning")
@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("name", MODELS)
def test_quantiles_agree_far_into_the_tails(name):
    model = MODELS[name]()
    ours = fit(model, draws=10_000)._posterior
    with model.build():
        trace = pm.sample(
            15_000,
            chains=2,
            cores=1,
            target_accept=0.99,
            random_seed=1,
            progressbar=False,
            quiet=True,
        )
    theirs = model.wrap(trace)._posterior
    cuts = np.quantile(theirs.reported, LEVELS, axis=1)[..., None]
    shares = [(p.reported < cuts).reshape(-1, *p.sizes) * 1.0 for p in (ours, theirs)]
    gaps = np.subtract(*(share.mean(axis=(1, 2)) for share in shares))
    errors = np.hypot(*(array_stats.mcse(share, method="mean") for share in shares))
    assert (np.abs(gaps) < 4 * errors).all()
    assert errors.max() < 0.01
