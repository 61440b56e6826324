"""Child deaths in Guatemala in discrete time, beside Stata's ltable and cloglog.

Data: INCAP and RAND; Pebley and Stupp (1987); Guo and Rodríguez (1992).
"""

import numpy as np

import bayessurv as bsv

children = bsv.datasets.load("guatemala")
# Stata's recipe counts a period that is censored part-way as survived. The default does not.
periods = {"cuts": [0, 1, 6, 12, 24, 61], "censored_period": "survived"}

table = bsv.life_table("Surv(time, death) ~ 1", children, **periods)
table["stata"] = [0.9651, 0.9355, 0.9136, 0.8808, 0.8647]
print(table[["start", "stop", "at_risk", "events", "se", "survival", "stata"]].round(4), end="\n\n")

model = bsv.DiscreteHazard("Surv(time, death) ~ sex + mage", children, **periods)
summary = model.fit(random_seed=1).summary(cluster="momid").join(model.mle().summary())
slopes = summary.loc[["sex", "mage"], ["mean", "sd", "robust_sd", "estimate", "se"]]
ratios = np.array([1.026905, 1.00634])
slopes["stata"] = np.log(ratios)
slopes["stata_se"] = [0.1024613, 0.0076432] / ratios
slopes["stata_robust_se"] = [0.1055175, 0.0087612] / ratios
print(slopes.round(5).to_string())
