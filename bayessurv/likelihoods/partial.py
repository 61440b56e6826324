"""The partial likelihood of a whole sample, and the baseline hazard given its draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from bayessurv.data.columns import refuse
from bayessurv.data.outcome import Outcome
from bayessurv.data.runs import expand_runs
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError
from bayessurv.graphs import Bound, Tensor, Values
from bayessurv.graphs.functions import sum_by
from bayessurv.graphs.threads import in_parallel
from bayessurv.hazards import cuts
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.hazards.partial import LOG_UNIT, TIMES, TOTALS
from bayessurv.likelihoods.blocks import Evaluator, Part, count_draws
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.entry import conditioned
from bayessurv.likelihoods.risk_sets import EventTimes, RiskSets
from bayessurv.priors.scopes import scoped_name

_MOST_STEPS = 500  # beyond this many event times, the baseline is drawn at quantiles of them
_MOST_CELLS = 2**28  # of the baseline's draws


def likelihood_of(
    sample: Sample, hazard: Hazard, frailties: tuple[Frailty, ...] = ()
) -> CensoredLikelihood:
    return (PartialLikelihood if hazard.ties else CensoredLikelihood)(sample, hazard, frailties)


@dataclass(frozen=True)
class PartialBlock:
    hazard: Hazard
    causes: tuple[RiskSets, ...]
    units: Tensor

    def total(self, values: Values) -> Tensor:
        return sum(sets.total(self.hazard, values) for sets in self.causes)

    def by_unit(self, values: Values) -> Tensor:
        return sum(sum_by(s.by_spell(self.hazard, values), s.unit, self.units) for s in self.causes)


class PartialLikelihood(CensoredLikelihood):
    """Risk sets tie every subject to the others, so it is all one block."""

    is_separable = False

    def __init__(self, sample: Sample, hazard: Hazard, frailties: tuple[Frailty, ...] = ()) -> None:
        super().__init__(sample, hazard)
        self.frailties, outcome, index = frailties, sample.outcome, sample.frame.index
        problem = "The partial likelihood needs exact event times, but an interval is given"
        refuse(outcome.is_event & ~outcome.is_exact, index, problem, "Use another baseline.")
        for frailty in frailties:
            refuse(
                np.isin(np.arange(len(index)), conditioned(sample, frailty)),
                index,
                "The partial likelihood cannot allow for late entry selecting the less frail, but "
                "a subject who is alone in a cluster enters late",
                'Use another baseline, or cluster_entry="unselected" if risk starts at entry.',
            )

    @property
    def cells_per_row(self) -> int:
        return max(sum(len(sets.exit) for sets, _ in self._causes) // len(self.row_units), 1)

    @property
    def risk_set_key(self) -> str:
        strata, form = self.sample.encoder.strata, self.sample.layout.form
        return f"{self.hazard.ties} {strata and strata.name} {self.hazard.baselines} {form}"

    def whole(self) -> PartialBlock:
        causes = tuple(sets for sets, _ in self._causes)
        return PartialBlock(self.hazard, causes, np.array(len(self.sample.subjects)))

    @cached_property
    def parts(self) -> list[Part]:
        # Several draws at once make one pass over the covariates serve them all.
        cells = len(self.row_units) * self.cells_per_row
        width, block = max(2**17 // cells, min(2**21 // cells, 8), 1), self.whole()
        return [Part(slice(0, len(self.sample.subjects)), width, block, Evaluator.of(block))]

    def curvature(self, cause: int, scores: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Moving every row at once changes nothing here, so this is each row's expected events."""
        sets = self._causes[cause][0]
        return np.bincount(np.asarray(sets.rows.position), sets.events, len(scores)) - scores

    def draw_baselines(self, values: Values, seed: int) -> Values:
        """Given the rest, each rise is gamma, with the events for its shape."""
        starts, ends = self._cells()
        times = np.unique([0.0, *starts, *ends, 2 * ends[-1] + 1])
        strata = len(self.sample.encoder.strata.levels) if self.sample.encoder.strata else 1
        strata, draws = strata * self.hazard.baselines, count_draws(values)
        if strata * len(times) * draws > _MOST_CELLS:
            raise DataError(
                f"The baselines of {strata:,} strata are too many to draw. To predict, use fewer "
                "strata or draws, or a (1 | g) term in their place."
            )
        found = {TIMES: np.broadcast_to(times[:, None], (len(times), draws))}
        for cause, (sets, at) in enumerate(self._causes):
            place = np.searchsorted(times, ends[np.searchsorted(ends, at.time)])
            cells = at.stratum * len(times) + place, np.arange(len(place))
            gather = scipy.sparse.csr_array(
                (np.ones(len(place)), cells), (strata * len(times), len(place))
            )
            rises, log_units = self._rises(sets, gather, values, [seed, cause])
            log_unit = np.zeros((strata, draws))
            log_unit[np.unique(at.stratum)] = log_units
            totals = rises.reshape(strata, len(times), draws).cumsum(axis=1).reshape(-1, draws)
            for name, value in ((TOTALS, totals), (LOG_UNIT, log_unit)):
                found[
                    scoped_name(name, self.hazard.causes[cause]) if self.hazard.causes else name
                ] = value
        return found

    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The stretches over which the baseline rises: a sliver at each event, or runs of them."""
        ends = np.unique(np.concatenate([at.time for _, at in self._causes]))
        sliver = 1e-9 * np.diff(ends, prepend=0).clip(1e-3 * (ends[-1] or 1))
        ends = np.maximum(ends, sliver)  # an event at zero comes just after it
        starts = (ends - sliver).clip(0)
        if len(ends) <= _MOST_STEPS:
            return starts, ends
        shares = np.append(cuts.graded_shares(_MOST_STEPS), 1)
        last = np.unique(np.quantile(np.arange(len(ends)), shares, method="inverted_cdf"))
        return starts[np.append(0, last[:-1] + 1)], ends[last]

    def _rises(
        self, sets: RiskSets, gather: scipy.sparse.csr_array, values: Values, seed: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        jumps = Bound(RiskSets.jumps, sets, self.hazard)

        def draw(_: Part, draws: slice, some: Values) -> np.ndarray:
            each, log_unit = jumps(some)
            mean, variance = gather @ each, gather @ (each**2 / sets.deaths[:, None])
            scale = np.divide(variance, mean, out=np.ones(mean.shape), where=variance > 0)
            rng = np.random.default_rng([*seed, draws.start])
            shape = (mean / scale).round(9)  # NumPy's method, and so its stream, changes at 1
            return np.vstack([rng.gamma(shape, scale), log_unit])

        drawn = np.hstack(list(in_parallel(draw, self.parts[0].batches(values))))
        return drawn[: gather.shape[0]], drawn[gather.shape[0] :]

    @cached_property
    def _causes(self) -> list[tuple[RiskSets, EventTimes]]:
        return list(self._risk_sets())

    def _risk_sets(self) -> Iterator[tuple[RiskSets, EventTimes]]:
        sample, hazard = self.sample, self.hazard
        episodes = sample.layout.form.episodes(sample.outcome, sample.subjects)
        spell, outcome = _split(episodes.outcome, sample.weights[episodes.rows] > 0, hazard.changes)
        rows = episodes.rows[spell]
        number = None if episodes.number is None else episodes.number[spell]
        covariates = replace(self._covariates.take(rows), number=number)
        others = hazard.stratum(covariates), sample.weights[rows], self.row_units[rows]
        for cause in range(len(hazard.causes)) or [None]:
            own = outcome if cause is None else outcome.only(outcome.mark == cause)
            yield RiskSets.of(cause, covariates, own, *others, hazard.ties == "efron")


def _split(outcome: Outcome, counted: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, Outcome]:
    """The counted spells, cut wherever an effect changes."""
    first = np.searchsorted(times, outcome.entry, "right")
    last = np.maximum(np.searchsorted(times, outcome.exit), first)
    spell, piece = expand_runs(first, (last - first + 1) * counted)
    own, edges = outcome.take(spell), np.concatenate([[0.0], times, [np.inf]])
    entry, exit = np.maximum(own.entry, edges[piece]), np.minimum(own.exit, edges[piece + 1])
    return spell, replace(own, entry=entry, lower=exit).only(piece == last[spell])
