"""Averaging over the population when the rows are a sample with too many events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from bayessurv.errors import DataError
from bayessurv.posterior.state import Posterior


@dataclass(frozen=True)
class Strata:
    codes: np.ndarray  # of the rows
    weights: np.ndarray  # how many of the population a row stands for, by (stratum, draw)


def sampling_strata(posterior: Posterior, frame: pd.DataFrame) -> Strata | None:
    """None if the rows stand for themselves."""
    layout, hazard = posterior.spec.layout, posterior.spec.hazard
    if not set(layout.response.columns()) <= set(frame):
        return None
    if not layout.form.keeps_subjects and _are_fitted(posterior, frame):
        raise DataError(
            "The fitted rows hold too many subjects with events to stand for the population. "
            "Pass the population's subjects as over=, without the outcome."
        )
    if (shares := hazard.event_shares(posterior.values)) is None:
        return None
    share, prevalence = shares
    outcome = layout.response.arguments["y"]
    is_event = (outcome.evaluate(frame) == 1).to_numpy()
    if _are_fitted(posterior, frame):
        weights = np.array([(1 - prevalence) / (1 - share), prevalence / share])
        return Strata(is_event.astype(np.int64), weights)
    gaps = np.abs(
        logit([share, prevalence.mean()]) - logit((is_event.sum() + 0.5) / (len(frame) + 1))
    )
    if gaps[0] < gaps[1] and gaps[1] > 1 and is_event.any():
        raise DataError(
            f"{str(outcome)!r} is 1 in {is_event.mean():.1%} of these rows, more like the sample "
            "than the population. If they are the population, drop that column. If they are "
            "fitted rows, keep their index, and attach the data to a loaded fit."
        )
    return None


def _are_fitted(posterior: Posterior, frame: pd.DataFrame) -> bool:
    if posterior.attached is None:
        return False
    fitted, spec = posterior.attached.sample.frame, posterior.spec
    names = [*spec.layout.response.columns(), *spec.encoder.columns]
    names = [name for name in dict.fromkeys(names) if name in frame]
    own, known = (pd.util.hash_pandas_object(rows[names]) for rows in (frame, fitted))
    return bool(own.isin(known).all())
