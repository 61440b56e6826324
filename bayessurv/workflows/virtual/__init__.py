"""The virtual-response algorithm. As elsewhere, the last axis of an array is the draw."""

from bayessurv.workflows.virtual.fitting import virtual_response
from bayessurv.workflows.virtual.result import VirtualResponseFit

__all__ = ["VirtualResponseFit", "virtual_response"]
