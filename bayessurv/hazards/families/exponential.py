"""H(t) = t."""

from bayessurv.hazards.family import Family

FAMILY = Family(
    "exponential",
    log_hazard=lambda t: 0.0,
    cumulative_hazard=lambda t: t,
    acts_on=("clock", "hazard"),
    time_at=lambda h: h,
    mean=lambda: 1.0,
    power=lambda: 1.0,
    event_at_zero=True,
)
