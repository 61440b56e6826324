"""The checks' error rates under a right model, with clusters or censoring that depends on risk."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayessurv as bsv

from support import inject, numbers

FRAIL = "Surv(t, d) ~ x + (1 | g)"


def misses(table, truth):
    return ((table.lower > truth) | (table.upper < truth)).mean()


def clustered(seed, clusters=25, size=24, bend=0.0, slope_sd=0.0):
    """A gamma frailty of variance 0.7. `c` belongs to the cluster and has no effect."""
    rng, g = np.random.default_rng(seed), np.arange(clusters).repeat(size)
    x, end = rng.normal(size=len(g)), rng.uniform(0.3, 3, len(g))
    slope = 0.7 + slope_sd * rng.normal(size=clusters)[g]
    rate = rng.gamma(1 / 0.7, 0.7, clusters)[g] * np.exp(slope * x + bend * x**2)
    t, c = rng.exponential(1 / rate), rng.normal(size=clusters)[g]
    return pd.DataFrame({"t": t.clip(max=end), "d": t < end, "x": x, "c": c, "g": g})


def frail(data, **options):
    return bsv.Cox(FRAIL, data, baseline="exponential", frailty_family="gamma", **options)


def at_maximum(model):
    best = model.mle().summary().estimate
    return inject(model, beta=best["x"], Intercept=best["Intercept"], **{"var(g)": best["var(g)"]})


def at_truth(model):
    return inject(model, beta=0.7, Intercept=0, **{"var(g)": 0.7})


def test_intervals_allow_for_the_clusters_of_new_data():
    check, rates = at_truth(frail(clustered(0))).check, []
    for seed in range(40):
        new = clustered(seed)
        residuals, risks = check.residuals(new), check.calibration(1, new).summary(0.8)
        curve, unaware = residuals.cox_snell(0.8), check.residuals(new.drop(columns="g"))
        means = [one.martingale("c", 5, 0.8) for one in (residuals, unaware)]
        found = misses(risks, risks.predicted), misses(curve, curve.residual)
        rates.append([*found, *(misses(table, 0) for table in means)])
    *aware, unaware = np.mean(rates, axis=0)
    assert_allclose(aware, 0.2, atol=0.1)
    assert unaware > 0.5


def test_on_the_fitted_clusters_only_a_wrong_model_is_flagged():
    fits = [at_maximum(frail(clustered(seed))) for seed in range(12)]
    tables = [one.check.residuals().martingale("c", 5, 0.8) for one in fits]
    assert misses(pd.concat(tables), 0) == pytest.approx(0.2, abs=0.12)
    # Five large clusters leave the level in doubt, but not the shape of an effect within them.
    bent = at_maximum(frail(clustered(0, 5, 300, bend=0.3))).check.residuals().martingale("x", 5)
    assert bent.lower.iloc[0] > 0 > bent.upper.iloc[2]


def test_weights_count_as_members_of_the_cluster():
    data = clustered(0, 10, 12).assign(w=np.arange(120) % 4)
    weighted = at_truth(frail(data, weights="w")).check
    repeated = at_truth(frail(data.loc[data.index.repeat(data.w)])).check
    for ask in (
        lambda check: check.residuals().martingale("c", 3),
        lambda check: check.residuals().cox_snell(),
        lambda check: check.calibration(1).summary(),
    ):
        assert_allclose(ask(weighted), ask(repeated))


def censored_by_risk(seed, rows, power):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=rows), rng.integers(0, 2, rows)
    true, end = rng.exponential(np.exp([-1.2 * x - 0.5 * z, 0.4 - power * x]))
    return pd.DataFrame({"t": true.clip(max=end), "d": true < end, "x": x, "z": z, "true": true})


def exponential(data, z=0.5):
    model = bsv.Cox("Surv(t, d) ~ x + z", data, baseline="exponential")
    return inject(model, beta=[1.2, z], Intercept=0.25 - z / 2).check


def test_kaplan_meier_allows_for_censoring_by_a_covariate():
    data = censored_by_risk(0, 20_000, 1.5)
    table = exponential(data).kaplan_meier("z", replicates=40).summary()
    assert (abs(table.observed - table["mean"]) / table["sd"])[table.at_risk > 100].max() < 4
    assert (exponential(data[:2000], z=0).kaplan_meier("z", replicates=40).p_values < 0.05).all()


def test_scores_allow_for_censoring_by_a_covariate():
    data = censored_by_risk(0, 40_000, -1.0)
    check, whole = exponential(data), data.assign(t=data.true, d=True)
    found, expected = (check.brier(0.7, d)[["brier", "no_covariates"]] for d in (data, whole))
    assert_allclose(found, expected, atol=0.004)
    found, expected = (check.calibration(0.7, d, groups=2).summary() for d in (data, whole))
    assert_allclose(found.observed, expected.observed, atol=0.01)


def test_a_high_risk_is_uncertain_if_few_could_have_been_seen_to_escape_it():
    # Of 100, 90 have the event at once. Nine are then censored, and the last has it too.
    data = censored_by_risk(0, 100, 0)
    data = data.assign(t=[0.1] * 90 + [0.2] * 9 + [0.3], d=[True] * 90 + [False] * 9 + [True])
    assert exponential(data).calibration(1, groups=1).summary().lower[0] < 0.9


def test_a_group_whose_follow_up_ends_too_soon_has_no_observed_risk():
    data = censored_by_risk(0, 400, 0)
    end = np.where(data.x > -0.5, 0.2, 5)
    check = exponential(data.assign(t=data.true.clip(upper=end), d=data.true < end))
    risks = check.calibration(1)
    assert list(risks.summary().observed.isna()[[0, 4]]) == [False, True]
    risks.plot().figure.canvas.draw()


@pytest.mark.parametrize("family, spread", [("gamma", "var(id)"), ("lognormal", "sd(id)")])
def test_a_later_wait_is_judged_by_what_the_subjects_past_says_of_its_frailty(family, spread):
    rng = np.random.default_rng(0)
    frailty = rng.gamma(1, 1, 600) if family == "gamma" else rng.lognormal(0, 1, 600)
    rows = []
    for subject, count in enumerate(rng.poisson(2 * frailty)):
        times = [0, *np.sort(rng.uniform(0, 2, count)), 2]
        rows += [(subject, times[k], times[k + 1], k < count, k) for k in range(count + 1)]
    data = pd.DataFrame(rows, columns=["id", "s", "t", "d", "before"]).sample(
        frac=1, random_state=0
    )
    options = {"id": "id", "baseline": "exponential", "frailty_family": family}
    model = bsv.Recurrent("Surv(s, t, d) ~ (1 | id)", data, **options)
    residuals = inject(model, Intercept=0, **{spread: 1}).check.residuals()
    assert misses(residuals.martingale("before", 4, 0.999), 0) == 0
    curve = residuals.cox_snell(0.999).query("residual > 0.1")
    assert misses(curve, curve.residual) == 0
    wrong = inject(model, Intercept=0, **{spread: 0.1}).check.residuals()
    assert misses(wrong.martingale("before", 4, 0.999), 0) >= 0.5

    # So is a prediction for one who has had two events by time 1.
    many = rng.gamma(1, 1, 400_000) if family == "gamma" else rng.lognormal(0, 1, 400_000)
    alike = many[rng.poisson(many) == 2]
    known = inject(model, Intercept=0, **{spread: 1})
    whom = known.predict(pd.DataFrame(index=[0]), given=1, event=3, clock="ahead")
    assert numbers(whom.expected_count(1)) == pytest.approx(alike.mean(), rel=0.01)
    assert numbers(whom.survival(1)) == pytest.approx(np.exp(-alike).mean(), rel=0.01)
