"""Accelerated failure time regression."""

from collections.abc import Mapping

from bayessurv.builders.choices import time_family, time_regression
from bayessurv.builders.model import Model
from bayessurv.data.frames import Frame
from bayessurv.data.reading import read_sample
from bayessurv.errors import FormulaError
from bayessurv.hazards.family import Family
from bayessurv.hazards.frailty import frailties_of
from bayessurv.priors import Prior


class AFT(Model):
    """log T = x b + an error. The coefficients are log time ratios.

    It matches Stata's `streg, time`, and R's `survreg` and `flexsurvreg`. The logistic family is
    for T itself, so its coefficients are differences in time.

    Args:
        formula: Such as `"Surv(week, arrest) ~ fin + age"` or `"Interval(lower, upper) ~ treat"`.
        family: "weibull", "exponential", "lognormal", "loglogistic", "gamma", "gengamma" or
            "logistic".
        shape: A formula for the log of the family's shape, sigma or scale.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        cluster_entry: As for `Cox`.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        id: The column that ties (start, stop] rows to one subject, whose clock then runs on from
            row to row. Without it, each row is a subject who entered late.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """

    def __init__(
        self,
        formula: str,
        data: Frame,
        *,
        family: str | Family = "weibull",
        shape: str = "~ 1",
        frailty_family: str = "lognormal",
        cluster_entry: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        family = time_family(family)
        sample = read_sample(
            formula, data, weights=weights, id=id, missing=missing, time_unit=time_unit, shape=shape
        )
        if sample.encoder.shape and not (family.ancillaries and family.ancillaries[0].positive):
            raise FormulaError(f"The {family.name} family has no shape. Leave out shape=.")
        hazard = time_regression(family, frailty_family)
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        super().__init__(
            f"AFT ({family.name})",
            formula,
            sample,
            hazard,
            priors,
            frailties,
            cluster_entry=cluster_entry,
        )
