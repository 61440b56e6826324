"""How likely is a dispute between two states in a year? A case-control sample of dyads.

Data: King and Zeng (2001), 1,042 disputes and a sample of the rest of 303,772 dyad-years.
"""

import pandas as pd

import bayessurv as bsv

TERMS = ["major", "contig", "power", "maxdem", "mindem", "years"]
# Bias-corrected estimates from the documentation of R's Zelig.
ZELIG = {
    "prior": [2.4334, 4.1125, 1.0537, 0.04843, -0.06525, -0.06336, -7.5257],
    "weighting": [1.6722, 4.0164, 0.2884, 0.06629, -0.08143, -0.11707, -6.6189],
}

disputes = bsv.datasets.load("disputes")
formula = f"conflict ~ {' + '.join(TERMS)}"
for correction, published in ZELIG.items():
    model = bsv.RareEvent(formula, disputes, prevalence=1042 / 303772, correction=correction)
    fit = model.fit(random_seed=1)
    zelig = pd.Series(published, [*TERMS, "Intercept"])
    table = fit.summary()[["mean", "sd"]].assign(Zelig=zelig)
    print(f"Correction: {correction}", table.round(4), sep="\n", end="\n\n")

risk = fit.standardize({"contig": [0, 1]}).probability()
print("Yearly risk in the population, without and with a border", risk.summary().round(4), sep="\n")
print("Relative risk", risk.contrast("ratio").summary().round(1), sep="\n")
