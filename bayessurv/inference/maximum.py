"""Maximum likelihood, for checking a model against Stata or R."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayessurv.errors import FormulaError, listing, warn
from bayessurv.graphs.threads import one_blas_thread
from bayessurv.inference import mode
from bayessurv.inference.density import LogDensity, Whitening
from bayessurv.inference.peaks import find_peaks
from bayessurv.inference.sandwich import Sandwich
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.likelihoods.pairwise import marginal_of
from bayessurv.priors.parameters import Parameter

# A standard error of a thousand default prior sds is a likelihood that has levelled off.
_FLAT = 1e3


class LikelihoodRatio(NamedTuple):
    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True)
class Maximum:
    """The maximum of a model's likelihood, with no priors."""

    estimates: pd.Series
    covariance: pd.DataFrame
    log_likelihood: float
    data_key: str = field(repr=False)
    has_frailty: bool = field(repr=False)
    robust_covariance: pd.DataFrame | None = None
    is_likelihood: bool = field(default=True, repr=False)

    def __repr__(self) -> str:
        return f"Maximum log-likelihood {self.log_likelihood:.4f}\n{self.summary()}"

    @property
    def aic(self) -> float:
        self._require_likelihood("AIC")
        return 2 * len(self.estimates) - 2 * self.log_likelihood

    def summary(self) -> pd.DataFrame:
        """Estimates and standard errors, and cluster-robust ones if the model's intervals are."""
        covariances = {"se": self.covariance, "robust_se": self.robust_covariance}
        errors = {name: np.sqrt(np.diag(c)) for name, c in covariances.items() if c is not None}
        return pd.DataFrame({"estimate": self.estimates, **errors})

    def lr_test(self, other: "Maximum") -> LikelihoodRatio:
        """The chi-squared test of two nested models, given in either order.

        As in R and Stata, that one model is a special case of the other is for you to know.
        A frailty's sd is tested at its boundary, by Stata's even mixture of chi-squareds.
        """
        self._require_likelihood("A likelihood-ratio test")
        if self.data_key != other.data_key:
            raise ValueError(
                "The two likelihoods are not of the same data, so they do not compare."
            )
        small, large = sorted([self, other], key=lambda maximum: len(maximum.estimates))
        df = len(large.estimates) - len(small.estimates)
        statistic = 2 * (large.log_likelihood - small.log_likelihood)
        if df == 0 or statistic < -1e-3:
            raise ValueError("Neither model is nested in the other. Compare their .aic instead.")
        statistic = statistic if statistic > 1e-6 else 0.0
        p_value = chdtrc(df, statistic)
        if large.has_frailty and not small.has_frailty:
            p_value = (p_value + (chdtrc(df - 1, statistic) if df > 1 else statistic == 0)) / 2
        return LikelihoodRatio(statistic, df, float(p_value))

    def _require_likelihood(self, purpose: str) -> None:
        if not self.is_likelihood:
            raise ValueError(
                f"{purpose} needs a true likelihood, and this model maximises a working one. "
                "Use the robust standard errors in summary()."
            )


def maximize(
    parameters: tuple[Parameter, ...],
    likelihood: CensoredLikelihood,
    order: list[str] | None = None,
    sandwich: Sandwich | None = None,
) -> Maximum:
    marginal = marginal_of(likelihood) if likelihood.frailties else likelihood
    if marginal is None:
        raise FormulaError(
            "A maximum needs the frailty integrated out, which is exact only for a single (1 | g) "
            "term whose subjects stay in one cluster, and a modelled baseline. Use fit()."
        )
    density = LogDensity(parameters, marginal, with_prior=False)
    with one_blas_thread():
        peak = find_peaks(density, tolerance=1e-10)[0]
        axes = mode.exact_axes(density, peak.whitening)
    centre = peak.whitening.centre
    directions, errors, _ = np.linalg.svd(axes)
    steps = np.minimum(errors, 1) * 1e-4
    around = Whitening(centre, directions * steps)
    probes = np.column_stack([np.zeros(density.size), np.eye(density.size), -np.eye(density.size)])
    values = np.concatenate(list(density.constrain(around.position(probes))[0].values()))
    ahead, behind = np.split(values[:, 1:], 2, axis=1)
    jacobian = (ahead - behind) / (2 * steps)

    is_flat = errors > _FLAT
    drift = np.linalg.norm(jacobian[:, is_flat], axis=1)
    is_unbounded = drift > 1e-3 * np.linalg.norm(jacobian, axis=1)
    spread = jacobian * np.where(is_flat, 0, errors)
    spread[is_unbounded] = np.nan
    labels = pd.Index([label for parameter in parameters for label in parameter.labels])
    is_spread = np.array([flag for parameter in parameters for flag in parameter.is_spread])
    # A frailty's sd can rightly peak at zero, where it has no standard error.
    at_zero = is_unbounded & is_spread & (centre < 0)
    is_unbounded &= ~at_zero
    values[at_zero] = 0
    if is_unbounded.any():
        warn(
            f"The likelihood has no maximum in {listing(labels[is_unbounded])}, so those estimates "
            "are missing. A level or interval may have no events. fit() gives a proper posterior."
        )
    elif not peak.converged:
        warn("The search for a maximum did not converge, and there may be none. Use fit().")
    estimates = pd.Series(np.where(is_unbounded, np.nan, values[:, 0]), labels)
    order = order or list(labels)

    def table(middle: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(spread @ middle @ spread.T, labels, labels).loc[order, order]

    covariance, robust = table(np.eye(density.size)), None
    is_likelihood = likelihood.sample.layout.is_likelihood
    if sandwich:
        axes = directions * np.where(is_flat, 0, errors)
        nearby = Whitening(centre, 1e-3 * axes).position(probes[:, 1:])
        robust = table(sandwich.meat(density.constrain(nearby)[0], 1e-3))
        # The curvature of a likelihood that counts the same thing again says nothing by itself.
        covariance = covariance if is_likelihood else robust
    return Maximum(
        estimates[order],
        covariance,
        peak.log_density,
        f"{likelihood.sample.fingerprint} {likelihood.risk_set_key}",
        bool(likelihood.frailties),
        robust,
        is_likelihood,
    )
