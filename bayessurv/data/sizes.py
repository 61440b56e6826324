"""How many terms and columns a formula would make, found without making them."""

import ast
import math
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
from formulaic.parser import DefaultFormulaParser

from bayessurv.data import limits
from bayessurv.data.expressions import Expression, constant, names_in, parse, unmask
from bayessurv.errors import DataError, FormulaError

_BASES = {"bs", "cr", "cc", "cs", "poly"}
_MOST_PRODUCTS = 200_000  # that formulaic forms for a power, before it drops the repeats
_REMEDY = "Write out the interactions that you need, or lower their order."


def require_few_terms(text: str) -> None:
    """`a * b * ...` doubles with each name, so a short formula can stand for millions of terms."""
    root = DefaultFormulaParser().get_ast(text)
    nodes, counts = [root], dict[int, int]()
    for node in nodes:
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        count = counts[id(node)] = _terms(node, [counts[id(a)] for a in getattr(node, "args", ())])
        subject = "The formula expands to at least"
        # The intercept is among those counted.
        limits.require_within(count - 1, limits.TERMS, subject, "terms", _REMEDY, FormulaError)


def _terms(node: Any, counts: list[int]) -> int:
    if len(counts) != 2:
        return sum(counts) or 1
    (left, right), symbol = counts, node.operator.symbol
    if symbol in ("**", "^"):
        power = str(node.args[1])
        if not power.isdecimal():
            raise FormulaError(
                "The power of a sum of terms must be a whole number, as in (a+b)**2."
            )
        if int(power) > 20 or left ** int(power) > _MOST_PRODUCTS:
            raise FormulaError(f"The power {power} expands to too many terms. {_REMEDY}")
        return sum(math.comb(left, order + 1) for order in range(int(power)))
    return {"*": left + right + left * right, ":": left * right, "-": left}.get(symbol, sum(counts))


def require_small_design(
    terms: Sequence[Sequence[str]], frame: pd.DataFrame, labelled: Collection[str]
) -> None:
    """`terms` are lists of factors, and `labelled` the names whose columns are not numbers."""
    factors = dict.fromkeys(factor for term in terms for factor in term)
    widths = {factor: _width(parse(factor), frame, labelled) for factor in factors}
    # With no main effect beside it, a factor in an interaction keeps every level.
    alone = {term[0] for term in terms if len(term) == 1}
    own = {
        unmask(":".join(term)): math.prod(
            float(widths[f] + (widths[f] > 1 and f not in alone)) for f in term
        )
        for term in terms
    }
    if own:
        widest = max(own, key=own.__getitem__)
        subject = f"{widest!r}{' and the other terms' * (len(own) > 1)}"
        limits.require_table(len(frame), sum(own.values()), subject)


def _width(root: ast.expr, frame: pd.DataFrame, labelled: Collection[str]) -> float:
    calls = [(ast.unparse(n.func), n) for n in ast.walk(root) if isinstance(n, ast.Call)]
    widths = [_basis_size(call) for name, call in calls if name in _BASES]
    widths += [_levels(call.args[0], frame) for name, call in calls if name == "C" and call.args]
    if not widths and isinstance(root, ast.Name) and root.id in labelled:
        widths.append(_levels(root, frame))
    elif not widths and set(names_in(root, stateful=True)) & set(labelled):
        is_stateful = any(name in ("center", "scale", "standardize") for name, _ in calls)
        if not is_stateful and Expression(ast.unparse(root)).evaluate(frame).dtype.kind == "O":
            widths.append(_levels(root, frame))
    return max([1, *widths])


def _basis_size(call: ast.Call) -> float:
    given = [*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("df", "degree"))]
    sizes = [size for size in map(constant, given) if isinstance(size, float)]
    knots = [k.value for k in call.keywords if k.arg == "knots"]
    return max(
        [3, *sizes, *(len(k.elts) + 3 for k in knots if isinstance(k, ast.List | ast.Tuple))]
    )


def _levels(node: ast.expr, frame: pd.DataFrame) -> int:
    """Less the reference."""
    values = Expression(ast.unparse(node)).evaluate(frame)
    if (count := values.nunique()) == len(frame) > 100:
        raise DataError(
            f"{values.name!r} has another level in each of the {count:,} rows, so their effects "
            f"cannot be estimated. {limits.ID_AS_FACTOR}"
        )
    return count - 1
