"""How close to a published value a result has to be."""

import numpy as np
import pytest


def assert_maximum(maximum, expected, log_likelihood=None):
    """Each expected value is an estimate, or a pair of an estimate and its standard error."""
    table = maximum.summary()
    for label, value in expected.items():
        estimate, se = value if isinstance(value, tuple) else (value, table.se[label])
        assert table.estimate[label] == pytest.approx(estimate, abs=0.01 * se), label
        assert table.se[label] == pytest.approx(se, rel=0.02), label
    if log_likelihood is not None:
        assert maximum.log_likelihood == pytest.approx(log_likelihood, abs=0.01)


def assert_published(published):
    """Returns the model and its maximum."""
    model = published.model()
    assert_maximum(maximum := model.mle(), published.estimates, published.log_likelihood)
    return model, maximum


def assert_posterior(fit, slopes, others=None, within=0.3):
    table = fit.summary()
    for label, (estimate, se) in slopes.items():
        assert table["mean"][label] == pytest.approx(estimate, abs=within * se), label
        assert table.sd[label] == pytest.approx(se, rel=0.2), label
    for label, value in (others or {}).items():
        assert table.lower[label] < np.ravel(value)[0] < table.upper[label], label
