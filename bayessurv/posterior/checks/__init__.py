"""Checks of a model against its data, or against new data, and of the sampler."""

from bayessurv.posterior.checks.menu import Checks

__all__ = ["Checks"]
