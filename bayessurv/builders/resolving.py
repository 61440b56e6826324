"""From the priors that a user asks for to a model's parameters."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayessurv.data.sample import Sample
from bayessurv.errors import listing
from bayessurv.hazards import predictor
from bayessurv.hazards.levels import LevelBelief
from bayessurv.posterior.carrying import meanings
from bayessurv.posterior.specification import Specification
from bayessurv.priors import Belief, Earlier, Prior, Sparse
from bayessurv.priors.joint import Carried, Horseshoe, Joint
from bayessurv.priors.parameters import LEVELS, Parameter, apply_priors, require_labels

_SLOPES = "slopes"


def as_mapping(priors: Mapping[str, Prior] | Sparse | None) -> dict[str, Prior]:
    if isinstance(priors, Sparse):
        return {_SLOPES: priors}
    values = priors.values() if isinstance(priors, Mapping) else [priors]
    if any(hasattr(value, "_carried") for value in values):
        raise ValueError("To use an earlier fit as a prior, pass it to bsv.priors.from_fit().")
    if not isinstance(priors, Mapping | None) or not all(isinstance(k, str) for k in priors or ()):
        raise ValueError('priors= takes priors by summary label, as in {"age": prior}.')
    return dict(priors or {})


def resolve(spec: Specification, sample: Sample, given: dict[str, Prior]) -> tuple[Parameter, ...]:
    """`spec` has the default priors."""
    priors, parameters = _with_slopes_named(spec, given), spec.parameters
    for key, prior in list(priors.items()):
        if isinstance(prior, Belief) and prior.kind != "ratio" and key != prior.kind:
            parameters = _with_belief(spec, sample, parameters, key, prior)
            del priors[key]
    for label, prior in priors.items():
        if isinstance(prior, Earlier) and label in prior and label not in spec.labels:
            raise ValueError(
                f"The earlier fit has {label!r}, but this model has no such parameter. Name the "
                "ones to carry in from_fit(terms=...)."
            )
    require_labels(parameters, priors)
    scopes = {label: p.scope for p in parameters for label in p.labels}
    joints: dict[tuple[Earlier | Sparse, str], list[str]] = {}
    for label, prior in priors.items():
        if isinstance(prior, Earlier | Sparse):
            scope = scopes.get(label, "") if isinstance(prior, Sparse) else ""
            joints.setdefault((prior, scope), []).append(label)
        elif isinstance(prior, Belief) and prior.kind == "ratio":
            _require_ratio(spec, label)
    parameters = apply_priors(
        parameters, {k: p for k, p in priors.items() if not isinstance(p, Earlier | Sparse)}
    )
    for number, ((prior, _), labels) in enumerate(joints.items()):
        labels = sorted(labels, key=lambda x: spec.labels.index(x) if x in spec.labels else -1)
        if isinstance(prior, Earlier):
            joint: Joint = _carried(f"earlier_{number}", prior, labels, spec)
        else:
            joint = _horseshoe(f"horseshoe_{number}", prior, labels, spec, sample)
        parameters = tuple(parameter.borrowing(joint, labels) for parameter in parameters)
    for parameter in parameters:
        if parameter.belief and parameter.is_partly_chosen:
            raise ValueError(
                f"{parameter.belief} sets all of {listing(parameter.labels, 3)}, so none of them "
                "can have another prior."
            )
    return parameters


def _with_slopes_named(spec: Specification, priors: dict[str, Prior]) -> dict[str, Prior]:
    """A prior for "slopes", or "cure ~ slopes", is for each of them that has no other."""
    named = dict(priors)
    has_main = any(p.name == "beta" for p in spec.parameters)
    for p in (p for p in spec.parameters if p.role == "beta"):
        own = [f"{p.scope} ~ {_SLOPES}"] * bool(p.scope)
        for key in own + [_SLOPES] * (not p.scope or (not has_main and bool(spec.hazard.causes))):
            if key in priors and key not in spec.labels:
                named = dict.fromkeys(p.labels, priors[key]) | named
                named.pop(key, None)
    return named


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def _require_ratio(spec: Specification, label: str) -> None:
    kind = meanings(spec).get(label, ("set of parameters", ""))[0]
    if not kind.endswith(" ratio"):
        raise ValueError(
            f"ratio() is for a slope that is the log of a ratio, and {label!r} is {_a(kind)}. "
            "Use bsv.priors.dist."
        )


def _with_belief(
    spec: Specification, sample: Sample, parameters: tuple[Parameter, ...], key: str, belief: Belief
) -> tuple[Parameter, ...]:
    scope, _, role = key.rpartition(" ~ ")
    levels = [p for p in parameters if p.scope == scope and p.role in LEVELS]
    level = spec.hazard.level(sample, scope) if role in LEVELS and levels else None
    if level is None or (level[0] is None) != (belief.kind == "prevalence"):
        wanted = "a log odds" if belief.kind == "prevalence" else "the level of an event time"
        fitting = [
            f"{p.scope} ~ {p.role}".removeprefix(" ~ ")
            for p in parameters
            if p.role in LEVELS
            and (found := spec.hazard.level(sample, p.scope))
            and (found[0] is None) == (belief.kind == "prevalence")
        ]
        remedy = "This model has none that can take it, so use bsv.priors.dist"
        remedy += ", or RareEvent(prevalence=...)." if belief.kind == "prevalence" else "."
        remedy = f"Key it by {listing(map(repr, fitting))}." if fitting else remedy
        raise ValueError(f"{belief.kind}() is for {wanted}, and {key!r} is not one. {remedy}")
    moved = min(levels, key=lambda p: LEVELS.index(p.role))
    if moved.belief:
        raise ValueError(f"{moved.belief} already sets that level. Keep one belief about it.")
    hazard, own = level
    if hazard is not None and belief.time is not None and belief.time <= hazard.start:
        raise ValueError(f"Survival is one until {hazard.start:g}, so give {belief} a later time.")
    end = spec.hazard.latest_event if hazard else None
    if end is not None and (belief.time or belief.upper) > end:
        raise ValueError(
            f"With this latency, none of the uncured outlast the last event, at {end:g}, but "
            f"{belief} says that some do. Give an earlier time, or a parametric latency."
        )
    # The level is solved for last, given the rest of its own predictor and curve.
    rest = [p for p in parameters if p is not moved]
    place = max((k + 1 for k, p in enumerate(rest) if p.scope == scope and not p.bounds), default=0)
    place = max(place, [p is moved for p in parameters].index(True))
    placement = LevelBelief.of(belief, hazard, scope, own)
    moved = replace(moved, belief=placement, note=_subject(spec, placement))
    return *rest[:place], moved, *rest[place:]


def _subject(spec: Specification, level: LevelBelief) -> str:
    text = (
        f"for {spec.hazard.level_subject if level.hazard else 'a subject'} with average covariates"
    )
    text += " in a typical cluster" * bool(spec.frailties)
    return text + ", if no other cause acted" * bool(spec.hazard.causes)


def _carried(name: str, earlier: Earlier, labels: list[str], spec: Specification) -> Carried:
    here = meanings(spec)
    for label in labels:
        if label not in earlier or label not in here:
            raise ValueError(f"{earlier!r} has nothing for {label!r}. Key it by its own labels.")
        (was, was_coded), (now, coded) = earlier.meanings[earlier.labels.index(label)], here[label]
        if was != now:
            raise ValueError(
                f"In the earlier fit {label!r} is {_a(was)}, and here it is {_a(now)}. Those "
                "scales differ, so fit the earlier data with this kind of model."
            )
        if was_coded != coded:
            raise ValueError(
                f"{label!r} was coded as {was_coded}, and here it is {coded}. Give both models the "
                "same reference levels and interactions, and compute any centring or basis "
                "beforehand."
            )
    own = [earlier.labels.index(label) for label in labels]
    covariance = earlier.covariance[np.ix_(own, own)] / earlier.discount
    sds = np.sqrt(np.diag(covariance))
    root = sds[:, None] * np.linalg.cholesky(covariance / np.outer(sds, sds))
    # The vague component is about as wide as the default priors.
    width = max(float(np.exp(np.log(earlier.vague_sds[own] / sds).mean())), 4.0)
    return Carried(name, earlier.mean[own], root, earlier.robust or None, width)


def _horseshoe(
    name: str, sparse: Sparse, labels: list[str], spec: Specification, sample: Sample
) -> Horseshoe:
    slopes = {label: (p, k) for p in spec.parameters for k, label in enumerate(p.labels)}
    if others := [repr(x) for x in labels if x not in slopes or slopes[x][0].role != "beta"]:
        raise ValueError(f"horseshoe() is for slopes, and not for {listing(others)}.")
    if sparse.expected >= len(labels):
        raise ValueError(
            f"horseshoe({sparse.expected:g}) expects that many slopes to matter, but covers only "
            f"{len(labels)}. Lower the number, or keep the default priors."
        )
    # What is sparse is what each column adds to its lower-order terms, as in the default prior.
    root = np.zeros((len(labels), len(labels)))
    for row, (p, j) in enumerate(slopes[label] for label in labels):
        weights = p.scale[j] * (np.eye(len(p.labels)) if p.root is None else p.root)[j]
        root[row] = [weights[slopes[x][1]] if slopes[x][0] is p else 0 for x in labels]
    return Horseshoe(name, root / predictor.WEAK, sparse.expected, sample.scales.events**-0.5)
