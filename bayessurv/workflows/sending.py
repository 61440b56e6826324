"""Sending work to another process, so that it finds there what it has already traced."""

import io
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import cloudpickle

from bayessurv.hazards.families import FAMILIES
from bayessurv.hazards.family import Family
from bayessurv.hazards.links import LINKS, Link
from bayessurv.likelihoods.blocks import Likelihood

_OFFERED: dict[type, Mapping[str, Any]] = {Family: FAMILIES, Link: LINKS}


def pack(value: object) -> bytes:
    """Bytes for `pickle.loads`."""
    buffer = io.BytesIO()
    _Packer(buffer).dump(value)
    return buffer.getvalue()


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        # Traces are looked up by a family's functions, and each copy of a lambda is a new one.
        if kind in _OFFERED and _OFFERED[kind].get(value.name) == value:
            return _offered, (kind, value.name)
        if isinstance(value, Family):
            return _first_copy, (cloudpickle.dumps(value),)
        if isinstance(value, Likelihood):  # once used, it holds graphs and more copies of the data
            own = vars(value).items()
            state = {k: v for k, v in own if not isinstance(getattr(kind, k, 0), cached_property)}
            return object.__new__, (kind,), state
        return super().reducer_override(value)


def _offered(kind: type, name: str) -> Any:
    return _OFFERED[kind][name]


@cache
def _first_copy(packed: bytes) -> Any:
    return cloudpickle.loads(packed)
