"""From a hazard, draws and rows to their curves: along paths, by cause, and over frailties."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayessurv.data.covariates import Covariates
from bayessurv.data.subjects import Subjects
from bayessurv.graphs import Values
from bayessurv.hazards.cause_frailty import CauseFrailty
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.blocks import count_draws
from bayessurv.posterior.curves.base import Curves
from bayessurv.posterior.curves.causes import CauseCurves, Mixing
from bayessurv.posterior.curves.marginal import MarginalCurves
from bayessurv.posterior.curves.rows import PathCurves, RowCurves


@dataclass(frozen=True)
class Paths:
    """Rows that make up subjects, and the time that each row covers."""

    subjects: Subjects
    start: np.ndarray
    stop: np.ndarray


def assemble(
    hazard: Hazard,
    values: Values,
    rows: Covariates,
    scale: float,
    marginal: Sequence[Frailty],
    paths: Paths | None,
) -> Curves:
    """One curve for each row, or for each path, averaged over the `marginal` frailties."""
    last = rows if paths is None else rows.take(paths.subjects.last)
    if not hazard.causes:
        return _averaged(
            _along(RowCurves(hazard, values, rows, scale), paths), marginal, values, last
        )
    causes = [
        _along(RowCurves(hazard.of_cause(cause), values, rows, scale), paths)
        for cause in range(len(hazard.causes))
    ]
    terms = [frailty for frailty in marginal if isinstance(frailty, CauseFrailty)]
    if terms and terms[0].dependence != "independent":
        return CauseCurves(tuple(causes), _mixing(terms, values))
    alone = [frailty.alone() for frailty in terms]
    return CauseCurves(
        tuple(
            _averaged(curves, alone, {f.spread: values[f.spread][[cause]] for f in terms}, last)
            for cause, curves in enumerate(causes)
        )
    )


def _along(curves: RowCurves, paths: Paths | None) -> Curves:
    if paths is None:
        return curves
    subjects = paths.subjects
    if not (curves.covariates.changes(subjects).any() or "extra" in curves.values):
        return curves.take(subjects.last)
    order = np.lexsort((paths.stop, paths.start, subjects.codes))
    return PathCurves(curves.take(order), np.bincount(subjects.codes), paths.stop[order])


def _averaged(
    curves: Curves, frailties: Sequence[Frailty], values: Values, rows: Covariates
) -> Curves:
    if not frailties:
        return curves
    terms = tuple((frailty, frailty.membership(rows.groups)) for frailty in frailties)
    spreads = {frailty.spread: values[frailty.spread] for frailty in frailties}
    # Normal effects add up to one normal effect, but each gamma needs its own average.
    for together in [(term,) for term in terms] if frailties[0].is_gamma else [terms]:
        curves = MarginalCurves(curves, together, spreads)
    return curves


def _mixing(terms: list[CauseFrailty], values: Values) -> Mixing:
    covariance = np.zeros((terms[0].width, terms[0].width, count_draws(values)))
    for frailty in terms:
        covariance += frailty.covariance(values)
    return Mixing.of(covariance.T, min(sum(frailty.rank for frailty in terms), terms[0].width))
