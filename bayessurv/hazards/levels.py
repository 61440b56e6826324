"""Moving an intercept or a baseline so that an average subject meets a belief about it."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayessurv.data.covariates import Covariates
from bayessurv.data.sample import Sample
from bayessurv.graphs import Tensor, Values, map_numbers
from bayessurv.hazards import predictor
from bayessurv.hazards.curve import Hazard
from bayessurv.priors.beliefs import Belief
from bayessurv.priors.scopes import own_values, visible_values

_REACH, _POINTS, _ROUNDS = 400.0, 16, 6  # of the search, whose last bracket is 5e-5 units wide


@dataclass(frozen=True)
class LevelBelief:
    """With no `hazard`, the belief is of the probability whose log odds is the predictor."""

    belief: Belief
    hazard: Hazard | None
    scope: str
    unit: Tensor
    x: Tensor  # of the average subject in each stratum
    offset: Tensor | None
    shape_x: Tensor | None
    stratum: Tensor | None

    @classmethod
    def of(cls, belief: Belief, hazard: Hazard | None, scope: str, sample: Sample) -> "LevelBelief":
        rows, first = sample.covariates, sample.subjects.first
        count = len(predictor.stratified(sample, ""))
        member = np.arange(count)[:, None] == (0 if rows.stratum is None else rows.stratum[first])
        described = sample.layout.form.described(sample.outcome) if hazard else None
        weights = (sample.weights if described is None else sample.weights * described)[first]
        shares = member * weights
        shares = np.where(shares.any(axis=1, keepdims=True), shares, weights)
        x, offset, shape_x = (
            None if column is None else shares / shares.sum(axis=1, keepdims=True) @ column[first]
            for column in (rows.x, rows.offset, rows.shape_x)
        )
        unit = hazard.predictor_unit(sample) if hazard else 1.0
        stratum = None if rows.stratum is None else np.arange(count)
        return cls(belief, hazard, scope, unit, x, offset, shape_x, stratum)

    def __str__(self) -> str:
        return str(self.belief)

    @property
    def strata(self) -> Tensor:
        return self.x.shape[0]

    def __call__(self, values: Values, standard: Tensor) -> Tensor:
        """What to add to each stratum's level, so that it is at this normal score of the belief."""
        # Outside a traced function these are still arrays, which a tensor cannot index.
        rows = Covariates(self.x, self.offset, self.stratum, self.shape_x)
        hazard, rows = map_numbers(pt.as_tensor, (self.hazard, rows))
        linked = self.belief.linked(standard)
        if hazard is None:
            own = own_values(values, self.scope) if self.scope else values
            return linked - predictor.linear_predictor(own, rows)
        values = visible_values(values, self.scope)
        if self.belief.time is None:
            time, target = pt.exp(linked), np.log(np.log(2))
        else:
            time, target = pt.full((1, 1), self.belief.time), pt.log(pt.softplus(-linked))

        def miss(shift: Tensor, at: Values) -> Tensor:
            return hazard.curve(at, rows, shift).log_cumulative_hazard(time) - target

        # The cumulative hazard is monotone in the shift, so brackets narrow on the crossing.
        low, width = pt.zeros_like(linked) - _REACH * self.unit, 2 * _REACH * self.unit
        steps, rises = np.arange(1.0, _POINTS)[:, None, None], None
        for _ in range(_ROUNDS):
            width = width / _POINTS
            missed = miss(low + width * steps, values)
            if rises is None:  # by vote, since the curve can underflow or overflow far from it
                rises = (missed[1:] > missed[:-1]).sum(axis=0) > (missed[1:] < missed[:-1]).sum(0)
            low += width * pt.switch(rises, missed < 0, missed > 0).sum(axis=0)
        # A last secant step gives the digits, and the gradient of the implicit function.
        low = disconnected_grad(low)
        missed = miss(low, values)
        return low - missed * disconnected_grad(width / (miss(low + width, values) - missed))
