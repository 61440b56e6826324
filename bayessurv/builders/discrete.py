"""Discrete-time hazard regression."""

from collections.abc import Mapping

from bayessurv.builders.model import Model
from bayessurv.data.discrete import read_discrete
from bayessurv.data.edges import Cuts
from bayessurv.data.frames import Frame
from bayessurv.errors import check_choice
from bayessurv.hazards.discrete import DiscreteTime
from bayessurv.hazards.duration import DURATIONS
from bayessurv.hazards.frailty import frailties_of
from bayessurv.hazards.links import LINKS
from bayessurv.hazards.rare import require_large_clusters
from bayessurv.hazards.varying import TimeVarying
from bayessurv.priors import Prior


class DiscreteHazard(Model):
    """link(P(event in period j | at risk)) = baseline_j + x b.

    It matches Stata's `cloglog`, `logit` and `probit` on person-period rows, and with `(1 | g)`
    their `xt` forms.

    Args:
        formula: `"Surv(time, event) ~ ..."` for one row per subject, or `"y ~ ..."` for
            person-period rows.
        cuts: The edges of the periods. Without them, times must be whole numbers of periods.
        closed: "left" for periods [a, b), as in Stata's `egen cut`, or "right" for (a, b].
        censored_period: How a period that is censored part-way counts: by the "fraction" that was
            observed, or as "survived", which is the textbook recipe and is biased.
        period: For person-period rows, the column that numbers the periods. A column named
            `observed_fraction`, as `person_period` writes, gives the share of the period at risk.
        link: "cloglog", "logit" (or "expit"), "probit", "loglog" or "scobit".
        baseline: "interval" for one level each, "smooth", "cubic" or "spline".
        sampling_rate: For person-period rows, the share of those without an event that were kept,
            beside all of those with one. Results are then for the whole population.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        cluster_entry: As for `Cox`.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        id: The column that ties rows to one subject. Rows after its event are left out.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """

    def __init__(
        self,
        formula: str,
        data: Frame,
        *,
        cuts: Cuts = None,
        closed: str = "left",
        censored_period: str = "fraction",
        period: str | None = None,
        link: str = "cloglog",
        baseline: str = "interval",
        sampling_rate: float | None = None,
        frailty_family: str = "lognormal",
        cluster_entry: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        check_choice("link", link, LINKS)
        check_choice("baseline", baseline, DURATIONS)
        sample = read_discrete(
            formula,
            data,
            cuts=cuts,
            closed=closed,
            censored_period=censored_period,
            period=period,
            weights=weights,
            id=id,
            missing=missing,
            time_unit=time_unit,
            sampling_rate=sampling_rate,
        )
        if sampling_rate:
            require_large_clusters(sample, 1 / sampling_rate)
        assert sample.layout.periods is not None
        hazard = DiscreteTime.for_sample(sample, sample.layout.periods, link, baseline)
        title = f"Discrete hazard ({hazard.link.name} link, {baseline} baseline)"
        title += f", sampled at {sampling_rate:g}" if sampling_rate else ""
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        super().__init__(
            title,
            formula,
            sample,
            TimeVarying.around(hazard, sample),
            priors,
            frailties,
            cluster_entry=cluster_entry,
        )
