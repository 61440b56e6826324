"""Does financial aid delay the re-arrest of released prisoners? A piecewise-exponential Cox model.

Data: Rossi, Berk and Lenihan (1980).
"""

import numpy as np
import pandas as pd

import bayessurv as bsv

# Log hazard ratios from R's survival::coxph, with Efron's method for ties.
COXPH = {
    "fin": -0.379422,
    "age": -0.057438,
    "race": 0.313900,
    "wexp": -0.149796,
    "mar": -0.433704,
    "paro": -0.084871,
    "prio": 0.091497,
}

rossi = bsv.datasets.load("rossi")
model = bsv.Cox("Surv(week, arrest) ~ fin + age + race + wexp + mar + paro + prio", rossi)
print(model, end="\n\n")

fit = model.fit(random_seed=1)
print(fit.effects().assign(coxph=np.exp(pd.Series(COXPH))).round(3))

men = pd.DataFrame([rossi.median()] * 2, index=["No aid", "Financial aid"]).assign(fin=[0, 1])
ax = fit.predict(men).survival(np.arange(53)).plot()
ax.set(xlabel="Weeks since release", ylabel="Probability of no arrest")
ax.figure.savefig("cox_survival.png", dpi=150)
print("\nWrote cox_survival.png")
