"""Default priors for slopes that do not depend on a covariate's unit or origin.

Moving the origin of x adds a multiple of z to x:z, and of x to x². So the independent priors are on
what each column adds to its lower-order terms, and to the strata, which no such move changes.
"""

import numpy as np

from bayessurv.data.design import Design
from bayessurv.data.sample import Sample
from bayessurv.priors.parameters import Parameter


def slope_prior(
    name: str,
    labels: tuple[str, ...],
    design: Design,
    columns: np.ndarray,
    sample: Sample,
    scale: float,
) -> Parameter:
    scales, strata = sample.scales, sample.covariates.stratum
    centred = columns - scales.centres(columns, strata)[0 if strata is None else strata]
    root = np.eye(len(labels))
    for column, lower in enumerate(design.lower_order_columns(sample.frame)):
        own = centred[:, column]
        if lower:
            root[lower, column] = -scales.regress(own, centred[:, lower])
            own = own + centred[:, lower] @ root[lower, column]
        elif scales.has_few_values(columns[:, column], 2):
            own = columns[:, column]
        root[:, column] *= scale / scales.unit(own, few=2 * (len(lower) + 1))
    sds = np.linalg.norm(root, axis=1)
    if np.count_nonzero(root) == len(root):
        return Parameter.normal(name, labels, 0.0, sds)
    note = "and correlated with the terms that share its covariates"
    return Parameter.normal(name, labels, 0.0, sds, root=root / sds[:, None], note=note)
