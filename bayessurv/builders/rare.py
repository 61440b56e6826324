"""Rare events, and case-control samples."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from bayessurv.builders.model import Model
from bayessurv.builders.resolving import as_mapping
from bayessurv.data.frames import Frame
from bayessurv.data.reading import read_sample
from bayessurv.data.untimed import Binary
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.frailty import frailties_of
from bayessurv.hazards.rare import PREVALENCE, Enrichment, Logit, require_large_clusters
from bayessurv.inference.maximum import Maximum
from bayessurv.priors import Belief, Distribution, Prior


class RareEvent(Model):
    """A logit for few events, or for a case-control sample (King and Zeng 2001).

    The slopes are log odds ratios. The intercept and all probabilities are the population's. It
    answers the same question as `relogit` in Stata and in Zelig.

    Args:
        formula: Such as `"conflict ~ major + contig"`.
        prevalence: The population's share of events: a number, or a prior such as
            `bsv.priors.prevalence(0.003, 0.002, 0.005)`. Without it, the sample is the population.
        correction: "prior" moves the intercept. "weighting" weights the likelihood, which holds up
            better if the model is wrong, and calibrates the draws to the sandwich covariance.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        missing: "raise", or "drop" to leave out rows with missing values.
    """

    def __init__(
        self,
        formula: str,
        data: Frame,
        *,
        prevalence: float | Belief | Distribution | None = None,
        correction: str = "prior",
        frailty_family: str = "lognormal",
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        missing: str = "raise",
    ) -> None:
        check_choice("correction", correction, ("prior", "weighting"))
        given, known = _split(as_mapping(priors), prevalence)
        is_weighted = correction == "weighting"
        if is_weighted and known is None:
            raise ValueError(
                'Weighting needs prevalence= as a number. For a prior, use correction="prior".'
            )
        sample = read_sample(formula, data, weights=weights, missing=missing, form=Binary())
        share = sample.scales.events / float(sample.weights.sum())
        if not sample.weights @ ~sample.outcome.is_event:
            name = sample.layout.response.arguments["y"]
            raise DataError(f"{str(name)!r} is 1 in every row. Add rows without the event.")
        tilt = (1 - known) / (1 - share) * share / known if known else math.inf
        if is_weighted:
            if sample.encoder.groups:
                raise ValueError(
                    "Weighted rows would overstate how much clusters differ. With a group term, "
                    'use correction="prior".'
                )
            sample = replace(sample, layout=replace(sample.layout, form=Binary(tilt)))
        enrichment = Enrichment(share, known) if known or PREVALENCE in given else None
        if enrichment:
            require_large_clusters(sample, tilt)
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        title = f"Rare event ({f'{correction} correction' if enrichment else 'logit'})"
        hazard = Logit(enrichment)
        super().__init__(title, formula, sample, hazard, given, frailties, robust=is_weighted)

    def mle(self) -> Maximum:
        if PREVALENCE in self._spec.labels:
            raise ValueError(
                "The data say nothing of the prevalence, so mle() needs it as a number."
            )
        return super().mle()


def _split(priors: dict[str, Prior], prevalence: Any) -> tuple[dict[str, Prior], float | None]:
    """The priors with any on the prevalence among them, and the prevalence if it is known."""
    if prevalence is None:
        return priors, None
    if PREVALENCE in priors:
        raise ValueError("The prevalence is given twice. Keep prevalence=, and not its prior.")
    if isinstance(prevalence, Distribution) or getattr(prevalence, "kind", "") == PREVALENCE:
        return priors | {PREVALENCE: prevalence}, None
    if not isinstance(prevalence, Real) or not 0 < float(prevalence) < 1:
        raise ValueError(
            f"prevalence must be a share between 0 and 1, such as 0.003 for 0.3%, or a prior from "
            f"bsv.priors.prevalence, not {prevalence!r}."
        )
    return priors, float(prevalence)
