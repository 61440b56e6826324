"""Do some mothers lose more children than their covariates explain? Beside Stata's xtcloglog.

Data: INCAP and RAND; Pebley and Stupp (1987); Guo and Rodríguez (1992).
"""

import bayessurv as bsv

children = bsv.datasets.load("guatemala")
model = bsv.DiscreteHazard(
    "Surv(time, death) ~ sex + mage + (1 | momid)",
    children,
    cuts=[0, 1, 6, 12, 24, 61],
    censored_period="survived",
)
fit, maximum = model.fit(random_seed=1), model.mle()
print(fit, end="\n\n")
print(f"sigma_u at the maximum: {maximum.estimates['sd(momid)']:.4f} (Stata: 0.5340)")
print(f"Log-likelihood: {maximum.log_likelihood:.4f} (Stata: -1806.7963)")
print("Against no frailty (Stata's likelihood ratio is 8.99):")
print(fit.frailty_evidence().round(4).to_string())

fit.frailties().plot().figure.savefig("mothers.png", dpi=150)
print("\nWrote mothers.png")
