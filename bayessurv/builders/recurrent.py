"""Repeated events."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayessurv.builders.choices import Baseline
from bayessurv.builders.model import Model
from bayessurv.data.columns import refuse
from bayessurv.data.edges import Cuts
from bayessurv.data.forms import require_surv
from bayessurv.data.formula import parse_formula
from bayessurv.data.frames import Frame
from bayessurv.data.groups import is_nested
from bayessurv.data.reading import read_sample
from bayessurv.data.repeated import Repeated, past_events
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError, FormulaError, check_choice
from bayessurv.hazards.family import Family
from bayessurv.hazards.frailty import frailties_of
from bayessurv.hazards.repeated import RepeatedEvents, by_episode
from bayessurv.priors import Prior

_LEAST_EVENTS = 10  # for an event number to have a baseline of its own


class Recurrent(Model):
    """Proportional hazards for events that repeat. The slopes are log hazard ratios.

    | Model | timescale | risk_set |
    |---|---|---|
    | Andersen-Gill | "counting" | "unrestricted" |
    | Prentice-Williams-Peterson | "counting" or "gap" | "restricted" |
    | Wei-Lin-Weissfeld | "total" | "semi_restricted" |

    Unless a frailty for the subject models the dependence between its events, the draws are
    calibrated to the cluster-robust covariance, as with `cluster(id)` in R or `vce(cluster id)`.

    Args:
        formula: Such as `"Surv(start, stop, event) ~ treat + (1 | id)"`, with times from the
            subject's origin. On the total clock, `Surv(stop, event)` will do.
        id: The column that names each row's subject.
        timescale: "counting" for time since the origin, "gap" for time since the last event, or
            "total" for each event's wait from the origin.
        risk_set: "unrestricted" for one baseline; "restricted" for one for each event, at risk
            only after the event before; "semi_restricted" for one each, at risk from the start.
        baseline: As for `Cox`.
        cuts: As for `Cox`.
        pool_from: With restricted risk sets, the event whose baseline also serves all later ones.
            By default, it is the last that at least ten subjects have had, and under the partial
            likelihood none are pooled.
        robust: Whether to calibrate the draws, if not as described above.
        ties: "efron" or "breslow", for the partial likelihood.
        frailty_family: "lognormal" or "gamma", for a `(1 | g)` term.
        priors: Priors by summary label, from `bayessurv.priors`.
        weights: The column that says how many times each subject counts.
        missing: "raise", or "drop" to leave out subjects with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
    """

    def __init__(
        self,
        formula: str,
        data: Frame,
        *,
        id: str,
        timescale: str = "counting",
        risk_set: str = "unrestricted",
        baseline: str | Family = "piecewise",
        cuts: Cuts = None,
        ties: str = "efron",
        pool_from: int | None = None,
        robust: bool | None = None,
        frailty_family: str = "lognormal",
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
        missing: str = "raise",
        time_unit: str | None = None,
    ) -> None:
        _check_choices(id, timescale, risk_set, pool_from)
        check_choice("robust", robust, (None, True, False))
        choice, form = Baseline.of(baseline, cuts, ties), Repeated(id, timescale == "gap")
        sample = _read(formula, data, form, timescale, weights, missing, time_unit)
        before, _ = past_events(sample.outcome, sample.subjects)
        events = np.trim_zeros(np.bincount(before, sample.weights * sample.outcome.is_event), "b")
        if risk_set == "semi_restricted" or (timescale, risk_set) == ("total", "unrestricted"):
            form = replace(form, marginals=len(events))
            sample = replace(sample, layout=replace(sample.layout, form=form))
        sample = choice.reading(sample)
        # A partial likelihood needs no events to hold up a baseline.
        is_partial, most = choice.choice == "partial", len(events)
        enough = most + 1 if is_partial else max(int((events >= _LEAST_EVENTS).sum()), 2)
        restricted = min(pool_from or enough, int(before.max()) + 1 if is_partial else most)
        baselines = {"unrestricted": 1, "semi_restricted": most, "restricted": restricted}[risk_set]
        hazard = RepeatedEvents(choice.hazard(by_episode(sample, baselines)), baselines)
        frailties = frailties_of(sample.encoder.groups, frailty_family)
        if robust is None:
            robust = bool(form.marginals) or not _has_subject_frailty(sample)
        title = f"Recurrent ({timescale} clock, {risk_set.replace('_', '-')} risk set, {choice})"
        super().__init__(title, formula, sample, hazard, priors, frailties, robust=robust)


def _check_choices(id: str, timescale: str, risk_set: str, pool_from: int | None) -> None:
    if id is None:
        raise DataError("Recurrent needs id=, the column that names each row's subject.")
    check_choice("timescale", timescale, ("counting", "gap", "total"))
    check_choice("risk_set", risk_set, ("unrestricted", "semi_restricted", "restricted"))
    if (timescale, risk_set) == ("gap", "semi_restricted"):
        raise ValueError(
            "A gap starts at the event before it, so nobody can be at risk of it earlier. Pass "
            'risk_set="restricted", or timescale="total".'
        )
    if pool_from is not None and not (
        risk_set == "restricted" and isinstance(pool_from, int | np.integer) and pool_from >= 1
    ):
        raise ValueError('pool_from= takes the number of an event, with risk_set="restricted".')


def _read(
    formula: str,
    data: Frame,
    form: Repeated,
    timescale: str,
    weights: str | None,
    missing: str,
    time_unit: str | None,
) -> Sample:
    response, right = parse_formula(formula)
    require_surv(response, "Recurrent", "event")
    has_start = "start" in response.arguments
    if not has_start and timescale != "total":
        raise FormulaError(
            f"{response.time_name!r} could be time since the origin or since the last event. "
            "Write Surv(start, stop, event), with both counted from the subject's origin."
        )
    sample = read_sample(
        (response, right),
        data,
        weights=weights,
        id=form.id,
        missing=missing,
        time_unit=time_unit,
        form=form,
    )
    if not has_start:
        refuse(
            sample.covariates.changes(sample.subjects),
            sample.frame.index,
            f"With no start times it is unclear when a covariate holds, but one changes within "
            f"the same {form.id!r}",
            "Write Surv(start, stop, event).",
        )
    return sample


def _has_subject_frailty(sample: Sample) -> bool:
    pairs = zip(sample.encoder.groups, sample.covariates.groups, strict=True)
    return any(g.intercept and is_nested(rows.cluster, sample.subjects.codes) for g, rows in pairs)
