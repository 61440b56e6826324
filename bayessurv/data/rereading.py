"""Reading rows as the fitted ones were read, without the demands that only fitting makes."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from bayessurv.data.discrete import PersonPeriods
from bayessurv.data.reading import Records, read_records
from bayessurv.data.sample import Layout


def reread(layout: Layout, data: pd.DataFrame, columns: Sequence[str], missing: str) -> Records:
    response, periods, rule = layout.response, layout.periods, str(layout.censored_period)
    read = layout.form.read
    if layout.period:
        rows = PersonPeriods.find(response, data, layout.period, layout.id, rule, periods)
        data, read, columns = rows.at_risk, rows.read, [*columns, *rows.columns]
    found = read_records(
        response, data, columns, layout.weights, layout.id, missing, read, layout.form
    )
    if periods is None or layout.period:
        return found
    codes, index = found.subjects.codes, found.frame.index
    return replace(
        found, outcome=periods.coarsen(found.outcome, codes, rule, index, response.time_name)
    )
