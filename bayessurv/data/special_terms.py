"""The calls in a formula that are not covariates: `strata`, `offset`, `s` and `tve`."""

import ast
from collections.abc import Callable
from typing import Any

from bayessurv.data.expressions import Expression, names_in
from bayessurv.data.sides import SmoothTerm, VaryingTerm
from bayessurv.errors import FormulaError


def _columns(call: ast.Call) -> list[Expression]:
    if call.keywords or not call.args:
        raise FormulaError(f"{ast.unparse(call.func)}() takes columns, and no keywords.")
    return [Expression.from_node(node) for node in call.args]


def _smooth(call: ast.Call) -> list[SmoothTerm]:
    size = _option(call, ("k",), 12)
    if not (_has_covariate(call) and isinstance(size, int) and 3 <= size <= 100):
        raise FormulaError(
            "Write s(x) for one column, or s(x, k=20) with from 3 to 100 parameters."
        )
    return [SmoothTerm(Expression.from_node(call.args[0]), size)]


def _varying(call: ast.Call) -> list[VaryingTerm]:
    option = _option(call, ("form", "steps"), "smooth")
    steps = list(option) if isinstance(option, list | tuple) else [option]
    if _has_covariate(call):
        term = f"{{{ast.unparse(call.args[0])}}}"
        if option in ("smooth", "log"):
            return [VaryingTerm(term, option, ())]
        are_times = all(type(step) in (int, float) and step > 0 for step in steps)
        if steps and are_times and steps == sorted(set(steps)):
            return [VaryingTerm(term, "steps", tuple(map(float, steps)))]
    raise FormulaError(
        'Write tve(x) for a smooth curve, tve(x, "log") for b1 + b2 log t, or tve(x, [26, 52]) for '
        "steps at increasing times."
    )


def _has_covariate(call: ast.Call) -> bool:
    inner = [node for given in call.args[:1] for node in ast.walk(given)]
    if any(isinstance(n, ast.Call) and ast.unparse(n.func) in SPECIAL_TERMS for n in inner):
        return False
    return bool(inner and names_in(inner[0], stateful=True))


def _option(call: ast.Call, keywords: tuple[str, ...], default: object) -> Any:
    """The one constant that may follow a term's column, or None if it is anything else."""
    given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    if len(given) > 1 or any(keyword.arg not in keywords for keyword in call.keywords):
        return None
    try:
        return ast.literal_eval(given[0]) if given else default
    except (ValueError, TypeError):
        return None


SPECIAL_TERMS: dict[str, Callable[[ast.Call], list[Any]]] = {
    "strata": _columns,
    "offset": _columns,
    "s": _smooth,
    "tve": _varying,
}
