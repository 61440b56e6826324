"""Proportional hazards regression."""

from collections.abc import Mapping

from bayessurv.builders.choices import Baseline
from bayessurv.builders.model import Model
from bayessurv.data.edges import Cuts
from bayessurv.data.frames import Frame
from bayessurv.data.reading import read_sample
from bayessurv.hazards.family import Family
from bayessurv.hazards.frailty import frailties_of
from bayessurv.hazards.varying import TimeVarying
from bayessurv.priors import Prior


class Cox(Model):
    """h(t | x) = h0(t) exp(x b). The coefficients are log hazard ratios.

    It answers the same question as Stata's `stcox` and R's `coxph`, and by default models
    the baseline too.

    Args:
        formula: Such as `"Surv(week, arrest) ~ fin + age + strata(race)"`.
        baseline: "piecewise", "spline", "weibull", "gompertz", "exponential", or "partial" for
            Cox's partial likelihood.
        cuts: For a piecewise or spline baseline, the times that divide follow-up into intervals
            (a, b], or a number of intervals. By default they are quantiles of the event times.
        ties: "efron" or "breslow", for the partial likelihood.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        cluster_entry: Who is seen under late entry: a cluster's "survivors", only "complete"
            clusters, or clusters that are "unselected". It is asked for where it matters.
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
        baseline: str | Family = "piecewise",
        cuts: Cuts = None,
        ties: str = "efron",
        frailty_family: str = "lognormal",
        cluster_entry: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        choice = Baseline.of(baseline, cuts, ties)
        sample = read_sample(
            formula, data, weights=weights, id=id, missing=missing, time_unit=time_unit
        )
        sample = choice.reading(sample)
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        super().__init__(
            f"Cox ({choice})",
            formula,
            sample,
            TimeVarying.around(choice.hazard(sample), sample),
            priors,
            frailties,
            cluster_entry=cluster_entry,
        )
