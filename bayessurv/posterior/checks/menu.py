"""What `fit.check` offers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.data.frames import Frame
from bayessurv.posterior.checks import accuracy, ranking, replication, sampler, sensitivity
from bayessurv.posterior.checks.accuracy import Calibration
from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.proportionality import Proportionality, proportionality
from bayessurv.posterior.checks.replication import CurveCheck
from bayessurv.posterior.checks.residuals import Residuals
from bayessurv.posterior.checks.rootogram import Rootogram, rootogram
from bayessurv.posterior.clock import Times
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.prediction import Seed
from bayessurv.posterior.state import Posterior


@dataclass(frozen=True, repr=False)
class Checks:
    """Checks that allow for censoring, delayed entry and weights.

    Where a check takes `frailty`, it is "marginal" (averaged over clusters) or "cluster" (the
    row's own). On the fitted rows the second flatters the model, as the effects have seen them.
    With competing risks, a check is of all causes together unless it is given a `cause`.
    """

    _posterior: Posterior

    def __repr__(self) -> str:
        names = ", ".join((*self._posterior.spec.layout.form.checks, "prior_sensitivity"))
        return f"Checks. Ask for {names} or sampler."

    def kaplan_meier(
        self, by: str | None = None, *, replicates: int = 500, random_seed: Seed = 0
    ) -> CurveCheck:
        """The Kaplan-Meier curve, beside those of data sets simulated from the posterior.

        Args:
            by: A column whose groups are checked apart. It need not be in the model.
            replicates: The number of simulated data sets, each from one draw.
        """
        observed = self._observe("kaplan_meier", None, "The Kaplan-Meier check")
        return replication.check(observed, by, replicates, np.random.default_rng(random_seed))

    def aalen_johansen(
        self, by: str | None = None, *, replicates: int = 500, random_seed: Seed = 0
    ) -> CurveCheck:
        """The same for each competing cause's cumulative incidence."""
        observed = self._observe("aalen_johansen", None, "The Aalen-Johansen check")
        causes = self._posterior.spec.layout.form.labels
        rng = np.random.default_rng(random_seed)
        return replication.check(observed, by, replicates, rng, causes)

    def residuals(
        self,
        newdata: Frame | None = None,
        *,
        frailty: str = "marginal",
        cause: object = None,
        random_seed: Seed = 0,
    ) -> Residuals:
        """Each subject's Cox-Snell and martingale residuals.

        The seed matters only where an event is known to an interval, as in discrete time.
        """
        observed = self._observe("residuals", newdata, "A residual").of_cause(cause)
        return Residuals.of(observed, frailty, np.random.default_rng(random_seed))

    def concordance(
        self,
        newdata: Frame | None = None,
        *,
        frailty: str = "marginal",
        cause: object = None,
    ) -> float:
        """Harrell's C: how often, of two subjects at risk, the one who fails was the riskier.

        It matches R's `concordance` and Stata's `estat concordance`.
        """
        observed = self._observe("concordance", newdata, "Concordance").of_cause(cause)
        return ranking.concordance(observed, frailty)

    def brier(
        self,
        times: Times | None = None,
        newdata: Frame | None = None,
        *,
        frailty: str = "marginal",
        cause: object = None,
    ) -> pd.DataFrame:
        """The censoring-weighted mean squared error of predicted survival, at each time.

        `no_covariates` is the score of the same data's Kaplan-Meier curve, and `skill` is the
        share of that score which the model removes.
        """
        observed = self._observe("brier", newdata, "The Brier score")
        return accuracy.brier(observed, self._when(times), frailty, observed.position_of(cause))

    def calibration(
        self,
        time: float | None = None,
        newdata: Frame | None = None,
        *,
        groups: int = 5,
        frailty: str = "marginal",
        cause: object = None,
    ) -> Calibration:
        """The predicted and the observed risk of the event by a time, in groups of like risk."""
        observed = self._observe("calibration", newdata, "Calibration")
        return accuracy.calibration(
            observed, self._when(time), groups, frailty, observed.position_of(cause)
        )

    def proportional_hazards(self, *, cause: object = None) -> Proportionality:
        """For each term, the scaled Schoenfeld residuals and their trend, as from R's `cox.zph`."""
        observed = self._observe("proportional_hazards", None, "The proportional-hazards check")
        return proportionality(observed.of_cause(cause))

    def rootogram(self, *, replicates: int = 500, random_seed: Seed = 0) -> Rootogram:
        """How often each count occurs, beside its band in data simulated from the posterior."""
        observed = self._observe("rootogram", None, "A rootogram")
        return rootogram(observed, replicates, np.random.default_rng(random_seed))

    def prior_sensitivity(self, estimate: Estimate | None = None) -> pd.DataFrame:
        """How far each parameter moves when the prior, or the likelihood, is slightly strengthened.

        It reweights the draws, with no refit. Above 0.05 is sensitive, and `finding` says to what.

        Args:
            estimate: A prediction from this fit, to judge in place of the parameters.
        """
        return sensitivity.prior_sensitivity(self._posterior, estimate)

    def sampler(self) -> sampler.Verdict:
        """Whether the draws can be trusted, in plain words."""
        return sampler.verdict(self._posterior)

    def _observe(self, check: str, newdata: Frame | None, purpose: str) -> Observed:
        if check not in self._posterior.spec.layout.form.checks:
            raise ValueError(
                f"{check}() means nothing for this model. {repr(self).partition(' ')[2]}"
            )
        return Observed.of(self._posterior, newdata, purpose)

    def _when[T](self, time: T | None) -> T | float:
        """A binary outcome is read as one unit of time at risk."""
        if (time is None) == self._posterior.spec.layout.form.is_timed:
            raise ValueError("Give a time if the outcome is an event time, and none if not.")
        return 1.0 if time is None else time
