"""How each part of a model is stored: the one place that ties a file's names to the code's.

Every later release opens these files, so a tag or a stored name never changes. If an attribute is
renamed, write `stored:attribute`. A new field needs a default, which older files then get.
"""

from collections.abc import Mapping
from typing import Any

from bayessurv.data.causes import Causes
from bayessurv.data.columns import Grouping
from bayessurv.data.covariates import Encoder
from bayessurv.data.design import Design
from bayessurv.data.expressions import Expression, names_in, parse
from bayessurv.data.forms import ByCause, Form
from bayessurv.data.groups import Clusters
from bayessurv.data.periods import Periods
from bayessurv.data.repeated import Repeated
from bayessurv.data.sample import Layout
from bayessurv.data.selected import Selected
from bayessurv.data.sides import Response
from bayessurv.data.smooths import Smooth, Varying
from bayessurv.data.timing import Timing
from bayessurv.data.untimed import Binary, Counted, Subsampled
from bayessurv.hazards.accelerated import AcceleratedTime
from bayessurv.hazards.cause_frailty import CauseFrailty
from bayessurv.hazards.causes import CompetingHazards, Negated
from bayessurv.hazards.counts import Counts
from bayessurv.hazards.cure import CureHazard
from bayessurv.hazards.discrete import DiscreteTime
from bayessurv.hazards.duration import MeanDuration
from bayessurv.hazards.families import FAMILIES
from bayessurv.hazards.family import Family
from bayessurv.hazards.frailty import Frailty, Reported
from bayessurv.hazards.levels import LevelBelief
from bayessurv.hazards.links import LINKS, Link
from bayessurv.hazards.partial import PartialBaseline
from bayessurv.hazards.piecewise import PiecewiseBaseline
from bayessurv.hazards.predictor import MeanEffect
from bayessurv.hazards.proportional import LogHazardAt, ParametricBaseline
from bayessurv.hazards.rare import Enrichment, Logit
from bayessurv.hazards.repeated import RepeatedEvents
from bayessurv.hazards.selection import SelectionHazard
from bayessurv.hazards.shifted import ShiftedTime
from bayessurv.hazards.spline import SplineBaseline
from bayessurv.hazards.varying import TimeVarying
from bayessurv.hazards.virtual import VirtualHazard
from bayessurv.inference.diagnostics import Diagnostics
from bayessurv.posterior.specification import Specification
from bayessurv.posterior.withholding import Withheld
from bayessurv.priors import Distribution, RandomWalk, dist
from bayessurv.priors.beliefs import Belief, believe
from bayessurv.priors.joint import Borrowed, Carried, Horseshoe
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.plans import Smoothing
from bayessurv.priors.scopes import Scoped
from bayessurv.storage.codec import Codec, Record
from bayessurv.storage.values import VALUES


def _by_name(tag: str, kind: type, offered: Mapping[str, Any]) -> Record:
    """A part that is made of functions, so that a file can only name it."""

    def take(part: Any) -> dict[str, str]:
        if offered.get(part.name) != part:
            raise ValueError(
                f"A fit with your own {kind.__name__} ({part.name!r}) cannot be saved, since a "
                "file holds no code. Keep the draws with fit.idata.to_netcdf(path), and later "
                "pass arviz.from_netcdf(path) to model.wrap."
            )
        return {"name": part.name}

    def build(name: str) -> Any:
        if name not in offered:
            raise ValueError(f"This release has no {tag} named {name!r}.")
        return offered[name]

    return Record(tag, kind, take, build)


def _expression(masked: str) -> Expression:
    names_in(parse(masked), stateful=False)
    return Expression(masked)


RECORDS = (
    Record.of(
        "specification",
        Specification,
        "title formula counts layout encoder hazard frailties parameters follow_up",
    ),
    Record.of("diagnostics", Diagnostics, "table divergences chains"),
    # How rows are read.
    Record.of(
        "layout",
        Layout,
        "response weights id periods period censored_period form is_rounded cluster_entry",
    ),
    Record.of("one_event", Form, ""),
    Record.of("by_cause", ByCause, "causes"),
    Record.of("counted", Counted, "exposure"),
    Record.of("binary", Binary, "tilt"),
    Record.of("subsampled", Subsampled, "rate"),
    Record.of("causes", Causes, "labels censored"),
    Record.of("repeated", Repeated, "id is_gap marginals"),
    Record.of("selected", Selected, "indicator always_needed"),
    Record.of("response", Response, "kind arguments timing"),
    Record.of("timing", Timing, "unit id"),
    Record.of("periods", Periods, "edges closed is_numbered"),
    Record.of("expression", Expression, "text:masked", _expression),
    Record.of("encoder", Encoder, "design offsets strata shape groups parts smooths varying"),
    Record.of("design", Design, "terms labels kinds levels transforms", Design.restore),
    Record.of("smooth", Smooth, "expression knots sd means"),
    Record.of("varying", Varying, "design form steps means"),
    Record.of("grouping", Grouping, "expressions levels"),
    Record.of("withheld_grouping", Withheld, "expressions", Withheld.of),
    Record.of("clusters", Clusters, "grouping intercept slopes"),
    # Hazards.
    _by_name("family", Family, FAMILIES),
    _by_name("link", Link, LINKS),
    Record.of("accelerated_time", AcceleratedTime, "family"),
    Record.of("shifted_time", ShiftedTime, "family"),
    Record.of("parametric_baseline", ParametricBaseline, "family"),
    Record.of("piecewise_baseline", PiecewiseBaseline, "edges"),
    Record.of("spline_baseline", SplineBaseline, "knots taylor"),
    Record.of("discrete_time", DiscreteTime, "link edges basis duration periods"),
    Record.of("competing_hazards", CompetingHazards, "hazards labels is_common cause"),
    Record.of("cure_hazard", CureHazard, "latency kind end"),
    Record.of("repeated_events", RepeatedEvents, "inner baselines:count"),
    Record.of("selection_hazard", SelectionHazard, "duration"),
    Record.of("partial_baseline", PartialBaseline, "method"),
    Record.of("time_varying", TimeVarying, "inner edges names bases times"),
    Record.of("virtual_hazard", VirtualHazard, "edges is_lifetime centre grid"),
    Record.of("counts", Counts, "is_overdispersed zeros"),
    Record.of("logit", Logit, "enrichment"),
    Record.of("enrichment", Enrichment, "share prevalence"),
    Record.of("frailty", Frailty, "key width is_gamma clusters"),
    Record.of("cause_frailty", CauseFrailty, "key width is_gamma clusters dependence causes"),
    # Priors.
    Record.of(
        "parameter",
        Parameter,
        "name labels location scale positive anchors smoothing chosen note root bounds "
        "spread_power finish scope restarts borrowed belief",
    ),
    Record.of(
        "distribution", Distribution, "name params", lambda name, params: dist(name, **params)
    ),
    Record.of("random_walk", RandomWalk, "scale df"),
    Record.of("belief", Belief, "kind value lower upper time", believe),
    Record.of("level_belief", LevelBelief, "belief hazard scope unit x offset shape_x stratum"),
    Record.of("borrowed", Borrowed, "joint positions elements"),
    Record.of("carried", Carried, "name mean root robust width"),
    Record.of("horseshoe", Horseshoe, "name root expected error"),
    Record.of("smoothing", Smoothing, "prior stratum position"),
    Record.of("mean_effect", MeanEffect, "slopes means"),
    Record.of("mean_duration", MeanDuration, "means"),
    Record.of("log_hazard_at", LogHazardAt, "family time"),
    Record.of("scoped", Scoped, "function scope"),
    Record.of("negated", Negated, "anchor"),
    Record.of("reported_spread", Reported, "moves"),
)
CODEC = Codec((*VALUES, *RECORDS))
