"""Which results rest on the prior, by power scaling (Kallioinen and others, 2024)."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayessurv.likelihoods.marginal import extremes
from bayessurv.likelihoods.pairwise import marginal_of
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.state import Posterior

_THRESHOLD = 0.05
_APART = 1.5  # low, since a missed conflict costs more than a second look
_POWERS = (0.99, 1.01)


def prior_sensitivity(posterior: Posterior, estimate: Estimate | None) -> pd.DataFrame:
    posterior.refuse_bootstrap("Prior sensitivity")
    if posterior.log_prior is None:
        raise ValueError(
            "Prior sensitivity needs each draw's prior density, which these draws lack. "
            "Use model.fit(), or wrap a trace with all of its variables."
        )
    if estimate is None:
        draws, keys = posterior.reported, pd.DataFrame(index=posterior.spec.labels)
    elif isinstance(estimate, Estimate) and estimate.posterior is posterior:
        array = estimate.draws.to_numpy()
        draws = array.reshape(np.prod(posterior.sizes), -1).T
        keys = estimate.summary().loc[:, :"mean"].drop(columns="mean")
        if estimate.reference is not None:  # its contrast with itself is a constant
            others = np.arange(len(keys)) * len(estimate) // len(keys) != estimate.reference
            draws, keys = draws[others], keys[others].reset_index(drop=True)
    else:
        raise ValueError("Pass a prediction from this fit, such as fit.standardize().rmst(52).")

    is_fixed = (draws == draws[:, :1]).all(axis=1)  # as survival is at time zero
    varies = np.isfinite(draws).all(axis=1) & ~is_fixed
    standard = (draws[varies].T / draws[varies].std(axis=1)).T  # units must not matter
    table = keys.assign(**dict.fromkeys(["prior", "likelihood"], np.where(is_fixed, 0, np.nan)))
    totals = {"prior": posterior.log_prior, "likelihood": _log_likelihood(posterior)}
    for name, total in totals.items() if varies.any() else ():
        table.loc[varies, name] = _sensitivity(standard, total)
    by_prior, by_data = table["prior"] > _THRESHOLD, table["likelihood"] > _THRESHOLD
    is_apart = np.zeros(len(table), bool)
    is_apart[varies] = _gap(standard, posterior.log_prior) > _APART
    findings = {
        "prior and data conflict": by_prior & by_data & is_apart,
        "rests partly on the prior": by_prior & by_data,
        "rests on the prior": by_prior,
    }
    finding = np.select(list(findings.values()), list(findings), "")
    return posterior.marked(table.assign(finding=finding))


def _gap(standard: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """How many sds lie between the prior's centre and the data's, if both are normal.

    A prior that merely informs narrows the draws as it is raised. One in conflict moves them.
    """
    centred, raised = standard - standard.mean(axis=1, keepdims=True), log_prior - log_prior.mean()
    moved, widened = (centred**power @ raised / len(raised) for power in (1, 2))
    share = np.clip(-widened, 0.05, 0.95)  # the prior's, of the precision
    return np.abs(moved) / np.sqrt(share * (1 - share))


def _sensitivity(draws: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    if np.ptp(log_density) == 0:
        return np.zeros(len(draws))
    weights = [softmax(array_stats.power_scale_lw(log_density, alpha)) for alpha in _POWERS]
    lower, upper = (np.broadcast_to(w, draws.shape) for w in weights)
    return array_stats.power_scale_sense(draws, lower, upper, *_POWERS, chain_axis=None)


def _log_likelihood(posterior: Posterior) -> np.ndarray:
    sampled, conditional = posterior.as_sampled, posterior.likelihood("Prior sensitivity")
    if (integrated := marginal_of(conditional)) is None:
        return conditional.total(sampled.with_effects())
    values = {k: v for k, v in sampled.values.items() if k != conditional.frailties[0].key}
    return (integrated.accurate_at(extremes(values), 0.05) or integrated).total(values)
