"""Which way of entering the data a model takes for its clusters, and whether it can."""

from dataclasses import replace

import numpy as np

from bayessurv.data.entrants import COMPLETE, DESIGNS, UNSELECTED
from bayessurv.data.groups import is_nested
from bayessurv.data.sample import Sample
from bayessurv.errors import DataError, check_choice
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.frailty import Frailty
from bayessurv.likelihoods.entry import finest

_MOST_COMPLETE = 20  # members, whose survival the rule for the frailty can still follow
_MOST_MATES = 100  # of the average subject
_LEAST_CLUSTERS = 8  # in effect, for a sandwich
_MOST_RANK = 2
_UNCLEAR = (
    "{} They are all of one size, so the data do not show how. If a cluster is seen only when all "
    "its members are alive, pass cluster_entry='complete'. If a fixed number were taken from each, "
    "pass 'survivors' for right slopes, or 'unselected' for a right baseline."
)


def with_cluster_entry(
    sample: Sample, hazard: Hazard, frailties: tuple[Frailty, ...], choice: str
) -> Sample:
    check_choice("cluster_entry", choice, ("auto", *DESIGNS))
    if choice != "auto" and not frailties:
        raise ValueError("cluster_entry= is for a model with a (1 | g) term. Leave it out.")
    if not (frailties and len(sample.late_entries) and sample.layout.form.ends_at_event):
        return sample
    design, has_mates = UNSELECTED, False
    for frailty in frailties if choice == "auto" else [finest(frailties)]:
        entrants = sample.entrants(frailty.membership(sample.covariates.groups).cluster)
        sizes = np.bincount(entrants.cluster, entrants.weights)
        has_mates |= bool(sizes.max() > 1) and not entrants.are_spells
        own = entrants.evident_design() if choice == "auto" else choice
        if own is None:
            raise DataError(_UNCLEAR.format(_selects(frailty)))
        if own == UNSELECTED or sizes.max() <= 1:
            continue
        if obstacle := _obstacle(own, sample, hazard, frailties, frailty, sizes):
            raise DataError(_refusal(own, choice, frailty, obstacle))
        design, has_mates = own, True
    notes = (*sample.notes, DESIGNS[design]) if has_mates else sample.notes
    return replace(sample, layout=replace(sample.layout, cluster_entry=design), notes=notes)


def _obstacle(
    design: str,
    sample: Sample,
    hazard: Hazard,
    frailties: tuple[Frailty, ...],
    frailty: Frailty,
    sizes: np.ndarray,
) -> str | None:
    """What the design needs and the model lacks."""
    cluster, terms = frailty.membership(sample.covariates.groups).cluster, sizes**2
    needs = {
        "a modelled baseline, and not the partial likelihood": not hazard.ties,
        "a (1 | g) term with no slopes": not frailty.clusters.slopes,
    }
    if design == COMPLETE:
        needs |= {
            "this to be the group term with the most clusters": frailty is finest(frailties),
            f"clusters of at most {_MOST_COMPLETE}": sizes.max() <= _MOST_COMPLETE,
        }
    else:
        needs |= {
            "this to be the only group term": len(frailties) == 1,
            "each subject to stay in one cluster": is_nested(sample.subjects.codes, cluster),
            f'dependence="shared" for over {_MOST_RANK} causes': frailty.rank <= _MOST_RANK,
            f"most subjects to be in clusters of under {_MOST_MATES}": (
                terms.sum() <= _MOST_MATES * sizes.sum()
            ),
            "many clusters, and no few of them to hold most of the pairs": (
                terms.sum() ** 2 >= _LEAST_CLUSTERS * (terms @ terms)
            ),
        }
    return next((need for need, is_met in needs.items() if not is_met), None)


def _refusal(design: str, choice: str, frailty: Frailty, obstacle: str) -> str:
    if choice != "auto":
        return f"cluster_entry={choice!r} for {frailty.clusters.grouping.name!r} needs {obstacle}."
    return (
        f"{_selects(frailty)} To allow for that, as cluster_entry={design!r} does, needs "
        f"{obstacle}. Change the model, or pass cluster_entry={UNSELECTED!r} to ignore the "
        "selection, which weakens the slopes."
    )


def _selects(frailty: Frailty) -> str:
    return (
        f"The clusters of {frailty.clusters.grouping.name!r} are small, and many have the event "
        "before they could enter, so late entry selects the less frail."
    )
