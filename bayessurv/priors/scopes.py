"""Names for the parameters of one cause, or of a further predictor, such as `beta(cure)`.

Within its scope, a parameter goes by its plain name, so any hazard can serve as a part of a model.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bayessurv.data.expressions import storable
from bayessurv.graphs import Tensor, Values


def scoped_name(name: str, scope: str) -> str:
    return f"{name}({storable(scope)})"


def own_values(values: Values, scope: str) -> Values:
    suffix = scoped_name("", scope)
    return {k.removesuffix(suffix): value for k, value in values.items() if k.endswith(suffix)}


def visible_values(values: Values, scope: str) -> Values:
    """The scope's own values, and those that it shares with others."""
    return values | own_values(values, scope)


@dataclass(frozen=True)
class Scoped:
    """A function of the values, as seen from within a scope."""

    function: Callable[[Values], Tensor]
    scope: str

    def __call__(self, values: Values) -> Tensor:
        return self.function(visible_values(values, self.scope))
