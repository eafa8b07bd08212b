"""How one program's figures compare with another's, over rounds in which they took turns."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    median: float
    low: float
    high: float

    @staticmethod
    def of(ours: Sequence[float], theirs: Sequence[float]) -> "Ratio":
        """Round by round."""
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        return Ratio(statistics.median(ratios), min(ratios), max(ratios))

    def exactly(self) -> str:
        """For a target with a narrow margin."""
        return f"{self.median:.3f}x ({self.low:.3f} to {self.high:.3f})"

    def __str__(self) -> str:
        return f"**{self.median:.2f}x** ({self.low:.2f} to {self.high:.2f})"
