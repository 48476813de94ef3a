"""What waste is counted in. Both kinds of figure can be added up, in Python as in SQL."""

from operator import add
from typing import NamedTuple


class Spend(NamedTuple):
    """Money is in millionths. The four parts of the cost never overlap, and what they leave was used."""

    cost: int = 0
    unused: int = 0
    failed: int = 0
    idle: int = 0
    unknown: int = 0  # its use was not measured
    unpriced_s: float = 0

    def plus(self, other: "Spend") -> "Spend":
        return Spend(*map(add, self, other))

    @property
    def waste(self) -> int:
        return self.unused + self.failed + self.idle

    @property
    def used(self) -> int:
        return self.cost - self.waste - self.unknown

    @property
    def known_unused(self) -> int | None:
        """None when there is use to judge, and none of it was both measured and priced, unless it was mostly idle."""
        is_judged = self.used or self.unused or self.idle > self.unknown
        return None if (self.unknown or self.unpriced_s) and not is_judged else self.unused

    @property
    def known_waste(self) -> int | None:
        return None if self.known_unused is None and not self.waste else self.waste


class Utilisation(NamedTuple):
    """The amounts are multiplied by the seconds for which they were measured."""

    seconds: float = 0
    measured_s: float = 0
    cpu_asked: float = 0
    cpu_used: float = 0
    memory_asked: float = 0
    memory_used: float = 0  # at its peak
    gpu_asked: float = 0
    gpu_used: float = 0

    def plus(self, other: "Utilisation") -> "Utilisation":
        return Utilisation(*map(add, self, other))

    def percent(self, resource: str) -> float | None:
        asked, used = (float(getattr(self, f"{resource}_{part}")) for part in ("asked", "used"))
        return round(100 * used / asked, 1) if asked else None

    @property
    def measured_percent(self) -> float:
        return round(100 * self.measured_s / self.seconds, 1) if self.seconds else 0
