"""Child deaths in Guatemala, with a gamma frailty for each mother, beside Rodríguez's Stata fit.

Data: INCAP and RAND; Pebley and Stupp (1987); Guo and Rodríguez (1992).
"""

import numpy as np
import pandas as pd

import bayessurv as bsv

children = bsv.datasets.load("guatemala")

# The birth of a next child can matter only once it has happened, so follow-up is split by age.
spells = pd.concat(
    children.assign(start=start, stop=children.time.clip(upper=stop))[children.time > start]
    for start, stop in [(0, 12), (12, 24), (24, 60)]
)
spells["died"] = spells.death * (spells.stop == spells.time)
spells["f0011_second_year"] = spells.f0011 * (spells.start == 12)
spells["f0011_later"] = spells.f0011 * (spells.start == 24)
spells["f1223_later"] = spells.f1223 * (spells.start == 24)

model = bsv.Cox(
    "Surv(start, stop, died) ~ mage + I(mage**2) + border + pdead + p0014 + p1523 + p2435 + p36up"
    " + f0011_second_year + f0011_later + f1223_later + (1 | momid)",
    spells,
    cuts=[1, 6, 12, 24],
    frailty_family="gamma",
    id="kidid",
)
fit, maximum = model.fit(random_seed=1), model.mle()
print(fit, end="\n\n")

stata = pd.Series({"pdead": np.log(0.9272842), "p0014": np.log(1.7738), "var(momid)": 0.214228})
print(maximum.summary().loc[stata.index].assign(stata=stata).round(5))
