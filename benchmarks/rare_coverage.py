"""How often RareEvent's 95% intervals cover the truth, in repeated case-control samples.

Usage: python benchmarks/rare_coverage.py [--samples 150] [--cases 100] [--controls 300]
"""

import argparse

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import bayessurv as bsv

PREVALENCE = 0.005
SLOPES = pd.Series({"x0": 1.0, "x1": 0.7, "x2": -0.5})
PROFILES = pd.DataFrame([[0, 0, 0], [2, 1, -1]], ["low risk", "high risk"], SLOPES.index)


def population(rng: np.random.Generator, rows: int = 2_000_000) -> tuple[pd.DataFrame, float]:
    """The rows, and the true intercept."""
    x = rng.normal(size=(rows, 3))
    x[:, 1] = rng.random(rows) < 0.3
    score = x @ SLOPES.to_numpy()
    intercept = brentq(lambda a: expit(a + score).mean() - PREVALENCE, -12, 0)
    y = 1 * (rng.random(rows) < expit(intercept + score))
    return pd.DataFrame(x, columns=SLOPES.index).assign(y=y), intercept


def coverage(samples: int, cases: int, controls: int) -> pd.DataFrame:
    rng = np.random.default_rng(2027)
    everyone, intercept = population(rng)
    truth = pd.concat(
        [SLOPES, pd.Series({"Intercept": intercept}), expit(intercept + PROFILES @ SLOPES)]
    )
    events, others = everyone[everyone.y == 1], everyone[everyone.y == 0]
    hits: dict[str, list[pd.Series]] = {"prior": [], "weighting": []}
    for _ in range(samples):
        rows = [events.iloc[rng.integers(len(events), size=cases)]]
        rows += [others.iloc[rng.integers(len(others), size=controls)]]
        for correction, found in hits.items():
            fit = bsv.RareEvent(
                "y ~ x0 + x1 + x2", pd.concat(rows), prevalence=PREVALENCE, correction=correction
            ).fit(draws=500, chains=2, random_seed=rng, progressbar=False)
            risks = fit.predict(PROFILES).probability().summary().set_axis(PROFILES.index)
            table = pd.concat([fit.summary(), risks]).loc[truth.index]
            found.append(truth.between(table.lower, table.upper))
    return pd.DataFrame({name: pd.DataFrame(found).mean() for name, found in hits.items()}).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"samples": 150, "cases": 100, "controls": 300}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    print(coverage(**vars(parser.parse_args())).round(3).to_string())
