"""Bayesian survival and duration models on PyMC."""

from importlib.metadata import version

from bayessurv import datasets, priors
from bayessurv.builders.aft import AFT
from bayessurv.builders.competing import CompetingRisks
from bayessurv.builders.count import Count
from bayessurv.builders.cox import Cox
from bayessurv.builders.cure import Cure
from bayessurv.builders.discrete import DiscreteHazard
from bayessurv.builders.rare import RareEvent
from bayessurv.builders.recurrent import Recurrent
from bayessurv.builders.selection import Selection
from bayessurv.descriptive import (
    aalen_johansen,
    kaplan_meier,
    life_table,
    logrank,
    mean_cumulative_count,
    person_period,
)
from bayessurv.errors import (
    ConvergenceWarning,
    DataError,
    FailedFitWarning,
    FormulaError,
    IdentificationWarning,
)
from bayessurv.hazards.family import Ancillary, Family
from bayessurv.posterior.comparison import compare
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.fit import Fit
from bayessurv.workflows.folds import kfold
from bayessurv.workflows.loading import load
from bayessurv.workflows.many import fit_many
from bayessurv.workflows.virtual import VirtualResponseFit, virtual_response

__version__ = version("bayessurv")
__all__ = [
    "AFT",
    "Ancillary",
    "CompetingRisks",
    "ConvergenceWarning",
    "Count",
    "Cox",
    "Cure",
    "DataError",
    "DiscreteHazard",
    "Estimate",
    "FailedFitWarning",
    "Family",
    "Fit",
    "FormulaError",
    "IdentificationWarning",
    "RareEvent",
    "Recurrent",
    "Selection",
    "VirtualResponseFit",
    "aalen_johansen",
    "compare",
    "datasets",
    "fit_many",
    "kaplan_meier",
    "kfold",
    "life_table",
    "load",
    "logrank",
    "mean_cumulative_count",
    "person_period",
    "priors",
    "virtual_response",
]
