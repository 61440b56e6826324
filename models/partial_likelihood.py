"""Cox's partial likelihood for re-arrest, and whether its hazard ratios stay constant.

Data: Rossi, Berk and Lenihan (1980).
"""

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
model = bsv.Cox(f"Surv(week, arrest) ~ {' + '.join(COXPH)}", rossi, baseline="partial")
fit = model.fit(random_seed=1)
table = fit.summary().loc[:, "mean":"upper"]
print(table.assign(mle=model.mle().summary().estimate, coxph=pd.Series(COXPH)).round(3))

check = fit.check.proportional_hazards()
print(f"\n{check}\nR's cox.zph gives 0.015 for age, 0.040 for wexp and 0.013 for all terms.")
check.plot("age").figure.savefig("schoenfeld_age.png", dpi=150)
print("\nWrote schoenfeld_age.png")
