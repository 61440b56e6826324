"""The two sides of a formula, once it has been taken apart."""

from dataclasses import dataclass, replace

from bayessurv.data.expressions import Expression
from bayessurv.data.timing import Timing


@dataclass(frozen=True)
class Response:
    """The left side: `Surv`, `Interval` or a plain `y`, with its arguments by role."""

    kind: str
    arguments: dict[str, Expression]
    timing: Timing | None = None  # None in files of format 1, whose times were read as stored

    def timed(self, time_unit: str | None, id: str | None) -> "Response":
        return replace(self, timing=Timing.of(time_unit, id))

    @property
    def start(self) -> Expression | None:
        return self.arguments.get("start") or self.arguments.get("entry")

    @property
    def time_unit(self) -> str | None:
        return self.timing.unit if self.timing else None

    @property
    def time_label(self) -> str:
        """For an axis."""
        return self.time_unit or self.time_name

    @property
    def time_name(self) -> str:
        """The exit time of a `Surv`, as the user wrote it."""
        return str(self.arguments.get("time") or self.arguments["stop"])

    def columns(self, *roles: str) -> list[str]:
        chosen = [value for role, value in self.arguments.items() if not roles or role in roles]
        return [column for expression in chosen for column in expression.columns]


@dataclass(frozen=True)
class GroupTerm:
    """`(1 + x | g)`."""

    by: tuple[Expression, ...]
    intercept: bool
    terms: tuple[str, ...]


@dataclass(frozen=True)
class SmoothTerm:
    """`s(x, k=12)`."""

    expression: Expression
    size: int


@dataclass(frozen=True)
class VaryingTerm:
    """`tve(x)`, `tve(x, "log")` or `tve(x, [26, 52])`."""

    term: str  # masked, for formulaic
    form: str
    steps: tuple[float, ...]


@dataclass(frozen=True)
class RightSide:
    terms: tuple[str, ...]  # masked, for formulaic
    strata: tuple[Expression, ...]
    offsets: tuple[Expression, ...]
    groups: tuple[GroupTerm, ...] = ()
    smooths: tuple[SmoothTerm, ...] = ()
    varying: tuple[VaryingTerm, ...] = ()

    @property
    def curved(self) -> list[str]:
        """The terms whose constant slope is part of a curve."""
        smooth = (f"{{{term.expression.masked}}}" for term in self.smooths)
        return [*smooth, *(term.term for term in self.varying)]

    @property
    def implied(self) -> tuple[str, ...]:
        """Those of them that are also in an interaction."""
        return tuple(own for own in self.curved if any(own in term for term in self.terms))


type Parsed = tuple[Response, RightSide]
