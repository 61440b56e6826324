"""When did states sign Indian gaming compacts? A logit on state-years, beside R's glm.

Data: Boehmke (2005), from the archive of Desmarais, Harden and Boehmke (2015).
"""

import bayessurv as bsv

states = bsv.datasets.load("gaming")
table = bsv.life_table("adopt_ig ~ 1", states, period="year", id="state")
print(table[["period", "at_risk", "events", "survival"]].round(3), end="\n\n")

model = bsv.DiscreteHazard(
    "adopt_ig ~ religion + totpop + rpcpinc + fedtribe",
    states,
    period="year",
    id="state",
    link="logit",
    baseline="cubic",
    missing="drop",  # Nevada has no value for religion
)
slopes = model.fit(random_seed=1).summary()[["mean", "sd"]].join(model.mle().summary()).head(4)
print(slopes.assign(glm=[-0.057570, -0.083451, -0.084954, 0.080562]).round(5))
