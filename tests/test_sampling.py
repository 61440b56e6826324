import tracemalloc

import numpy as np
import pandas as pd
import pytensor
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from tqdm import tqdm

import bayessurv as bsv
from bayessurv.graphs import tracing
from bayessurv.inference import hamiltonian, independence, sampling
from bayessurv.inference.chains import Settings
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.inference.proposal import Proposal
from bayessurv.inference.whitening import whiten

from support import density, fit

ROSSI = "Surv(week, arrest) ~ fin + age + prio"
NAMES = {"auto": "independence Metropolis", "hmc": "Hamiltonian Monte Carlo", "nuts": "NUTS"}


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    failure = np.exp(0.3 * x) * rng.weibull(1.5, rows)
    return pd.DataFrame({"x": x, "time": np.minimum(failure, 2), "event": failure < 2})


def flat_exponential(terms, data):
    """The one structure that is given to NUTS, so that it compiles once."""
    priors = dict.fromkeys(["Intercept", *terms], bsv.priors.dist("Normal", mu=0, sigma=1e4))
    formula = f"Surv(time, event) ~ {' + '.join(terms) or 1}"
    return bsv.Cox(formula, data, baseline="exponential", priors=priors)


def how(result):
    return result.idata.posterior.attrs


@pytest.mark.parametrize(("sampler", "terms"), [("auto", ""), ("hmc", ""), ("nuts", "x")])
def test_a_skewed_posterior_matches_its_closed_form(sampler, terms):
    data = pd.DataFrame({"time": [1.0, 2, 3, 4], "event": [1, 0, 1, 0], "x": 0})
    if terms:  # under a flat prior on x, these rows say nothing of the intercept
        data = pd.concat([data, simulated(40).assign(x=1)]).astype({"event": int})
    result = fit(flat_exponential(terms, data), draws=10_000, sampler=sampler)
    assert how(result)["sampler"] == NAMES[sampler]
    rates = np.exp(result.idata.posterior["Intercept"].values)
    levels = np.array([0.005, 0.025, 0.5, 0.975, 0.995])
    shares = [(rates < quantile).mean() for quantile in stats.gamma(2, scale=1 / 10).ppf(levels)]
    assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / 10_000)).all()


def test_two_samplers_agree_on_few_events_and_separation(rossi):
    data = pd.concat([rossi[rossi.arrest == 1].head(6), rossi[rossi.arrest == 0]])
    model = bsv.Cox("Surv(week, arrest) ~ age + old", data.assign(old=data.age > 35))
    auto, hmc = (
        fit(model, draws=6000, sampler=sampler, target_accept=0.98) for sampler in ("auto", "hmc")
    )
    assert (how(auto)["sampler"], how(hmc)["sampler"]) == (NAMES["auto"], NAMES["hmc"])
    assert how(hmc)["acceptance_rate"] == pytest.approx(0.98, abs=0.01)
    gaps = (auto.summary() - hmc.summary())[["mean", "sd", "lower", "upper"]]
    assert (gaps.abs().div(hmc.summary().sd, axis=0) < [0.05, 0.05, 0.15, 0.15]).all(axis=None)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("strata(fin) + strata(wexp)", {"cuts": list(range(0, 53, 4))}),
        ("(1 | prio) + (1 | prio:fin)", {"baseline": "exponential"}),
    ],
    ids=["many levels", "nested effects"],
)
def test_draws_meet_steins_identities_where_independence_fails(rossi, terms, options):
    """Under any smooth density, the score has mean 0, and covariance -1 with its coordinate."""
    model = bsv.Cox(f"Surv(week, arrest) ~ age + {terms}", rossi.head(200), **options)
    arguments = Settings(1000, 4), np.random.default_rng(1)
    draws = sampling.sample_posterior(
        model._spec.parameters, model._likelihood, *arguments, progressbar=False
    )
    assert draws.chains.record["sampler"] == NAMES["hmc"]
    assert not draws.diagnostics.problems
    positions = draws.chains.positions.reshape(draws.density.size, -1)
    _, scores = draws.density.with_gradient(positions)
    products = (positions - positions.mean(axis=1, keepdims=True)) * scores + 1
    zeros = np.vstack([scores, products, products.sum(axis=0)]).reshape(-1, 4, 1000)
    assert (np.abs(zeros.mean(axis=(1, 2))) < 4.5 * array_stats.mcse(zeros, method="mean")).all()


def test_a_proposal_follows_the_funnels_of_two_walks():
    data = simulated(6000).assign(cause=lambda d: d.event * (1 + d.index % 2))
    model = bsv.CompetingRisks("Surv(time, cause) ~ x", data)
    target, rng = LogDensity(model._spec.parameters, model._likelihood), np.random.default_rng(0)
    whitening = whiten(target)
    proposal = independence.tune(target, whitening, rng).proposal
    _, plain = independence.propose(target, whitening, Proposal.standard(target.size), 3000, rng)
    _, mixed = independence.propose(target, whitening, proposal, 3000, rng)
    assert independence.efficiency(mixed) > max(0.8, independence.efficiency(plain))
    # Both estimate the same integral only if each proposal knows its own density.
    plain, mixed = np.exp(np.array([plain, mixed]) - mixed.max())
    assert abs(plain.mean() - mixed.mean()) < 4 * np.hypot(stats.sem(plain), stats.sem(mixed))


class Cliff:
    """A standard normal density that is zero beyond 1.5."""

    size = cost = 1

    def __call__(self, position):
        return np.where(position[0] < 1.5, -(position[0] ** 2) / 2, -np.inf)

    def with_gradient(self, position):
        return self(position), -position


def test_trajectories_over_a_cliff_are_rejected_and_count_as_divergent():
    arguments = Settings(1000, 4), np.random.default_rng(1), tqdm(disable=True)
    chains = hamiltonian.sample(Cliff(), Whitening(np.zeros(1), np.eye(1)), *arguments)
    assert chains.diverging.any()
    assert chains.positions.max() < 1.5
    error = array_stats.mcse(chains.positions[0], method="mean")
    assert chains.positions.mean() == pytest.approx(stats.truncnorm(-99, 1.5).mean(), abs=4 * error)


@pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")
@pytest.mark.parametrize(("draws", "chains", "tune"), [(4, 1, 1), (333, 3, None), (5, 200, 30)])
def test_walkers_fill_any_number_of_draws_and_chains(draws, chains, tune):
    model = flat_exponential("x", simulated(300))
    result = fit(model, draws=draws, chains=chains, tune=tune, sampler="hmc")
    assert result.idata.posterior["beta"].shape == (chains, draws, 1)
    assert result.summary()["mean"]["x"] == pytest.approx(model.mle().estimates["x"], abs=0.15)


@pytest.mark.parametrize("bad", [{"sampler": "gibbs"}, {"tune": -1}, {"target_accept": 90}])
def test_a_bad_setting_is_named(rossi, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        fit(bsv.AFT(ROSSI, rossi), **bad)


def test_weights_with_a_heavy_tail_fail_the_check():
    rng = np.random.default_rng(0)
    assert independence._weights_pass(rng.normal(0, 0.5, 8000), thinning=2)
    assert not independence._weights_pass(0.9 * rng.standard_exponential(8000), thinning=2)


@pytest.mark.parametrize(("failures", "sampler"), [(0, "hmc"), (1, "hmc"), (2, "nuts")])
def test_each_sampler_takes_over_when_the_last_one_fails(failures, sampler, monkeypatch):
    sample, faults = hamiltonian.sample, [True] * failures

    def diverging_at_first(*arguments):
        chains = sample(*arguments)
        chains.diverging[0, 0] = bool(faults and faults.pop())
        return chains

    monkeypatch.setattr(independence, "_weights_pass", lambda *_: False)
    monkeypatch.setattr(hamiltonian, "sample", diverging_at_first)
    record = how(fit(flat_exponential("x", simulated(300)), chains=2))
    assert (record["sampler"], record["attempts"]) == (NAMES[sampler], failures + 1)
    assert record["target_accept"] == (0.98 if failures else 0.9)


@pytest.mark.parametrize("sampler", NAMES)
def test_same_seed_same_numbers(sampler):
    model = flat_exponential("x", simulated(300))
    first, again, other = (
        fit(model, chains=2, random_seed=seed, sampler=sampler).idata.posterior["beta"]
        for seed in (5, 5, 6)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("sampler", NAMES)
def test_new_data_of_the_same_structure_build_and_compile_nothing(sampler, monkeypatch):
    def piecewise(terms, data):
        return bsv.Cox(f"Surv(time, event) ~ {' + '.join(terms)}", data)

    build = flat_exponential if sampler == "nuts" else piecewise
    fit(build("x", simulated(300)), sampler=sampler)
    monkeypatch.setattr(tracing, "_trace", lambda *_: pytest.fail("a graph was traced"))
    monkeypatch.setattr(pytensor, "function", lambda *_, **__: pytest.fail("a graph was compiled"))
    natives = [
        vars(trace)["native"] for trace in tracing._traces.values() if "native" in vars(trace)
    ]
    before = [len(native.signatures) for native in natives]
    model = build("xz", simulated(900, 1).assign(z=range(900)))
    result = fit(model, sampler=sampler)
    assert [len(native.signatures) for native in natives] == before
    # An exponential hazard that is fitted to Weibull times finds their time ratio.
    truth = -0.3 if sampler == "nuts" else -0.45
    assert result.summary()["mean"]["x"] == pytest.approx(truth, abs=0.12)


def test_memory_does_not_grow_with_intervals_or_draws():
    def peak(cuts, draws):
        data = simulated(40_000)
        tracemalloc.start()
        target = density(bsv.Cox("Surv(time, event) ~ x", data, cuts=cuts))
        target(np.zeros((target.size, draws)))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    # Rows by intervals would add 30 MB to an array, and rows by draws 118 MB.
    assert peak(cuts=100, draws=500) < peak(cuts=4, draws=130) + 12e6


def test_a_doubtful_fit_is_tried_again_then_warns_and_marks_its_tables(rossi):
    with pytest.warns(
        bsv.ConvergenceWarning, match="too few effective draws.*Raise draws="
    ) as caught:
        result = fit(bsv.AFT(ROSSI, rossi), draws=20)
    assert caught[0].filename.endswith("support.py")
    assert result.idata.posterior.attrs["attempts"] == 2
    for table in (result.summary(), result.effects()):
        assert "NOT CONVERGED" in str(table)
        assert table.attrs["warning"] == result.warning


def test_diagnostics_see_each_fault():
    draws = np.random.default_rng(0).normal(size=(1, 4, 1000))
    assert Diagnostics.of(draws * 1e-20, ["a"], divergences=0).warning is None
    assert "3 draws diverged" in Diagnostics.of(draws, ["a"], divergences=3).warning
    apart = draws + np.arange(4)[:, None]
    assert "chains disagree on a" in Diagnostics.of(apart, ["a"], divergences=0).warning
    assert "chains disagree on a" in Diagnostics.of(apart.reshape(1, 1, -1), ["a"], 0).warning


def test_the_progress_bar_can_be_turned_off(rossi, capsys):
    fit(bsv.AFT(ROSSI, rossi), progressbar=True)
    assert "100%" in capsys.readouterr().err
    fit(bsv.AFT(ROSSI, rossi))
    assert capsys.readouterr() == ("", "")


def test_likelihood_ratio_and_aic(rossi):
    narrow, wide = (bsv.AFT(ROSSI, rossi, family=name).mle() for name in ("exponential", "weibull"))
    statistic = 2 * (688.3759 - 682.0413)
    assert_allclose(wide.lr_test(narrow), [statistic, 1, stats.chi2.sf(statistic, 1)], rtol=1e-3)
    assert wide.aic == pytest.approx(2 * 682.0413 + 10, abs=0.01)
    with pytest.raises(ValueError, match="not of the same data"):
        wide.lr_test(bsv.AFT(ROSSI, rossi.head(400), family="exponential").mle())


def test_a_maximum_that_does_not_exist_is_reported_as_missing(rossi):
    data = rossi.assign(safe=(rossi.arrest == 0) & (rossi.age > 35))
    with pytest.warns(bsv.ConvergenceWarning, match="no maximum in safe,"):
        table = bsv.AFT(f"{ROSSI} + safe", data).mle().summary()
    assert table.loc["safe"].isna().all()
    assert_allclose(table.drop("safe"), bsv.AFT(ROSSI, data[~data.safe]).mle().summary(), rtol=1e-3)
