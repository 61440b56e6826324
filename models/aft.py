"""Seven accelerated failure time families on the Rossi data, beside R's survreg and flexsurvreg.

Data: Rossi, Berk and Lenihan (1980).
"""

import pandas as pd

import bayessurv as bsv

# The coefficient of fin, and the log-likelihood.
R = {
    "exponential": (0.335212, -688.3759),
    "weibull": (0.249504, -682.0413),
    "lognormal": (0.322590, -687.4410),
    "loglogistic": (0.258188, -682.9318),
    "gamma": (0.260224, -682.4427),
    "gengamma": (0.236492, -681.7804),
    "logistic": (7.59647, -703.3404),
}

rossi = bsv.datasets.load("rossi")
rows = {}
for family, (fin, log_likelihood) in R.items():
    model = bsv.AFT("Surv(week, arrest) ~ fin + age + prio", rossi, family=family)
    fit, maximum = model.fit(random_seed=1, progressbar=False), model.mle()
    rows[family] = {
        "fin: posterior": fit.summary().loc["fin", "mean"],
        "maximum": maximum.estimates["fin"],
        "in R": fin,
        "log-likelihood": maximum.log_likelihood,
        "R's": log_likelihood,
    }
    if family == "weibull":
        print(fit.effects().round(3), end="\n\n")
print(pd.DataFrame(rows).T.round(4))
