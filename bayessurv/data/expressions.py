"""The Python expressions inside a formula: their column names, and what they may call."""

import ast
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from bayessurv.data import limits
from bayessurv.data.storage_types import as_numbers, as_temporal, as_written, plain
from bayessurv.data.text import refuse_incomparable
from bayessurv.errors import FormulaError, suggestion

_STRING = r"""'[^']*'|"[^"]*\""""
_NAME = r"(?<![\w.])(?:[A-Za-z_]|[^\x00-\x7f\s])(?:[\w.]|[^\x00-\x7f\s])*"
_OPERATORS = {"and", "or", "not", "in", "is", "if", "else", "True", "False", "None"}
_ALIAS = r"_([qn])([0-9a-f]*)_"

_ROW_WISE = {
    **{name: TRANSFORMS[name] for name in ("log", "log2", "log10", "exp", "exp2", "exp10", "I")},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "abs")},
}
_NUMPY = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
_NUMPY |= {"where", "clip", "isin", "digitize", "round", "pi", "inf", "nan"}
_CONTRASTS = ("treatment", "SAS", "sum", "helmert", "diff", "poly")
# These learn from the fitted data, and formulaic remembers what they learnt.
_STATEFUL = {"C", "bs", "cc", "cr", "cs", "center", "scale", "standardize", "poly"}
_STATEFUL |= {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_STATEFUL |= {f"contr.{name}" for name in _CONTRASTS}
_SYNTAX = (
    *(ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
FUNCTIONS = {**_ROW_WISE, "np": np}


def mask(text: str) -> str:
    """Replace each column name that is not a plain Python name by one that spells it in hex."""

    if re.search("[\ud800-\udfff]", text):
        raise FormulaError(f"The formula {text!a} is not valid Unicode.")

    def replace(match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return f"_q{match['quoted'].encode().hex()}_"
        name = match["name"]
        if name is None or name in _OPERATORS or name.startswith(("np.", "contr.")):
            return match[0]
        is_plain = name.isascii() and "." not in name and not keyword.iskeyword(name)
        return name if is_plain and not re.search(_ALIAS, name) else f"_n{name.encode().hex()}_"

    return re.sub(rf"{_STRING}|`(?P<quoted>[^`]*)`|(?P<name>{_NAME})", replace, text)


def unmask(text: str) -> str:
    """The text as the user wrote it, less the backticks around a name that stands alone."""

    def restore(match: re.Match[str]) -> str:
        try:
            name = bytes.fromhex(match[2]).decode()
        except ValueError:  # the user's own text, between quotes
            return match[0]
        before, after = text[: match.start()][-1:], text[match.end() :][:1]
        return name if match[1] == "n" or (before in ":" and after in ":[") else f"`{name}`"

    return re.sub(rf"\b{_ALIAS}(?!\w)", restore, text)


def parse(text: str) -> ast.expr:
    try:
        root = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FormulaError(f"Cannot read {unmask(text.strip())[:200]!r} in the formula.") from error
    level: list[ast.AST] = [root]
    depth = 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    remedy = "Compute the column beforehand."
    limits.require_within(
        depth, limits.DEPTH, "An expression is", "operations deep", remedy, FormulaError
    )
    for node in ast.walk(root):
        if isinstance(node, ast.BinOp) and isinstance(constant(node), complex):
            raise FormulaError(f"{ast.unparse(node)} is not a real number.")
    return root


def constant(node: ast.expr) -> object:
    """The value of an expression that names nothing, and otherwise None.

    It is computed in floats, which overflow at once where `9**9**9` or `[0] * 10**10` would go on.
    """
    if not all(isinstance(part, _SYNTAX) for part in ast.walk(node)):
        return None
    try:
        floats = ast.parse(ast.unparse(node), mode="eval")
        for part in ast.walk(floats):
            if isinstance(part, ast.Constant) and isinstance(part.value, int):
                part.value = float(part.value)
        return eval(compile(floats, "formula", "eval"), {"__builtins__": {}})
    except (ArithmeticError, TypeError, ValueError, SyntaxError) as error:
        raise FormulaError("A constant in the formula is too large, or is no number.") from error


def names_in(node: ast.AST, *, stateful: bool) -> list[str]:
    """The masked column names in an expression that calls only the permitted functions.

    Anything else could run code from a saved file, or give other values on new data.
    """
    permitted = {*_ROW_WISE, *(f"np.{name}" for name in _NUMPY), *(_STATEFUL if stateful else ())}
    if isinstance(node, ast.Name):
        return [] if stateful and node.id in {"Treatment", "Sum", "Helmert", "Diff"} else [node.id]
    if isinstance(node, ast.Call | ast.Attribute):
        function = ast.unparse(node.func if isinstance(node, ast.Call) else node)
        if function not in permitted:
            raise FormulaError(
                f"A formula cannot use {unmask(function)}() here. Compute the column beforehand. "
                + suggestion(unmask(function), sorted(permitted - {f"np.{n}" for n in _NUMPY}))
            )
        children = [*node.args, *node.keywords] if isinstance(node, ast.Call) else []
    elif isinstance(node, _SYNTAX) and not isinstance(getattr(node, "value", 0), complex):
        children = list(ast.iter_child_nodes(node))
    else:
        raise FormulaError(
            f"A formula cannot hold {unmask(ast.unparse(node))!r}. Join conditions as "
            "(a == 1) & (b == 2), or compute the column beforehand."
        )
    return [name for child in children for name in names_in(child, stateful=stateful)]


@dataclass(frozen=True)
class Expression:
    """A column, or a row-by-row function of columns such as `status == 2`."""

    masked: str

    @classmethod
    def from_node(cls, node: ast.expr) -> "Expression":
        if not names_in(node, stateful=False) and not isinstance(node, ast.Constant):
            raise FormulaError(f"{unmask(ast.unparse(node))!r} names no column.")
        return cls(ast.unparse(node))

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        return cls(f"_n{name.encode().hex()}_")

    def __str__(self) -> str:
        return unmask(self.masked)

    @cached_property
    def _names(self) -> list[str]:
        return names_in(parse(self.masked), stateful=False)

    @property
    def columns(self) -> list[str]:
        return [unmask(name) for name in self._names]

    def evaluate(self, frame: pd.DataFrame) -> pd.Series:
        columns = operands([parse(self.masked)], frame)
        try:
            with np.errstate(all="ignore"):
                values = eval(self.masked, {"__builtins__": {}, **FUNCTIONS}, columns)
            return pd.Series(getattr(values, "array", values), index=frame.index, name=str(self))
        except Exception as error:
            raise FormulaError(f"Cannot compute {self} from the data: {error}") from error


def operands(nodes: Sequence[ast.expr], frame: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that the expressions use, by masked name, each fit for what is done with it."""
    names = (name for node in nodes for name in names_in(node, stateful=True))
    columns = {name: plain(frame[unmask(name)]) for name in dict.fromkeys(names)}
    for name, constants in (use for node in nodes for use in _uses(node) if use[0] in columns):
        column = as_written(frame[unmask(name)]) if constants else columns[name]
        column = as_temporal(plain(column))
        columns[name] = column if column.dtype == "category" else as_numbers(column)
        refuse_incomparable(columns[name], constants)
    return columns


def _uses(root: ast.expr) -> Iterator[tuple[str, list[object]]]:
    """Each name that is computed with, and any constants that it is compared with there."""
    for node in ast.walk(root):
        function = ast.unparse(node.func) if isinstance(node, ast.Call) else None
        if function == "C" or isinstance(node, ast.Attribute):
            continue
        children = list(ast.iter_child_nodes(node))[bool(function) :]
        fixed = [c for c in children if not any(isinstance(n, ast.Name) for n in ast.walk(c))]
        constants: list[object] = [
            n.value for c in fixed for n in ast.walk(c) if isinstance(n, ast.Constant)
        ]
        compares = isinstance(node, ast.Compare) or function in ("np.isin", "np.digitize")
        for child in children:
            if isinstance(child, ast.Name):
                yield child.id, constants if compares else []


def storable(name: str) -> str:
    """As the name of a variable in a netCDF file, which bars the slash."""
    return name.replace("/", "\N{DIVISION SLASH}")
