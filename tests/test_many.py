import os
import pickle
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import psutil
import pytensor.tensor as pt
import pytest
from distributed import Client, LocalCluster
from joblib.externals.loky import ProcessPoolExecutor
from scipy.special import gammaln

import bayessurv as bsv
from bayessurv.graphs import threads, tracing
from bayessurv.graphs.trees import flatten
from bayessurv.inference.density import LogDensity
from bayessurv.workflows.sending import pack

from support import BUILDERS, mixed_outcomes

FORMULA = "Surv(week, arrest) ~ fin + age"
QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(autouse=True, scope="module")
def workers_need_not_import_this_file():
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def here():
    with ThreadPoolExecutor(2) as executor:
        yield executor


class Counting(bsv.AFT):
    """Its fits say what their process has traced, and how many threads it may use."""

    def fit(self, **options):
        fit = super().fit(**options)
        fit.idata.attrs |= {"traces": len(tracing._traces), "cores": threads.cores()}
        return fit


class Failing(bsv.AFT):
    def fit(self, **options):
        raise bsv.DataError("No good.")


class Dying(bsv.AFT):
    """It kills its process, unless it finds the mark of having done so before."""

    mark = None

    def fit(self, **options):
        if self.mark is None or not self.mark.exists():
            if self.mark:
                self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(**options)


def rayleigh():
    return bsv.Family("rayleigh", lambda t: pt.log(2 * t), lambda t: t**2)


def alone(model, position, count):
    seed = np.random.default_rng(1).spawn(count)[position]
    return bsv.AFT.fit(model, random_seed=seed, progressbar=False)


def assert_same(fit, other):
    pd.testing.assert_frame_equal(fit.summary(), other.summary(), check_exact=True)


def test_local_processes_trace_once_and_outlive_an_error_and_a_killed_worker(rossi, tmp_path):
    own = rayleigh()
    models = {
        "killer": Dying(FORMULA, rossi),
        "all": Counting(FORMULA, rossi),
        "failing": Failing(FORMULA, rossi),
        "some": Counting("Surv(week, arrest) ~ prio", rossi[:300]),
        "own": Counting(FORMULA, rossi, family=own),
        "own again": Counting(FORMULA, rossi[:300], family=own),
    }
    models["all"].mle()  # a model that has been used can still be sent
    with pytest.warns(bsv.FailedFitWarning) as caught:
        fits = bsv.fit_many(models, workers=1, **QUIET)
    assert list(fits) == list(models)
    assert [str(w.message).split()[1] for w in caught] == ["'killer'", "'failing'"]
    assert caught[0].filename == __file__
    assert isinstance(fits["killer"], BrokenExecutor)
    assert isinstance(fits["failing"], bsv.DataError)
    assert "in fit" in fits["failing"].__notes__[0]
    traces = [fits[name].idata.attrs["traces"] for name in ("all", "some", "own", "own again")]
    assert 0 < traces[0] == traces[1] < traces[2] == traces[3]
    assert_same(fits["some"], alone(models["some"], 3, 6))
    fits["all"].save(tmp_path / "fit.nc", include_data=True)
    assert bsv.load(tmp_path / "fit.nc").loo().elpd == fits["all"].loo().elpd


def test_a_dask_cluster_gives_the_same_draws_though_its_worker_is_killed(rossi, tmp_path, here):
    models = [Counting(FORMULA, rossi), Dying(FORMULA, rossi[:300])]
    models[1].mark = tmp_path / "killed"
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=tmp_path,
    )
    with cluster, Client(cluster) as client:
        fits = bsv.fit_many(models, client, **QUIET)
        folded = bsv.kfold(models[0], 2, executor=client.get_executor(), **QUIET)
    assert models[1].mark.exists()
    assert fits[0].idata.attrs["cores"] == 1
    for position, model in enumerate(models):
        assert_same(fits[position], alone(model, position, 2))
    assert folded.elpd == bsv.kfold(models[0], 2, executor=here, **QUIET).elpd


def test_the_fits_of_a_broken_pool_are_finished_locally(rossi):
    model = bsv.AFT(FORMULA, rossi)
    broken = ProcessPoolExecutor(1, initializer=os._exit, initargs=(1,))
    with broken, pytest.warns(RuntimeWarning, match="1 of 1 fits ran in local processes"):
        (fit,) = bsv.fit_many([model], broken, **QUIET)
    assert_same(fit, alone(model, 0, 1))


def test_threads_give_each_model_its_own_seed_and_its_own_warnings(rossi, here):
    model, filters = bsv.AFT(FORMULA, rossi), list(warnings.filters)
    fits = bsv.fit_many((model for _ in range(2)), here, **QUIET)
    assert_same(fits[1], alone(model, 1, 2))
    assert not fits[0].summary().equals(fits[1].summary())
    assert warnings.filters == filters
    with pytest.warns(bsv.ConvergenceWarning) as caught:
        fits = bsv.fit_many({"a": model, "b": model}, here, draws=20, **QUIET)
    assert [str(w.message) for w in caught] == [f"Model {k!r}: {fits[k].warning}" for k in "ab"]
    assert bsv.fit_many([], **QUIET) == []


def other_models():
    data = mixed_outcomes(entry=False).assign(time=lambda d: d.upper.fillna(d.lower), start=0.0)
    data = data.assign(cause=data.id % 3, event=data.id % 3 > 0, pair=data.id // 2)
    timed = "Surv(time, event) ~ x"
    return [
        *(build(timed + " + (1 | pair)", data) for build in BUILDERS.values()),
        bsv.AFT(timed, data, family=rayleigh()),
        bsv.Cox("Surv(time, event) ~ s(x) + tve(z)", data, baseline="partial"),
        bsv.Cox(timed + " + o", data, priors=bsv.priors.horseshoe(1)),
        bsv.AFT(timed, data, priors={"Intercept": bsv.priors.median_survival(2, 1, 4)}),
        *(
            bsv.DiscreteHazard(timed, data, cuts=[0, 1, 2, 9], link=link)
            for link in ("cloglog", "scobit")
        ),
        bsv.CompetingRisks("Surv(time, cause) ~ x + (1 | pair)", data, baseline="gompertz"),
        bsv.Cure(timed, data),
        bsv.Recurrent("Surv(start, time, event) ~ x", data, id="id"),
        bsv.Selection(timed, data, selection="z ~ o", family="weibull"),
        bsv.RareEvent("z ~ x", data, prevalence=0.1, correction="weighting"),
        bsv.Count("w ~ x", data, family="negbinomial", zeros="hurdle"),
    ]


def test_every_copy_of_a_model_has_the_same_key_for_its_traces():
    def key(model):
        twin = pickle.loads(pack(model))
        plans = LogDensity(twin._spec.parameters, twin._likelihood).plans
        return flatten((plans, twin._likelihood.whole()), [])

    for model in other_models():
        assert key(model) == key(model), model


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: bsv.fit_many(m), ValueError, "a list or a dict"),
        (lambda m: bsv.fit_many([m, "Cox"]), ValueError, "Item 1 is a str"),
        (lambda m: bsv.fit_many([m], draw=5), TypeError, "Did you mean 'draws'"),
        (lambda m: bsv.fit_many([m], chains=0), ValueError, "chains must be"),
        (lambda m: bsv.fit_many([m], sampler="gibbs"), ValueError, "not one of"),
        (lambda m: bsv.fit_many([m], 4), ValueError, "pass workers="),
        (lambda m: bsv.fit_many([m], workers=0), ValueError, "at least 1"),
        (lambda m: bsv.kfold(m, 1), ValueError, "from 2 to the 432 subjects"),
        (lambda m: bsv.kfold(m, 3, cluster="fin"), ValueError, "from 2 to the 2 clusters"),
        (lambda m: bsv.kfold(m, cluster="nowhere"), bsv.DataError, "nowhere"),
    ],
)
def test_slips_are_refused_before_any_process_starts(rossi, call, error, message):
    with pytest.raises(error, match=message):
        call(bsv.AFT(FORMULA, rossi))


def test_folds_that_mean_nothing_are_refused(rossi):
    with pytest.raises(ValueError, match="partial likelihood"):
        bsv.kfold(bsv.Cox(FORMULA, rossi, baseline="partial"))
    with pytest.raises(bsv.DataError, match="Use wider clusters"):
        bsv.kfold(bsv.Cox(FORMULA + " + (1 | prio)", rossi), 2, cluster="fin")


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    group = np.arange(24) // 4
    y = rng.poisson(5 * rng.gamma(2, 0.5, 6)[group])
    return pd.DataFrame({"y": y, "g": group, "w": rng.integers(0, 4, 24)})


def log_evidence(y, shape, rate):
    """Of Poisson counts whose one mean has a gamma prior."""
    total = shape + y.sum()
    ends = gammaln(total) - total * np.log(rate + len(y)) - gammaln(shape) + shape * np.log(rate)
    return ends - gammaln(y + 1).sum()


def test_kfold_by_subject_scores_repeated_rows_given_the_rest_of_their_cluster(counts, here):
    # With these two parameters all but known, each cluster's rate has a Gamma(2, 0.4) prior.
    priors = {
        "Intercept": bsv.priors.dist("Normal", mu=np.log(5), sigma=1e-3),
        "var(g)": bsv.priors.dist("LogNormal", mu=np.log(0.5), sigma=1e-3),
    }
    model = bsv.Count("y ~ (1 | g)", counts, frailty_family="gamma", weights="w", priors=priors)
    result = bsv.kfold(model, 3, executor=here, **QUIET)
    rows, fold = counts.loc[counts.index.repeat(counts.w)], result.fold.to_numpy()
    assert list(result.elpd_i.subject) == list(rows.index)
    assert np.ptp(np.bincount(fold)) <= 1
    expected = []
    for y, g, own in zip(rows.y, rows.g, fold, strict=True):
        seen = rows.y[(rows.g == g) & (fold != own)].to_numpy()
        expected.append(log_evidence(np.append(seen, y), 2, 0.4) - log_evidence(seen, 2, 0.4))
    np.testing.assert_allclose(result.elpd_i, expected, atol=0.1)

    whole = bsv.kfold(model, 2, cluster="g", executor=here, **QUIET)
    expected = [log_evidence(rows.y[rows.g == g], 2, 0.4) for g in whole.elpd_i.cluster.to_numpy()]
    np.testing.assert_allclose(whole.elpd_i, expected, atol=0.01)


def test_kfold_matches_a_refit_by_hand_and_is_compared_like_loo(rossi, here):
    prior = {"Intercept": bsv.priors.dist("Normal", mu=5, sigma=2)}
    models = {
        "flat": bsv.AFT("Surv(week, arrest) ~ 1", rossi, family="exponential", priors=prior),
        "weibull": bsv.AFT(FORMULA, rossi),
    }
    results = bsv.kfold(models, 3, executor=here, **QUIET)
    fold, grid = results["flat"].fold.to_numpy(), np.linspace(4, 6.5, 500)
    terms = -np.outer(rossi.arrest, grid) - np.outer(rossi.week, np.exp(-grid))
    for own in range(3):
        height = terms[fold != own].sum(axis=0) - (grid - 5) ** 2 / 8
        expected = np.average(np.exp(terms[fold == own]), 1, np.exp(height - height.max()))
        np.testing.assert_allclose(results["flat"].elpd_i[fold == own], np.log(expected), atol=0.01)
    table = bsv.compare(results)
    assert list(table.index) == ["weibull", "flat"]
    assert table.elpd["flat"] == results["flat"].elpd
    assert "3-fold" in repr(results["flat"])

    other = bsv.kfold(models["flat"], 2, executor=here, **QUIET)
    with pytest.raises(ValueError, match="different folds"):
        bsv.compare(results | {"other": other})
    with pytest.raises(ValueError, match="for all of the models"):
        bsv.compare(results | {"fit": models["flat"].sample_prior(10)})
    with pytest.raises(bsv.DataError, match="without fold 0"):
        bsv.kfold(Failing(FORMULA, rossi), 2, executor=here, **QUIET)


@contextmanager
def interrupted(is_ready, within=3.0):
    """Presses Ctrl-C once the block is under way, and requires that it then ends in time."""
    pressed, is_over = [], threading.Event()

    def press():
        while not is_over.wait(0.05):
            if is_ready():
                pressed.append(time.monotonic())
                return os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        is_over.set()
        signal.signal(signal.SIGINT, before)
    assert time.monotonic() - pressed[0] < within


class Endless(bsv.AFT):
    mark: Path

    def fit(self, **options):
        self.mark.write_text(str(os.getpid()))
        time.sleep(300)


def test_ctrl_c_stops_fit_many_and_its_processes(rossi, tmp_path):
    model = Endless(FORMULA, rossi)
    model.mark = tmp_path / "pid"
    with interrupted(lambda: model.mark.exists() and model.mark.read_text()):
        bsv.fit_many([model] * 3, workers=1, **QUIET)
    assert not psutil.pid_exists(int(model.mark.read_text()))


@pytest.mark.parametrize("sampler", ["auto", "hmc", "nuts"])
def test_ctrl_c_stops_a_fit_and_the_next_is_as_it_would_have_been(rossi, sampler):
    model = bsv.AFT(FORMULA, rossi, family="exponential")
    before = model.fit(sampler=sampler, **QUIET)
    start = time.process_time()
    with interrupted(lambda: time.process_time() > start + 0.5):
        model.fit(draws=500_000, sampler=sampler, **QUIET)
    time.sleep(0.5)  # idle BLAS threads spin for a moment, and batches under way finish
    idle = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - idle < 0.1
    assert_same(model.fit(sampler=sampler, **QUIET), before)
