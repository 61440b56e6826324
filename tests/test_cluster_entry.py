"""Clusters whose members enter late: each design's likelihood, and when one must be stated."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayessurv as bsv
from bayessurv.inference.density import LogDensity
from bayessurv.likelihoods import blocks
from bayessurv.likelihoods.pairwise import marginal_of
from bayessurv.posterior import pointwise as units

from support import fit, fixed, inject, numbers, plausible, pointwise

FORMULA = "Surv(entry, exit, event) ~ x + (1 | g)"
VARYING = f"{FORMULA} + tve(w)"
DESIGNS = ["complete", "survivors"]
CUTS = [0, 0.5, 1, 2, 4]


def families(sizes, seed=0, *, complete=False, latest=1.0):
    """Those alive at entry, with a slope of 0.7, a rate of 1 and a gamma frailty of variance 1."""
    rng = np.random.default_rng(seed)
    g = np.arange(len(sizes)).repeat(sizes)
    x, entry = rng.normal(size=len(g)), rng.uniform(0, latest, len(g))
    time = rng.exponential(size=len(g)) / (rng.gamma(1, 1, len(sizes))[g] * np.exp(0.7 * x))
    data = pd.DataFrame({"g": g, "x": x, "entry": entry, "exit": np.minimum(time, entry + 2)})
    data = data.assign(event=time < entry + 2, id=data.index, w=rng.integers(0, 4, len(g)))
    is_seen = (np.bincount(g, time < entry) == 0)[g] if complete else time > entry
    return data[is_seen].sample(frac=1, random_state=seed).reset_index(drop=True)


def from_entry(sizes):
    """Nobody is at risk before entry, so nobody is lost."""
    data = families(sizes, latest=0)
    entry = np.random.default_rng(1).uniform(0, 1, len(data))
    return data.assign(entry=entry, exit=entry + data.exit)


def few():
    data = families(np.resize([2, 3, 4], 24))
    cause = data.event * (1 + data.id % 2)
    return data.assign(entry=data.entry * (data.id % 5 > 0), cause=cause, seen=data.id % 7 > 0)


def split(data):
    cut = (data.entry + data.exit) / 2
    return pd.concat([data.assign(entry=cut), data.assign(exit=cut, event=False, cause=0)])


def design_of(model):
    return model._spec.layout.cluster_entry


def by_cluster(model, values):
    return np.concatenate([run for _, run in marginal_of(model._likelihood).by_unit(values)])


def expected(design, groups, log_prior, from_zero, to_entry):
    """Each cluster's term, from each subject's on a grid of effects."""

    def together(members):
        seen, entered = (t[list(members)].sum(axis=0) + log_prior for t in (from_zero, to_entry))
        return logsumexp(seen) - logsumexp(entered)

    clusters = [np.flatnonzero(groups == g) for g in np.unique(groups)]
    if design == "complete":
        return np.array([together(own) for own in clusters])
    sums = [sum(map(together, [*combinations(own, 1), *combinations(own, 2)])) for own in clusters]
    return np.array(sums) * len(groups) / sum(len(own) ** 2 for own in clusters)


def effect_grid(family, sd):
    u = sd * np.sinh(np.linspace(-4.5, 2.8, 300))
    prior = stats.loggamma(sd**-2, 2 * np.log(sd)) if family == "gamma" else stats.norm(0, sd)
    return u, prior.logpdf(u) + np.log(np.gradient(u))


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
@pytest.mark.parametrize("design", DESIGNS)
def test_an_exponential_model_matches_its_definition(design, family):
    data = few()
    model = bsv.Cox(
        FORMULA, data, baseline="exponential", frailty_family=family, cluster_entry=design
    )
    spread = {model._spec.frailties[0].spread: 1.3 ** (1 + (family == "gamma"))}
    u, log_prior = effect_grid(family, 1.3)
    log_rate = 0.5 * data[["x"]].to_numpy() - 0.2 + u
    entry, exit, event = (data[[name]].to_numpy() for name in ("entry", "exit", "event"))
    from_zero, to_entry = event * log_rate - exit * np.exp(log_rate), -entry * np.exp(log_rate)
    assert_allclose(
        by_cluster(model, fixed(model, beta=0.5, Intercept=-0.2, **spread))[:, 0],
        expected(design, data.g, log_prior, from_zero, to_entry),
        atol=1e-4,
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_independent_causes_add_up(design):
    options = {"baseline": "exponential", "frailty_family": "gamma", "cluster_entry": design}
    formula = "Surv(entry, exit, cause{}) ~ (1 | g)"
    model = bsv.CompetingRisks(formula.format(""), few(), dependence="independent", **options)
    names = [parameter.name for parameter in model._spec.parameters]
    values = fixed(model, **dict(zip(names, [-0.5, -1, [0.5, 1]], strict=True)))
    apart = 0
    for k in (1, 2):
        cox = bsv.Cox(formula.format(f" == {k}"), few(), **options)
        apart += by_cluster(cox, fixed(cox, Intercept=-k / 2, **{"var(g)": k / 2}))
    assert_allclose(by_cluster(model, values), apart)


@pytest.mark.parametrize("design", DESIGNS)
def test_competing_causes_match_their_definition(design):
    data = few()
    formula = "Surv(entry, exit, cause) ~ (1 | g)"
    model = bsv.CompetingRisks(formula, data, baseline="exponential", cluster_entry=design)
    *levels, spread = (p.name for p in model._spec.parameters)
    values = fixed(
        model, **dict(zip(levels, [-0.5, -1.0], strict=True)), **{spread: [0.8, 0.5, -0.4]}
    )
    v = np.stack(np.meshgrid(*[np.linspace(-5, 5, 61)] * 2)).reshape(2, -1)
    log_prior = stats.multivariate_normal(cov=[[0.64, -0.16], [-0.16, 0.25]]).logpdf(v.T)
    log_rates = v + np.array([[-0.5], [-1.0]])
    entry, exit = (data[[t]].to_numpy() * np.exp(log_rates).sum(axis=0) for t in ("entry", "exit"))
    from_zero = np.vstack([np.zeros(v.shape[1]), log_rates])[data.cause] - exit
    assert_allclose(
        by_cluster(model, values)[:, 0],
        expected(design, data.g, log_prior, from_zero, -entry),
        atol=1e-4,
    )


MODELS = {
    "paths": lambda d, **k: bsv.AFT(FORMULA, split(d), family="lognormal", id="id", **k),
    "tve": lambda d, **k: bsv.DiscreteHazard(VARYING, d, cuts=CUTS, link="logit", **k),
    "cure": lambda d, **k: bsv.Cure(FORMULA, d, **k),
    "selection": lambda d, **k: bsv.Selection(FORMULA, d, selection="seen ~ w", **k),
}


@pytest.mark.parametrize("name", MODELS)
def test_other_hazards_match_a_grid(name):
    data = few().assign(entry=lambda d: np.floor(2 * d.entry) / 2)
    data = data[data.exit > 0.5]
    late, early = (
        MODELS[name](d, cluster_entry="unselected") for d in (data, data.assign(entry=0))
    )
    (frailty,) = late._spec.frailties
    values = plausible(late, draws=1) | {frailty.spread: np.array([[0.9]])}
    u, log_prior = effect_grid("lognormal", 0.9)
    u, log_prior = u[abs(u) < 6], log_prior[abs(u) < 6]
    grid = {name: value.repeat(len(u), axis=1) for name, value in values.items()}
    grid[frailty.key] = np.tile(u, (len(frailty.clusters), 1))
    from_entry = np.concatenate(
        [run for _, run in late._likelihood.without_frailty().by_unit(grid)]
    )
    from_zero = pointwise(early, grid)
    for design in DESIGNS:
        assert_allclose(
            by_cluster(MODELS[name](data, cluster_entry=design), values)[:, 0],
            expected(design, data.g, log_prior, from_zero, from_zero - from_entry),
            atol=1e-4,
        )


@pytest.mark.parametrize("design", DESIGNS)
def test_weights_blocks_and_split_rows_change_nothing(design, monkeypatch):
    def model(data, **options):
        return bsv.Cox(FORMULA, data, baseline="weibull", cluster_entry=design, **options)

    data = families(np.resize([2, 3, 4], 240))
    repeated = model(data.loc[data.index.repeat(data.w)])
    values = plausible(repeated)
    total = marginal_of(repeated._likelihood).total(values)
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 1)
    weighted = marginal_of(model(split(data), weights="w", id="id")._likelihood)
    assert len(weighted.parts) > 1
    assert_allclose(weighted.total(values), total)


def test_sampled_effects_are_conditioned_as_integrated_ones_are(monkeypatch):
    """Blocks of subjects cut across clusters."""
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 1)
    data = families(np.full(700, 2), complete=True)
    options = {"baseline": "exponential", "frailty_family": "gamma", "cluster_entry": "complete"}
    model = bsv.Cox(FORMULA, data, **options)
    z = np.random.default_rng(0).gamma(1, 1, data.g.nunique())
    values = fixed(model, beta=0.7, Intercept=0, **{"var(g)": 1})
    values["frailty(g)"] = np.log(z)[:, None]
    typical = np.exp(0.7 * data.x)
    rate = typical * z[np.unique(data.g, return_inverse=True)[1]]
    given = data.event * np.log(rate) - rate * data.exit
    selection = np.log1p((typical * data.entry).groupby(data.g).sum())
    assert len(model._likelihood.parts) > 1
    assert_allclose(model._likelihood.total(values), given.sum() + selection.sum())
    ((_, own), *_) = units.by_subject(inject(model, values)._posterior).runs()
    assert_allclose(own[:, 0], (given + rate * data.entry)[: len(own)])


def test_leaving_out_an_outcome_keeps_its_entry():
    model = bsv.Cox(FORMULA, few(), baseline="exponential", cluster_entry="complete")
    values = plausible(model, draws=1)
    values["frailty(g)"] = np.full((few().g.nunique(), 1), 0.4)
    is_kept = np.arange(len(few())) % 3 > 0
    outcomes = np.concatenate(
        [run for _, run in model._likelihood.without_frailty().by_unit(values)]
    )
    assert_allclose(
        model._reweighted(1.0 * is_kept)._likelihood.total(values),
        model._likelihood.total(values) - outcomes[~is_kept].sum(),
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_the_gradient_matches_differences(design):
    model = bsv.AFT(FORMULA, few(), family="loglogistic", cluster_entry=design)
    target = LogDensity(model._spec.parameters, marginal_of(model._likelihood))
    position, steps = np.full((target.size, 1), 0.05), 1e-5 * np.eye(target.size)
    differences = (target(position + steps) - target(position - steps)) / 2e-5
    assert_allclose(target.with_gradient(position)[1][:, 0], differences, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("data", "design"),
    [
        (families(np.full(4000, 2)), "survivors"),
        (families(np.random.default_rng(0).poisson(4, 1500)), "survivors"),
        (families(np.full(8000, 2), complete=True), "complete"),
        (from_entry(np.resize([1, 2, 3], 3000)), "unselected"),
    ],
)
def test_a_design_recovers_the_population_at_time_zero(data, design):
    options = {"baseline": "exponential", "frailty_family": "gamma"}
    with pytest.raises(bsv.DataError, match=r"clusters of 'g' are small.*cluster_entry="):
        bsv.Cox(FORMULA, data, **options)
    found = bsv.Cox(FORMULA, data, cluster_entry=design, **options).mle().summary()
    assert (abs(found.estimate - [0.7, 0, 1]) < 3 * found.se).all()
    assert (found.se < [0.04, 0.09, 0.09]).all()


def spells():
    """Each person is at risk from zero, and again some time after each event."""
    data = from_entry(np.full(2000, 3))
    length, gap = data.exit - data.entry, data.entry * data.g.duplicated()
    exit = (length + gap).groupby(data.g).cumsum()
    return data.assign(entry=(exit - length).clip(0).round(9), exit=exit)


def from_zero():
    return families(np.full(1000, 3), latest=0)


@pytest.mark.parametrize(
    ("data", "group"),
    [
        pytest.param(families(np.full(100, 60)), "g", id="large clusters"),
        pytest.param(families(np.full(2000, 2), latest=0.02), "g", id="few are lost"),
        pytest.param(families(np.full(15, 2)), "g", id="few events"),
        pytest.param(split(from_zero()), "g", id="split rows with no id"),
        pytest.param(split(from_zero()), "id", id="split rows of one person"),
        pytest.param(spells(), "g", id="spells"),
        pytest.param(spells().assign(g=lambda d: d.g // 2), "g", id="spells in households"),
    ],
)
def test_no_design_is_asked_for_where_selection_is_slight(data, group):
    assert design_of(bsv.Cox(FORMULA.replace("| g", f"| {group}"), data)) == "unselected"


def test_person_period_rows_with_no_id_are_not_late_entries():
    rows = bsv.person_period("Surv(exit, event)", from_zero(), cuts=[0, 0.5, 1, 1.5, 2], id="id")
    model = bsv.DiscreteHazard("y ~ x + (1 | g)", rows, period="period")
    assert design_of(model) == "unselected"


def test_a_design_is_asked_for_however_the_rows_are_laid_out():
    data = families(np.full(1000, 3))
    years = data.assign(entry=np.floor(40 * data.entry), exit=np.ceil(40 * data.exit))
    for build in [
        lambda: bsv.Cox(FORMULA, years),
        lambda: bsv.Cox(FORMULA, split(data), id="id"),
        lambda: bsv.Cox(FORMULA.replace("| g", "| id"), split(data)),
        lambda: bsv.Cox(FORMULA, data, weights="w"),
        lambda: bsv.Cox(f"{FORMULA} + (1 | id)", data),
        lambda: bsv.DiscreteHazard(FORMULA, data, cuts=CUTS),
    ]:
        with pytest.raises(bsv.DataError, match="cluster_entry="):
            build()


def test_the_model_says_which_design_it_has():
    assert "each member seen if" in repr(bsv.Cox(FORMULA, few(), cluster_entry="survivors"))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"baseline": "partial", "cluster_entry": "complete"}, "modelled baseline"),
        (FORMULA.replace("(1 |", "(1 + x |"), {"cluster_entry": "complete"}, "no slopes"),
        (f"{FORMULA} + (1 | w)", {"cluster_entry": "survivors"}, "single group term"),
        (f"{FORMULA} + (1 | id)", {"cluster_entry": "complete"}, "no group term finer"),
        (FORMULA.replace("| g", "| w"), {"cluster_entry": "complete"}, "at most 20"),
        (FORMULA.replace("| g", "| w"), {"cluster_entry": "survivors"}, "at most 100"),
        (FORMULA, {"cluster_entry": "all"}, "not one of"),
        ("Surv(entry, exit, event) ~ x", {"cluster_entry": "complete"}, "Leave it out"),
    ],
)
def test_what_cannot_be_allowed_for_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        bsv.Cox(formula, families(np.full(1000, 2)), **options)


def at_the_truth(data, design, **options):
    options |= {"baseline": "exponential", "frailty_family": "gamma", "cluster_entry": design}
    model = bsv.Cox(FORMULA, data, **options)
    return inject(model, beta=0.7, Intercept=0, **{"var(g)": 1})


def test_the_checks_know_that_a_complete_clusters_other_members_survived():
    data = few()
    typical = np.exp(0.7 * data.x)
    spent = (data.w * typical * data.entry).groupby(data.g).transform("sum")
    found = at_the_truth(data, "complete", weights="w").check.residuals().summary()
    expected = np.log1p(typical * (data.exit - data.entry) / (1 + spent))
    assert_allclose(found.cox_snell[data.w > 0], expected[data.w > 0])


def test_the_survivors_own_effects_forecast_their_events():
    """Effects that ignored survival to entry would expect 40% too many."""
    data = families(np.full(5000, 2), latest=2).assign(now=lambda d: d.entry + 0.3)
    early = data.assign(exit=data.exit.clip(upper=data.now), event=data.exit < data.now)
    alive = data[data.exit > data.now]
    ahead = at_the_truth(early, "survivors").predict(alive, given="now", clock="ahead")
    observed = (alive.exit < alive.now + 0.3).sum()
    assert abs(numbers(ahead.incidence(0.3)).sum() - observed) < 3 * np.sqrt(observed)


@pytest.fixture(scope="module")
def pairwise():
    options = {"baseline": "exponential", "frailty_family": "gamma", "cluster_entry": "survivors"}
    model = bsv.Cox(FORMULA, families(np.full(800, 3)), **options)
    return model, fit(model, draws=400)


def test_a_fit_of_pairs_has_the_sandwichs_spread(pairwise):
    model, fitted = pairwise
    summary, maximum = fitted.summary(), model.mle().summary()
    assert (abs(summary["mean"] - maximum.estimate) < 0.25 * maximum.se).all()
    assert_allclose(summary.sd, maximum.robust_se, rtol=0.1)


def test_a_fit_of_pairs_refuses_what_needs_a_likelihood(pairwise):
    model, fitted = pairwise
    for call in (fitted.frailty_evidence, lambda: fitted.loo(cluster="g"), lambda: model.mle().aic):
        with pytest.raises(ValueError, match="likelihood"):
            call()


def test_a_fit_of_pairs_is_saved_with_its_design(pairwise, tmp_path):
    fitted = pairwise[1]
    fitted.save(tmp_path / "fit.nc", include_data=True)
    loaded = bsv.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(cluster="g"), fitted.summary(cluster="g"))
    assert loaded._spec.layout.is_pairwise


def test_the_pymc_model_has_the_likelihood_of_pairs(pairwise):
    model, built = pairwise[0], pairwise[0].build()
    wanted = built.replace_rvs_by_values([built[p.name] for p in model._spec.parameters])
    outputs = [built.observedlogp, *wanted]
    total, *values = built.compile_fn(outputs, inputs=built.value_vars, mode="FAST_COMPILE")(
        built.initial_point()
    )
    values = fixed(
        model, **{p.name: v for p, v in zip(model._spec.parameters, values, strict=True)}
    )
    assert_allclose(total, marginal_of(model._likelihood).total(values), atol=0.02)
