"""How much clusters differ: each one's effect, the size of the spread, and the evidence for it."""

import numpy as np
import pandas as pd
from scipy import special, stats

from bayessurv.errors import FormulaError, check_choice
from bayessurv.hazards.frailty import Frailty
from bayessurv.inference.evidence import log_evidence
from bayessurv.inference.maximum import maximize
from bayessurv.likelihoods.integrated import IntegratedLikelihood
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.state import Posterior
from bayessurv.posterior.summaries import summarize


def cluster_effects(posterior: Posterior, group: str | None, effect: str | None) -> Estimate:
    frailties = _frailties(posterior)
    if group is not None:
        check_choice("group", group, [f.clusters.grouping.name for f in frailties])
    found = [
        (frailty, position, name)
        for frailty in frailties
        for position, name in enumerate(frailty.effects)
        if group in (None, frailty.clusters.grouping.name)
    ]
    if effect is not None:
        check_choice("effect", effect, [name for *_, name in found])
        found = [entry for entry in found if entry[2] == effect]
    draws = [posterior.effects(f)[position :: f.width] for f, position, _ in found]
    labels = [
        pd.DataFrame(
            {"group": f.clusters.grouping.name, "effect": name}, f.clusters.labels.rename(None)
        )
        for f, _, name in found
    ]
    stacked = draws[0] if len(draws) == 1 else np.concatenate(draws)
    return Estimate(
        "cluster effect",
        lambda rows: stacked[None, rows],
        pd.concat(labels),
        None,
        posterior.sizes,
        posterior=posterior,
    )


def spread_summary(posterior: Posterior, ci_prob: float) -> pd.DataFrame:
    hazard, values = posterior.spec.hazard, posterior.values
    intercepts = [
        (frailty, prefix, sd, special.polygamma(1, sd**-2) if frailty.is_gamma else sd**2)
        for frailty in _frailties(posterior)
        for prefix, sd in frailty.intercept_sds(values).items()
    ]
    rows = {}
    for frailty, prefix, sd, variance in intercepts:
        name = frailty.clusters.grouping.name
        if (residual := hazard.residual_variance(values)) is not None:
            between = sum(other[3] for other in intercepts if other[1] == prefix)
            rows[f"{prefix}rho({name})"] = np.ravel(variance / (between + residual))
        # The median gap between two clusters' effects, the larger less the smaller.
        gap = np.sqrt(2) * stats.norm.ppf(0.75) * sd
        if frailty.is_gamma:
            gap = np.log(stats.f.ppf(0.75, *[2 / np.maximum(sd, 1e-4) ** 2] * 2))
        for kind, draws in hazard.effects({**values, "beta": gap[None]}).items():
            rows[f"{prefix}median {kind}({name})"] = (
                np.maximum(draws, 1 / draws)[0] if "ratio" in kind else gap
            )
    draws = np.reshape(list(rows.values()), (len(rows), int(np.prod(posterior.sizes))))
    return posterior.marked(pd.DataFrame(summarize(draws, ci_prob), index=list(rows)))


def evidence_for_frailty(posterior: Posterior, rng: np.random.Generator) -> pd.Series:
    spread = _frailties(posterior)[0].spread
    likelihood = posterior.likelihood("The evidence for frailty")
    if IntegratedLikelihood.of(likelihood) is None or "extra" in posterior.values:
        raise FormulaError(
            "The evidence needs the frailty integrated out, which takes a single (1 | g) term and "
            "no extra one. Fit the model without the term, and use bsv.compare."
        )
    if likelihood.sample.layout.is_pairwise:
        raise ValueError(
            "The evidence needs a true likelihood, and this model's is of pairs. Use the interval "
            "of the frailty's spread in summary(), or bsv.compare."
        )
    sample, hazard, priors = likelihood.sample, likelihood.hazard, posterior.spec.parameters
    without = likelihood.without_frailty()
    log_ratio = log_evidence(priors, likelihood, rng)
    log_ratio -= log_evidence(tuple(p for p in priors if p.name != spread), without, rng)
    plain = hazard.parameters(sample)
    frail = *plain, likelihood.frailties[0].parameter(sample, hazard.predictor_unit(sample), ())
    test = maximize(frail, likelihood).lr_test(maximize(plain, without))
    with np.errstate(over="ignore"):
        factors = {"bayes_factor": np.exp(log_ratio), "log_bayes_factor": log_ratio}
    return pd.Series({**factors, "likelihood_ratio": test.statistic, "p_value": test.p_value})


def _frailties(posterior: Posterior) -> tuple[Frailty, ...]:
    if not posterior.spec.frailties:
        raise ValueError("The model has no frailty. Add a (1 | g) term to its formula.")
    return posterior.spec.frailties
