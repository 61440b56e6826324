"""One process, three views: arrests as durations, as counts, and as yes or no in each quarter.

The first two have the same likelihood. The third knows only the quarter of each arrest.
Data: Rossi, Berk and Lenihan (1980).
"""

from itertools import pairwise

import pandas as pd

import bayessurv as bsv

CUTS = [0, 13, 26, 39, 52]
TERMS = ["fin", "age", "prio"]

rossi, right = bsv.datasets.load("rossi"), " + ".join(TERMS)
quarters = pd.concat(
    rossi[rossi.week > start].assign(
        quarter=quarter,
        weeks=lambda men, start=start, stop=stop: men.week.clip(upper=stop) - start,
        arrests=lambda men, stop=stop: men.arrest * (men.week <= stop),
    )
    for quarter, (start, stop) in enumerate(pairwise(CUTS), 1)
)
views = {
    "duration": bsv.Cox(f"Surv(week, arrest) ~ {right}", rossi, cuts=CUTS),
    "count": bsv.Count(f"arrests ~ {right} + strata(quarter)", quarters, exposure="weeks"),
    "discrete": bsv.DiscreteHazard(f"arrests ~ {right}", quarters, period="quarter"),
}
maxima = {name: model.mle().summary().loc[TERMS] for name, model in views.items()}
print("Log hazard ratios at the maximum", pd.concat(maxima, axis=1).round(4), sep="\n", end="\n\n")

aid = {name: model.fit(random_seed=1).effects().loc["fin"] for name, model in views.items()}
print(
    "The posterior effect of financial aid", pd.DataFrame(aid).T.infer_objects().round(3), sep="\n"
)
