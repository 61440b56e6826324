"""Cure, or split-population, models."""

from collections.abc import Mapping

from bayessurv.builders.choices import FLEXIBLE, Baseline, time_family, time_regression
from bayessurv.builders.model import Model
from bayessurv.data.edges import Cuts
from bayessurv.data.formula import parse_right_side, with_part
from bayessurv.data.frames import Frame
from bayessurv.data.reading import read_sample
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.cure import CURE, KINDS, CureHazard, until_last_event
from bayessurv.hazards.families import acting_on
from bayessurv.hazards.family import Family
from bayessurv.hazards.frailty import frailties_of
from bayessurv.priors import Prior


class Cure(Model):
    """A share p never have the event, and the others have the survival S_u of the main formula.

    The rows `cure ~` are log odds of being cured. It matches R's `flexsurvcure`, and Stata's
    `strsmix` and `strsnmix`.

    Args:
        formula: The latency, such as `"Surv(time, event) ~ age + (1 | centre)"`.
        cure: The formula for the log odds of cure.
        latency: A family of `AFT`, whose slopes are log time ratios; or "piecewise" or "spline",
            whose slopes are log hazard ratios, and which take whoever outlasts the last event as
            cured.
        kind: "mixture" for S = p + (1 - p) S_u, or "promotion" for S = p^(1 - S_u).
        cuts: As for `Cox`, for a piecewise or spline latency.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        cluster_entry: As for `Cox`.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        id: The column that ties (start, stop] rows to one subject.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """

    def __init__(
        self,
        formula: str,
        data: Frame,
        *,
        cure: str = "~ 1",
        latency: str | Family = "weibull",
        kind: str = "mixture",
        cuts: Cuts = None,
        frailty_family: str = "lognormal",
        cluster_entry: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        check_choice("kind", kind, KINDS)
        if not isinstance(latency, Family):
            check_choice("latency", latency, [*acting_on("clock", "time"), *FLEXIBLE])
        name = latency.name if isinstance(latency, Family) else latency
        is_flexible = isinstance(latency, str) and latency in FLEXIBLE
        if cuts is not None and not is_flexible:
            raise ValueError(f"The {name} latency has no cuts. Leave out cuts=.")
        parts = {CURE: parse_right_side(cure, "cure")}
        sample = read_sample(
            formula, data, weights=weights, id=id, missing=missing, time_unit=time_unit, parts=parts
        )
        if not until_last_event(sample).follow_up:
            raise DataError("Every event is at time zero, so there is no latency. Check the times.")
        if is_flexible:
            sample = Baseline(latency, cuts, "efron").reading(sample)
            early = until_last_event(sample)
            hazard = CureHazard(FLEXIBLE[name](early, cuts), kind, early.follow_up)
        else:
            hazard = CureHazard(time_regression(time_family(latency), frailty_family), kind, None)
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        text = with_part(formula, CURE, cure)
        super().__init__(
            f"Cure ({kind}, {name} latency)",
            text,
            sample,
            hazard,
            priors,
            frailties,
            cluster_entry=cluster_entry,
        )
