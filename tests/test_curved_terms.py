"""`tve(x)` against plain models on follow-up split by hand, and `s(x)` against plain columns."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.interpolate import BSpline

import bayessurv as bsv

from support import density, fit, inject, mixed_outcomes, numbers, plausible, pointwise

TERMS = 'tve(x) + tve(g, [1, 2]) + tve(z, "log") + u + strata(k) + offset(o)'
PLAIN = "u + strata(k) + offset(o) + offset(effect)"
CUTS = [0, 0.5, 1, 2, 3, 4]


def subjects(n=80):
    rng = np.random.default_rng(0)
    data = mixed_outcomes(n).assign(u=rng.normal(size=n), k=rng.integers(0, 2, n))
    stop = np.minimum(data.entry + rng.weibull(1.3, n) * 2 + 0.05, 3.9).round(2)
    return data.assign(
        stop=stop,
        event=(rng.random(n) < 0.7) & (stop < 3.9),
        w=data.w + 1,
        site=data.id % 8,
        cause=rng.integers(0, 3, n),
        count=rng.poisson(1.5, n),
    )


DATA = subjects()


def effect_of(posterior, rows, times, fitted=DATA):
    """The sum of (column - its mean) b(t), for each row at its own time."""
    total = 0
    for term, column in {"x": "x", "z": "z", "g[T.b]": "b"}.items():
        own, every = (frame.assign(b=frame.g == "b")[column] for frame in (rows, fitted))
        slope = np.log(numbers(posterior.tve(term, np.asarray(times))))
        total = total + (own - np.average(every, weights=fitted.w)) * slope
    return total


def split(data, edges):
    pieces = [
        data.assign(
            entry=data.entry.clip(lower=a),
            stop=data.stop.clip(upper=b),
            event=data.event & (data.stop <= b),
        )
        for a, b in zip(edges, [*edges[1:-1], np.inf], strict=False)
    ]
    return pd.concat(pieces).query("stop > entry").sort_values(["id", "stop"], ignore_index=True)


def some_values(model):
    return plausible(model, draws=1)


def shared(values, model):
    return {p.name: values[p.name] for p in model._spec.parameters}


def log_likelihood(model, values):
    return pointwise(model, shared(values, model)).sum()


def assert_finite_gradient(model):
    target = density(model)
    assert all(np.isfinite(part).all() for part in target.with_gradient(np.zeros((target.size, 1))))


@pytest.mark.parametrize(
    ("options", "frailty"),
    [
        ({"cuts": [0.7, 1, 2.5]}, ""),
        ({"baseline": "spline", "cuts": [0.7, 2.5]}, ""),
        ({"baseline": "weibull"}, ""),
        ({"baseline": "partial"}, ""),
        ({"baseline": "weibull", "frailty_family": "gamma"}, " + (1 | site)"),
        ({"cuts": [0.7, 1, 2.5]}, " + (1 | site)"),
    ],
)
def test_cox_equals_a_plain_model_on_split_follow_up(options, frailty):
    build = partial(bsv.Cox, weights="w", id="id", **options)
    model = build(f"Surv(entry, stop, event) ~ {TERMS}{frailty}", DATA)
    values = some_values(model)
    posterior, edges = inject(model, values), model._spec.hazard.edges
    rows = split(DATA, edges)
    rows["effect"] = effect_of(posterior, rows, rows.stop)
    plain = build(f"Surv(entry, stop, event) ~ {PLAIN}{frailty}", rows)
    assert_allclose(log_likelihood(model, values), log_likelihood(plain, values), rtol=1e-7)
    assert_finite_gradient(model)
    if options.get("baseline") == "partial":
        return

    new = DATA.head(3).drop(columns="site").assign(entry=0.0, stop=3.9)
    path = split(new, edges)
    path["effect"] = effect_of(posterior, path, path.stop)
    own, other = posterior.predict(new), inject(plain, shared(values, plain)).predict(path, id="id")
    times = [0.01, 1, 1.3, 3.5]
    assert_allclose(numbers(own.survival(times)), numbers(other.survival(times)), rtol=1e-6)
    assert_allclose(numbers(own.hazard(times)), numbers(other.hazard(times)), rtol=1e-6)


def test_partial_predictions_equal_those_on_split_follow_up():
    build = partial(bsv.Cox, weights="w", id="id", baseline="partial")
    model = build(f"Surv(entry, stop, event) ~ {TERMS}", DATA)
    values = some_values(model)
    posterior, edges = inject(model, values), model._spec.hazard.edges
    new = DATA.head(3).assign(entry=0.0, stop=3.9)
    rows, path = (split(frame, edges) for frame in (DATA, new))
    for frame in rows, path:
        frame["effect"] = effect_of(posterior, frame, frame.stop)
    plain = build(f"Surv(entry, stop, event) ~ {PLAIN}", rows)
    # The baseline is drawn afresh for each draw, so the two agree up to Monte Carlo error.
    many = {name: value.repeat(1000, axis=1) for name, value in values.items()}
    audiences = (
        inject(model, many).predict(new),
        inject(plain, shared(many, plain)).predict(path, id="id"),
    )
    own, other = (numbers(audience.survival([1, 1.3, 3.5])) for audience in audiences)
    assert (np.abs((own - other).mean(axis=0)) < 4 * own.std(axis=0) * np.sqrt(2 / 1000)).all()
    assert_allclose(own.std(axis=0), other.std(axis=0), rtol=0.2)


def test_interval_censoring_and_paths_follow_the_hazard_by_hand():
    model = bsv.Cox("Interval(lower, upper, entry) ~ tve(x, [1, 2])", DATA, baseline="weibull")
    slopes, edges = np.array([0.5, -0.3, 0.2]), np.array([0, 1, 2, np.inf])
    values = {
        "tve(x)": slopes[:, None],
        "Intercept": -np.ones((1, 1)),
        "shape": np.full((1, 1), 1.4),
    }

    def cumulative(t, x):
        spent = np.diff(np.minimum(np.asarray(t)[:, None], edges) ** 1.4)
        return (spent * np.exp(np.outer(x - DATA.x.mean(), slopes) - 1)).sum(axis=1)

    lower, x = DATA.lower.fillna(DATA.entry), DATA.x
    survival = [np.exp(-cumulative(t, x)) for t in (DATA.entry, lower, DATA.upper.fillna(1e3))]
    effect = (x - x.mean()) * slopes[np.searchsorted([1, 2], lower)]
    exact = survival[1] * 1.4 * lower**0.4 * np.exp(effect - 1)
    expected = np.where(lower == DATA.upper, exact, survival[1] - survival[2]) / survival[0]
    assert_allclose(pointwise(model, values).ravel(), np.log(expected))
    assert_finite_gradient(model)

    model = bsv.Cox("Surv(entry, stop, event) ~ tve(x, [1, 2])", DATA, baseline="weibull")
    posterior = inject(model, values)
    path = pd.DataFrame({"id": 0, "entry": [0, 1.5], "stop": [1.5, 3], "x": [1.0, -2.0]})
    parts = cumulative([1.5, 2.5, 1.5], np.array([1, -2, -2]))
    found = numbers(posterior.predict(path, id="id").cumulative_hazard(2.5))
    assert_allclose(found, parts @ [1, 1, -1])
    at_zero = cumulative([2.5], np.zeros(1))
    assert_allclose(numbers(posterior.baseline().cumulative_hazard(2.5)), at_zero)
    area = quad(lambda t: np.exp(-cumulative([t], np.ones(1))[0]), 0, 3, points=[1, 2])[0]
    assert_allclose(numbers(posterior.predict(path.head(1)).rmst(3)), area, rtol=1e-5)


@pytest.mark.parametrize("link", ["cloglog", "logit"])
@pytest.mark.parametrize("layout", ["left", "right", "whole", "rows", "frailty"])
def test_discrete_time_equals_plain_person_period_rows(link, layout):
    data, options = DATA.assign(stop=DATA.stop.round(1)), {"cuts": CUTS, "closed": layout}
    if layout not in ("left", "right"):
        data, options = DATA.assign(stop=np.ceil(DATA.stop)), {}
    edges, frailty = (
        np.array(options.get("cuts", range(5))),
        " + (1 | site)" * (layout == "frailty"),
    )
    last = np.searchsorted(edges, data.stop, "right" if layout == "left" else "left")
    rows = data.loc[data.index.repeat(last)].reset_index(drop=True)
    rows["period"] = j = rows.groupby("id").cumcount() + 1
    rows["y"] = rows.event & (j == last.repeat(last))
    share = ((rows.stop - edges[j - 1]) / np.diff(edges)[j - 1]).clip(upper=1)
    rows["observed_fraction"] = share.where(~rows.y, 1.0)
    rows = rows[rows.observed_fraction > 0].copy()

    build = partial(bsv.DiscreteHazard, link=link, weights="w", id="id")
    if layout == "rows":
        model = build(f"y ~ {TERMS}", rows, period="period")
    else:
        model = build(f"Surv(stop, event) ~ {TERMS}{frailty}", data, **options)
    values = some_values(model)
    posterior = inject(model, values)
    names = edges[:-1] if layout == "left" else edges[1:]
    rows["effect"] = effect_of(posterior, rows, names[rows.period - 1])
    plain = build(f"y ~ {PLAIN}{frailty}", rows, period="period")
    assert_allclose(log_likelihood(model, values), log_likelihood(plain, values), rtol=1e-7)
    assert_finite_gradient(model)

    new = data.head(2).drop(columns="site")
    path = new.loc[new.index.repeat(len(names))].reset_index(drop=True)
    path["period"] = path.groupby("id").cumcount() + 1
    path["effect"] = effect_of(posterior, path, names[path.period - 1])
    other = inject(plain, shared(values, plain)).predict(path, id="id")
    found = posterior.predict(new.drop(columns="stop")).survival(edges[1:])
    assert_allclose(numbers(found), numbers(other.survival(np.arange(len(names)) + 1)), rtol=1e-6)


def test_steps_and_log_are_the_curves_that_their_labels_say():
    model = bsv.Cox('Surv(stop, event) ~ tve(x, [1]) + tve(z, "log")', DATA, baseline="partial")
    posterior = inject(model, **{"tve(x)": [0.3, -0.2], "tve(z)": [0.1, 0.7]})
    assert_allclose(np.log(numbers(posterior.tve("x", [0.2, 1, 1.01, 9]))), [0.3, 0.3, -0.2, -0.2])
    shown = posterior.tve("z").summary()
    assert_allclose(np.log(shown["mean"]), 0.1 + 0.7 * np.log(shown.time))


@pytest.mark.parametrize("term", ["tve(x)", 'tve(x, "log")', "tve(x, [{}])", "s(x)"])
def test_units_and_origins_do_not_matter(term):
    found = []
    for unit, origin, scale in (1, 0, 1), (3600, 20000, 10):
        data = DATA.assign(stop=DATA.stop * unit, x=origin + scale * DATA.x)
        model = bsv.Cox(f"Surv(stop, event) ~ {term.format(unit)}", data)
        posterior = inject(model, plausible(model))
        found.append(numbers(posterior.predict(data.head(3)).survival(np.array([0.4, 2]) * unit)))
    assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize("term", ["tve(x)", "s(x)"])
def test_split_follow_up_and_repeated_rows_change_nothing(term):
    build = partial(bsv.Cox, f"Surv(entry, stop, event) ~ {term}")
    models = [
        build(DATA, weights="w"),
        build(DATA.loc[DATA.index.repeat(DATA.w)]),
        build(split(DATA, CUTS), weights="w", id="id"),
    ]
    found = [log_likelihood(model, some_values(model)) for model in models]
    assert_allclose(found, found[0])


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("x * g + tve(x)", ["g[T.b]", "x:g[T.b]"]),
        ("s(x) + x * g", ["g[T.b]", "x:g[T.b]"]),
        ("g * C(k) + tve(g)", ["C(k)[T.1]", "g[T.b]:C(k)[T.1]"]),
    ],
)
def test_interactions_are_coded_as_beside_the_plain_covariate(formula, labels, tmp_path):
    model = bsv.Cox(f"Surv(stop, event) ~ {formula}", DATA)
    inject(model, some_values(model)).save(tmp_path / "fit.nc")
    design = bsv.load(tmp_path / "fit.nc")._posterior.spec.encoder.design
    assert list(design.labels) == labels
    assert list(design.term_columns(DATA).values()) == [[0], [1]]
    assert_allclose(
        design.matrix(DATA)[:, 1], (DATA.g == "b") * DATA["x" if "x" in formula else "k"]
    )


def test_a_smooth_integrates_its_slopes_and_continues_linearly():
    model = bsv.Cox("Surv(stop, event) ~ s(x, k=6)", DATA, baseline="partial")
    slopes = np.array([1, -1, 0.5, 2, 0, -0.7])
    posterior, sd = inject(model, **{"s(x)": slopes}), DATA.x.std(ddof=0)
    knots = np.quantile(DATA.x, np.linspace(0, 1, 5))
    slope = BSpline(np.pad(knots, 2, "edge"), slopes / sd, 2)
    at = np.array([-30, -9, -1, 0.3, 1, 9, 30])
    areas = [
        quad(lambda x: slope(np.clip(x, *knots[[0, -1]])), *ends, points=knots)[0]
        for ends in itertools.pairwise(at)
    ]
    assert_allclose(np.diff(numbers(posterior.smooth(at=at))), areas)
    assert abs(numbers(posterior.smooth(at=DATA.x)).mean()) < 1e-12


TIMED = "Surv(stop, event) ~ u + {}"
WITH_TERM = {
    "cox": lambda t, d: bsv.Cox(TIMED.format(t), d),
    "aft": lambda t, d: bsv.AFT(TIMED.format(t), d),
    "logistic": lambda t, d: bsv.AFT(TIMED.format(t), d, family="logistic"),
    "discrete": lambda t, d: bsv.DiscreteHazard(TIMED.format(t), d, cuts=CUTS, link="logit"),
    "competing": lambda t, d: bsv.CompetingRisks(f"Surv(stop, cause) ~ u + {t}", d),
    "common": lambda t, d: bsv.CompetingRisks(
        f"Surv(stop, cause) ~ u + {t}", d, common_baseline=True
    ),
    "by cause": lambda t, d: bsv.CompetingRisks(
        {1: "Surv(stop, cause) ~ u", 2: f"Surv(stop, cause) ~ u + {t}"}, d
    ),
    "latency": lambda t, d: bsv.Cure(TIMED.format(t), d),
    "cure": lambda t, d: bsv.Cure("Surv(stop, event) ~ u", d, cure=f"~ u + {t}"),
    "recurrent": lambda t, d: bsv.Recurrent(f"Surv(entry, stop, event) ~ u + {t}", d, id="id"),
    "selected": lambda t, d: bsv.Selection(TIMED.format(t), d, selection="k ~ o"),
    "selection": lambda t, d: bsv.Selection("Surv(stop, event) ~ u", d, selection=f"k ~ o + {t}"),
    "rare": lambda t, d: bsv.RareEvent(f"z ~ u + {t}", d, prevalence=0.05),
    "count": lambda t, d: bsv.Count(f"count ~ u + {t}", d),
    "zero": lambda t, d: bsv.Count("count ~ u", d, zeros="inflated", zero=f"~ u + {t}"),
}


def outcome(name, audience):
    if name == "rare":
        return numbers(audience.probability())
    return numbers(audience.expected_count() if name in ("count", "zero") else audience.survival(2))


@pytest.mark.parametrize("name", WITH_TERM)
def test_a_smooth_equals_its_basis_as_plain_columns_in_every_builder(name, tmp_path):
    model = WITH_TERM[name]("s(x, k=3)", DATA)
    encoders = model._spec.encoder, *model._spec.encoder.parts.values()
    smooth = next(smooth for encoder in encoders for smooth in encoder.smooths)
    data = DATA.join(pd.DataFrame(smooth.matrix(DATA), columns=["b1", "b2", "b3"]))
    plain, values = WITH_TERM[name]("b1 + b2 + b3", data), some_values(model)
    by_label = {
        label.replace("s(x)[", "b").removesuffix("]" * ("s(x)" in label)): value
        for p in model._spec.parameters
        for label, value in zip(p.labels, values[p.name], strict=True)
    }
    same = {p.name: np.array([by_label[x] for x in p.labels]) for p in plain._spec.parameters}
    assert_allclose(pointwise(model, values), pointwise(plain, same))

    inject(model, values).save(tmp_path / "fit.nc")
    loaded, other = bsv.load(tmp_path / "fit.nc"), inject(plain, same)
    assert_allclose(
        outcome(name, loaded.predict(DATA.head(3))), outcome(name, other.predict(data.head(3)))
    )
    zero = pd.DataFrame({"u": [0.0], "x": 0.0, "o": 0.0})
    assert_allclose(outcome(name, loaded.baseline()), outcome(name, loaded.predict(zero)))
    label = next(x for p in model._spec.parameters for x in p.labels if "s(x)" in x)[:-3]
    own = np.array([by_label[label.replace("s(x)", f"b{k}")] for k in (1, 2, 3)])
    assert_allclose(numbers(loaded.smooth(label, DATA.x)), (smooth.matrix(DATA) @ own).ravel())


@pytest.mark.parametrize("name", [name for name in WITH_TERM if name not in ("cox", "discrete")])
def test_other_builders_refuse_tve(name):
    with pytest.raises(bsv.FormulaError, match=r"tve\(\)"):
        WITH_TERM[name]("tve(x)", DATA)


def test_user_priors_reach_the_curves():
    priors = dict.fromkeys(["s(x)", "tve(z)"], bsv.priors.random_walk(1e-4, 100))
    priors["baseline"] = bsv.priors.median_survival(2, 1.5, 2.7)
    model = bsv.Cox("Surv(stop, event) ~ s(x) + tve(z)", DATA, priors=priors)
    prior = model.sample_prior(random_seed=1)
    assert np.abs(np.diff(prior.smooth(at=[-1, 0, 1]).draws, 2)).max() < 1e-2
    assert np.ptp(np.log(prior.tve().draws.to_numpy()), axis=-1).max() < 1e-2


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        *((t, r"s\(x, k=20\)") for t in ["s(x, z)", "s(x, k=2)", "s(x, df=4)", "s()", "s(1)"]),
        *(
            (t, r"tve\(x, \[26, 52\]\)")
            for t in [
                "tve(x, log)",
                "tve(x, [2, 1])",
                "tve(x, [])",
                "tve(x, True)",
                "tve()",
                "tve(s(x))",
            ]
        ),
        ("s(x):z", "interaction"),
        ("s(x) + tve(x)", "Keep one"),
        ("(s(x) | site)", "vary by group"),
    ],
)
def test_bad_terms_show_the_right_form(term, advice):
    with pytest.raises(bsv.FormulaError, match=advice):
        bsv.Cox(f"Surv(stop, event) ~ {term}", DATA)


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("s(z)", r"C\(z\)"),
        ("s(g)", "'g'"),
        ("tve(x, [9])", "before 3.9"),
        ("tve(k) + strata(k)", "k"),
    ],
)
def test_terms_that_the_data_cannot_support_are_refused(term, advice):
    with pytest.raises(bsv.DataError, match=advice):
        bsv.Cox(f"Surv(stop, event) ~ {term}", DATA)


def sampled(formula, data, times, rng):
    ends = rng.uniform(0, 4, len(data))
    data = data.assign(t=np.minimum(times, ends), event=times <= ends)
    posterior = fit(bsv.Cox(f"Surv(t, event) ~ {formula}", data), draws=500)
    assert not posterior.idata.sample_stats["diverging"].any()
    return posterior


def smooth_error(posterior, x, g):
    shown = posterior.smooth(x.name).summary()
    return np.sqrt(np.mean((shown["mean"] - g(shown[x.name]) + g(x).mean()) ** 2))


def log_ratios(posterior, times):
    draws = np.log(posterior.tve(times=times).draws.to_numpy()).reshape(-1, len(times))
    return draws.mean(axis=0), draws.std(axis=0)


def population(rng, n=1000):
    x, u = rng.uniform(0, 2 * np.pi, (2, n))
    return pd.DataFrame({"x": x, "u": u, "z": rng.integers(0, 2, n)})


def test_a_sine_and_crossing_hazards_are_recovered():
    data, at = population(rng := np.random.default_rng(1)), np.array([0.15, 0.5, 1.2])
    times = rng.exponential(np.exp(-np.sin(data.x))) ** (1 / (1 + data.z))
    posterior = sampled("s(x) + tve(z)", data, times, rng)
    assert smooth_error(posterior, data.x, np.sin) < 0.2
    mean, sd = log_ratios(posterior, at)
    assert (np.abs(mean - np.log(2 * at)) < 3 * sd).all()
    assert mean[0] + 2 * sd[0] < 0 < mean[2] - 2 * sd[2]


def test_a_fast_sine_stays_curved_beside_a_line_and_a_constant():
    data = population(rng := np.random.default_rng(1))
    times = rng.exponential(np.exp(1 - np.sin(3 * data.x) - 0.3 * data.u - 0.5 * data.z))
    posterior = sampled("s(x) + s(u) + tve(z)", data, times, rng)
    assert smooth_error(posterior, data.x, lambda x: np.sin(3 * x)) < 0.25
    assert smooth_error(posterior, data.u, lambda u: 0.3 * u) < 0.12
    mean, sd = log_ratios(posterior, [0.15, 0.5, 1.2])
    assert (np.abs(mean - 0.5) < 3 * sd).all()
    assert np.ptp(mean) < 0.25
