"""Linear predictors, and the default priors of their coefficients."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.data.smooths import Smooth
from bayessurv.graphs import Tensor, Values
from bayessurv.hazards.family import Family, FamilyCurve
from bayessurv.hazards.slopes import slope_prior
from bayessurv.priors import random_walk
from bayessurv.priors.parameters import Parameter
from bayessurv.priors.plans import Anchor, Smoothing

# The sd of a default prior on the log scale. It allows a ratio of up to 130 either way.
WEAK = 2.5
AT_CENTRE = "at the mean of the covariates"


@dataclass(frozen=True)
class MeanEffect:
    """The slopes' contribution at the mean of their covariates, for each intercept or level."""

    slopes: str
    means: Tensor

    @classmethod
    def of(cls, slopes: str, columns: np.ndarray, sample: Sample, per_stratum: int) -> "MeanEffect":
        means = sample.scales.centres(
            columns, sample.covariates.stratum, len(stratified(sample, ""))
        )
        return cls(slopes, means.repeat(per_stratum, axis=0))

    def __call__(self, values: Values) -> Tensor:
        return pt.dot(self.means, values[self.slopes])


def linear_predictor(values: Values, rows: Covariates, shift: Tensor | None = None) -> Tensor:
    terms = [pt.dot(rows.x, values["beta"]) if "beta" in values else pt.zeros((rows.x.shape[0], 1))]
    if "Intercept" in values:
        terms.append(by_stratum(values["Intercept"], rows))
    terms += [pt.dot(basis, values[name]) for name, basis in rows.smooths.items()]
    if rows.offset is not None:
        terms.append(rows.offset[:, None])
    terms += [group.effect(values[group.key]) for group in rows.groups if group.key in values]
    if "extra" in values:
        terms.append(values["extra"][rows.position])
    if shift is not None:
        terms.append(shift)
    return sum(terms[1:], terms[0])


def by_stratum(parameter: Tensor, rows: Covariates) -> Tensor:
    return parameter[0][None] if rows.stratum is None else parameter[rows.stratum]


def family_curve(family: Family, values: Values, rows: Covariates) -> FamilyCurve:
    names = [ancillary.name for ancillary in family.ancillaries]
    if rows.shape_x is None:
        return FamilyCurve(family, tuple(by_stratum(values[name], rows) for name in names))
    log_shape = by_stratum(values["shape_intercept"], rows) + pt.dot(
        rows.shape_x, values["shape_beta"]
    )
    others = (by_stratum(values[name], rows) for name in names[1:])
    return FamilyCurve(family, (pt.exp(log_shape), *others))


def stratified(sample: Sample, *labels: str) -> tuple[str, ...]:
    strata = sample.encoder.strata
    if strata is None:
        return labels
    sample.require_baselines(sum(map(bool, labels)))
    return tuple(f"{label}[{stratum}]" for stratum in strata.labels for label in labels)


def slopes(sample: Sample, scale: float = WEAK) -> tuple[Parameter, ...]:
    design, columns = sample.encoder.design, sample.covariates.x
    curves = tuple(_smooth(smooth, scale) for smooth in sample.encoder.smooths)
    if not design.labels:
        return curves
    return slope_prior("beta", design.labels, design, columns, sample, scale), *curves


def _smooth(smooth: Smooth, scale: float) -> Parameter:
    """The curve's slope takes a random walk, so the data say how far it is from a line."""
    size = len(smooth.means)
    labels = tuple(f"{smooth.label}[{k + 1}]" for k in range(size))
    walk = Smoothing(random_walk(scale / 5, 2), np.zeros(size, np.int64), np.linspace(0, 1, size))
    return Parameter.normal(smooth.name, labels, 0.0, scale, smoothing=walk)


def intercepts(
    sample: Sample,
    location: float,
    scale: float,
    *,
    name: str = "Intercept",
    labels: tuple[str, ...] = ("Intercept",),
    anchors: tuple[Anchor, ...] = (),
    note: str = AT_CENTRE,
) -> Parameter:
    """Levels whose prior is for a row with average covariates and an average offset."""
    covariates = sample.covariates
    if covariates.offset is not None:
        location -= float(sample.scales.centre(covariates.offset))
    if covariates.x.shape[1]:
        anchors = (*anchors, MeanEffect.of("beta", covariates.x, sample, len(labels)))
    elif note == AT_CENTRE:
        note = ""
    labels = stratified(sample, *labels)
    return Parameter.normal(name, labels, location, scale, anchors=anchors, note=note)


def ancillaries(family: Family, sample: Sample) -> tuple[Parameter, ...]:
    plain = tuple(
        Parameter.normal(
            ancillary.name,
            stratified(sample, ancillary.name),
            *ancillary.prior(sample.scales),
            positive=ancillary.positive,
        )
        for ancillary in family.ancillaries
    )
    design, columns = sample.encoder.shape, sample.covariates.shape_x
    if design is None:
        return plain
    labels = tuple(f"shape ~ {label}" for label in design.labels)
    return (
        slope_prior("shape_beta", labels, design, np.asarray(columns), sample, 1.0),
        Parameter.normal(
            "shape_intercept",
            stratified(sample, "shape ~ Intercept"),
            plain[0].location,
            plain[0].scale,
            anchors=(MeanEffect.of("shape_beta", np.asarray(columns), sample, 1),),
            note=AT_CENTRE,
        ),
        *plain[1:],
    )


def common_power(family: Family, values: Values) -> np.ndarray | None:
    """The p in H(t) = t^p, if the family has one and all rows share it."""
    shapes = [values.get(ancillary.name) for ancillary in family.ancillaries]
    if family.power is None or any(shape is None or len(shape) > 1 for shape in shapes):
        return None
    return np.asarray(family.power(*shapes))
