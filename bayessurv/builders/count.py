"""Count regression."""

from collections.abc import Mapping
from dataclasses import replace

from bayessurv.builders.model import Model
from bayessurv.data.columns import keyword_column
from bayessurv.data.expressions import Expression
from bayessurv.data.formula import parse_formula, parse_right_side, with_part
from bayessurv.data.frames import Frame
from bayessurv.data.reading import read_sample
from bayessurv.data.sides import RightSide
from bayessurv.data.untimed import Counted
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.counts import ZERO, Counts
from bayessurv.hazards.frailty import frailties_of
from bayessurv.priors import Prior


class Count(Model):
    """log(the rate of events) = x b. The slopes are log rate ratios.

    It matches Stata's `poisson`, `nbreg`, `zip` and `zinb`, and R's `glm`, `glm.nb`, `zeroinfl`
    and `hurdle`. The rows `zero ~` are log odds of a zero, so a hurdle's have R's signs turned.

    Args:
        formula: Such as `"visits ~ age + (1 | clinic)"`.
        family: "poisson", or "negbinomial", whose variance is mean + mean² / shape.
        zeros: None, "inflated" for a share who can have no events, or "hurdle" for one model of
            whether there are any and another of how many.
        zero: The formula for the log odds of that share, or of a zero.
        exposure: The column of times or sizes that the rate is multiplied by.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        missing: "raise", or "drop" to leave out rows with missing values.
    """

    def __init__(
        self,
        formula: str,
        data: Frame,
        *,
        family: str = "poisson",
        zeros: str | None = None,
        zero: str = "~ 1",
        exposure: str | None = None,
        frailty_family: str = "lognormal",
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        missing: str = "raise",
    ) -> None:
        check_choice("family", family, ("poisson", "negbinomial"))
        check_choice("zeros", zeros, (None, "inflated", "hurdle"))
        (response, right), second = parse_formula(formula), parse_right_side(zero, "zero")
        if not zeros and second != RightSide((), (), ()):
            raise ValueError(
                'zero= needs a model for the zeros. Pass zeros="inflated" or "hurdle".'
            )
        if column := keyword_column("exposure", exposure):
            right = replace(right, offsets=(*right.offsets, Expression(f"log({column.masked})")))
        parts, form = {ZERO: second} if zeros else {}, Counted(exposure)
        sample = read_sample(
            (response, right), data, weights=weights, missing=missing, form=form, parts=parts
        )
        if zeros and not sample.weights @ ~sample.outcome.is_event:
            raise DataError(f"{response.columns()[0]!r} has no zeros to model. Leave out zeros=.")
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        title = f"Count ({family}{f', {zeros} zeros' * bool(zeros)})"
        text = with_part(formula, ZERO, zero) if zeros else formula
        text += f"; exposure {exposure}" * bool(exposure)
        super().__init__(title, text, sample, Counts(family != "poisson", zeros), priors, frailties)
