"""For whom a prediction is: from rows of a DataFrame and the user's options to curves."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, refuse, require_complete
from bayessurv.data.covariates import Covariates
from bayessurv.data.discrete import period_spans
from bayessurv.data.expressions import Expression, plain
from bayessurv.data.outcome import read_outcome, spells, times
from bayessurv.data.sample import Layout
from bayessurv.data.subjects import Subjects
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.frailty import Frailty
from bayessurv.posterior.curves.base import Curves
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.curves.marginal import MarginalCurves
from bayessurv.posterior.curves.numbered import NumberedCurves
from bayessurv.posterior.curves.rows import PathCurves, RowCurves
from bayessurv.posterior.state import Posterior

FRAILTY_MODES = ("marginal", "cluster", "new", "typical")


@dataclass(frozen=True)
class Options:
    given: float | str | None = None
    clock: str = "origin"
    frailty: str | None = None
    id: str | None = None
    constant_hazard: bool = False

    def __post_init__(self) -> None:
        check_choice("clock", self.clock, ("origin", "ahead"))
        check_choice("frailty", self.frailty, (None, *FRAILTY_MODES))
        keyword_column("id", self.id)
        if self.clock == "ahead" and self.given is None:
            raise ValueError('clock="ahead" counts from given=, so pass a time or a column for it.')
        if pd.api.types.is_list_like(self.given):
            raise ValueError("given= takes one time, or the name of a column of times.")


@dataclass(frozen=True)
class Audience:
    cohort: Cohort
    frame: pd.DataFrame  # one row for each curve: along a path, the subject's last
    frailty: str | None  # the mode that was used


def from_frame(
    posterior: Posterior, frame: pd.DataFrame, options: Options, *, is_fitted: bool = False
) -> Audience:
    """`is_fitted` says that the rows are the fitted ones, unchanged."""
    spec = posterior.spec
    require_complete(frame, [])
    if not len(frame):
        raise DataError("There are no rows to predict for.")
    modes = {
        f.key: options.frailty
        or ("cluster" if set(f.clusters.grouping.columns) <= set(frame) else "marginal")
        for f in spec.frailties
    }
    clustered = [f.clusters for f in spec.frailties if modes[f.key] == "cluster"]
    covariates = spec.encoder.encode(frame, clustered)
    if is_fitted:
        covariates = replace(covariates, position=np.arange(len(frame)))
    return from_covariates(posterior, frame, covariates, modes, options)


def from_covariates(
    posterior: Posterior,
    frame: pd.DataFrame,
    covariates: Covariates,
    modes: dict[str, str],
    options: Options,
) -> Audience:
    spec, values = posterior.spec, posterior.parameters
    if "extra" in posterior.values:
        if covariates.position is None:
            raise DataError("The extra term is known only for the fitted rows. Use predict().")
        values["extra"] = posterior.values["extra"]
    for frailty in spec.frailties:
        if modes[frailty.key] == "cluster":
            values[frailty.key] = posterior.effects(frailty)
        elif modes[frailty.key] == "new":
            rng = np.random.default_rng(posterior.seed(frailty))
            values[frailty.key] = frailty.draw(values, 1, rng)
    marginal = [frailty for frailty in spec.frailties if modes[frailty.key] == "marginal"]
    rows = RowCurves(
        spec.hazard, values, covariates, spec.follow_up - max(spec.hazard.start, 0) or 1.0
    )
    curves: Curves = rows
    if options.id is not None:
        subjects, stop = _paths(spec.layout, frame, options.id)
        _check_paths(spec.hazard.start, marginal, covariates, subjects, frame.index)
        if subjects.has_paths:
            order = np.lexsort((stop, subjects.codes))
            curves = PathCurves(rows.take(order), np.bincount(subjects.codes), stop[order])
        frame, covariates = frame.iloc[subjects.last], covariates.take(subjects.last)
        frame = frame.set_axis(subjects.labels.rename(None))

    terms = tuple((frailty, frailty.membership(covariates.groups)) for frailty in marginal)
    spreads = {frailty.spread: values[frailty.spread] for frailty in marginal}
    # Normal effects add up to one normal effect, but each gamma needs its own average.
    for together in (
        [(term,) for term in terms] if terms and marginal[0].is_gamma else [terms] * bool(terms)
    ):
        curves = MarginalCurves(curves, together, spreads)
    periods = spec.layout.periods
    if periods and periods.is_numbered and not options.constant_hazard:
        curves = NumberedCurves(curves, periods.edges)
    cohort = Cohort(curves, _given(frame, options.given), options.clock == "ahead")
    used = set(modes.values())
    by_term = ", ".join(f"{modes[f.key]} for {f.clusters.grouping.name}" for f in spec.frailties)
    return Audience(cohort, frame, by_term if len(used) > 1 else next(iter(used), None))


def at_zero(posterior: Posterior, options: Options) -> Audience:
    """A row with every covariate at zero, for each stratum."""
    encoder, frailties = posterior.spec.encoder, posterior.spec.frailties
    check_choice("frailty", options.frailty, ("typical", "marginal", "new"))
    labels = encoder.strata.labels if encoder.strata else ["baseline"]
    zeros = np.zeros(len(labels))
    covariates = Covariates(
        x=np.zeros((len(labels), len(encoder.design.labels))),
        stratum=np.arange(len(labels)) if encoder.strata else None,
        shape_x=np.zeros((len(labels), len(encoder.shape.labels))) if encoder.shape else None,
        groups=tuple(group.at_zero(zeros) for group in encoder.groups),
    )
    modes = dict.fromkeys((frailty.key for frailty in frailties), str(options.frailty))
    return from_covariates(posterior, pd.DataFrame(index=labels), covariates, modes, options)


def _paths(layout: Layout, frame: pd.DataFrame, id: str) -> tuple[Subjects, np.ndarray]:
    arguments = layout.response.arguments
    if layout.periods and layout.period:
        require_complete(frame, [id, layout.period])
        start, stop = period_spans(layout.periods, frame[layout.period])
    elif not set(frame).issuperset(["start", "stop"]) and "start" not in arguments:
        require_complete(frame, [id])
        if "entry" in arguments and set(frame).issuperset(layout.response.columns()):
            outcome = read_outcome(layout.response, frame)
            start, stop = outcome.entry, outcome.exit
        else:
            remedy = "Give each row's period in columns named start and stop."
            refuse(frame[id].duplicated(), frame.index, f"{id!r} repeats", remedy)
            start, stop = np.zeros(len(frame)), np.ones(len(frame))
    else:
        bounds = [arguments.get(role, Expression.of_column(role)) for role in ("start", "stop")]
        require_complete(frame, [id, *(column for bound in bounds for column in bound.columns)])
        start, stop = (bound.evaluate(frame) for bound in bounds)
        start, stop = spells(start, stop.mask(stop == np.inf, np.finfo(float).max))
    return Subjects.link(plain(frame[id]), start, stop), stop


def _check_paths(
    start: float, marginal: list[Frailty], rows: Covariates, subjects: Subjects, index: pd.Index
) -> None:
    is_later = subjects.previous >= 0
    if np.isinf(start):
        problem = "A family with mass below zero takes no covariate paths, but a subject goes on"
        refuse(is_later, index, problem, 'Use a family of positive times, such as "loglogistic".')
    for frailty in marginal:
        for column in frailty.membership(rows.groups).columns:
            if column is not None:
                refuse(
                    is_later & (column != column[subjects.previous]),
                    index,
                    "A marginal curve needs a random slope's covariate to stay put, but it changes",
                    'Pass frailty="new", whose posterior mean survival is the marginal survival.',
                )


def _given(frame: pd.DataFrame, given: float | str | None) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, str):
        require_complete(frame, [given])
    column = frame[given] if isinstance(given, str) else pd.Series([given], name="given")
    return times(plain(column))[None, :, None]
