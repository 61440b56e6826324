"""The curves of `s(x)` and `tve(x)` terms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayessurv.data.columns import numbers
from bayessurv.data.outcome import asked_times
from bayessurv.errors import check_choice
from bayessurv.hazards.varying import TimeVarying
from bayessurv.posterior.estimate import Estimate
from bayessurv.posterior.state import Posterior
from bayessurv.priors.scopes import scoped_name

type Points = float | Sequence[float] | np.ndarray | None


def smooth(posterior: Posterior, term: str | None, at: Points) -> Estimate:
    spec, found = posterior.spec, {}
    for scope in dict.fromkeys(parameter.scope for parameter in spec.parameters):
        for own in spec.encoder.parts.get(scope, spec.encoder).smooths:
            name = scoped_name(own.name, scope) if scope else own.name
            if name in posterior.values:
                found[f"{scope} ~ {own.label}".removeprefix(" ~ ")] = own, posterior.values[name]
    label = _choose(term, list(found), "s")
    own, draws = found[label]
    low, high = own.knots[[0, -1]]
    x = np.linspace(low, high, 101) if at is None else numbers(pd.Series(np.ravel(at), name="at"))
    axis = pd.Index(x, name=str(own.expression))
    return curve_estimate(
        posterior, label, own.at(x) @ draws, axis, "smooth effect", (x < low) | (x > high)
    )


def effect_over_time(posterior: Posterior, term: str | None, times: Points) -> Estimate:
    spec, hazard = posterior.spec, posterior.spec.hazard
    labels = [label for varying in spec.encoder.varying for label in varying.labels]
    column = labels.index(label := _choose(term, labels, "tve"))
    assert isinstance(hazard, TimeVarying)
    periods, edges = spec.layout.periods, hazard.edges
    if times is not None:
        t = asked_times(spec.layout.response, np.ravel(times))
    elif periods:
        t = edges[1:] if periods.closed == "right" else edges[:-1]
    elif len(np.unique(hazard.bases[column], axis=0)) < len(hazard.times) or len(edges) < 8:
        t = np.column_stack([np.nextafter(edges[:-1], np.inf), edges[1:]]).ravel()  # so steps show
    else:
        t = hazard.times
    piece = periods.holding(t) if periods else np.searchsorted(edges[1:-1], t)
    slopes = hazard.bases[column][piece] @ posterior.values[hazard.names[column]]
    kind, draws = next(iter(hazard.effects({**posterior.values, "beta": slopes}).items()))
    return curve_estimate(
        posterior, label, draws, pd.Index(t, name="time"), kind, t > spec.follow_up
    )


def _choose(term: str | None, labels: list[str], function: str) -> str:
    if not labels:
        raise ValueError(f"The model has no {function}() term. Add one to its formula.")
    if term is None and len(labels) == 1:
        return labels[0]
    label = term if term in labels else f"{function}({term})"
    check_choice("term", label if label in labels else term, labels)
    return str(label)


def curve_estimate(
    posterior: Posterior,
    label: str,
    draws: np.ndarray,
    axis: pd.Index,
    name: str,
    beyond: np.ndarray,
) -> Estimate:
    return Estimate(
        f"{name}, {label}",
        lambda rows: draws[:, None].repeat(len(rows), axis=1),
        pd.DataFrame(index=[label]),
        axis,
        posterior.sizes,
        extrapolated=beyond,
        posterior=posterior,
        null=float(name.endswith("ratio")),
    )
