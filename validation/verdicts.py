"""Tests of the ranks, and their tables."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy import stats

from validation.ranking import FACTS, Case

LEVEL = 0.05  # the chance that a table flags anything, if all is well

type Results = Mapping[Case, pd.DataFrame]


def uniformity(ranks: pd.Series) -> float:
    """The Bonferroni p-value of three tests: for a bias, a wrong spread, and any other shape."""
    scores, count = stats.norm.ppf(ranks), len(ranks)
    bias, spread = stats.norm(0, count**-0.5), stats.chi2(count - 1)
    squares = count * scores.var()
    tails = bias.sf(abs(scores.mean())), spread.cdf(squares), spread.sf(squares)
    return float(min(3 * min(2 * min(tails), stats.kstest(ranks, "uniform").pvalue), 1))


def covered(ranks: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    return (ranks > 0.025) & (ranks < 0.975)


def undercoverage(ranks: pd.Series) -> float:
    return float(stats.binom.cdf(covered(ranks).sum(), len(ranks), 0.95))


def holm(p: pd.Series) -> pd.Series:
    ordered = p.sort_values()
    return (ordered * np.arange(len(p), 0, -1)).cummax().clip(upper=1).loc[p.index]


def judged(results: Results, test: Callable[[pd.Series], float]) -> pd.DataFrame:
    """A row for each case. The correction is over every quantity of every case."""
    ranks = {case.__name__: found.drop(columns=FACTS) for case, found in results.items()}
    raw = pd.concat({name: own.apply(test) for name, own in ranks.items()})
    corrected, rows = holm(raw), []
    for case, found in results.items():
        name = case.__name__
        coverage = 100 * covered(ranks[name]).mean()
        rows.append(
            {
                "Case": case.__doc__,
                "Quantities": len(coverage),
                "Coverage, %": f"{coverage.min():.1f} to {coverage.max():.1f}",
                "Least p": f"{raw[name].min():.2g} (`{raw[name].idxmin()}`)",
                "Flagged": ", ".join(corrected[name].index[corrected[name] < LEVEL]) or "none",
                "Warned": found.warned.sum(),
            }
        )
    return pd.DataFrame(rows)


def overall(results: Results) -> str:
    facts = pd.concat([found[FACTS] for found in results.values()])
    ranks = pd.concat([found.drop(columns=FACTS).melt().value for found in results.values()])
    samplers = ", ".join(f"{n:,} by {name}" for name, n in facts.sampler.value_counts().items())
    return (
        f"Of {len(ranks):,} true values, {covered(ranks).mean():.1%} lie in their 95% intervals, "
        f"and {ranks.between(0.25, 0.75).mean():.1%} in their 50% intervals.\n"
        f"There were {len(facts):,} fits: {samplers}.\n"
        f"A further {facts.refused.sum():,} data sets were refused and redrawn."
    )
