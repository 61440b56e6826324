"""Tables, curves and tests that need no model."""

from bayessurv.descriptive.curves import kaplan_meier
from bayessurv.descriptive.expansion import person_period
from bayessurv.descriptive.life_tables import life_table
from bayessurv.descriptive.rank_test import logrank

__all__ = ["kaplan_meier", "life_table", "logrank", "person_period"]
