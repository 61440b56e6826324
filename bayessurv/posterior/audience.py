"""For whom a prediction is: from rows of a DataFrame and the user's options to curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from numbers import Integral
from typing import cast

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, refuse, require_complete
from bayessurv.data.covariates import Covariates, Encoder
from bayessurv.data.discrete import period_spans
from bayessurv.data.expressions import Expression
from bayessurv.data.outcome import spells, times
from bayessurv.data.repeated import Repeated
from bayessurv.data.sample import Layout
from bayessurv.data.sides import Response
from bayessurv.data.storage_types import plain
from bayessurv.data.subjects import Subjects
from bayessurv.data.timing import Timing, time_column
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.posterior.curves.assembly import Paths, assemble
from bayessurv.posterior.curves.cohort import Cohort
from bayessurv.posterior.curves.marginal import MarginalCurves
from bayessurv.posterior.curves.numbered import NumberedCurves
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.state import Posterior

type Given = float | timedelta | date | str | None

FRAILTY_MODES = ("marginal", "cluster", "new", "typical")


@dataclass(frozen=True)
class Options:
    given: Given = None
    clock: str = "origin"
    frailty: str | None = None
    id: str | None = None
    constant_hazard: bool = False
    event: int | None = None
    selected: bool = False

    def __post_init__(self) -> None:
        check_choice("clock", self.clock, ("origin", "ahead"))
        check_choice("frailty", self.frailty, (None, *FRAILTY_MODES))
        keyword_column("id", self.id)
        if self.clock == "ahead" and self.given is None:
            raise ValueError('clock="ahead" counts from given=, so pass a time or a column for it.')
        if self.event is not None and not (isinstance(self.event, Integral) and self.event >= 1):
            raise ValueError(f"event= takes the number of an event, from 1, not {self.event!r}.")
        if pd.api.types.is_list_like(self.given):
            raise ValueError("given= takes one time, or the name of a column of times.")


@dataclass(frozen=True)
class Audience:
    cohort: Cohort
    frame: pd.DataFrame  # one row for each curve: along a path, the subject's last
    frailty: str | None  # the mode that was used
    kinds: Callable[[], np.ndarray]  # codes that are equal only for equal curves


def from_frame(
    posterior: Posterior, frame: pd.DataFrame, options: Options, *, is_fitted: bool = False
) -> Audience:
    """`is_fitted` says that the rows are the fitted ones, unchanged."""
    spec, (hazard, encoder) = posterior.spec, _predicted(posterior.spec, options)
    if not len(frame):
        raise DataError("There are no rows to predict for.")
    modes = {
        f.key: options.frailty
        or ("cluster" if set(f.clusters.grouping.columns) <= set(frame) else "marginal")
        for f in spec.frailties
    }
    rows = encoder.encode(frame, [f.clusters for f in spec.frailties if modes[f.key] == "cluster"])
    if is_fitted:
        rows = replace(rows, position=np.arange(len(frame)))
    paths = None if options.id is None else _paths(spec.layout, frame, options.id)
    return from_covariates(posterior, hazard, frame, rows, modes, options, paths)


def from_covariates(
    posterior: Posterior,
    hazard: Hazard,
    frame: pd.DataFrame,
    rows: Covariates,
    modes: dict[str, str],
    options: Options,
    paths: Paths | None = None,
) -> Audience:
    spec, values = posterior.spec, posterior.parameters | posterior.baselines
    if "extra" in posterior.values:
        if rows.position is None:
            raise DataError("The extra term is known only for the fitted rows. Use predict().")
        values["extra"] = posterior.values["extra"]
    if options.event is not None:
        rows = replace(rows, number=np.full(len(frame), options.event - 1))
    for frailty in spec.frailties:
        if modes[frailty.key] == "cluster":
            values[frailty.key] = posterior.effects(frailty)
        elif modes[frailty.key] == "new":
            rng = np.random.default_rng(posterior.seed(frailty))
            values[frailty.key] = frailty.draw(values, 1, rng)
    marginal = [frailty for frailty in spec.frailties if modes[frailty.key] == "marginal"]
    given = _given(spec.layout.response, frame, options, paths)
    if paths is not None:
        _check_paths(hazard, marginal, rows, paths.subjects, frame.index)
        frame = frame.iloc[paths.subjects.last]
        frame = frame.set_axis(paths.subjects.labels.to_flat_index().rename(None))
    scale = spec.follow_up - max(hazard.start, 0) or 1.0
    curves = assemble(hazard, values, rows, scale, marginal, paths)
    if options.event and given is not None and isinstance(curves, MarginalCurves):
        # On a clock that runs on, the earlier events all fell before `given`, and mark the frail.
        form = cast(Repeated, spec.layout.form)
        curves = curves if form.is_gap or form.marginals else curves.having_had(options.event - 1)
    periods = spec.layout.periods
    if periods and periods.is_numbered and not options.constant_hazard:
        curves = NumberedCurves(curves, periods.edges)
    cohort = Cohort(curves, given, options.clock == "ahead")
    used = set(modes.values())
    by_term = ", ".join(f"{modes[f.key]} for {f.clusters.grouping.name}" for f in spec.frailties)
    mode = by_term if len(used) > 1 else next(iter(used), None)
    return Audience(
        cohort, frame, mode, partial(_kinds, rows, paths, cohort.given, "extra" in values)
    )


def _kinds(
    rows: Covariates, paths: Paths | None, given: np.ndarray | None, all_differ: bool
) -> np.ndarray:
    last = np.arange(len(rows.x)) if paths is None else paths.subjects.last
    if all_differ or (paths is not None and rows.changes(paths.subjects).any()):
        return np.arange(len(last))
    times = np.broadcast_to(0.0 if given is None else given.ravel(), last.shape)
    table = np.column_stack([times, *(array[last] for array in rows.arrays)])
    return pd.factorize(np.array([row.tobytes() for row in table], object))[0]


def at_zero(posterior: Posterior, options: Options) -> Audience:
    """A row with every covariate at zero, for each stratum."""
    hazard, encoder = _predicted(posterior.spec, options)
    check_choice("frailty", options.frailty, ("typical", "marginal", "new"))
    frame = pd.DataFrame(index=encoder.strata.labels if encoder.strata else ["baseline"])
    modes = {frailty.key: str(options.frailty) for frailty in posterior.spec.frailties}
    paths = None if options.id is None else _paths(posterior.spec.layout, frame, options.id)
    rows = encoder.at_zero(len(frame))
    return from_covariates(posterior, hazard, frame, rows, modes, options, paths)


def _predicted(spec: Specification, options: Options) -> tuple[Hazard, Encoder]:
    """The hazard that the options ask for, and the encoder of what it needs."""
    is_population = spec.hazard.population is spec.hazard
    if options.selected and is_population:
        raise ValueError("selected= is for data that were selected, and these are the population.")
    if not spec.layout.form.is_timed and (options.given, options.id) != (None, None):
        raise ValueError("given= and id= are for event times, and this model has none.")
    if options.event is not None and spec.layout.form.ends_at_event:
        raise ValueError("event= is for Recurrent, and this model has one event for each subject.")
    if options.selected or is_population:
        return spec.hazard, spec.encoder
    return spec.hazard.population, replace(spec.encoder, parts={})


def _paths(layout: Layout, frame: pd.DataFrame, id: str) -> Paths:
    response = layout.response.timed(layout.response.time_unit, id)
    arguments = response.arguments
    if layout.periods and layout.period:
        require_complete(frame, [id, layout.period])
        start, stop = period_spans(layout.periods, frame[layout.period])
    elif not set(frame).issuperset(["start", "stop"]) and "start" not in arguments:
        require_complete(frame, [id])
        has_entry = "entry" in arguments or not layout.form.ends_at_event
        if has_entry and set(frame).issuperset(layout.response.columns()):
            outcome = layout.form.read(response, frame)
            start, stop = outcome.entry, outcome.exit
        else:
            remedy = "Give each row's period in columns named start and stop."
            refuse(frame[id].duplicated(), frame.index, f"{id!r} repeats", remedy)
            start, stop = np.zeros(len(frame)), np.ones(len(frame))
    else:
        bounds = [arguments.get(role, Expression.of_column(role)) for role in ("start", "stop")]
        require_complete(frame, [id, *(column for bound in bounds for column in bound.columns)])
        timing = Timing(response.time_unit, id)
        origins = timing.origins(bounds[0], frame)
        start, stop = (timing.elapsed(time_column(bound, frame), origins) for bound in bounds)
        start, stop = spells(start, stop.mask(stop == np.inf, np.finfo(float).max))
    return Paths(Subjects.link(plain(frame[id]), start, stop), start, stop)


def _check_paths(
    hazard: Hazard, marginal: list[Frailty], rows: Covariates, subjects: Subjects, index: pd.Index
) -> None:
    is_later = subjects.previous >= 0
    hazard.check_paths(rows, subjects, index)
    if np.isinf(hazard.start):
        problem = "A family with mass below zero takes no covariate paths, but a subject goes on"
        refuse(is_later, index, problem, 'Use a family of positive times, such as "loglogistic".')
    for frailty in marginal:
        for column in frailty.membership(rows.groups).columns:
            if column is not None:
                refuse(
                    subjects.changes(column),
                    index,
                    "A marginal curve needs a random slope's covariate to stay put, but it changes",
                    'Pass frailty="new", whose posterior mean survival is the marginal survival.',
                )


def _given(
    response: Response, frame: pd.DataFrame, options: Options, paths: Paths | None
) -> np.ndarray | None:
    """A date counts from the subject's first start date, as the fitted dates did."""
    if (given := options.given) is None:
        return None
    rows = slice(None) if paths is None else paths.subjects.last
    timing = Timing(response.time_unit, options.id or (response.timing or Timing()).id)
    if isinstance(given, str):
        require_complete(frame.iloc[rows], [given])
        column = frame[given].iloc[rows]
    elif isinstance(given, date | np.datetime64):
        column = pd.Series(given, frame.index, name="given").iloc[rows]
    else:
        column = pd.Series([given], name="given")
    origins = timing.origins(response.start, frame) if response.time_unit else None
    elapsed = timing.elapsed(column, None if origins is None else origins.iloc[rows])
    return times(elapsed)[None, :, None]
