"""Person-period rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayessurv.data.columns import refuse
from bayessurv.data.discrete import FRACTION
from bayessurv.data.edges import Cuts
from bayessurv.data.frames import Frame
from bayessurv.data.periods import Periods
from bayessurv.data.runs import same_as_next
from bayessurv.descriptive.follow_up import read_follow_up, read_formula
from bayessurv.errors import DataError, check_choice


def person_period(
    formula: str,
    data: Frame,
    cuts: Cuts = None,
    closed: str = "left",
    censored_period: str = "fraction",
    *,
    weights: str | None = None,
    id: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
) -> pd.DataFrame:
    """One row for each subject and period at risk, like Stata's `expand` or R's `survSplit`.

    The data's columns are kept, and `id`, `period`, `period_label`, `y` and `observed_fraction`
    are added. An event that is a plain column is set to `y` too. The result suits
    `DiscreteHazard("y ~ ...", rows, period="period", id="id")`.

    Args:
        formula: `"Surv(time, event)"` or `"Surv(start, stop, event)"`. The columns on a right
            side are only checked for missing values.
        cuts: The edges of periods 1, 2, .... Without them, times must be whole numbers, and
            each is its own period's number.
        closed: "left" for periods [a, b), or "right" for (a, b].
        censored_period: How a period that is censored part-way counts: by the "fraction" that was
            observed, or as "survived".
        weights: The column that says how many times each row counts. It is checked and kept.
        id: The column that ties rows to one subject. Without it, `id` is the row's position.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """
    check_choice("closed", closed, ("left", "right"))
    response, right = read_formula(formula, time_unit, id)
    rows = read_follow_up(response, right, data, weights, id, missing)
    name, index = response.time_name, rows.frame.index
    periods = rows.periods(cuts, closed, name)
    coarse = periods.coarsen(rows.outcome, rows.subject, censored_period, index, name)
    row, period, fraction = periods.expand(coarse.entry, coarse.exit)
    refuse(
        np.isin(np.arange(len(index)), row[same_as_next(rows.subject[row], period)]),
        index,
        f"The next row of the same {id!r} begins within a period that is already under way",
        'Split follow-up only at the cuts, or pass censored_period="survived" to give such a '
        "period the later row's values.",
    )
    y = (coarse.is_event[row] & ~same_as_next(row)).astype(np.int64)
    added = {
        "id": rows.position[row] if id is None else rows.frame[id].array[row],
        "period": period_numbers(periods)[period],
        "period_label": pd.Categorical.from_codes(period, periods.labels, ordered=True),
        "y": y,
        FRACTION: fraction,
    }
    event = response.arguments.get("event")
    own = {column: y for column in event.columns if column == str(event)} if event else {}
    _refuse_taken(set(added) - ({id} & {"id"}) - ({"y"} & set(own)), rows.frame)
    table = rows.frame.iloc[row].reset_index(drop=True)
    for column, values in (added | own).items():
        table[column] = values
    return table


def period_numbers(periods: Periods) -> np.ndarray:
    numbers = periods.edges[1:] if periods.is_numbered else np.arange(1, len(periods) + 1)
    return numbers if (numbers % 1).any() else numbers.astype(np.int64)


def _refuse_taken(names: Iterable[str], data: pd.DataFrame) -> None:
    for name in sorted(name for name in names if name in data.columns):
        other = ', or pass id="id" if it names the subjects' if name == "id" else ""
        raise DataError(f"person_period would overwrite the column {name!r}. Rename it{other}.")
