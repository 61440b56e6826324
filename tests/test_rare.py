"""Rare events: published fits, hand-written likelihoods, and results on the population's scale."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import bayessurv as bsv
from validation.published import PUBLISHED

from references import assert_posterior, assert_published
from support import fit, inject, numbers, plausible, pointwise

LABELS = ["Intercept", *PUBLISHED["disputes prior"].slopes]
# Zelig's bias-corrected estimates and their standard errors.
ZELIG = {
    "prior": (
        [-7.5257, 2.4334, 4.1125, 1.0537, 0.04843, -0.06525, -0.06336],
        [0.1797, 0.1576, 0.1577, 0.2172, 0.01007, 0.01280, 0.00571],
    ),
    "weighting": (
        [-6.6189, 1.6722, 4.0164, 0.2884, 0.06629, -0.08143, -0.11707],
        [0.3175, 0.2784, 0.2295, 0.4157, 0.01925, 0.02996, 0.01336],
    ),
}
CHANCES = {
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "logit": expit,
    "expit": expit,
    "probit": stats.norm.cdf,
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
    "scobit": lambda eta: 1 - (1 + np.exp(eta)) ** -0.6,
}


def case_control(seed=0, cases=100, controls=300):
    """The population's log odds are logit(0.005) - 0.5 + x, plus nothing for z."""
    rng, y = np.random.default_rng(seed), np.repeat([1, 0], [cases, controls])
    return pd.DataFrame({"y": y, "x": rng.normal(y), "z": rng.integers(0, 2, len(y))})


@pytest.mark.parametrize("correction", ZELIG)
@pytest.mark.usefixtures("dataset")
def test_disputes_match_zelig(correction):
    corrected, errors = ZELIG[correction]
    model, maximum = assert_published(PUBLISHED[f"disputes {correction}"])
    assert_allclose(maximum.summary().se[LABELS], errors, rtol=0.05)
    expected = dict(zip(LABELS, zip(corrected, errors, strict=True), strict=True))
    assert_posterior(fit(model), expected, within=0.5)


@pytest.mark.parametrize("correction", ZELIG)
def test_the_likelihood_is_the_one_written_by_hand(correction):
    data = case_control().assign(w=np.arange(400) % 3 + 1)
    model = bsv.RareEvent("y ~ x", data, prevalence=0.005, correction=correction, weights="w")
    values, y = plausible(model, draws=1), data.y.to_numpy()
    eta = values["Intercept"].item() + values["beta"].item() * data.x.to_numpy()
    shift = logit(np.average(y, weights=data.w)) - logit(0.005)
    if correction == "prior":
        expected = stats.bernoulli.logpmf(y, expit(eta + shift))
    else:
        expected = stats.bernoulli.logpmf(y, expit(eta)) * np.exp(shift * (1 - y))
    assert_allclose(pointwise(model, values)[:, 0], expected * data.w, rtol=1e-9)


def test_the_mean_probability_is_king_and_zengs_corrected_one():
    found = fit(bsv.RareEvent("y ~ x", case_control(), prevalence=0.005))
    draws = found.idata["posterior"]
    b = np.array([draws[name].to_numpy().ravel() for name in ("Intercept", "beta")])
    x = np.array([[1, -2.0], [1, 0], [1, 3]])
    p = expit(x @ b.mean(axis=1))
    correction = (0.5 - p) * p * (1 - p) * np.einsum("ij,jk,ik->i", x, np.cov(b), x)
    mean = found.predict(pd.DataFrame({"x": x[:, 1]})).probability().summary()["mean"]
    assert_allclose(mean - p, correction, rtol=0.1)


def test_an_uncertain_prevalence_reaches_the_intercept_and_every_probability():
    data, belief = case_control(), bsv.priors.prevalence(0.005, 0.0025, 0.01)
    known, unsure = (fit(bsv.RareEvent("y ~ x", data, prevalence=p)) for p in (0.005, belief))
    before, after = known.summary(), unsure.summary()
    assert_allclose(after.loc["prevalence", ["lower", "upper"]], [0.0025, 0.01], rtol=0.1)
    assert after.sd["x"] == pytest.approx(before.sd["x"], rel=0.1)
    added = logit(unsure.idata["posterior"]["prevalence"].to_numpy()).var()
    assert after.sd["Intercept"] ** 2 == pytest.approx(before.sd["Intercept"] ** 2 + added, rel=0.1)
    narrow, wide = (
        logit(f.predict(data[::40]).probability().draws.to_numpy()).var(axis=(0, 1))
        for f in (known, unsure)
    )
    assert_allclose(wide, narrow + added, rtol=0.1)


@pytest.mark.parametrize("over", ["fitted", "subset", "population"])
@pytest.mark.parametrize("kind", ["prior", "weighting", "uncertain"])
def test_standardised_risks_are_the_populations(kind, over):
    data = case_control()
    options = {"prevalence": 0.005, "correction": kind}
    if kind == "uncertain":
        options = {"prevalence": bsv.priors.prevalence(0.005, 0.0025, 0.01)}
    model = bsv.RareEvent("y ~ x + z", data, **options)
    values = plausible(model) | {"beta": np.array([[1, 1.2, 0.8], [0.5, 0.7, 0.2]])}
    values["Intercept"], share = np.array([[-5.0, -6, -5.5]]), np.full(3, 0.005)
    if kind == "uncertain":
        values["prevalence"] = (share := np.array([0.002, 0.005, 0.02]))[None]
    rows = {"fitted": data, "subset": data[data.x > 0], "population": case_control(1, 5, 995)}[over]
    weights = np.where(rows[["y"]], share / 0.25, (1 - share) / 0.75) ** (over != "population")
    eta = values["Intercept"] + rows[["x"]].to_numpy() * values["beta"][0]
    risks = [np.average(expit(eta + z * values["beta"][1]), 0, weights) for z in (0, 1)]
    found = inject(model, values).standardize({"z": [0, 1]}, over=None if rows is data else rows)
    found = found.probability()
    assert_allclose(numbers(found).T, risks)
    assert_allclose(found.contrast().draws[0, :, -1], risks[1] - risks[0])
    assert_allclose(found.contrast("ratio").draws[0, :, -1], risks[1] / risks[0])


@pytest.mark.parametrize("options", [{}, *({"correction": name} for name in ZELIG)], ids=str)
def test_separation_and_three_events_give_a_sensible_posterior(options):
    few = case_control(cases=3, controls=300)
    options = options and options | {"prevalence": 0.005}
    for data in (few, few.assign(x=few.y), case_control().eval("x = y")):
        found = fit(bsv.RareEvent("y ~ x", data, **options), draws=500)
        slope = found.summary().loc["x"]
        share = 0.005 if options else data.y.mean()
        if data is few:
            assert -3 < slope.lower < 1 < slope.upper < 5
            risk = found.standardize().probability().summary().iloc[0]
            assert risk.lower < share < risk.upper
        else:
            assert 2 < slope.lower < slope.upper < 25
            risk = found.predict(pd.DataFrame({"x": [0, 1]})).probability().summary()
            assert 0 < risk["mean"][0] < share < risk.lower[1]


@pytest.mark.parametrize("correction", ZELIG)
def test_intervals_cover_in_repeated_samples(correction):
    """A rough check. python -m validation makes the precise one."""
    truth, hits = pd.Series({"x": 1, "Intercept": logit(0.005) - 0.5}), []
    for seed in range(12):
        model = bsv.RareEvent("y ~ x", case_control(seed), prevalence=0.005, correction=correction)
        table = fit(model, draws=500, chains=2).summary().loc[truth.index]
        hits.append(truth.between(table.lower, table.upper))
    assert (np.sum(hits, axis=0) >= stats.binom.ppf(0.005, 12, 0.95)).all()


@pytest.mark.parametrize("include_data", [False, True])
@pytest.mark.parametrize("correction", ZELIG)
def test_a_saved_fit_predicts_the_same(tmp_path, correction, include_data):
    data = case_control()
    found = fit(bsv.RareEvent("y ~ x", data, prevalence=0.005, correction=correction), draws=500)
    found.save(tmp_path / "fit.nc", include_data=include_data)
    loaded = bsv.load(tmp_path / "fit.nc")
    assert_allclose(*(numbers(f.predict(data[:3]).probability()) for f in (found, loaded)))
    if include_data:
        assert_allclose(*(numbers(f.standardize().probability()) for f in (found, loaded)))
    else:
        with pytest.raises(bsv.DataError, match="more like the sample"):
            loaded.standardize(over=data)


def test_comparison_priors_and_pymc():
    data = case_control()
    models = {x: bsv.RareEvent(f"y ~ {x}", data, prevalence=0.005) for x in "zx"}
    assert bsv.compare({x: fit(model, draws=500) for x, model in models.items()}).index[0] == "x"
    prior = models["x"].sample_prior(4000, random_seed=1)
    centre = prior.predict(data[["x"]].mean().to_frame().T).probability()
    assert logit(numbers(centre)).mean() == pytest.approx(logit(0.005), abs=0.3)
    built = models["x"].build()
    assert isinstance(built, pm.Model) and len(built.observed_RVs) == 1
    with pytest.raises(ValueError, match="Ask for probability or simulate"):
        prior.predict(data).survival(1)
    with pytest.raises(ValueError, match="Ask for concordance, brier, calibration"):
        prior.check.kaplan_meier()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        *(({}, {"prevalence": p}, "between 0 and 1") for p in (0, 1, -0.1, 5, np.nan, "0.1")),
        ({"y": np.arange(400) % 3}, {}, "'y'"),
        ({"y": np.arange(400) % 2 / 2}, {}, "'y'"),
        ({"y": 1}, {}, "1 in every row"),
        ({"y": 0}, {}, "no events"),
        ({}, {"correction": "weighting"}, "needs prevalence="),
        ({}, {"priors": {"q": bsv.priors.ratio(2, 1, 4)}}, "'q'"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(ValueError, match=message):
        bsv.RareEvent("y ~ x", case_control().assign(**change), **options)


def test_sampled_cloglog_periods_give_the_exact_hazard_ratio():
    rows = {"x": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": [100, 999, 1000, 990], "t": 1}
    sampled, naive = (
        bsv.DiscreteHazard("y ~ x", pd.DataFrame(rows), period="t", weights="n", sampling_rate=rate)
        for rate in (0.01, None)
    )
    assert sampled.mle().estimates["x"] == pytest.approx(2.307, abs=5e-4)
    assert naive.mle().estimates["x"] == pytest.approx(1.990, abs=5e-4)


@pytest.mark.parametrize("link", CHANCES)
def test_every_link_under_sampling_matches_a_hand_written_likelihood(link):
    data = case_control().assign(t=np.arange(400) % 2 + 1, observed_fraction=[1, 1, 1, 0.4] * 100)
    model = bsv.DiscreteHazard("y ~ x", data, period="t", link=link, sampling_rate=0.1)
    levels = np.array([-1.0, -0.5])
    values = {"beta": np.array([[0.3]]), "baseline": levels[:, None]}
    values |= {"skew": np.array([[0.6]])} if link == "scobit" else {}
    p = 1 - (1 - CHANCES[link](levels[data.t - 1] + 0.3 * data.x)) ** data.observed_fraction
    expected = stats.bernoulli.logpmf(data.y, p / (p + 0.1 * (1 - p)))
    assert_allclose(pointwise(model, values)[:, 0], expected, rtol=1e-8)
    survival = inject(model, values).predict(pd.DataFrame({"x": [1]})).survival([1, 2])
    assert_allclose(numbers(survival), np.cumprod(1 - CHANCES[link](levels + 0.3)))


def test_sampled_periods_recover_the_populations_survival():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 20_000)
    time = np.ceil(rng.exponential(100 / 3**x))
    people = pd.DataFrame({"x": x, "time": time.clip(max=4), "event": time <= 4})
    rows = people.loc[people.index.repeat(people.time)].rename_axis("id").reset_index()
    rows["t"] = rows.groupby("id").cumcount() + 1
    rows["y"] = rows.event & (rows.t == rows.time)
    kept = rows[rows.y | (rng.random(len(rows)) < 0.03)]
    found = fit(bsv.DiscreteHazard("y ~ x", kept, period="t", id="id", sampling_rate=0.03))
    table = found.standardize({"x": [0, 1]}, over=people[["x"]]).survival(4).summary()
    assert (abs(table["mean"] - np.exp([-0.04, -0.12])) < 3 * table.sd).all()
    assert (table.sd < 0.006).all()
    with pytest.raises(bsv.DataError, match="over="):
        found.standardize()


@pytest.mark.parametrize("rate", [0, 1.5, np.nan, "0.1"])
def test_a_sampling_rate_is_a_share(rate):
    with pytest.raises(ValueError, match="above 0 and at most 1"):
        bsv.DiscreteHazard("y ~ x", case_control().assign(t=1), period="t", sampling_rate=rate)


def test_small_clusters_are_refused_when_rows_were_sampled_on_the_outcome():
    data = case_control().assign(t=1, small=np.arange(400) % 100, large=np.arange(400) % 10)
    for build, sampled, whole in (
        (bsv.RareEvent, {"prevalence": 0.005}, {}),
        (bsv.DiscreteHazard, {"period": "t", "sampling_rate": 0.02}, {"period": "t"}),
    ):
        with pytest.raises(bsv.DataError, match="'small' average 4 rows"):
            build("y ~ x + (1 | small)", data, **sampled)
        assert "sd(large)" in repr(build("y ~ x + (1 | large)", data, **sampled))
        assert "sd(small)" in repr(build("y ~ x + (1 | small)", data, **whole))


def test_weighting_is_calibrated_to_the_jackknife_sandwich():
    data = case_control(controls=100)
    found = fit(bsv.RareEvent("y ~ x", data, prevalence=0.005, correction="weighting"))
    raw = found.idata["uncalibrated_posterior"]
    b = np.array([raw[name].to_numpy().ravel() for name in ("Intercept", "beta")])
    x, y, spread = np.column_stack([np.ones(200), data.x]), data.y.to_numpy(), np.cov(b)
    p, weights = expit(x @ b.mean(axis=1)), np.where(y, 1, 199)
    bends = weights * p * (1 - p)
    leverage = bends * np.einsum("ij,jk,ik->i", x, spread, x)
    scores = x.T * weights * (y - p) / (1 - leverage.clip(max=1 / 6))
    expected = spread + spread @ (200 * np.cov(scores) - x.T * bends @ x) @ spread
    assert_allclose(found.summary().sd[["Intercept", "x"]], np.sqrt(np.diag(expected)), rtol=0.01)


def test_the_checks_of_a_binary_outcome_take_no_time():
    data = pd.DataFrame({"y": [1, 0, 0, 1, 0], "x": [1, 0, 1, 1, 0]})
    check = inject(bsv.RareEvent("y ~ x", data), beta=np.log(4), Intercept=np.log(0.5)).check
    chance = np.where(data.x, 2 / 3, 1 / 3)
    assert check.brier().brier[0] == pytest.approx(np.mean((chance - data.y) ** 2))
    assert check.calibration().summary().observed.tolist() == pytest.approx([0, 2 / 3])
    assert check.concordance() == pytest.approx(5 / 6)
    with pytest.raises(ValueError, match="none if not"):
        check.brier(3)
