"""Each check passes the right model and flags a wrong one, and agrees with its definition."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bsv
from bayessurv.data.outcome import Outcome
from bayessurv.posterior.checks.ranking import harrell

from support import fit, inject, mixed_outcomes

FORMULA = "Surv(s, t, d) ~ x + z"
CUTS = [0, 0.4, 0.8, 1.2, 1.6, 2.5]
STRICT = 0.999  # several intervals are looked at together


def cohort(rows=900, seed=0):
    """Weibull hazards of shape 2, with late entry for half, and uniform censoring."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=rows), rng.integers(0, 2, rows)
    s = rng.uniform(0, 0.5, rows) * (rng.random(rows) < 0.5)
    true = np.sqrt(s**2 + rng.exponential(size=rows) / np.exp(0.8 * x + z - 0.5))
    end = rng.uniform(0.5, 2.5, rows)
    columns = {"s": s, "t": np.minimum(true, end), "d": true < end, "true": true, "x": x, "z": z}
    return pd.DataFrame(columns).assign(w=rng.integers(0, 4, rows), id=np.arange(rows))


def split(data, at):
    """Two rows for those who are followed past a time, the second with `later` set."""
    first = data[data.s < at].assign(t=lambda f: f.t.clip(upper=at), d=data.d & (data.t <= at))
    second = data[data.t > at].assign(s=lambda f: f.s.clip(lower=at))
    return pd.concat([first.assign(later=0), second.assign(later=1)], ignore_index=True)


def weibull(data, formula=FORMULA, **options):
    return bsv.Cox(formula, data, baseline="weibull", **options)


def covers(table, truth):
    return (table.lower <= truth) & (truth <= table.upper)


DATA = cohort()


@pytest.fixture(scope="module")
def right():
    return fit(weibull(DATA))


@pytest.fixture(scope="module")
def no_shape():
    return fit(bsv.Cox(FORMULA, DATA, baseline="exponential"))


@pytest.fixture(scope="module")
def no_z():
    return fit(weibull(DATA, "Surv(s, t, d) ~ x"))


@pytest.fixture(scope="module")
def discrete():
    return fit(bsv.DiscreteHazard(FORMULA, DATA, cuts=CUTS))


def test_kaplan_meier_flags_only_wrong_models(right, no_shape, no_z):
    check = right.check.kaplan_meier("z")
    assert (check.p_values > 0.05).all()
    assert covers(check.summary(), check.summary().observed).mean() > 0.95
    assert no_shape.check.kaplan_meier().p_values["All"] < 0.01
    assert (no_z.check.kaplan_meier("z").p_values < 0.01).all()


def test_the_band_is_as_wide_as_the_estimators_own_error(right):
    one_draw = {name: v.mean(axis=1)[:, None] for name, v in right._posterior.values.items()}
    found = inject(weibull(DATA), one_draw).check.kaplan_meier().summary()
    times = found.time.to_numpy()[[50, 100, 150]]
    curves = []
    for seed in range(1, 201):
        other = cohort(seed=seed)
        at_risk = (other.s.to_numpy() < other.t.to_numpy()[:, None]) & (
            other.t.to_numpy() >= other.t.to_numpy()[:, None]
        )
        steps = 1 - other.d.to_numpy() / at_risk.sum(axis=1)
        curves.append([steps[other.t <= time].prod() for time in times])
    # The band holds the covariates fixed, so it is a little narrower than across new cohorts.
    ratio = found.sd.to_numpy()[[50, 100, 150]] / np.std(curves, axis=0)
    assert ((ratio > 0.7) & (ratio < 1.1)).all()


@pytest.mark.parametrize("builder", [weibull, lambda data, f, id: bsv.AFT(f, data, id=id)])
def test_paths_on_which_everyone_changes(builder):
    slow = DATA.assign(t=np.minimum(DATA.t, 0.7) + 3 * np.maximum(DATA.t - 0.7, 0))
    fast = DATA.assign(t=np.where(DATA.t > 0.7, np.sqrt(0.49 + 5 * abs(DATA.t**2 - 0.49)), DATA.t))
    data = split(fast if builder is weibull else slow, 0.7)
    fitted = fit(builder(data, f"{FORMULA} + later", id="id"))
    assert fitted.check.kaplan_meier(replicates=200).p_values["All"] > 0.05
    assert covers(fitted.check.residuals().martingale("x", 4, STRICT), 0).all()
    with pytest.raises(bsv.DataError, match="'later' changes later"):
        fitted.check.brier(1)


def test_discrete_time(discrete):
    check = discrete.check
    assert (check.kaplan_meier("z").p_values > 0.05).all()
    assert covers(check.residuals().martingale("x", 4, STRICT), 0).all()
    table = check.calibration(1.2).summary(STRICT)
    assert covers(table, table.predicted).all()
    pd.testing.assert_frame_equal(check.brier([0.8, 1.2]), check.brier([0.8, 1.2], DATA))
    assert check.concordance() == check.concordance(DATA) > 0.7
    with pytest.raises(bsv.DataError, match="nothing of the time 1"):
        check.brier(1)
    wrong = fit(bsv.DiscreteHazard("Surv(s, t, d) ~ x", DATA, cuts=CUTS))
    assert (wrong.check.kaplan_meier("z").p_values < 0.01).all()


def test_person_period_rows_equal_whole_subjects():
    data = DATA[DATA.s == 0].assign(t=np.ceil(DATA.t * 2).clip(upper=3), d=DATA.d & (DATA.t < 1.5))
    rows = data.loc[data.index.repeat(data.t)]
    rows = rows.assign(j=rows.groupby("id").cumcount() + 1).assign(y=lambda f: f.d & (f.j == f.t))
    whole = fit(bsv.DiscreteHazard("Surv(t, d) ~ x + z", data))
    long = bsv.DiscreteHazard("y ~ x + z", rows, period="j", id="id").wrap(whole.idata)
    for new in (None, rows):
        np.testing.assert_allclose(long.check.brier([1, 2], new), whole.check.brier([1, 2]))
        assert long.check.concordance(new) == pytest.approx(whole.check.concordance())
        found = long.check.residuals(new).summary()
        np.testing.assert_allclose(found, whole.check.residuals().summary())
    assert (long.check.kaplan_meier("z").p_values > 0.05).all()


def test_frailty():
    rng = np.random.default_rng(0)
    g, x = np.arange(400) // 4, rng.normal(size=400)
    t = rng.exponential(size=400) / (np.exp(x) * rng.gamma(1, 1, 100)[g])
    data = pd.DataFrame({"t": t.clip(max=4), "d": t < 4, "x": x, "g": g})
    formula = "Surv(t, d) ~ x + (1 | g)"
    check = fit(bsv.Cox(formula, data, baseline="exponential", frailty_family="gamma")).check
    assert check.kaplan_meier().p_values["All"] > 0.05
    table = check.calibration(1).summary(STRICT)
    assert covers(table, table.predicted).all()
    assert check.concordance(frailty="cluster") > check.concordance() + 0.03
    without = fit(bsv.Cox("Surv(t, d) ~ x", data, baseline="exponential"))
    assert without.check.kaplan_meier().p_values["All"] < 0.01


def test_residuals_flag_only_wrong_models(right, no_shape, no_z):
    good, bad = (one.check.residuals().cox_snell() for one in (right, no_shape))
    assert covers(good, good.residual).mean() > 0.9
    assert covers(bad, bad.residual).mean() < 0.5
    assert covers(right.check.residuals().martingale("z"), 0).all()
    assert not covers(no_z.check.residuals().martingale("z"), 0).any()


def test_residuals_skip_gaps_and_follow_paths():
    data = pd.DataFrame(
        {"id": [*"aab"], "s": [1, 3, 0], "t": [2, 5, 4], "d": [0, 1, 0], "x": [0, 1, 0]}
    )
    model = bsv.Cox("Surv(s, t, d) ~ x", data, baseline="exponential", id="id")
    table = inject(model, beta=np.log(3), Intercept=np.log(0.1)).check.residuals().summary()
    np.testing.assert_allclose(table.cox_snell, [0.1 + 2 * 0.3, 0.4])
    np.testing.assert_allclose(table.martingale, [0.3, -0.4])
    assert list(table.index) == ["a", "b"]


def test_interval_censoring_has_residuals_and_nothing_that_needs_times():
    data = mixed_outcomes()
    model = bsv.Cox("Interval(lower, upper, entry=entry) ~ x", data, baseline="exponential")
    best = model.mle().summary().estimate
    check = inject(model, beta=best["x"], Intercept=best["Intercept"]).check
    # They are the scores of the intercept, so they add up to zero at the maximum.
    assert check.residuals().summary().martingale.sum() == pytest.approx(0, abs=1e-4)
    for ask in (check.kaplan_meier, check.concordance, lambda: check.brier(1)):
        with pytest.raises(bsv.DataError, match="needs exact event times"):
            ask()


def test_concordance_on_rossi(rossi):
    model = bsv.Cox("Surv(week, arrest) ~ fin + age + race + wexp + mar + paro + prio", rossi)
    values = {p.name: np.full((len(p.labels), 1), -4.0) for p in model._spec.parameters}
    beta = [-0.379422, -0.057438, 0.313900, -0.149796, -0.433704, -0.084871, 0.091497]
    fixed = inject(model, values | {"beta": np.array(beta)[:, None]})
    assert fixed.check.concordance() == pytest.approx(0.6403, abs=5e-5)


def test_concordance_counts_the_pairs():
    rng = np.random.default_rng(0)
    entry, risk, w = rng.integers(0, 4, (3, 200)).astype(float)
    exit, event = entry + rng.integers(1, 6, 200), rng.random(200) < 0.6
    outlasts = (exit > exit[:, None]) | ((exit == exit[:, None]) & ~event)
    pairs = np.outer(w * event, w) * outlasts * (entry < exit[:, None])
    expected = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    outcome = Outcome(entry, exit, np.where(event, exit, np.inf))
    assert harrell(outcome, w, risk) == pytest.approx(expected)


def test_scores_on_new_data_prefer_the_right_model(right, no_z, no_shape):
    new = cohort(1500, seed=1)
    assert right.check.concordance(new) > no_z.check.concordance(new) + 0.01
    good, bad = (one.check.brier(1, new).iloc[0] for one in (right, no_z))
    assert good.brier < bad.brier < good.no_covariates
    good, bad = (one.check.calibration(0.5, new).summary(STRICT) for one in (right, no_shape))
    assert covers(good, good.predicted).all()
    assert not covers(bad, bad.predicted).all()


def test_the_brier_score_undoes_censoring_under_late_entry(right):
    one_draw = {name: value[:, :1] for name, value in right._posterior.values.items()}
    fixed, new = inject(weibull(DATA), one_draw), cohort(40_000, seed=2)
    uncensored = new.assign(t=new.true, d=True)
    found, expected = (fixed.check.brier([0.3, 1, 1.5], data) for data in (new, uncensored))
    np.testing.assert_allclose(found.iloc[:, :3], expected.iloc[:, :3], atol=0.005)
    early = new[new.s < 0.3][:2000]
    survival = fixed.predict(early, given="s").survival(0.3).draws.to_numpy().ravel()
    by_hand = np.mean((survival - (early.true > 0.3)) ** 2)
    assert fixed.check.brier(0.3, early).brier[0] == pytest.approx(by_hand)


def test_weights_and_splitting_change_nothing(right):
    data = DATA[:200]
    repeated = weibull(data.loc[data.index.repeat(data.w)]).wrap(right.idata).check
    weighted = weibull(data, weights="w").wrap(right.idata).check
    in_parts = weibull(split(data, 0.6), weights="w", id="id").wrap(right.idata).check
    for check in (weighted, in_parts):
        assert check.concordance() == pytest.approx(repeated.concordance())
        for ask in (
            lambda c: c.brier([0.5, 1]),
            lambda c: c.calibration(1).summary(),
            lambda c: c.residuals().martingale("x"),
            lambda c: c.kaplan_meier(replicates=20).summary()[["time", "at_risk", "observed"]],
        ):
            np.testing.assert_allclose(ask(check), ask(repeated))
    pd.testing.assert_series_equal(
        weighted.kaplan_meier(replicates=50).p_values, repeated.kaplan_meier(replicates=50).p_values
    )


def test_new_data_need_only_be_readable(right):
    same = DATA[:30].assign(x=1.0, z=0)
    assert right.check.concordance(same) == 0.5
    assert np.isfinite(right.check.brier(0.5, same.assign(d=False)).brier[0])
    with pytest.raises(bsv.DataError, match="no column 'd'"):
        right.check.concordance(same.drop(columns="d"))
    with pytest.raises(bsv.DataError, match="'t' in row 3"):
        right.check.brier(1, same.assign(t=same.t.mask(same.index == 3)))
    with pytest.raises(bsv.DataError, match="Everyone at risk is censored"):
        right.check.brier(9, same.assign(d=False))
    with pytest.raises(bsv.DataError, match="900 groups"):
        right.check.kaplan_meier("x")


def test_the_sampler_in_plain_words(right):
    assert right.check.sampler().passed
    assert "R-hat is at most 1.00" in right.check.sampler()
    with pytest.warns(bsv.ConvergenceWarning):
        short = fit(weibull(DATA), draws=20)
    assert not short.check.sampler().passed
    assert "too few effective draws" in short.check.sampler()


def test_plots_take_and_return_axes(right):
    data = DATA[:100].assign(band=np.where(DATA.z[:100], "$1_$", "$2^$"))
    check = weibull(data).wrap(right.idata).check
    residuals = check.residuals()
    for plot in (
        check.kaplan_meier("band", replicates=20).plot,
        check.calibration(1).plot,
        residuals.plot_cox_snell,
        lambda ax=None: residuals.plot_martingale("band", ax),
    ):
        ax = plot()
        ax.figure.canvas.draw()
        assert plot(ax) is ax
