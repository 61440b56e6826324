"""Any mix of features keeps the invariances, unless the manual says that it is refused."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayessurv as bsv
from bayessurv.graphs import tracing
from bayessurv.likelihoods.pairwise import marginal_of

from combinations import BY_PERIOD, ENTRY, FRAILTIES, GAMMA, LOG_TIME, MODELS, PATHS, WEIGHTS, Case
from support import EXAMPLES, density, inject, numbers, plausible

INTERCEPT, SLOPE, *_ = FRAILTIES
COLUMNS = {LOG_TIME: "`tve()`"}
UNIT = 86_400.0


def read_table():
    page = (Path(__file__).parents[1] / "docs" / "combinations.md").read_text(encoding="utf-8")
    lines = page[page.index("| Model |") :].split("\n\n")[0].splitlines()
    head, _, *rows = (line.removeprefix("| ").removesuffix(" |").split(" | ") for line in lines)
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


TABLE = read_table()


def refusals(case):
    """The features that the manual rules out: by its table, then by its list of pairs."""
    has, options = case.features, case.options
    found = {name for name in has if TABLE[case.model].get(COLUMNS.get(name, name)) == "no"}
    is_partial = options.get("baseline") == "partial"
    if GAMMA in has and (SLOPE in has or options.get("dependence") in ("correlated", "shared")):
        found.add(GAMMA)
    are_alone = "own" in has and WEIGHTS not in has  # a weight of two is two subjects
    if ENTRY in has and are_alone and is_partial and case.builder is not bsv.Recurrent:
        found.add(ENTRY)
    if case.builder is bsv.Recurrent:
        clock = options["timescale"], options["risk_set"]
        is_marginal = clock[1] == "semi_restricted" or clock == ("total", "unrestricted")
        sampled = has & set(FRAILTIES if is_partial else (SLOPE, "nested", "crossed"))
        found |= sampled - (set() if is_marginal else {"own"})
    if options.get("correction") == "weighting":
        found |= has & set(FRAILTIES)
    elif options.get("prevalence"):
        found |= has & {"own", "nested", "crossed"}  # their clusters are small
    return found


def assert_refused(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "_prepare", lambda *_: pytest.fail("a graph was built"))
        with pytest.raises(ValueError) as caught:
            case.build(case.data())
    assert "bayessurv" in caught.traceback[-1].path.parts  # and not an accident within NumPy


@pytest.mark.parametrize("model", MODELS)
def test_the_table_is_true(model):
    offered = [name for name, answer in TABLE[model].items() if answer == "yes"]
    for name in set(TABLE[model]) - set(offered):
        assert TABLE[model][name] == "no"
        assert_refused(Case.plain(model, name, *[INTERCEPT] * (name == GAMMA)))
    for apart in ({SLOPE}, {INTERCEPT, GAMMA}):
        case = Case.plain(model, *offered, WEIGHTS, "factor", "interaction").without(apart)
        if case.builder is bsv.Recurrent and SLOPE in case.features:
            case = replace(case, options=case.options | {"robust": False})
        assert case.formula(data := case.data()) in str(case.build(data))


def at_fixed_point(model):
    """Three draws of the parameters and effects, and the log posterior's two parts at each."""
    rng, target, spec = np.random.default_rng(0), density(model), model._spec
    values, log_prior = target.constrain(rng.normal(0, 0.1, (target.size, 3)))
    for frailty in spec.frailties:
        effects = rng.normal(0, 0.3, (len(frailty.clusters) * frailty.width, 3))
        values[frailty.key] = effects * spec.hazard.predictor_unit(model._sample)
    return values, np.array([log_prior, model._likelihood.total(values)])


def predicted(fit, case, rows):
    whom = fit.predict(rows, frailty="typical")
    return numbers(whom.survival([1, 4]) if case.is_timed else whom.probability())


@pytest.mark.parametrize("seed", range(len(MODELS) * EXAMPLES))
def test_a_combination_keeps_the_invariances_or_is_refused(seed, tmp_path):
    case = Case.draw(seed)
    print(case)
    while ruled_out := refusals(case):
        assert_refused(case)
        case = case.without(sorted(ruled_out)[:1])
        case = case if case.features & set(FRAILTIES) else case.without([GAMMA])
    data = case.data()
    values, expected = at_fixed_point(model := case.build(data))
    assert np.isfinite(expected).all()

    others = {"row order": case.build(data.sample(frac=1, random_state=seed))}
    unlabelled = {}
    if case.model == BY_PERIOD:
        unlabelled["first period"] = case.build(data.assign(period=data.period - 3))
        # The rows count periods and do not hold the cuts, so they have another log of time.
        if not ({LOG_TIME, PATHS} & case.features or case.options["sampling_rate"]):
            unlabelled["whole subjects"] = case.as_spells(len(model._spec.layout.periods))
    elif TABLE[case.model][PATHS] == "yes":
        others["split follow-up"] = case.build(case.split(data))
    if WEIGHTS in case.features:
        others["repeated rows"] = case.build(case.repeated(data), weighted=False)
    for name, other in others.items():
        assert other._spec.labels == model._spec.labels, name
    for name, other in (others | unlabelled).items():
        assert_allclose(at_fixed_point(other)[1], expected, rtol=1e-8, err_msg=name)
    # A density in other units of time differs by a constant.
    rescaled = at_fixed_point(case.build(case.in_other_units(data, UNIT), UNIT))[1]
    assert_allclose(np.diff(rescaled), np.diff(expected), rtol=1e-6, atol=1e-6, err_msg="units")

    fit = inject(model, values)
    fit.save(tmp_path / "fit.nc")
    loaded = bsv.load(tmp_path / "fit.nc", data)
    assert_allclose(loaded._posterior.attached.total(values), expected[1], rtol=1e-12)
    if not model._spec.hazard.ties:  # under the partial likelihood, prior draws have no baseline
        assert_allclose(*(predicted(one, case, data.head(3)) for one in (loaded, fit)), rtol=1e-12)


@pytest.mark.parametrize("seed", range(2 * EXAMPLES))
def test_a_design_of_entry_keeps_the_invariances(seed):
    """With small clusters, and their frailty integrated out."""
    takers = bsv.Cox, bsv.AFT, bsv.DiscreteHazard, bsv.CompetingRisks, bsv.Cure, bsv.Selection
    for case in map(Case.draw, count(7 * seed)):
        options = case.options | {"cluster_entry": ["complete", "survivors"][seed % 2]}
        features = case.features - set(FRAILTIES) | {ENTRY, INTERCEPT, WEIGHTS}
        case = replace(case, features=features, options=options)
        is_ruled_out = options.get("baseline") == "partial" or options.get("sampling_rate")
        if case.builder in takers and not (is_ruled_out or refusals(case)):
            break
    print(case)
    data = case.data().assign(g=lambda d: d.id // 3)
    values = plausible(model := case.build(data), draws=2)
    others = [case.build(case.repeated(data).sample(frac=1, random_state=seed), weighted=False)]
    if case.model != BY_PERIOD:
        others.append(case.build(case.split(data)))
    expected, *found = (
        marginal_of(m._likelihood).roughly().total(values) for m in (model, *others)
    )
    assert np.isfinite(expected).all()
    assert_allclose(found, [expected] * len(found), rtol=1e-7)
