"""Which way of entering the data a model takes for its clusters, and whether it can."""

from dataclasses import replace

import numpy as np

from bayessurv.data.entrants import ALONE, COMPLETE, DESIGNS, UNSELECTED, design_matters
from bayessurv.data.groups import is_nested
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.entry import finest, is_alone

_MOST_LATE = 20  # members of a complete cluster, whose survival the frailty's rule can follow
_MOST_MATES = 100  # of the average subject
_LEAST_CLUSTERS = 8  # in effect, for a sandwich
_MOST_RANK = 2
_ASKING = (
    "The clusters of {!r} are small, and many subjects enter late. If the frail were lost before "
    "entry, ignoring that would bias the slopes, and the data cannot show whether they were. If "
    'those who had the event before entry are missing, pass cluster_entry="survivors". If their '
    'whole cluster is, as with twins, pass "complete". If nobody is missing, as when risk starts '
    'at entry or events repeat, pass "unselected". If a subject has several rows, also pass id=.'
)


def with_cluster_entry(
    sample: Sample, hazard: Hazard, frailties: tuple[Frailty, ...], design: str | None
) -> Sample:
    check_choice("cluster_entry", design, (None, *DESIGNS))
    if design and not frailties:
        raise ValueError("cluster_entry= is for a model with a (1 | g) term. Leave it out.")
    if not (frailties and len(sample.late_entries) and sample.layout.form.ends_at_event):
        return sample
    frailty = finest(frailties)
    shared = [] if design == UNSELECTED else [f for f in frailties if _is_shared(sample, f)]
    selected = [f for f in shared if _is_selected(sample, f)]
    if selected and design is None:
        raise DataError(_ASKING.format(selected[0].clusters.grouping.name))
    if design != UNSELECTED and frailty not in shared and not selected:
        return replace(sample, layout=replace(sample.layout, cluster_entry=ALONE))
    design = design or UNSELECTED
    if obstacle := _obstacle(design, sample, hazard, frailties, selected):
        raise DataError(
            f"cluster_entry={design!r} needs {obstacle}. Change the model, or pass {UNSELECTED!r} "
            "to ignore what entry says of the frailty."
        )
    layout = replace(sample.layout, cluster_entry=design)
    return replace(sample, layout=layout, notes=(*sample.notes, DESIGNS[design]))


def _is_shared(sample: Sample, frailty: Frailty) -> bool:
    first = sample.subjects.first
    return not is_alone(sample, frailty, first[sample.weights[first] > 0]).all()


def _is_selected(sample: Sample, frailty: Frailty) -> bool:
    first, last = sample.subjects.first, sample.subjects.last
    first, last = (rows[sample.weights[first] > 0] for rows in (first, last))
    outcome = replace(sample.outcome.take(last), entry=sample.outcome.entry[first])
    cluster = frailty.membership(sample.covariates.groups).cluster[first]
    return design_matters(cluster, sample.weights[first], outcome)


def _obstacle(
    design: str,
    sample: Sample,
    hazard: Hazard,
    frailties: tuple[Frailty, ...],
    selected: list[Frailty],
) -> str | None:
    """What the design needs and the model lacks."""
    if design == UNSELECTED:
        return None
    frailty, first = finest(frailties), sample.subjects.first
    cluster = frailty.membership(sample.covariates.groups).cluster
    sizes, late = (np.bincount(cluster[r], sample.weights[r]) for r in (first, sample.late_entries))
    needs = {
        "a modelled baseline, and not the partial likelihood": not hazard.ties,
        "a (1 | g) term with no slopes": not frailty.clusters.slopes,
        "no group term finer than the small clusters": all(f is frailty for f in selected),
    }
    if design == COMPLETE:
        needs[f"at most {_MOST_LATE} late entries to a cluster"] = late.max() <= _MOST_LATE
    else:
        terms = sizes**2
        needs |= {
            "a single group term": len(frailties) == 1,
            "each subject to stay in one cluster": is_nested(sample.subjects.codes, cluster),
            f'dependence="shared" for over {_MOST_RANK} causes': frailty.rank <= _MOST_RANK,
            f"the average subject's cluster to have at most {_MOST_MATES} members": (
                terms.sum() <= _MOST_MATES * sizes.sum()
            ),
            "its pairs to be spread over more clusters": (
                terms.sum() ** 2 >= _LEAST_CLUSTERS * (terms @ terms)
            ),
        }
    return next((need for need, is_met in needs.items() if not is_met), None)
