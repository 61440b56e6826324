"""Past a limit the refusal comes at once, and no formula gets anything but a FormulaError."""

import contextlib
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bayessurv as bsv
from bayessurv.data import limits
from bayessurv.data.formula import parse_formula
from bayessurv.data.sizes import require_small_design

from support import EXAMPLES


@pytest.fixture(scope="module")
def large():
    row = np.arange(200_000)
    columns = {"t": np.random.default_rng(0).exponential(size=len(row)), "e": 1, "x": np.sin(row)}
    data = pd.DataFrame(columns).assign(row=row, id=row // 2, a=row % 70, b=row % 71)
    return data.assign(name="p" + data.id.astype(str))


@pytest.fixture
def memory_cap(large):
    """Only Linux enforces it. Asking for more raises MemoryError, which fails the test."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + 500 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("call", "right", "message"),
    [
        (bsv.Cox, "x + name", "'name' and .* 100,000 columns.*an id"),
        (bsv.Cox, "C(id)", r"'C\(id\)' would make 99,999 columns.*an id"),
        (bsv.Cox, "C(row)", "'row' has another level in each.*an id"),
        (bsv.Cox, "C(a) * C(b)", "200,000 rows of 4,969 columns"),
        (bsv.Cox, "tve(name)", "'name' would make"),
        (bsv.Cox, "(name | a)", "'name' would make"),
        (partial(bsv.Cure, cure="~ I(name)"), "x", r"'I\(name\)' would make"),
        (bsv.Cox, "bs(x, df=10**6)", "1,000,000 columns"),
        (bsv.Cox, "poly(x, 4000)", "800,000,000 numbers"),
        (bsv.Cox, "strata(id)", "The 100,000 strata of 'id'.*an id"),
        (partial(bsv.DiscreteHazard, cuts=range(20), baseline="cubic"), "strata(id)", "strata of"),
        (partial(bsv.Cox, cuts=10**10), "x", "10,000,000,000 intervals"),
        (partial(bsv.life_table, cuts=range(10**10)), "1", "9,999,999,999 intervals"),
        (partial(bsv.life_table, cuts=range(999)), "id", "The table would have.*an id"),
        (
            partial(bsv.person_period, cuts=[*np.arange(3000) / 3000, 99]),
            "1",
            "rows, and the limit",
        ),
        (bsv.logrank, "id", "The groups of the test.*an id"),
    ],
)
def test_too_large_a_problem_is_refused_under_a_memory_cap(large, memory_cap, call, right, message):
    with pytest.raises(bsv.DataError, match=message):
        call(f"Surv(t, e) ~ {right}", large)


TOO_LARGE = {
    "terms, and the limit": "*".join(f"x{j}" for j in range(40)),
    "The power 40": "(x + a + b)**40",
    "A constant": "I(x + 9**9**9)",
    "too large": "np.isin(x, [0] * 10**10)",
    "characters": "x" + " + x" * 10**5,
    "brackets nest": "(" * 999 + "x" + ")" * 999,
    "deep": "I(x" + "+x" * 999 + ")",
}


@pytest.mark.parametrize("message", TOO_LARGE)
def test_too_large_a_formula_is_refused_under_a_memory_cap(memory_cap, message):
    with pytest.raises(bsv.FormulaError, match=message):
        parse_formula(f"Surv(t, e) ~ {TOO_LARGE[message]}")


def test_what_users_bring_is_allowed():
    frame = pd.DataFrame({"x": 0.0, "g": pd.Categorical(np.arange(1_000_000) % 200)})
    require_small_design([["g"], *([f"I(x + {j})"] for j in range(50))], frame, ["g"])
    _, right = parse_formula("y ~ (" + " + ".join(f"x{j}" for j in range(30)) + ")**2")
    assert len(right.terms) == 30 + 30 * 29 // 2


def test_a_formula_at_the_limits_of_nesting_works(rossi):
    nested = "abs(" * limits.BRACKETS + "prio" + ")" * limits.BRACKETS
    long = "I(age" + " + age" * (limits.DEPTH - 3) + ")"
    x = bsv.Cox(f"Surv(week, arrest) ~ {nested} + {long}", rossi)._sample.covariates.x
    np.testing.assert_array_equal(x, np.c_[rossi.prio, rossi.age * (limits.DEPTH - 2)])


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = {int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|", page)}
    assert {value for value in vars(limits).values() if isinstance(value, int)} <= stated


ATOMS = st.sampled_from(
    [
        *("x", "g", "t", "e", "año", "a.b", "`a b`", "``", "class", "None", "True", ".", "..."),
        *("0", "1", "2", "-1", "1.5", "1e999", "1j", "007", "'a'", "''", "'_n1_'", "'_qff_'"),
        *("[1, 2]", "[]", "()", "k=3", "df=4", "np.pi", "np.", "contr.sum", "_n61_", "\ud800"),
    ]
)
CALLS = st.sampled_from(
    ["", "Surv", "Interval", "strata", "offset", "s", "tve", "C", "I", "log", "bs", "poly", "scale"]
)
SIGNS = st.sampled_from(
    [*"+-*/:|^~,&<=%@ \\\n\t\0#;!?$'\"`()[]{}", "**", "||", "==", "%in%", " if ", " and ", ":="]
)
PIECES = st.recursive(
    st.sampled_from(["x", "g", "año", "1", "2"]) | ATOMS,
    lambda inner: (
        st.tuples(inner, st.sampled_from("+*:|/->"), inner).map("".join)
        | st.builds("{}({})".format, CALLS, inner)
        | st.tuples(inner, SIGNS, inner).map("".join)
        | st.builds("{}({})".format, CALLS, st.lists(inner, max_size=3).map(", ".join))
        | inner.map("{{{}}}".format)
    ),
    max_leaves=5,
)
FORMULAS = st.one_of(
    PIECES.map("Surv(t, e) ~ {}".format),
    st.builds("Surv(t, e) ~ t + {}({}, {})".format, CALLS, st.sampled_from("xg"), PIECES),
    st.builds("Surv(t, e) ~ {}({})".format, CALLS, PIECES),
    PIECES.map("Surv(t, {}) ~ x".format),
    PIECES.map("Surv({}, e) ~ x".format),
    st.builds("{} ~ {}".format, PIECES, PIECES),
    st.lists(ATOMS | CALLS | SIGNS).map("".join).map("y ~ {}".format),
    st.text(),
)
TABLE = pd.DataFrame({"t": np.arange(1.0, 13), "e": [1, 0, 1] * 4, "g": list("abcd") * 3})
TABLE = TABLE.assign(x=np.sin(TABLE.t), **dict.fromkeys(["año", "a.b", "a b"], TABLE.t % 5))


@settings(max_examples=300 * EXAMPLES)
@given(FORMULAS)
@example("Surv(t, e) ~ I(g == '_n1_')")
@example("Surv(t, e) ~ \ud800")
@example("Surv(t, e) ~ {x+1j}")
@example("1 ~ 1")
def test_any_formula_is_read_or_raises_a_formula_error(formula):
    try:
        parse_formula(formula)
    except bsv.FormulaError:
        return
    with contextlib.suppress(bsv.FormulaError, bsv.DataError):
        assert "Priors:" in str(bsv.Cox(formula, TABLE))
