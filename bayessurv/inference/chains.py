"""What a sampler is asked for, and what it returns."""

import numbers
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    careful: bool = False
    tune: int | None = None
    target_accept: float | None = None

    def __post_init__(self) -> None:
        for name, count, least in (("draws", self.draws, 4), ("chains", self.chains, 1)):
            if not isinstance(count, numbers.Integral) or count < least:
                raise ValueError(
                    f"{name} must be a whole number of at least {least}, not {count!r}."
                )
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must be between 0 and 1, not {self.target_accept!r}.")
        if self.tune is not None and not (
            isinstance(self.tune, numbers.Integral) and self.tune >= 0
        ):
            raise ValueError(f"tune must be a whole number of steps, not {self.tune!r}.")

    def adaptation(self, usual: tuple[int, float], careful: tuple[int, float]) -> tuple[int, float]:
        """The warm-up steps and target acceptance rate, given a sampler's defaults for them."""
        if self.careful:
            return max(self.tune or 0, careful[0]), max(self.target_accept or 0, careful[1])
        return self.tune or usual[0], self.target_accept or usual[1]


@dataclass(frozen=True)
class Chains:
    positions: np.ndarray  # (coordinate, chain, draw)
    diverging: np.ndarray  # (chain, draw)
    record: dict[str, object]
