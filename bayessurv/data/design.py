"""Design matrices that code new data exactly as they coded the fitted data."""

import ast
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term
from formulaic.utils.code import sanitize_variable_names

from bayessurv.data import limits
from bayessurv.data.columns import numbers, refuse, refuse_unseen
from bayessurv.data.expressions import FUNCTIONS, Expression, names_in, operands, parse, unmask
from bayessurv.data.sizes import require_small_design
from bayessurv.data.storage_types import as_numbers, as_temporal
from bayessurv.data.text import refuse_misspelt, refuse_numbers_as_text
from bayessurv.errors import DataError, FormulaError, listing


@dataclass(frozen=True)
class Design:
    """The columns of a linear predictor, without its intercept."""

    spec: formulaic.ModelSpec
    labels: tuple[str, ...]

    @classmethod
    def learn(
        cls, terms: tuple[str, ...], frame: pd.DataFrame, implied: tuple[str, ...] = ()
    ) -> "Design":
        """`implied` main effects have no columns here, but decide how interactions are coded."""
        formula = _formula((*implied, *terms))
        table = _table(formula, frame)
        if "Intercept" in _factors(formula):
            raise FormulaError("A covariate cannot be named 'Intercept'. Rename the column.")
        for name in table.columns:
            if isinstance(table[name].dtype, pd.CategoricalDtype):
                table[name] = table[name].cat.remove_unused_categories()
        _check_factors(formula, table, frame)
        spec = _materialize(formulaic.ModelSpec(formula, na_action="ignore"), table).model_spec
        skipped = sum(map(len, list(spec.term_indices.values())[: 1 + len(implied)]))
        design = cls(spec, tuple(unmask(name) for name in spec.column_names[skipped:]))
        for factor, levels in design.levels.items():
            if len(levels) < 2:
                raise DataError(f"{unmask(factor)!r} is constant. Take it out of the formula.")
        return design

    @classmethod
    def restore(
        cls,
        terms: list[list[str]],
        labels: tuple[str, ...],
        kinds: dict[str, str],
        levels: dict[str, list[Any]],
        transforms: dict[str, Any],
    ) -> "Design":
        """From the plain data in the attributes of these names, which may not be trustworthy."""
        built = [Term(Factor(factor, eval_method="python") for factor in term) for term in terms]
        formula = formulaic.SimpleFormula([*_formula(()), *built], _ordering="none")
        _names(formula)
        coding = {
            factor: (Factor.Kind(kind), {"categories": levels[factor]} if factor in levels else {})
            for factor, kind in kinds.items()
        }
        spec = formulaic.ModelSpec(
            formula, na_action="ignore", transform_state=transforms, encoder_state=coding
        )
        return cls(spec, labels)

    @property
    def terms(self) -> list[list[str]]:
        return [[factor.expr for factor in term.factors] for term in self.spec.formula][1:]

    @property
    def kinds(self) -> dict[str, str]:
        return {factor: kind.value for factor, (kind, _) in self.spec.encoder_state.items()}

    @property
    def transforms(self) -> dict[str, Any]:
        """What splines and scalings learnt from the fitted data."""
        return self.spec.transform_state

    @property
    def columns(self) -> list[str]:
        return [unmask(name) for name in _names(self.spec.formula)]

    @property
    def levels(self) -> dict[str, list[Any]]:
        states = self.spec.encoder_state.items()
        return {factor: state["categories"] for factor, (_, state) in states if state}

    def term_columns(self, frame: pd.DataFrame) -> dict[str, list[int]]:
        return {unmask(str(term)): columns for term, columns in self._terms(frame)}

    def lower_order_columns(self, frame: pd.DataFrame) -> list[list[int]]:
        """For each column, those of the simpler terms that use none but its own covariates."""
        terms = []
        for position, (term, columns) in enumerate(self._terms(frame)):
            nodes = [parse(factor.expr) for factor in term.factors]
            names = {name for node in nodes for name in names_in(node, stateful=True)}
            rank = len(names), len(nodes), sum(len(list(ast.walk(n))) for n in nodes), position
            terms.append((names, rank, columns))
        return [
            [c for others, low, theirs in terms if others <= names and low < rank for c in theirs]
            for names, rank, columns in terms
            for _ in columns
        ]

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        remedy = "Predict for fewer rows at a time."
        limits.require_table(len(frame), len(self.labels), "The covariates", remedy)
        coded = np.asarray(self._coded(frame), dtype=float)
        matrix = coded[:, coded.shape[1] - len(self.labels) :]
        for label, flagged in zip(self.labels, ~np.isfinite(matrix).T, strict=True):
            remedy = "Correct or drop those rows, or change the term."
            refuse(flagged, frame.index, f"{label!r} is infinite or undefined", remedy)
        return np.ascontiguousarray(matrix)

    def _terms(self, frame: pd.DataFrame) -> list[tuple[Term, list[int]]]:
        # A restored spec learns which columns each term has only by making them.
        spec = self.spec if self.spec.structure else self._coded(frame.head(1)).model_spec
        skipped = len(spec.column_names) - len(self.labels)
        terms = [(term, [c - skipped for c in own]) for term, own in spec.term_indices.items()][1:]
        return [(term, own) for term, own in terms if min(own, default=0) >= 0]

    def _coded(self, frame: pd.DataFrame) -> Any:
        table = _table(self.spec.formula, frame)
        for factor in _factors(self.spec.formula):
            if factor in self.levels:
                refuse_unseen(Expression(_coded_part(factor)).evaluate(frame), self.levels[factor])
                if factor in table.columns:
                    values = table[factor].to_numpy(object)
                    table[factor] = pd.Categorical(values, self.levels[factor])
            elif factor in table.columns:
                numbers(table[factor].set_axis(frame.index).rename(unmask(factor)))
                if table[factor].dtype.kind == "O":
                    table[factor] = as_numbers(table[factor])
        return _materialize(self.spec, table)


def design_columns(terms: tuple[str, ...]) -> list[str]:
    return [unmask(name) for name in _names(_formula(terms))]


def refuse_redundant(
    matrix: np.ndarray, labels: tuple[str, ...], strata: np.ndarray | None
) -> None:
    """Refuse a column that the intercepts and the columns before it already determine."""
    for label, spread, size in zip(labels, np.ptp(matrix, 0), np.abs(matrix[0]), strict=True):
        if spread <= 1e-14 * size:
            raise DataError(f"{label!r} is constant. Take it out of the formula.")
    centred = matrix - matrix.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    if strata is not None:
        centred -= pd.DataFrame(centred).groupby(strata).transform("mean").to_numpy()
    remainder = centred.T @ centred
    gram = remainder.copy()
    for column, label in enumerate(labels):
        if gram[column, column] < 1e-12:
            raise DataError(
                f"{label!r} is constant within each stratum, so the strata absorb its effect. "
                "Take it out of the formula, or out of strata()."
            )
        if remainder[column, column] < 1e-12:
            shares = np.linalg.solve(gram[:column, :column], gram[:column, column])
            others = [repr(labels[other]) for other in np.flatnonzero(np.abs(shares) > 1e-5)]
            remedy = "Take one out of the formula."
            if label.startswith(("cr(", "cc(", "cs(")):
                remedy = "This basis sums to one, so give it constraints='center'."
            raise DataError(f"{label!r} is collinear with {listing(others)}. {remedy}")
        remainder -= np.outer(remainder[column], remainder[column] / remainder[column, column])


def _formula(terms: tuple[str, ...]) -> formulaic.Formula:
    return formulaic.Formula(" + ".join(["1", *terms]))


def _factors(formula: formulaic.Formula) -> list[str]:
    return list(dict.fromkeys(factor.expr for term in formula for factor in term.factors))


def _coded_part(factor: str) -> str:
    """What a factor's levels are the values of: the `x` of `C(x)`, or else all of it."""
    node = parse(factor)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("C", "I") and node.args:
        return ast.unparse(node.args[0])
    return factor


def _nodes(formula: formulaic.Formula) -> list[ast.expr]:
    # formulaic rewrites backticks before it evaluates a factor, so check what it will run.
    return [parse(sanitize_variable_names(factor, {}, {})) for factor in _factors(formula)]


def _names(formula: formulaic.Formula) -> list[str]:
    names = (name for node in _nodes(formula) for name in names_in(node, stateful=True))
    return list(dict.fromkeys(names))


def _table(formula: formulaic.Formula, frame: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(index=pd.RangeIndex(len(frame)))
    columns = operands(_nodes(formula), frame)
    for name, column in columns.items():
        if column.dtype.kind == "f":
            numbers(column)  # one infinite value would spoil a transform of the whole column
        elif column.dtype.kind not in "ibmM" and not isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = as_numbers(column.astype(object))
    return pd.concat(
        [table, *(c.set_axis(table.index).rename(n) for n, c in columns.items())], axis=1
    )


def _check_factors(formula: formulaic.Formula, table: pd.DataFrame, frame: pd.DataFrame) -> None:
    """Text that should be numbers is named first, since it would also make too many columns."""
    named = {factor: _coded_part(factor) for factor in _factors(formula)}
    columns = {
        factor: table[name].set_axis(frame.index).rename(unmask(name))
        for factor, name in named.items()
        if name in table.columns
    }
    for factor in (factor for factor in columns if factor in table.columns):
        _check_kind(columns[factor])
    labelled = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    require_small_design([[f.expr for f in t.factors] for t in formula][1:], frame, labelled)
    for column in columns.values():
        refuse_misspelt(column)


def _check_kind(column: pd.Series) -> None:
    """Refuse dates, and numbers kept as text, which formulaic would take for a factor."""
    if (temporal := as_temporal(column)).dtype.kind in "mM":
        numbers(temporal)
    refuse_numbers_as_text(column, f" For a factor, write C({column.name}).")


def _materialize(spec: formulaic.ModelSpec, table: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"):
            return spec.get_model_matrix(table, context=FUNCTIONS)
    except Exception as error:
        raise FormulaError(f"Cannot compute the covariates: {unmask(str(error))}") from error
