"""Is the effect of age on re-arrest a straight line, and does work experience protect for long?

Data: Rossi, Berk and Lenihan (1980).
"""

import matplotlib.pyplot as plt

import bayessurv as bsv

rossi = bsv.datasets.load("rossi")
model = bsv.Cox('Surv(week, arrest) ~ fin + prio + s(age, k=6) + tve(wexp, "log")', rossi)
fit = model.fit(random_seed=1)

print("Log hazard ratio by age, against the sample's average")
print(fit.smooth("age", at=[18, 22, 30, 40]).summary().round(2), end="\n\n")
print("Hazard ratio of work experience, by week")
print(fit.tve("wexp", times=[4, 13, 26, 52]).summary().round(2))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
fit.smooth("age").plot(ax=left).set(xlabel="Age at release")
fit.tve("wexp").plot(ax=right).set(xlabel="Weeks since release")
figure.savefig("curved_effects.png", dpi=150)
print("\nWrote curved_effects.png")
