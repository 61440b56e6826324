"""Our values beside the published ones."""

import numpy as np
import pandas as pd

from validation.published import PUBLISHED, Published


def table() -> pd.DataFrame:
    return pd.DataFrame([row(published) for published in PUBLISHED.values()])


def row(published: Published) -> dict[str, str]:
    """The first of the model's published values is shown, and all of them count in the gap."""
    model = published.model()
    maximum, posterior = model.mle(), model.fit(random_seed=1, progressbar=False).summary()
    ours = maximum.summary()
    values = {label: np.ravel(value) for label, value in published.estimates.items()}
    gap = max(abs(ours.estimate[label] - v[0]) / ours.se[label] for label, v in values.items())
    term, heights = next(iter(values)), (published.log_likelihood, maximum.log_likelihood)
    return {
        "Model": published.title,
        "Source": published.source,
        "Term": f"`{term}`",
        "Published": _with_error(*values[term]),
        "`mle`": _with_error(ours.estimate[term], ours.se[term]),
        "`fit`": _with_error(posterior["mean"][term], posterior.sd[term]),
        "Largest gap": f"{gap:.4f} of {len(values)}",
        "Log-likelihood, theirs and ours": ""
        if heights[0] is None
        else "{:.3f}, {:.3f}".format(*heights),
    }


def _with_error(value: float, error: float | None = None) -> str:
    return f"{value:.4g}" + ("" if error is None else f" ({error:.3g})")
