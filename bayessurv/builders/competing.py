"""Competing risks, by cause-specific hazards."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayessurv.builders.choices import Baseline
from bayessurv.builders.model import Model
from bayessurv.data.causes import Causes
from bayessurv.data.columns import require_columns
from bayessurv.data.edges import Cuts
from bayessurv.data.forms import ByCause, require_surv
from bayessurv.data.formula import parse_formula
from bayessurv.data.frames import Frame, as_frame
from bayessurv.data.reading import read_sample
from bayessurv.data.sides import Parsed, RightSide
from bayessurv.errors import DataError, FormulaError, listing
from bayessurv.hazards.cause_frailty import cause_frailties
from bayessurv.hazards.causes import CompetingHazards, cause_sample, require_events
from bayessurv.hazards.family import Family
from bayessurv.priors import Prior


class CompetingRisks(Model):
    """h_k(t) = h0_k(t) exp(x b_k + v_k) for each cause k. The slopes are log hazard ratios.

    Without a group term it answers the same question as one `coxph` or `stcox` for each cause.

    Args:
        formula: Such as `"Surv(time, cause) ~ age + (1 | centre)"`, or a dict of such formulas by
            cause, which share their left side, strata and group terms.
        censored: The value of the cause column that marks a censored row, or None if none is.
        baseline: As for `Cox`.
        cuts: As for `Cox`. By default, each cause has its own.
        dependence: Whether a cluster's frailties for the causes are "correlated", "independent",
            or one "shared" standard normal with a loading for each cause.
        common_baseline: Whether the causes' baselines are constant multiples of one.
        ties: "efron" or "breslow", for the partial likelihood.
        frailty_family: "lognormal", or "gamma" for independent frailties.
        cluster_entry: As for `Cox`.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each row counts.
        id: The column that ties (start, stop] rows to one subject.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """

    def __init__(
        self,
        formula: str | Mapping[Any, str],
        data: Frame,
        *,
        censored: int | float | str | None = 0,
        baseline: str | Family = "piecewise",
        cuts: Cuts = None,
        ties: str = "efron",
        dependence: str = "correlated",
        common_baseline: bool = False,
        frailty_family: str = "lognormal",
        cluster_entry: str | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        id: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        choice = Baseline.of(baseline, cuts, ties)
        if common_baseline and choice.choice == "partial":
            raise ValueError("A common baseline has to be modelled. Pass another baseline=.")
        (response, right), parts = _parse(formula)
        require_surv(response, "CompetingRisks", "cause")
        data = as_frame(data)
        require_columns(data, response.columns())
        causes = Causes.learn(response.arguments["event"].evaluate(data).dropna(), censored)
        labels = tuple(map(str, causes.labels))
        if isinstance(formula, Mapping):
            parts = _in_order(parts, causes)
            formula = "; ".join(f"{cause}: {text}" for cause, text in formula.items())
        form = ByCause(causes)
        sample = read_sample(
            (response, right),
            data,
            weights=weights,
            id=id,
            missing=missing,
            time_unit=time_unit,
            form=form,
            parts=parts,
        )
        sample = choice.reading(sample)
        require_events(sample, labels)
        samples = [cause_sample(sample, *pair) for pair in enumerate(labels)]
        for own in samples if parts else ():
            own.check_terms()
        hazards = tuple(choice.hazard(sample if common_baseline else own) for own in samples)
        hazard = CompetingHazards(hazards, labels, bool(common_baseline))
        frailties = cause_frailties(sample.encoder.groups, frailty_family, dependence, labels)
        kinds = [
            f"{'common ' * hazard.is_common}{choice}",
            *[f"{dependence} frailty"] * bool(frailties),
        ]
        title = f"Competing risks ({', '.join(kinds)})"
        super().__init__(
            title, formula, sample, hazard, priors, frailties, cluster_entry=cluster_entry
        )


def _parse(formula: str | Mapping[Any, str]) -> tuple[Parsed, dict[Any, RightSide]]:
    """What the causes share, and each one's own terms if they differ."""
    if not isinstance(formula, Mapping):
        return parse_formula(formula), {}
    parsed = {cause: parse_formula(text) for cause, text in formula.items()}
    shared = [(left, RightSide((), r.strata, (), r.groups)) for left, r in parsed.values()]
    if not shared or any(other != shared[0] for other in shared):
        raise FormulaError(
            "Give a formula for each cause, all with the same left side, and the same strata() and "
            "group terms in the same order. Only their covariates and offsets may differ."
        )
    return shared[0], {k: replace(r, strata=(), groups=()) for k, (_, r) in parsed.items()}


def _in_order(parts: dict[Any, RightSide], causes: Causes) -> dict[str, RightSide]:
    known = {key: str(label) for label in causes.labels for key in (label, str(label))}
    there = f"The causes in the data are {listing(map(repr, causes.labels), 30)}."
    if unknown := [repr(cause) for cause in parts if cause not in known]:
        raise DataError(
            f"There is a formula for a cause with no events: {listing(unknown)}. {there}"
        )
    by_label = {known[cause]: right for cause, right in parts.items()}
    if len(parts) != len(by_label) or len(by_label) != len(causes.labels):
        raise FormulaError(f"Give one formula for each cause. {there}")
    return {str(label): by_label[str(label)] for label in causes.labels}
