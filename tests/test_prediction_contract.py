"""Every model, asked in every way, must give predictions that agree with one another."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import simpson

import bayessurv as bsv

from support import BUILDERS, ON_TIME, inject, mixed_outcomes, plausible

CUTS = [0, 1, 2, 4, 12]
MODELS = BUILDERS | {
    f"discrete-{link}": partial(bsv.DiscreteHazard, cuts=CUTS, link=link)
    for link in ("cloglog", "probit")
}
ROWS = pd.DataFrame(
    {
        "id": [1, 1, 2],
        "start": [0, 1.5, 0],
        "stop": [1.5, 3, 3],
        "x": [0.5, -1, 2],
        "g": list("aab"),
        "age": [1, 1, 0.5],
    }
)
WAYS = {
    "rows": lambda fit, **k: fit.predict(ROWS, frailty="typical", **k),
    "new cluster, given": lambda fit, **k: fit.predict(ROWS, frailty="new", given="age", **k),
    "marginal, ahead": lambda fit, **k: fit.predict(ROWS, given="age", clock="ahead", **k),
    "own cluster, path": lambda fit, **k: fit.predict(ROWS.assign(c=1), id="id", **k),
    "marginal, path, given": lambda fit, **k: fit.predict(ROWS, id="id", given=0.5, **k),
    "standardised": lambda fit, **k: fit.standardize({"g": ["a", "b"]}, over=ROWS.assign(c=2), **k),
}
# An integral to infinity, of an average over a frailty, along a path takes seconds under AFT. The
# families share that code, and the other ways check their own tails, so one stands for all.
HEAVY_TAILED = "aft-loglogistic"
CASES = [(name, way) for name in MODELS for way in WAYS if not (name in ON_TIME and "path" in way)]


@pytest.mark.parametrize(("name", "way"), CASES)
def test_predictions_agree(name, way):
    data = mixed_outcomes(entry=False).assign(
        time=lambda d: d.upper.fillna(d.lower), c=np.arange(60) % 5
    )
    family = "gamma" if name.startswith("cox") else "lognormal"
    model = MODELS[name]("Surv(time, z) ~ x + strata(g) + (1 | c)", data, frailty_family=family)
    values = plausible(model, draws=2)
    values[model._spec.frailties[0].spread][:] = 0.3
    is_discrete = name.startswith("discrete")
    prediction = WAYS[way](inject(model, values), constant_hazard=is_discrete)

    def get(quantity, *arguments):
        return getattr(prediction, quantity)(*arguments).draws.to_numpy()[0]

    times, area = np.linspace(0, 3, 1201), get("rmst", 3)
    survival, cumulative = get("survival", times), get("cumulative_hazard", times)
    assert_allclose(survival, np.exp(-cumulative))
    assert_allclose(get("incidence", times), 1 - survival, atol=1e-12)
    assert (np.diff(survival) <= 1e-9).all()
    assert_allclose(area, simpson(survival, x=times), rtol=2e-4)
    assert_allclose(get("time_lost", 3), 3 - area)
    if not is_discrete:
        around = get("cumulative_hazard", [1.8 - 1e-4, 1.8, 1.8 + 1e-4])
        assert_allclose(
            get("hazard", 1.8)[..., 0], (around[..., 2] - around[..., 0]) / 2e-4, rtol=1e-4
        )
        assert_allclose(get("density", 1.8), get("hazard", 1.8) * get("survival", 1.8))

    quantile = get("quantile", 0.6)[0, -1]
    if np.isfinite(quantile):
        assert get("survival", quantile)[0, -1] == pytest.approx(0.4, abs=1e-6)
    assert not np.isnan(get("simulate")).any()
    assert (np.diff(get("events", [1, 2])) >= 0).all()
    if way == "marginal, path, given" and name.startswith("aft") and name != HEAVY_TAILED:
        return
    mean = get("mean")
    if name not in ON_TIME:
        far = get("rmst", 1e4)
        assert (mean >= far * (1 - 1e-6)).all()
        is_over = get("survival", 1e4)[..., 0] < 1e-9
        assert_allclose(mean[is_over], far[is_over], rtol=1e-4)
