"""A posterior in the form that another model can take as its prior."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayessurv.data.expressions import unmask
from bayessurv.errors import suggestion, warn
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.state import Posterior


def carried(posterior: Posterior, terms: Sequence[str] | None) -> tuple[Any, ...]:
    """The labels, their meanings, the mean and covariance, and the sds of their default priors."""
    if posterior.is_prior:
        raise ValueError("from_fit() needs a posterior, not prior draws. Use model.fit().")
    spec = posterior.spec
    elements = {label: (p, k) for p in spec.reported for k, label in enumerate(p.labels)}
    if terms is None:
        terms = [label for label, (p, _) in elements.items() if p.role == "beta"]
    labels = tuple(dict.fromkeys([terms] if isinstance(terms, str) else terms))
    if not labels:
        raise ValueError("There are no slopes to carry. Name the summary's rows in terms=.")
    for label in labels:
        if label not in elements:
            raise ValueError(f"The fit has no parameter {label!r}. {suggestion(label, elements)}")
        if elements[label][0].bounds:
            raise ValueError(
                f"{label!r} is bounded, so a normal prior cannot carry it. Leave it out of terms=, "
                "and give it a prior with bsv.priors.dist."
            )
    if posterior.warning:
        warn(f"The earlier fit has not converged. {posterior.warning}")
    chosen = [elements[label] for label in labels]
    draws = [(np.log if p.positive else np.asarray)(posterior.values[p.name][k]) for p, k in chosen]
    if len(draws[0]) <= 2 * len(draws):
        raise ValueError(f"{len(draws[0])} draws are too few to carry {len(draws)} parameters.")
    known, scales = meanings(spec), np.array([p.scale[k] for p, k in chosen])
    covariance = np.atleast_2d(np.cov(draws))
    return labels, tuple(known[x] for x in labels), np.mean(draws, axis=1), covariance, scales


def meanings(spec: Specification) -> dict[str, tuple[str, str]]:
    """By label: the scale that it is on, and what was learnt from the data to code its term."""
    zeros = {p.name: np.ones((len(p.labels), 1)) for p in spec.parameters}
    kinds = {name: kind for name, kind, _ in reversed(list(spec.hazard.slope_effects(zeros)))}
    found: dict[str, tuple[str, str]] = {}
    for p in spec.parameters:
        # Any other parameter means the same only in the same kind of model.
        kind = kinds.get(p.name, f"parameter of {spec.title}").replace("rate ratio", "hazard ratio")
        for label in p.labels:
            codings = _codings(spec, p.scope, label)
            if p.role.endswith("beta") and (higher := _higher_terms(label, p.labels)):
                codings.append(f"a term beside {' and '.join(higher)}")
            found[label] = kind, ", ".join(codings) or "a term on its own"
    return found


def _higher_terms(label: str, labels: Sequence[str]) -> list[str]:
    """The interactions and powers that make this slope the one at zero of some covariate."""
    factors = {other: set(other.rpartition(" ~ ")[2].split(":")) for other in labels}
    return sorted(
        ":".join(sorted(others))
        for others in factors.values()
        if factors[label] < others | {re.sub(r"^I\((.+) \*\* \d+\)$", r"\1", x) for x in others}
        and others != factors[label]
    )


def _codings(spec: Specification, scope: str, label: str) -> list[str]:
    encoder = spec.encoder.parts.get(scope, spec.encoder)
    design = encoder.shape if label.startswith("shape ~ ") and encoder.shape else encoder.design
    codings = [
        f"{unmask(factor)} against {levels[0] if f'{unmask(factor)}[T.' in label else levels}"
        for factor, levels in design.levels.items()
        if f"{unmask(factor)}[" in label
    ]
    codings += [
        f"{unmask(call)} with {re.sub(r'np[.]float64[(](.*?)[)]', r'\1', str(state))}"
        for call, state in design.transforms.items()
        if unmask(call) in label and call not in design.levels
    ]
    return codings
