"""Durations that are seen only for those who select in."""

from collections.abc import Mapping

import pandas as pd

from bayessurv.builders.choices import time_family
from bayessurv.builders.model import Model
from bayessurv.data.covariates import Encoder
from bayessurv.data.expressions import Expression
from bayessurv.data.formula import parse_formula, sides_of, without_grouping
from bayessurv.data.frames import Frame
from bayessurv.data.outcome import Outcome
from bayessurv.data.reading import read_sample
from bayessurv.data.selected import Selected, is_selected
from bayessurv.data.sides import Response, RightSide
from bayessurv.errors import FormulaError
from bayessurv.hazards.accelerated import AcceleratedTime
from bayessurv.hazards.family import Family
from bayessurv.hazards.frailty import frailties_of
from bayessurv.hazards.selection import SELECTION, SelectionHazard
from bayessurv.priors import Prior


class Selection(Model):
    """An `AFT` model for everyone, fitted to those whom a probit selects.

    The two errors have a Gaussian copula with correlation `rho`, which is positive if the selected
    last longer. The log-normal family with no censoring matches Stata's `heckman` for log time.

    Args:
        formula: The duration, such as `"Surv(time, event) ~ age"`. The rows that are not selected
            need no outcome, and none of its covariates outside a group term.
        selection: The probit, such as `"observed ~ age + distance"`. Its left side is 1 or true
            for the selected.
        family: "lognormal", "weibull", "exponential", "loglogistic", "gamma" or "gengamma".
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term of the duration.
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
        selection: str,
        family: str | Family = "lognormal",
        frailty_family: str = "lognormal",
        cluster_entry: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        family = time_family(family)
        if "clock" not in family.acts_on:
            raise ValueError(
                f'Selection takes a family of positive times, such as "loglogistic", and the '
                f"{family.name} family is not an accelerated one."
            )
        response, right = parse_formula(formula)
        indicator, probit = _parse_selection(selection)
        grouped = Encoder.needs(RightSide((), (), (), right.groups))
        keywords = [name for name in (weights, id) if isinstance(name, str)]
        form = Selected(indicator, (*Encoder.needs(probit), *grouped, *keywords))

        def read(response: Response, frame: pd.DataFrame) -> Outcome:
            outcome = form.read(response, frame)
            form.require_both(is_selected(outcome))
            return outcome

        sample = read_sample(
            (response, right),
            data,
            weights=weights,
            id=id,
            missing=missing,
            time_unit=time_unit,
            read=read,
            form=form,
            parts={SELECTION: probit},
        )
        form.require_both(is_selected(sample.outcome)[sample.weights > 0])
        hazard = SelectionHazard(AcceleratedTime(family))
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        title, text = f"Selection ({family.name})", f"{formula}; {selection}"
        super().__init__(
            title, text, sample, hazard, priors, frailties, cluster_entry=cluster_entry
        )


def _parse_selection(selection: str) -> tuple[Expression, RightSide]:
    sides = sides_of(selection)
    if len(sides) == 2 and all(side.strip() for side in sides):
        response, right = parse_formula(selection)
        if response.kind == "y" and response.columns():
            return response.arguments["y"], without_grouping(right, f"selection={selection!r}")
    raise FormulaError(
        'selection= takes a formula whose left side says who is selected, as in "observed ~ z", '
        f"not {selection!r}."
    )
