"""The parametric families. A module here that defines `FAMILY` is offered by name, and tested."""

import importlib
import pkgutil

from bayessurv.hazards.family import Family

FAMILIES: dict[str, Family] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").FAMILY
    for module in pkgutil.iter_modules(__path__)
}


def acting_on(*targets: str) -> dict[str, Family]:
    return {name: family for name, family in FAMILIES.items() if set(family.acts_on) & {*targets}}
