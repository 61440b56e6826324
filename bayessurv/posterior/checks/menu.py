"""What `fit.check` offers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayessurv.posterior.checks import accuracy, ranking, replication, sampler
from bayessurv.posterior.checks.accuracy import Calibration
from bayessurv.posterior.checks.observed import Observed
from bayessurv.posterior.checks.replication import CurveCheck
from bayessurv.posterior.checks.residuals import Residuals
from bayessurv.posterior.prediction import Seed, Times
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
        names = [name for name in vars(Checks) if not name.startswith("_")]
        return f"Checks. Ask for {', '.join(names[:-1])} or {names[-1]}."

    def kaplan_meier(
        self, by: str | None = None, *, replicates: int = 500, random_seed: Seed = 0
    ) -> CurveCheck:
        """The Kaplan-Meier curve, beside those of data sets simulated from the posterior.

        Args:
            by: A column whose groups are checked apart. It need not be in the model.
            replicates: The number of simulated data sets, each from one draw.
        """
        observed = Observed.of(self._posterior, None, "The Kaplan-Meier check")
        return replication.check(observed, by, replicates, np.random.default_rng(random_seed))

    def aalen_johansen(
        self, by: str | None = None, *, replicates: int = 500, random_seed: Seed = 0
    ) -> CurveCheck:
        """The same for each competing cause's cumulative incidence."""
        observed = Observed.of(self._posterior, None, "The Aalen-Johansen check")
        if (causes := self._posterior.spec.layout.form.labels) is None:
            raise ValueError("This model has one cause. Use check.kaplan_meier().")
        rng = np.random.default_rng(random_seed)
        return replication.check(observed, by, replicates, rng, causes)

    def residuals(
        self,
        newdata: pd.DataFrame | None = None,
        *,
        frailty: str = "marginal",
        cause: object = None,
        random_seed: Seed = 0,
    ) -> Residuals:
        """Each subject's Cox-Snell and martingale residuals.

        The seed matters only where an event is known to an interval, as in discrete time.
        """
        observed = Observed.of(self._posterior, newdata, "A residual").of_cause(cause)
        return Residuals.of(observed, frailty, np.random.default_rng(random_seed))

    def concordance(
        self,
        newdata: pd.DataFrame | None = None,
        *,
        frailty: str = "marginal",
        cause: object = None,
    ) -> float:
        """Harrell's C: how often, of two subjects at risk, the one who fails was the riskier.

        It matches R's `concordance` and Stata's `estat concordance`.
        """
        observed = Observed.of(self._posterior, newdata, "Concordance").of_cause(cause)
        return ranking.concordance(observed, frailty)

    def brier(
        self,
        times: Times,
        newdata: pd.DataFrame | None = None,
        *,
        frailty: str = "marginal",
        cause: object = None,
    ) -> pd.DataFrame:
        """The censoring-weighted mean squared error of predicted survival, at each time.

        `no_covariates` is the score of the same data's Kaplan-Meier curve, and `skill` is the
        share of that score which the model removes.
        """
        observed = Observed.of(self._posterior, newdata, "The Brier score")
        return accuracy.brier(observed, times, frailty, observed.position_of(cause))

    def calibration(
        self,
        time: float,
        newdata: pd.DataFrame | None = None,
        *,
        groups: int = 5,
        frailty: str = "marginal",
        cause: object = None,
    ) -> Calibration:
        """The predicted and the observed risk of the event by a time, in groups of like risk."""
        observed = Observed.of(self._posterior, newdata, "Calibration")
        return accuracy.calibration(observed, time, groups, frailty, observed.position_of(cause))

    def sampler(self) -> sampler.Verdict:
        """Whether the draws can be trusted, in plain words."""
        return sampler.verdict(self._posterior)
