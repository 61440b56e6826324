"""From the name of a baseline or a family to its hazard."""

from collections.abc import Callable
from dataclasses import dataclass

from bayessurv.data.edges import Cuts
from bayessurv.data.sample import Sample
from bayessurv.errors import check_choice
from bayessurv.hazards.accelerated import AcceleratedTime
from bayessurv.hazards.curve import Hazard
from bayessurv.hazards.families import acting_on
from bayessurv.hazards.family import Family
from bayessurv.hazards.partial import PartialBaseline
from bayessurv.hazards.piecewise import PiecewiseBaseline
from bayessurv.hazards.proportional import ParametricBaseline
from bayessurv.hazards.shifted import ShiftedTime
from bayessurv.hazards.spline import SplineBaseline

FLEXIBLE: dict[object, Callable[[Sample, Cuts], Hazard]] = {
    "piecewise": PiecewiseBaseline.for_sample,
    "spline": SplineBaseline.for_sample,
}


@dataclass(frozen=True)
class Baseline:
    """A checked choice of baseline for proportional hazards."""

    choice: str | Family
    cuts: Cuts
    ties: str

    @classmethod
    def of(cls, baseline: str | Family, cuts: Cuts, ties: str) -> "Baseline":
        check_choice("ties", ties, ("efron", "breslow"))
        if not isinstance(baseline, Family):
            check_choice("baseline", baseline, [*FLEXIBLE, *acting_on("hazard"), "partial"])
            baseline = acting_on("hazard").get(baseline, baseline)
        choice = cls(baseline, cuts, ties)
        if cuts is not None and (isinstance(baseline, Family) or baseline not in FLEXIBLE):
            raise ValueError(f"The {choice} has no cuts. Leave out cuts=.")
        if ties != "efron" and baseline != "partial":
            raise ValueError(
                f'The {choice} has no choice of ties. ties= is for baseline="partial".'
            )
        return choice

    def __str__(self) -> str:
        return f"{self.choice.name if isinstance(self.choice, Family) else self.choice} baseline"

    def reading(self, sample: Sample) -> Sample:
        """Times are exact for a family or given cuts, as in Stata and R."""
        is_default = self.cuts is None and isinstance(self.choice, str) and self.choice in FLEXIBLE
        return sample.allowing_for_ties() if is_default else sample

    def hazard(self, sample: Sample) -> Hazard:
        if isinstance(self.choice, Family):
            return ParametricBaseline(self.choice)
        if self.choice == "partial":
            return PartialBaseline(self.ties)
        return FLEXIBLE[self.choice](sample, self.cuts)


def time_family(family: str | Family, keyword: str = "family") -> Family:
    if isinstance(family, Family):
        return family
    check_choice(keyword, family, acting_on("clock", "time"))
    return acting_on("clock", "time")[family]


def time_regression(family: Family, frailty_family: str) -> Hazard:
    if "time" not in family.acts_on:
        return AcceleratedTime(family)
    if frailty_family == "gamma":
        raise ValueError(f"A gamma frailty is a ratio, but the {family.name} family adds times.")
    return ShiftedTime(family)
