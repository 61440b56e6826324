"""What can be predicted, for rows or for populations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, cast

import numpy as np
import pandas as pd

from bayessurv.data.columns import frequencies, keyword_column, require_complete
from bayessurv.errors import DataError, listing
from bayessurv.hazards.curve import Hazard
from bayessurv.posterior import forecast
from bayessurv.posterior.audience import Audience, Options
from bayessurv.posterior.clock import CONSTANT, Clock, Times
from bayessurv.posterior.curves.causes import CauseCurves, draw_cause
from bayessurv.posterior.curves.cohort import Ahead, Cohort, Populations
from bayessurv.posterior.curves.counting import counter
from bayessurv.posterior.curves.grids import MOST_CELLS
from bayessurv.posterior.estimate import Estimate, remembered
from bayessurv.posterior.state import Posterior

type Seed = int | np.random.Generator | None
type _Curves = Cohort | Populations


def _if_offered[Method: Callable[..., Estimate]](method: Method) -> Method:
    @wraps(method)
    def checked(self: "Prediction", *args: Any, **kwargs: Any) -> Estimate:
        if method.__name__ not in self._hazard.predictions:
            raise ValueError(f"{method.__name__}() means nothing for this model. {self._menu}")
        return method(self, *args, **kwargs)

    return cast(Method, checked)


@dataclass(frozen=True, repr=False)
class Prediction:
    """Whom to predict for. Each method says what, and gives an `Estimate`.

    Attributes:
        frailty: How a frailty is treated, or None if the model has none.
    """

    _posterior: Posterior
    _curves: _Curves
    _rows: pd.DataFrame  # indexed by the rows' labels, with a column for each value that was set
    _audiences: tuple[Audience, ...]
    _options: Options

    def __repr__(self) -> str:
        frailty = f", frailty: {self.frailty}" if self.frailty else ""
        return f"Prediction for {listing(self._rows.index, 4)}{frailty}. {self._menu}"

    @property
    def frailty(self) -> str | None:
        return self._audiences[0].frailty

    @_if_offered
    def survival(self, times: Times) -> Estimate:
        """The probability of being event-free at each time."""
        return self._over_time("survival", times, lambda curves, t: curves.survival(t))

    @_if_offered
    def incidence(self, times: Times) -> Estimate:
        """The probability of the event by each time. With competing risks, it is by cause."""
        if self._hazard.causes:
            return self._ahead("incidence", times, CauseCurves.incidence)
        return self._over_time("incidence", times, lambda c, t: -np.expm1(-c.cumulative_hazard(t)))

    @_if_offered
    def cumulative_hazard(self, times: Times) -> Estimate:
        return self._over_time("cumulative hazard", times, lambda c, t: c.cumulative_hazard(t))

    @_if_offered
    def hazard(self, times: Times) -> Estimate:
        """The event rate. In discrete time, the chance in the period, for one who reaches it.

        With competing risks, it is by cause.
        """
        if self._hazard.causes:
            return self._over_time(
                "hazard", times, lambda c, t: np.exp(c.log_hazards(t)), by_cause=True
            )

        def hazard(curves: _Curves, t: np.ndarray) -> np.ndarray:
            if (period := self._clock.period(curves, t)) is None:
                return np.exp(curves.log_hazard(t))
            return -np.expm1(np.subtract(*map(curves.cumulative_hazard, period)))

        return self._clock.of_period(self._over_time("hazard", times, hazard))

    @_if_offered
    def density(self, times: Times) -> Estimate:
        """The density of the event time. In discrete time, the probability of the period."""

        def density(curves: _Curves, t: np.ndarray) -> np.ndarray:
            if (period := self._clock.period(curves, t)) is None:
                return np.exp(curves.log_hazard(t) - curves.cumulative_hazard(t))
            return np.subtract(*map(curves.survival, period))

        return self._clock.of_period(self._over_time("density", times, density))

    @_if_offered
    def rmst(self, horizon: Times) -> Estimate:
        """The restricted mean survival time: the mean of the event time, capped at the horizon."""
        return self._over_time(
            "RMST", horizon, lambda c, t: c.restricted_mean(t), np.ndim(horizon) > 0
        )

    @_if_offered
    def time_lost(self, horizon: Times) -> Estimate:
        """The horizon less the RMST. With competing risks, it is by cause."""
        keep = np.ndim(horizon) > 0
        if self._hazard.causes:
            return self._ahead("time lost", horizon, CauseCurves.time_lost, keep)
        return self._over_time("time lost", horizon, lambda c, t: t - c.restricted_mean(t), keep)

    @_if_offered
    def quantile(self, q: Times) -> Estimate:
        """The time by which the share q have had the event. It is infinite if they never do."""
        shares = np.atleast_1d(np.asarray(q, dtype=float))
        if shares.ndim > 1 or not len(shares) or not ((shares > 0) & (shares < 1)).all():
            raise ValueError(f"q must be between 0 and 1, not {q!r}.")
        target = -np.log1p(-shares)[:, None, None]
        name = "quantile" if np.ndim(q) else "median time" if q == 0.5 else f"{q:g} quantile"
        axis = pd.Index(shares, name="q") if np.ndim(q) else None
        return self._estimate(
            name, lambda rows: self._curves.take(rows).time_at(target), axis, None
        )

    @_if_offered
    def median(self) -> Estimate:
        return self.quantile(0.5)

    @_if_offered
    def mean(self) -> Estimate:
        """The mean event time. It always rests on the model's tail, so consider `rmst`."""
        if self._posterior.spec.layout.periods and not self._options.constant_hazard:
            raise ValueError(
                f"A mean needs the hazard after the last period. Use rmst(), or {CONSTANT}"
            )
        return self._estimate(
            "mean time", lambda rows: self._curves.take(rows).mean(), None, np.True_
        )

    @_if_offered
    def simulate(self, random_seed: Seed = None, *, by_cause: bool = False) -> Estimate:
        """One event time for each row and draw, with no censoring. It is infinite if none comes.

        A count or binary model gives its own outcome. With `by_cause`, the time stands under the
        cause that came first, and the others' are infinite.
        """
        if by_cause and not self._hazard.causes:
            raise ValueError("by_cause= is for CompetingRisks, and this model has one cause.")
        entropy, draws = (
            int(np.random.default_rng(random_seed).integers(2**63)),
            self._curves.shape[1],
        )
        if not self._posterior.spec.layout.form.is_timed:
            return self._drawn(entropy)

        def simulate(rows: np.ndarray) -> np.ndarray:
            generators = [np.random.default_rng([entropy, row]) for row in rows]
            curves = self._curves.take(rows)
            time = curves.time_at(
                np.array([[rng.standard_exponential(draws) for rng in generators]])
            )
            if not by_cause:
                return time
            cause = draw_cause(curves, time, np.array([rng.random(draws) for rng in generators]))
            return np.where(
                np.arange(len(self._hazard.causes))[:, None, None] == cause, time, np.inf
            )

        return self._estimate("simulated time", simulate, None, None, by_cause=by_cause)

    @_if_offered
    def events(self, times: Times, by: str | None = None, *, random_seed: Seed = 0) -> Estimate:
        """The number of events among all the rows by each time, as a predictive distribution.

        `by` names a column whose groups are counted apart.
        """
        if repeats_subjects(self._posterior, self._audiences[0].frame):
            id = self._posterior.spec.layout.id
            raise DataError(
                f"Several rows have the same {id!r}, and each would count as a subject. "
                f"Predict with id={id!r}, or keep one row for each subject."
            )
        asked, groups, labels = self._clock.times(times), [], []
        for scenario, one in zip(self._rows.index, self._audiences, strict=False):
            prefix = [str(scenario)] if isinstance(self._curves, Populations) else []
            counts = row_weights(self._posterior, one.frame)
            for label, rows in forecast.groups(one.frame, by, counts):
                groups.append((one.cohort.take(rows), counts[rows]))
                labels.append(", ".join([*prefix, label]) if prefix and by else (*prefix, label)[0])
        entropy = int(np.random.default_rng(random_seed).integers(2**63))

        def count(rows: np.ndarray) -> np.ndarray:
            totals = [forecast.count_events(*groups[row], asked, [entropy, row]) for row in rows]
            return np.stack(totals, axis=1)

        beyond = np.array([asked + cohort.offset.max() > self._clock.last for cohort, _ in groups])
        axis = pd.Index(asked, name="time")
        return self._estimate("events", count, axis, beyond, pd.DataFrame(index=labels))

    @_if_offered
    def cure_probability(self) -> Estimate:
        """The probability of never having the event, for one who is event-free at `given`."""
        return self._estimate(
            "cure probability", lambda rows: self._curves.take(rows).cure_probability(), None, False
        )

    @_if_offered
    def probability(self) -> Estimate:
        """The probability of the event, or of a count above zero."""
        return self._untimed("probability", "probability")

    @_if_offered
    def expected_count(self, times: Times | None = None) -> Estimate:
        """The mean count. Of repeated events, it is by each time, or between `given` and it."""
        if not self._posterior.spec.layout.form.is_timed:
            if times is not None:
                raise ValueError(
                    "A count is over each row's exposure. Set that, and give no times."
                )
            return self._untimed("expected count", "mean")
        if times is None:
            raise ValueError("Give the times by which to count the events.")
        is_fresh = (self._options.given, self._options.event) == (None, None)
        return self._ahead("expected count", times, counter(self._posterior.spec, is_fresh))

    @property
    def _hazard(self) -> Hazard:
        return self._posterior.spec.hazard

    @property
    def _breaks(self) -> int:
        return len(self._audiences[0].cohort.take(np.zeros(1, np.int64)).inner.breaks)

    @property
    def _menu(self) -> str:
        *others, last = self._hazard.predictions
        return f"Ask for {', '.join(others)} or {last}."

    @property
    def _clock(self) -> Clock:
        return Clock(
            self._posterior.spec, self._curves, self._audiences[0].cohort.given, self._options
        )

    def _untimed(self, name: str, formula: str) -> Estimate:
        def compute(rows: np.ndarray) -> np.ndarray:
            return self._curves.take(rows).expect(
                lambda c, *_: c.formula(formula), np.zeros((1, 1, 1))
            )

        return replace(self._estimate(name, compute, None, False), extrapolated=None)

    def _drawn(self, entropy: int) -> Estimate:
        """An outcome that is not a time, for each row and draw."""
        if not isinstance(cohort := self._curves, Cohort):
            raise ValueError("Outcomes are simulated for rows. Use predict().")

        def draw(row: int) -> np.ndarray:
            rng = np.random.default_rng([entropy, row])
            return self._hazard.draw(
                cohort.inner.take(np.array([row])).within_clusters(rng).formula, rng
            )

        def compute(rows: np.ndarray) -> np.ndarray:
            return np.concatenate([draw(row) for row in rows], axis=1)

        return replace(self._estimate("simulated outcome", compute, None, False), extrapolated=None)

    def _ahead(self, name: str, times: Times, quantity: Ahead, keep: bool = True) -> Estimate:
        """A quantity that builds up, cell by cell, from `given`."""
        is_exact = self._hazard.is_stepwise and self._hazard.causes
        depth = self._breaks + (0 if is_exact else MOST_CELLS)
        estimate = self._over_time(
            name, times, lambda c, t: c.expect(quantity, t, depth), keep, bool(self._hazard.causes)
        )
        cells = estimate.cells and estimate.cells * (1 + depth // np.size(times))
        return replace(estimate, cells=cells)

    def _over_time(
        self,
        name: str,
        times: Times,
        quantity: Callable[[Any, np.ndarray], np.ndarray],
        keep: bool = True,
        by_cause: bool = False,
    ) -> Estimate:
        """With `by_cause`, the quantity has a first axis of causes."""
        asked = self._clock.times(times)

        def compute(rows: np.ndarray) -> np.ndarray:
            found = quantity(self._curves.take(rows), asked[:, None, None])
            return found.swapaxes(0, 1).reshape(-1, *found.shape[2:]) if by_cause else found

        axis, beyond = pd.Index(asked, name="time"), asked + self._clock.offsets > self._clock.last
        return self._estimate(name, compute, axis if keep else None, beyond, by_cause=by_cause)

    def _estimate(
        self,
        name: str,
        compute: Callable[[np.ndarray], np.ndarray],
        axis: pd.Index | None,
        extrapolated: Any,
        rows: pd.DataFrame | None = None,
        by_cause: bool = False,
    ) -> Estimate:
        """`extrapolated` is by row and time, or None if the result is itself a time."""
        is_reduced = rows is not None or isinstance(self._curves, Populations)
        # Areas and quantiles hold a number for each break in the hazard, or a search's brackets.
        is_plain = axis is not None and extrapolated is not None
        depth = 1 if is_plain else max(self._breaks, 4)
        causes = self._posterior.spec.layout.form.labels if by_cause else None
        return Estimate(
            name=name,
            compute=remembered(compute) if is_reduced else compute,
            rows=self._rows if rows is None else rows,
            axis=axis,
            sizes=self._posterior.sizes,
            cells=None if is_reduced else self._curves.cells * depth,
            extrapolated=extrapolated,
            horizon=self._clock.last - self._clock.offsets if extrapolated is None else None,
            frailty=self.frailty,
            clock=self._options.clock,
            posterior=self._posterior,
            causes=causes,
        )


def repeats_subjects(posterior: Posterior, frame: pd.DataFrame) -> bool:
    id = posterior.spec.layout.id
    return id is not None and id in frame and bool(frame[id].dropna().duplicated().any())


def row_weights(posterior: Posterior, frame: pd.DataFrame) -> np.ndarray:
    """Rows that have the model's column of weights count that many times."""
    name = posterior.spec.layout.weights
    if name is None or name not in frame:
        return np.ones(len(frame))
    require_complete(frame, [name])
    return frequencies(keyword_column("weights", name), frame)
