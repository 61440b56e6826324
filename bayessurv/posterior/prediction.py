"""Predictions for given rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayessurv.data.columns import keyword_column, refuse_missing, require_columns
from bayessurv.data.covariates import Covariates
from bayessurv.data.outcome import times as read_times
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError, check_choice
from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.hazards.curve import Hazard
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.specification import Specification


def _cumulative_hazard(hazard: Hazard, values: Values, rows: Covariates, times: Tensor) -> Tensor:
    return hazard.curve(values, rows).cumulative_hazard(times[..., None])


@dataclass(frozen=True)
class Prediction:
    spec: Specification
    values: Values
    chains: int
    covariates: Covariates
    index: pd.Index
    given: np.ndarray | None
    clock: str

    def survival(self, times: float | np.ndarray | list[float]) -> Estimate:
        """P(T > t), or P(T > t | T > given)."""
        asked = read_times(pd.Series(np.atleast_1d(times), name="times"))
        evaluate = Bound(_cumulative_hazard, self.spec.hazard, self.values)

        def compute(rows: np.ndarray) -> np.ndarray:
            covariates = self.covariates.take(rows)
            if self.given is None:
                return np.exp(-evaluate(covariates, asked[:, None])).swapaxes(0, 1)
            given = self.given[rows][None]
            at = (
                given + asked[:, None]
                if self.clock == "ahead"
                else np.maximum(asked[:, None], given)
            )
            return np.exp(evaluate(covariates, given) - evaluate(covariates, at)).swapaxes(0, 1)

        draws = next(iter(self.values.values())).shape[1]
        label = "Time ahead" if self.clock == "ahead" else "Time"
        return Estimate(
            "survival", compute, self.index, asked, (self.chains, draws // self.chains), label
        )


def predict(
    spec: Specification,
    values: Values,
    chains: int,
    sample: Sample,
    newdata: pd.DataFrame | None,
    given: float | str | None,
    clock: str,
) -> Prediction:
    check_choice("clock", clock, ("origin", "ahead"))
    if clock == "ahead" and given is None:
        raise ValueError('clock="ahead" counts from given=, so pass a time or a column for it.')
    frame = sample.frame if newdata is None else newdata
    covariates = spec.encoder.encode(frame)
    if "extra" in values:
        if newdata is not None:
            raise DataError("The extra term is known only for the fitted rows. Use predict().")
        covariates = replace(covariates, position=np.arange(len(frame)))
    known = None
    if isinstance(given, str):
        require_columns(frame, [given])
        refuse_missing({given: frame[given].isna()}, "Fill them in, or leave those rows out.")
        known = read_times(keyword_column("given", given).evaluate(frame))
    elif given is not None:
        known = read_times(pd.Series(float(given), frame.index, name="given"))
    return Prediction(spec, values, chains, covariates, frame.index, known, clock)
