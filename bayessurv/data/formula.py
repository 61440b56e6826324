"""Taking a formula apart."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import formulaic

from bayessurv.data import limits
from bayessurv.data.expressions import Expression, mask, names_in, parse, unmask
from bayessurv.data.sizes import require_few_terms
from bayessurv.data.timing import Timing
from bayessurv.errors import FormulaError

_SIGNATURES = {
    "Surv": {1: ("time",), 2: ("time", "event"), 3: ("start", "stop", "event")},
    "Interval": {2: ("lower", "upper"), 3: ("lower", "upper", "entry")},
}


@dataclass(frozen=True)
class Response:
    """The left side: `Surv`, `Interval` or a plain `y`, with its arguments by role."""

    kind: str
    arguments: dict[str, Expression]
    timing: Timing | None = None  # None in files of format 1, whose times were read as stored

    def timed(self, time_unit: str | None, id: str | None) -> "Response":
        return replace(self, timing=Timing.of(time_unit, id))

    @property
    def start(self) -> Expression | None:
        return self.arguments.get("start") or self.arguments.get("entry")

    @property
    def time_unit(self) -> str | None:
        return self.timing.unit if self.timing else None

    @property
    def time_label(self) -> str:
        """For an axis."""
        return self.time_unit or self.time_name

    @property
    def time_name(self) -> str:
        """The exit time of a `Surv`, as the user wrote it."""
        return str(self.arguments.get("time") or self.arguments["stop"])

    def columns(self, *roles: str) -> list[str]:
        chosen = [value for role, value in self.arguments.items() if not roles or role in roles]
        return [column for expression in chosen for column in expression.columns]


@dataclass(frozen=True)
class GroupTerm:
    """`(1 + x | g)`."""

    by: tuple[Expression, ...]
    intercept: bool
    terms: tuple[str, ...]


@dataclass(frozen=True)
class SmoothTerm:
    """`s(x, k=12)`."""

    expression: Expression
    size: int


@dataclass(frozen=True)
class VaryingTerm:
    """`tve(x)`, `tve(x, "log")` or `tve(x, [26, 52])`."""

    term: str  # masked, for formulaic
    form: str
    steps: tuple[float, ...]


@dataclass(frozen=True)
class RightSide:
    terms: tuple[str, ...]  # masked, for formulaic
    strata: tuple[Expression, ...]
    offsets: tuple[Expression, ...]
    groups: tuple[GroupTerm, ...] = ()
    smooths: tuple[SmoothTerm, ...] = ()
    varying: tuple[VaryingTerm, ...] = ()

    @property
    def curved(self) -> list[str]:
        """The terms whose constant slope is part of a curve."""
        smooth = (f"{{{term.expression.masked}}}" for term in self.smooths)
        return [*smooth, *(term.term for term in self.varying)]

    @property
    def implied(self) -> tuple[str, ...]:
        """Those of them that are also in an interaction."""
        return tuple(own for own in self.curved if any(own in term for term in self.terms))


type Parsed = tuple[Response, RightSide]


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
    special: dict[str, list[Any]] = {name: [] for name in _SPECIAL}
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
            special[name] += _SPECIAL[name](calls[0])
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
    if any(isinstance(n, ast.Call) and ast.unparse(n.func) in _SPECIAL for n in inner):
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


_SPECIAL: dict[str, Callable[[ast.Call], list[Any]]] = {
    "strata": _columns,
    "offset": _columns,
    "s": _smooth,
    "tve": _varying,
}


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
