"""The three ways of saying whom a prediction is for."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.columns import empty_rows
from bayessurv.data.frames import Frame, as_frame
from bayessurv.errors import DataError, suggestion
from bayessurv.posterior import audience
from bayessurv.posterior.audience import Audience, Options
from bayessurv.posterior.curves.cohort import Populations
from bayessurv.posterior.enrichment import Strata, sampling_strata
from bayessurv.posterior.prediction import Prediction, repeats_subjects, row_weights
from bayessurv.posterior.state import Posterior


def predict(posterior: Posterior, newdata: Frame | None, options: Options) -> Prediction:
    frame = (
        posterior.sample("predict() with no rows").frame if newdata is None else as_frame(newdata)
    )
    rows = audience.from_frame(posterior, frame, options, is_fitted=newdata is None)
    return _row_by_row(posterior, rows, options)


def baseline(posterior: Posterior, options: Options) -> Prediction:
    return _row_by_row(posterior, audience.at_zero(posterior, options), options)


def standardize(
    posterior: Posterior, at: Mapping[str, Any] | None, over: Frame | None, options: Options
) -> Prediction:
    if not isinstance(at, Mapping | None):
        raise ValueError(
            'at= takes values by column, as in {"fin": [0, 1]}. Pass a population as over=.'
        )
    spec = posterior.spec
    frame = (
        posterior.sample("standardize() with no over=").frame if over is None else _population(over)
    )
    if options.id is None and repeats_subjects(posterior, frame):  # each subject counts once
        options = replace(options, id=spec.layout.id)
    settings = {
        name: list(v) if pd.api.types.is_list_like(v) else [v] for name, v in (at or {}).items()
    }
    known = spec.encoder.all_columns
    for name, values in settings.items():
        if name not in known or not values:
            problem = "has no values" if name in known else "is not a covariate of the model"
            raise DataError(f"In at=, {name!r} {problem}. {suggestion(name, known)}")
    scenarios = [dict(zip(settings, v, strict=True)) for v in itertools.product(*settings.values())]
    audiences = tuple(
        audience.from_frame(
            posterior, frame.assign(**scenario), options, is_fitted=over is None and not at
        )
        for scenario in scenarios
    )
    weights = row_weights(posterior, audiences[0].frame)
    if not weights.any():
        raise DataError(f"Every weight in {spec.layout.weights!r} is zero, so nobody is averaged.")
    strata = None if options.selected else sampling_strata(posterior, frame)
    counted, weights = _distinct(audiences, weights, strata)
    weights, tilts = weights / weights.sum(), None
    if strata:
        codes = strata.codes[counted]
        factors = strata.weights / (weights @ strata.weights[codes])
        tilts = codes, np.broadcast_to(factors, (len(factors), int(np.prod(posterior.sizes))))
    cohorts = tuple(one.cohort.take(counted) for one in audiences)
    labels = [", ".join(f"{k}={v}" for k, v in scenario.items()) or "all" for scenario in scenarios]
    curves = Populations(cohorts, weights, tilts)
    return Prediction(posterior, curves, pd.DataFrame(scenarios, labels), audiences, options)


def _population(over: Frame) -> pd.DataFrame:
    """Less its empty rows, unless it is so narrow that one missing value makes a row empty."""
    frame = as_frame(over)
    if frame.shape[1] < 2:
        return frame
    return frame[~empty_rows(frame, frame.iloc[:, 0].isna().to_numpy())]


def _distinct(
    audiences: tuple[Audience, ...], weights: np.ndarray, strata: Strata | None
) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of rows that have the same curves in every scenario, and the set's weight."""
    kinds = pd.DataFrame(np.column_stack([one.kinds() for one in audiences]))
    kinds["stratum"] = strata.codes if strata else 0
    codes = kinds.groupby(list(kinds), sort=False).ngroup().to_numpy()
    totals, first = np.bincount(codes, weights), np.unique(codes, return_index=True)[1]
    return first[totals > 0], totals[totals > 0]


def _row_by_row(posterior: Posterior, rows: Audience, options: Options) -> Prediction:
    labels = pd.DataFrame(index=rows.frame.index.to_flat_index())
    return Prediction(posterior, rows.cohort, labels, (rows,), options)
