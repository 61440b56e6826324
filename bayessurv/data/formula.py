"""Taking a formula apart."""

import ast
import re
from typing import Any

import formulaic

from bayessurv.data import limits
from bayessurv.data.expressions import Expression, mask, names_in, parse, unmask
from bayessurv.data.sides import GroupTerm, Parsed, Response, RightSide
from bayessurv.data.sizes import require_few_terms
from bayessurv.data.special_terms import (
    SPECIAL_TERMS,
)
from bayessurv.errors import FormulaError

_SIGNATURES = {
    "Surv": {1: ("time",), 2: ("time", "event"), 3: ("start", "stop", "event")},
    "Interval": {2: ("lower", "upper"), 3: ("lower", "upper", "entry")},
}


def parse_formula(formula: str) -> Parsed:
    sides = sides_of(formula)
    if len(sides) != 2 or not all(side.strip() for side in sides):
        raise FormulaError(
            f"{formula!r} needs one ~ between the outcome and the covariates, "
            'as in "Surv(time, event) ~ age", or "Surv(time, event) ~ 1" for none.'
        )
    if not (response := _response(sides[0])).columns():
        raise FormulaError(f"The outcome {unmask(sides[0].strip())!r} names no column.")
    return response, _right_side(sides[1])


def parse_right_side(formula: str, keyword: str) -> RightSide:
    """A one-sided formula for a second predictor, which takes no strata and no group terms."""
    sides = sides_of(formula)
    if len(sides) > 2 or (len(sides) == 2 and sides[0].strip() not in ("", keyword)):
        raise FormulaError(f'{keyword}= takes a formula with no left side, such as "~ age".')
    return without_grouping(_right_side(sides[-1]), f"{keyword}={formula!r}")


def with_part(formula: str, keyword: str, part: str) -> str:
    """Both formulas as one text, for showing."""
    return f"{formula}; {keyword} ~ {part.rpartition('~')[2].strip()}"


def without_grouping(right: RightSide, name: str) -> RightSide:
    if right.strata or right.groups or right.varying:
        raise FormulaError(
            f"{name} can hold only ordinary covariates. "
            "Put strata(), tve() and group terms in the main formula."
        )
    return right


def parse_terms(formula: str, keyword: str) -> tuple[str, ...]:
    right = parse_right_side(formula, keyword)
    if right != RightSide(right.terms, (), ()):
        raise FormulaError(f"{keyword}={formula!r} can hold only ordinary covariates.")
    return right.terms


def sides_of(formula: str) -> list[str]:
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be text, not {type(formula).__name__}.")
    remedy = "Compute some of its columns beforehand, under short names."
    limits.require_within(
        len(formula), limits.CHARACTERS, "The formula has", "characters", remedy, FormulaError
    )
    return _split(mask(formula).replace("\n", " "), "~")


def _split(text: str, separator: str) -> list[str]:
    """Split at each separator outside brackets and quotes."""
    pieces, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, flags=re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if depth > limits.BRACKETS:
            raise FormulaError(
                f"The formula's brackets nest deeper than the limit of {limits.BRACKETS}. "
                "Compute the column beforehand."
            )
        if token == separator and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += token
    if depth:
        raise FormulaError(f"The brackets in {unmask(text.strip())!r} do not match.")
    return pieces


def _response(text: str) -> Response:
    node = parse(text)
    kind = ast.unparse(node.func) if isinstance(node, ast.Call) else None
    if not isinstance(node, ast.Call) or kind not in _SIGNATURES:
        return Response("y", {"y": Expression.from_node(node)})
    roles = _SIGNATURES[kind].get(len(node.args) + len(node.keywords), ())
    given = dict(zip(roles, node.args, strict=False)) | {
        k.arg or "": k.value for k in node.keywords
    }
    if not roles or set(given) != set(roles):
        forms = " or ".join(f"{kind}({', '.join(form)})" for form in _SIGNATURES[kind].values())
        raise FormulaError(f"Cannot read {unmask(text.strip())}. Write {forms}.")
    return Response(kind, {role: Expression.from_node(given[role]) for role in roles})


def _right_side(text: str) -> RightSide:
    terms: list[str] = []
    special: dict[str, list[Any]] = {name: [] for name in SPECIAL_TERMS}
    text, groups = _without_groups(text)
    parsed = _formulaic_terms(text)
    if ["1"] not in parsed:
        raise FormulaError(
            "The intercept or baseline cannot be removed. Take 0 or -1 out of the formula."
        )
    for factors in parsed:
        nodes = [parse(factor) for factor in factors]
        calls = [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in special]
        if calls:
            name = ast.unparse(calls[0].func)
            if len(nodes) > 1:
                raise FormulaError(
                    f"{name}() cannot be in an interaction. Write it on its own: {name}(x) + z."
                )
            special[name] += SPECIAL_TERMS[name](calls[0])
        elif factors != ["1"]:
            if not all(names_in(node, stateful=True) for node in nodes):
                raise FormulaError(f"The term {unmask(':'.join(factors))!r} names no column.")
            terms.append(":".join(f"{{{factor}}}" for factor in factors))
    strata, offsets, smooths, varying = map(tuple, special.values())
    curved = RightSide((), (), (), (), smooths, varying).curved
    if repeated := [unmask(term[1:-1]) for term in curved if curved.count(term) > 1]:
        raise FormulaError(f"{repeated[0]!r} is in more than one s() or tve() term. Keep one.")
    plain = tuple(term for term in terms if term not in curved)
    return RightSide(plain, strata, offsets, groups, smooths, varying)


def _without_groups(text: str) -> tuple[str, tuple[GroupTerm, ...]]:
    """Take out the group terms, which formulaic cannot read."""
    rest, groups = [], []
    for piece in _split(text, "+"):
        inner = re.fullmatch(r"\s*\((.*\|.*)\)\s*", piece)
        halves = _split(inner[1], "|") if inner else [piece]
        if len(halves) > 2:
            raise FormulaError(
                f"Cannot read {unmask(piece.strip())}. For uncorrelated effects, "
                "write (1 | g) + (0 + x | g)."
            )
        if len(halves) == 2:
            groups += _group_terms(*halves)
        else:
            rest.append(piece)
    effects = [(frozenset(g.by), term) for g in groups for term in (*g.terms, *"1" * g.intercept)]
    if len(set(effects)) < len(effects):
        raise FormulaError("The same effect varies by the same group twice. Keep one term for it.")
    return "+".join(rest) or "1", tuple(groups)


def _group_terms(effects: str, grouping: str) -> list[GroupTerm]:
    """One term, or for `a/b` one for `a` and one for `a:b`."""
    intercept = ["1"] in _formulaic_terms(effects)
    right = _right_side(f"{effects} + 1")
    if right != RightSide(right.terms, (), ()) or not (intercept or right.terms):
        raise FormulaError(f"Cannot let {unmask(effects.strip())!r} vary by group.")
    by: tuple[Expression, ...] = ()
    terms = []
    for level in _split(grouping, "/"):
        nodes = [parse(name) for name in _split(level, ":")]
        if not all(isinstance(node, ast.Name) for node in nodes):
            raise FormulaError(
                f"Cannot group by {unmask(grouping.strip())!r}. Write (1 | a), (1 | a/b) for "
                "nested groups, or (1 | a) + (1 | b) for crossed ones."
            )
        by += tuple(map(Expression.from_node, nodes))
        terms.append(GroupTerm(by, intercept, right.terms))
    return terms


def _formulaic_terms(text: str) -> list[list[str]]:
    try:
        require_few_terms(text)
        parsed = formulaic.Formula(text)
        return [[factor.expr for factor in term.factors] for term in parsed]
    except FormulaError:
        raise
    except Exception as error:
        reason = unmask(str(error).split("\n")[0])
        raise FormulaError(f"Cannot read {unmask(text.strip())!r}: {reason}") from error
