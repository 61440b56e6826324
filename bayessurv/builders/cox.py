"""Proportional hazards regression."""

from collections.abc import Callable, Mapping

import pandas as pd

from bayessurv.builders.model import Model
from bayessurv.data.edges import Cuts
from bayessurv.data.sample import Sample, read_sample
from bayessurv.errors import check_choice
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.families import acting_on
from bayessurv.hazards.family import Family
from bayessurv.hazards.piecewise import PiecewiseBaseline
from bayessurv.hazards.proportional import ParametricBaseline
from bayessurv.hazards.spline import SplineBaseline
from bayessurv.priors import Prior

_FLEXIBLE: dict[object, Callable[[Sample, Cuts], Hazard]] = {
    "piecewise": PiecewiseBaseline.for_sample,
    "spline": SplineBaseline.for_sample,
}


class Cox(Model):
    """h(t | x) = h0(t) exp(x b). The coefficients are log hazard ratios.

    It answers the same question as Stata's `stcox` and R's `coxph`, but models the baseline too.

    Args:
        formula: Such as `"Surv(week, arrest) ~ fin + age + strata(race)"`.
        baseline: "piecewise", "spline", "weibull", "gompertz" or "exponential".
        cuts: For a piecewise or spline baseline, the times that divide follow-up into intervals
            (a, b], or a number of intervals. By default they are quantiles of the event times.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        id: The column that ties (start, stop] rows to one subject.
        missing: "raise", or "drop" to leave out rows with missing values.
    """

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame,
        *,
        baseline: str | Family = "piecewise",
        cuts: Cuts = None,
        frailty_family: str = "lognormal",
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
    ) -> None:
        if not isinstance(baseline, Family):
            check_choice("baseline", baseline, [*_FLEXIBLE, *acting_on("hazard")])
            baseline = acting_on("hazard").get(baseline, baseline)
        name = baseline.name if isinstance(baseline, Family) else baseline
        if isinstance(baseline, Family) and cuts is not None:
            raise ValueError(f"The {name} baseline has no cuts. Leave out cuts=.")
        sample = read_sample(formula, data, weights=weights, id=id, missing=missing)
        if isinstance(baseline, Family):
            hazard: Hazard = ParametricBaseline(baseline)
        else:
            hazard = _FLEXIBLE[baseline](sample, cuts)
        super().__init__(f"Cox ({name} baseline)", formula, sample, hazard, priors, frailty_family)
