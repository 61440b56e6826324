"""What the algorithm needs of a formula and its data."""

import numpy as np

from bayessurv.data.columns import refuse
from bayessurv.data.design import refuse_redundant
from bayessurv.data.formula import parse_formula
from bayessurv.data.frames import Frame
from bayessurv.data.reading import read_sample
from bayessurv.data.sample import Sample
from bayessurv.data.sides import RightSide
from bayessurv.errors import DataError, FormulaError, listing
from bayessurv.workflows.virtual.units import Units


def read_levels(
    formula: str,
    data: Frame,
    method: str,
    response: str,
    weights: str | None,
    missing: str,
    time_unit: str | None,
) -> tuple[Sample, Units]:
    left, right = parse_formula(formula)
    if left.kind == "Interval":
        raise FormulaError(
            "A product-limit curve needs exact or right-censored times, as in Surv(time, event). "
            "For Interval(), use bsv.Cox or bsv.AFT."
        )
    if right != RightSide(right.terms, (), ()):
        raise FormulaError(
            "virtual_response takes only ordinary covariates. For strata(), offset(), s(), tve() "
            'or a group term, use bsv.Cox. For an unknown g(x) here, pass method="local".'
        )
    if not right.terms:
        raise FormulaError(
            "virtual_response needs covariates that tell the levels apart. For one curve, use "
            "bsv.kaplan_meier."
        )
    sample = read_sample(
        (left, right),
        data,
        weights=weights,
        missing=missing,
        time_unit=time_unit,
        collinear=method == "ridge",
    )
    design = sample.encoder.design
    if method == "local" and (len(design.labels) > 1 or design.levels):
        raise FormulaError(
            f'method="local" takes one numeric covariate, not {listing(map(repr, design.labels))}. '
            "For more, use bsv.Cox with s(x)."
        )
    if response == "lifetime":
        flagged = sample.outcome.is_event & (sample.outcome.exit == 0) & (sample.weights > 0)
        remedy = "A lifetime of zero has no ratio to another, so correct or drop those rows."
        refuse(flagged, sample.frame.index, f"{left.time_name!r} is zero at an event", remedy)
    units = Units.of(sample)
    for column, label in zip(units.x.T, design.labels, strict=True):
        refuse_redundant(column[:, None], (label,), None)
    return sample, units


def require_eventful_levels(units: Units, labels: tuple[str, ...], degree: int | None) -> None:
    """Refuse a regression, of this `degree` if it is local, that the events cannot determine."""
    x = units.x[units.events > 0]
    if degree is None:
        rank = np.linalg.matrix_rank((x - x[0]) / np.ptp(units.x, axis=0), tol=1e-9)
        is_enough, wanted, remedy = rank == len(labels), "the effects of", 'method="ridge"'
    else:
        is_enough, wanted = len(x) > degree, f"a curve of degree {degree} in"
        remedy = 'a lower degree=, method="ridge"'
    if not is_enough:
        raise DataError(
            f"The levels with events ({len(x):,} of {len(units.x):,}) cannot determine {wanted} "
            f"{listing(map(repr, labels))}. Use {remedy}, or bsv.Cox, whose priors keep every "
            "effect finite."
        )
