import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.integrate import simpson
from scipy.optimize import brentq

import bayessurv as bsv

FORMULA = "Surv(t, e) ~ x"
RESPONSES = ["hazard", "lifetime"]
KINDS = [(method, response) for method in ("ols", "local") for response in RESPONSES]


def life_test(x, log_ratio, end=1.5, shape=1.0, seed=0):
    """Weibull lives with these log hazard ratios, until a common end."""
    life = np.random.default_rng(seed).weibull(shape, len(x)) * np.exp(-log_ratio / shape)
    return pd.DataFrame({"x": x, "t": np.minimum(life, end), "e": life < end})


X = np.repeat([0.0, 1, 2, 3], 25)
DATA = life_test(X, 0.5 * X - 0.7, shape=2)


def fit(data=DATA, formula=FORMULA, draws=40, **options):
    return bsv.virtual_response(formula, data, draws=draws, random_seed=1, **options)


def log_rank_score(x, start, stop, failed, b=0.0):
    risk = ((start < stop[failed, None]) & (stop >= stop[failed, None])) * np.exp(b * x)
    return np.sum(x[failed] - risk @ x / risk.sum(axis=1))


@pytest.mark.parametrize("late", [0, 0.6])
def test_it_ends_at_the_root_of_breslows_score(late):
    data = DATA.assign(t=np.ceil(20 * DATA.t) / 20)
    data["s"] = late * data.t * (data.index % 2)
    data.loc[data.x == 0, "e"] = False
    columns = [data[name].to_numpy() for name in "xste"]
    root = brentq(lambda b: log_rank_score(*columns, b), -5, 5)
    assert fit(data, "Surv(s, t, e) ~ x").estimate["x"] == pytest.approx(root, abs=1e-5)


@pytest.mark.parametrize("late", [0, 0.6])
def test_lifetimes_end_near_the_root_of_the_log_rank_score(late):
    x = np.repeat([0.0, 1, 2], 200)
    data = life_test(x, 2 * x - 1, shape=3).assign(s=late * np.exp(-x) * (np.arange(600) % 2))
    data = data[data.t > data.s]
    x, s, t, e = (data[name].to_numpy() for name in "xste")
    root = brentq(lambda b: log_rank_score(x, s * np.exp(-b * x), t * np.exp(-b * x), e), -1, 0)
    found = fit(data, "Surv(s, t, e) ~ x", response="lifetime")
    assert abs(found.estimate["x"] - root) < 0.2 * found.summary().sd["x"]


def test_grouped_times_and_the_bootstrap_agree_with_the_partial_likelihood():
    x = np.repeat([0.0, 1, 2, 3], 500)
    data = life_test(x, 1.5 * x - 2, shape=4)
    found = fit(data, draws=400)
    estimate, se = bsv.Cox(FORMULA, data, baseline="partial").mle().summary().loc["x"]
    assert abs(found.estimate["x"] - estimate) < 0.2 * se
    assert found.summary().sd["x"] == pytest.approx(se, rel=0.15)


def test_small_tests_have_the_jackknifes_spread_about_the_estimate():
    x, ratios = np.repeat([0.0, 1, 2, 3], 10), []
    for seed in range(12):
        data = life_test(x, 0.5 * x - 0.7, seed=seed)
        columns, failed = np.array([x, 0 * x, data.t]), data.e.to_numpy()

        def root(kept, columns=columns, failed=failed):
            return brentq(lambda b: log_rank_score(*columns[:, kept], failed[kept], b), -5, 5)

        draws = fit(data, draws=1000).idata["posterior"]["beta"].to_numpy()
        assert np.median(draws) == pytest.approx(root(x >= 0), abs=1e-4)
        jackknife = np.std([root(kept) for kept in ~np.eye(40, dtype=bool)]) * np.sqrt(39)
        ratios.append(draws.std() / jackknife)
    assert np.mean(ratios) == pytest.approx(2.023 / 1.96, abs=0.05)  # Student's, on 39 degrees


def test_the_first_virtual_responses_by_hand():
    # Levels 0 and 1 have 2 and 2, 1 and 2, then 1 and 1 at risk, so they expect 4/3 and 5/3 events.
    data = pd.DataFrame({"x": [0, 0, 1, 1], "t": [1, 3, 2, 3], "e": [1, 1, 1, 0]})
    found = fit(data)
    assert_allclose(found.iterations.loc[1, ["V[0]", "V[1]"]], [3 / 2, 3 / 5])
    assert found.iterations.loc[1, "x"] == pytest.approx(3 / 5 - 3 / 2)
    assert np.diff(np.log(found.levels.V)) == pytest.approx(found.estimate["x"], abs=1e-5)
    assert found.levels[["units", "events"]].to_numpy().tolist() == [[2, 2], [2, 1]]


@pytest.mark.parametrize(("response", "truth"), [("hazard", 1), ("lifetime", -1)])
def test_levels_with_no_events_do_not_bias_it(response, truth):
    # Twenty mild levels expect 0.2 to 0.5 events each. Leaving out the empty ones is the bias.
    x = np.concatenate([np.linspace(0, 1, 20).repeat(20), np.repeat([3.0, 4], 200)])
    errors = []
    for seed in range(30):
        data = life_test(x, x - 4.6, end=1, seed=seed)
        eventful = data[data.groupby("x").e.transform("any")]
        assert len(eventful) < len(data)
        errors.append([fit(d, draws=1, response=response).estimate["x"] for d in (data, eventful)])
    kept, dropped = (np.mean(errors, axis=0) - truth) / (np.std(errors, axis=0) / np.sqrt(30))
    assert abs(kept) < 3 < abs(dropped)


@pytest.mark.parametrize(("method", "response"), [*KINDS, ("ridge", "hazard")])
def test_units_and_weights_do_not_matter(method, response):
    options = {"method": method, "response": response}
    one, other = fit(**options), fit(DATA.assign(t=3600 * DATA.t, x=2e4 + 10 * DATA.x), **options)
    assert_allclose(
        one.predict(pd.DataFrame({"x": [1.5]})).survival(0.8).draws,
        other.predict(pd.DataFrame({"x": [20015]})).survival(0.8 * 3600).draws,
        rtol=1e-4,
    )
    counted = DATA.assign(w=DATA.index % 3)
    repeated = fit(counted.loc[counted.index.repeat(counted.w)], draws=300, **options)
    weighted = fit(counted, weights="w", draws=300, **options)
    assert_allclose(weighted.estimate, repeated.estimate, atol=1e-5)
    assert_allclose(weighted.summary().sd.iloc[0], repeated.summary().sd.iloc[0], rtol=0.2)


@pytest.mark.parametrize(("method", "response"), KINDS)
def test_predictions_recover_the_truth(method, response):
    x = np.repeat([0.0, 1, 2, 3], 1500)
    found = fit(life_test(x, x - 1, end=3, shape=2), method=method, response=response)
    prediction, times = found.predict(pd.DataFrame({"x": [0.5, 3]})), np.array([0.3, 0.6, 1])
    ratio = np.exp([[-0.5], [2]])
    survival = prediction.survival(times).draws.mean(["chain", "draw"])
    assert_allclose(survival, np.exp(-ratio * times**2), atol=0.025)
    median = prediction.median().summary()["mean"]
    assert_allclose(median, np.sqrt(np.log(2) / ratio[:, 0]), rtol=0.04)
    fine = np.linspace(0, 1, 801)
    area = simpson(prediction.survival(fine).draws, x=fine)
    assert_allclose(prediction.rmst(1).draws, area, rtol=2e-4)


@pytest.mark.parametrize(("response", "sign"), [("hazard", 1), ("lifetime", -1)])
def test_a_sine_is_recovered_and_goes_on_straight(response, sign):
    x = np.linspace(2 * np.pi, 4 * np.pi, 60).repeat(80)
    found = fit(life_test(x, np.sin(x), end=1), method="local", response=response)
    curve = found.smooth().summary()
    assert np.sqrt(np.mean((curve["mean"] - sign * np.sin(curve.x)) ** 2)) < 0.12
    beyond = found.smooth("x", at=4 * np.pi + np.arange(3))
    assert_allclose(np.diff(beyond.draws, 2), 0, atol=1e-10)
    assert beyond.summary().extrapolated.tolist() == [False, True, True]


def test_every_draw_settles_where_the_levels_barely_overlap():
    # One pair of units is out of order, and some draws give it almost no weight.
    t = np.arange(1.0, 21)
    x = np.where((t < 10) | (t == 11), 1.0, 0)
    found = fit(pd.DataFrame({"x": x, "t": t, "e": True}), draws=1000)
    root = brentq(lambda b: log_rank_score(x, 0 * t, t, t > 0, b), 0, 10)
    assert found.estimate["x"] == pytest.approx(root, abs=1e-4)
    assert found.summary().lower["x"] < root < found.summary().upper["x"]


def test_every_draw_of_lifetimes_settles_with_few_events():
    x = np.repeat([0.0, 1, 2, 3], 10)
    data = life_test(x, 1.5 * x - 3.5, end=1, shape=2, seed=2)
    assert data.groupby("x").e.sum().tolist() == [0, 1, 3, 9]
    table = fit(data, method="local", response="lifetime", draws=1000).smooth().summary()
    assert ((table.lower < 0.75 * (1.5 - table.x)) & (table.upper > 0.75 * (1.5 - table.x))).all()


def test_a_wide_local_line_is_least_squares():
    local = fit(method="local", degree=1, bandwidth=1e6)
    assert_allclose(np.diff(local.estimate), fit().estimate["x"], atol=1e-5)


def test_ridge_shares_an_effect_between_collinear_terms():
    data, formula = DATA.assign(z=2 * DATA.x), "Surv(t, e) ~ x + z"
    with pytest.raises(bsv.DataError, match="collinear"):
        fit(data, formula)
    found = fit(data, formula, method="ridge", penalty=3, draws=400)
    x, z = found.estimate
    assert x == pytest.approx(2 * z)
    columns = X, 0 * X, data.t.to_numpy(), data.e.to_numpy()
    assert log_rank_score(*columns, x + 2 * z) == pytest.approx(3 * X.var() * x, abs=1e-3)
    # The data say nothing of the difference, so it keeps the spread that the penalty implies.
    draws = found.idata["posterior"]["beta"].to_numpy()[0]
    assert np.std(draws @ [1, -2]) == pytest.approx(np.sqrt(2 / 3 / X.var()), rel=0.15)


@pytest.mark.parametrize(("method", "response"), KINDS)
def test_the_shared_layer_serves_it(method, response, tmp_path):
    found = fit(method=method, response=response)
    assert found.warning is None
    assert found.check.sampler().passed
    assert "from the bootstrap" in repr(found)
    assert "from the bootstrap" in found._repr_html_()
    kind = {"hazard": "hazard ratio", "lifetime": "time ratio"}[response]
    assert set(found.effects().effect) == {kind}
    assert found.standardize({"x": [0, 3]}).rmst(1).contrast().summary().upper.iloc[-1] < 0
    assert found.check.concordance() > 0.55
    assert len(found.check.kaplan_meier(by="x", replicates=20).summary())
    assert_frame_equal(found.summary(), fit(method=method, response=response).summary())
    found.save(tmp_path / "fit.nc", include_data=method == "local")
    loaded = bsv.load(tmp_path / "fit.nc")
    assert_frame_equal(loaded.summary(), found.summary())
    assert_frame_equal(*(one.predict(DATA[::30]).survival(1).summary() for one in (found, loaded)))
    kept = found.iterations if method == "local" else found.iterations[["x"]]
    assert_frame_equal(loaded.iterations, kept)
    with pytest.raises(ValueError, match="Bayesian bootstrap"):
        loaded.loo()


def test_plots_show_the_estimates():
    found = fit(method="local")
    left, right = found.plot.iterations()
    lines = [line.get_ydata() for line in (*left.lines, *right.lines)]
    assert_allclose(np.transpose(lines), found.iterations)
    assert "Bootstrap" in found.smooth().plot().get_title("right")
    plt.close("all")


@pytest.mark.parametrize(
    "ask",
    [
        lambda found: bsv.compare({"a": found, "b": found}),
        lambda found: found.summary(cluster="x"),
        lambda found: found.check.prior_sensitivity(),
        lambda found: found.plot.prior_posterior(),
    ],
)
def test_what_needs_a_likelihood_or_a_prior_refuses(ask):
    with pytest.raises(ValueError, match="Bayesian bootstrap"):
        ask(fit())


def test_lifetimes_refuse_a_unit_that_changes_level():
    found = fit(DATA.assign(s=0.0), "Surv(s, t, e) ~ x", response="lifetime")
    path = pd.DataFrame({"unit": 1, "s": [0, 1], "t": [1, 2], "x": [0, 1]})
    with pytest.raises(bsv.DataError, match="change within a unit"):
        found.predict(path, id="unit")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": DATA.assign(x=np.arange(100))}, "one unit per level.*Cox"),
        ({"data": DATA.assign(t=DATA.t + 10 * DATA.x)}, "did not converge.*Cox"),
        ({"max_iterations": 2}, "did not converge.*Cox"),
        ({"data": DATA.assign(e=DATA.x == 3)}, "cannot determine.*Cox"),
        ({"data": DATA.assign(e=DATA.x > 1), "method": "local"}, "degree 2.*Cox"),
        ({"data": DATA.assign(t=1 + DATA.x), "response": "lifetime"}, "two different times"),
        ({"data": DATA.assign(t=DATA.t * DATA.x), "response": "lifetime"}, "'t' is zero"),
        ({"data": DATA.assign(x=1), "method": "ridge"}, "'x' is constant"),
        ({"formula": "Surv(t, e) ~ x + strata(e)"}, "only ordinary"),
        ({"formula": "Surv(t, e) ~ x + (1 | e)"}, "only ordinary"),
        ({"formula": "Surv(t, e) ~ s(x)"}, "only ordinary"),
        ({"formula": "Surv(t, e) ~ 1"}, "kaplan_meier"),
        ({"formula": "Interval(t, t) ~ x"}, "right-censored"),
        ({"formula": "Surv(t, e) ~ C(x)", "method": "local"}, "one numeric covariate"),
        ({"method": "lasso"}, "not one of"),
        ({"penalty": 1}, 'for method="ridge"'),
        ({"method": "local", "bandwidth": 0}, "positive number"),
        ({"draws": 2.5}, "whole number"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
