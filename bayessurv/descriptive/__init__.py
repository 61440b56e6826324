"""Tables, curves and tests that need no model."""

from bayessurv.descriptive.competing import aalen_johansen
from bayessurv.descriptive.curves import kaplan_meier
from bayessurv.descriptive.expansion import person_period
from bayessurv.descriptive.life_tables import life_table
from bayessurv.descriptive.rank_test import logrank
from bayessurv.descriptive.repeated import mean_cumulative_count

__all__ = [
    "aalen_johansen",
    "kaplan_meier",
    "life_table",
    "logrank",
    "mean_cumulative_count",
    "person_period",
]
