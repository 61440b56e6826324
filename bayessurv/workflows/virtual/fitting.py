"""From a formula and data to bootstrap draws of the virtual-response estimates."""

from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from bayessurv.data.edges import edge_labels, interval_labels
from bayessurv.data.forms import Form
from bayessurv.data.frames import Frame
from bayessurv.data.sample import Sample
from bayessurv.errors import check_choice
from bayessurv.graphs import Values, map_numbers
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.piecewise import PiecewiseBaseline
from bayessurv.hazards.predictor import WEAK
from bayessurv.hazards.virtual import VirtualHazard
from bayessurv.inference.sandwich import student_width
from bayessurv.likelihoods.censored import CensoredLikelihood
from bayessurv.posterior.prediction import Seed
from bayessurv.posterior.specification import Specification
from bayessurv.priors.parameters import Parameter
from bayessurv.workflows.virtual.iteration import Iteration, Path, best_local
from bayessurv.workflows.virtual.reading import read_levels, require_eventful_levels
from bayessurv.workflows.virtual.regressions import LeastSquares, LocalPolynomial, Regression
from bayessurv.workflows.virtual.responses import HazardResponse, LifetimeResponse
from bayessurv.workflows.virtual.result import VirtualResponseFit, bootstrap_trace
from bayessurv.workflows.virtual.units import Units

_RESPONSES = {"hazard": HazardResponse, "lifetime": LifetimeResponse}
_CELLS = 2**20  # of one batch of draws


def virtual_response(
    formula: str,
    data: Frame,
    *,
    method: str = "ols",
    response: str = "hazard",
    draws: int = 1000,
    random_seed: Seed = None,
    penalty: float | None = None,
    bandwidth: float | None = None,
    degree: int | None = None,
    weights: str | None = None,
    missing: str = "raise",
    time_unit: str | None = None,
    tolerance: float = 1e-6,
    max_iterations: int = 2000,
) -> VirtualResponseFit:
    """Pool a test in which many units run at each of a few levels of the covariates.

    It estimates each level's V = log S / log S0, regresses log V on the covariates, estimates S0
    again from all the levels, and repeats. The draws are from the Bayesian bootstrap.

    Args:
        method: The regression: "ols", "ridge" for collinear designs, or "local" for an unknown
            function of one covariate.
        response: "hazard" gives log hazard ratios. With "lifetime", V is a ratio of lifetimes, and
            the coefficients are log time ratios.
        penalty: For "ridge", the precision of each coefficient per sd of its covariate. 1 if None.
        bandwidth: For "local", the Gaussian kernel's sd, in the covariate's units. By AIC if None.
        degree: For "local", that of the polynomial: 1, 2 (the default) or 3.
        weights: The column that says how many times each row counts.
        missing: "raise", or "drop" to leave out rows with missing values.
        time_unit: What dates and durations are counted in, such as "days" or "years".
        tolerance: It stops when no level's log hazard moves by more than this.
    """
    check_choice("method", method, ("ols", "ridge", "local"))
    check_choice("response", response, _RESPONSES)
    _check_options(method, penalty, bandwidth, degree)
    _require_positive(Integral, draws=draws, max_iterations=max_iterations)
    _require_positive(Real, tolerance=tolerance)
    sample, units = read_levels(formula, data, method, response, weights, missing, time_unit)
    labels, curves = sample.encoder.design.labels, _RESPONSES[response](units)

    regression: Regression
    if method == "ridge":
        penalty = penalty or 1.0
        regression, detail = LeastSquares(units, penalty), f"ridge, penalty {penalty:g}"
    elif method == "ols":
        require_eventful_levels(units, labels, None)
        regression, detail = LeastSquares(units, 0.0), "least squares"
    else:
        degree = int(degree or 2)
        require_eventful_levels(units, labels, degree)
        regression = (
            LocalPolynomial(units, bandwidth, degree)
            if bandwidth
            else best_local(curves, degree, tolerance, max_iterations)
        )
        detail = f"local polynomial of degree {degree}, bandwidth {regression.bandwidth:.3g}"

    iteration = Iteration(curves, regression, tolerance, max_iterations)
    path, is_lifetime = iteration.path(), response == "lifetime"
    edges = _edges(sample, units, (regression.basis @ path.estimate)[:, 0] * is_lifetime)
    rng = np.random.default_rng(random_seed)
    coefficients, levels = _bootstrap(iteration, path, edges, draws, rng)

    hazard: Hazard
    centre = units.shares @ units.x
    if isinstance(regression, LocalPolynomial):
        hazard = VirtualHazard(edges, is_lifetime, grid=regression.grid)
        points = tuple(f"g({labels[0]})[{point}]" for point in edge_labels(regression.grid))
        effect = Parameter.normal("g", points, 0.0, WEAK)
    else:
        scales = [WEAK / sample.scales.unit(column) for column in sample.covariates.x.T]
        effect = Parameter.normal("beta", labels, 0.0, np.array(scales))
        if is_lifetime:
            hazard = VirtualHazard(edges, is_lifetime, centre=centre)
        else:
            hazard, levels = PiecewiseBaseline(edges), levels - centre @ coefficients
    intervals = tuple(f"baseline{label}" for label in interval_labels(edges, "right"))
    spec = Specification(
        title=f"Virtual response ({response}; {detail})",
        formula=formula,
        counts=f"{sample.counts()}, {len(units.x):,} levels",
        layout=sample.layout,
        encoder=sample.encoder,
        hazard=hazard,
        frailties=(),
        # There are no priors. The scales only say what a large value is, for priors.from_fit.
        parameters=(effect, Parameter.normal("baseline", intervals, 0.0, WEAK)),
        follow_up=sample.follow_up,
    )
    values: Values = {effect.name: coefficients, "baseline": levels}
    idata = bootstrap_trace(spec, values, units, path)
    return VirtualResponseFit(spec, idata, CensoredLikelihood(sample, hazard))


def _bootstrap(
    iteration: Iteration,
    path: Path,
    edges: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the log baseline hazard at V = 1, under random weights on the units."""
    response, basis = iteration.response, iteration.regression.basis
    count, targets = response.units.count, iteration.regression.targets(draws, rng)
    variance, estimate = _weight_sds(iteration, path, edges)[:, None] ** 2, path.estimate
    batch, found = max(_CELLS // (response.cells + basis.size), 16), []
    for first in range(0, draws, batch):
        own = targets[:, first : first + batch]
        # No estimate depends on the weights' total, so gammas serve as a Dirichlet.
        weights = rng.gamma(count[:, None] / variance, variance, (len(count), own.shape[1]))
        np.maximum(weights, 1e-12 * count[:, None], out=weights)
        coefficients = iteration.solve(weights, estimate, own)
        rates = response.rates(edges, basis @ coefficients, weights, basis @ estimate)
        found.append((coefficients, np.log(rates)))
    coefficients, levels = map(np.hstack, zip(*found, strict=True))
    # Draws lean away from the estimate as it does from the truth, which would double its bias.
    return coefficients - np.median(coefficients, axis=1, keepdims=True) + estimate, levels


def _weight_sds(iteration: Iteration, path: Path, edges: np.ndarray) -> np.ndarray:
    """A unit pulls the fit towards itself, which hides its residual. This is the jackknife's cure.

    The spread is also an estimate, so it is widened to Student's interval.
    """
    leverage = iteration.leverages(path, edges).clip(0, Form.most_leverage)
    return student_width(max(iteration.response.units.count.sum() - 1, 1)) / (1 - leverage)


def _edges(sample: Sample, units: Units, log_stretch: np.ndarray) -> np.ndarray:
    """The default cuts of `Cox`, on the baseline's own clock, with an event in every interval."""
    speed = np.ones(len(sample.weights))
    speed[sample.weights > 0] = np.exp(-log_stretch)[units.level]
    outcome = map_numbers(lambda times: times * speed, sample.outcome)
    edges = PiecewiseBaseline.for_sample(replace(sample, outcome=outcome), None).edges
    times = outcome.exit[outcome.is_event & (sample.weights > 0)]
    eventful = np.unique(np.searchsorted(edges[1:-1], times))
    return np.concatenate([edges[:1], edges[eventful[:-1] + 1], edges[-1:]])


def _check_options(
    method: str, penalty: float | None, bandwidth: float | None, degree: int | None
) -> None:
    options = ("penalty", penalty, "ridge"), ("bandwidth", bandwidth, "local")
    for name, value, owner in (*options, ("degree", degree, "local")):
        if value is not None:
            if method != owner:
                raise ValueError(f'{name}= is for method="{owner}", not {method!r}.')
            _require_positive(Real, **{name: value})
    if degree is not None:
        check_choice("degree", degree, (1, 2, 3))


def _require_positive(kind: type, **options: float) -> None:
    for name, value in options.items():
        if not isinstance(value, kind) or not 0 < value < np.inf:
            noun = "whole number" if kind is Integral else "number"
            raise ValueError(f"{name} must be a positive {noun}, not {value!r}.")
