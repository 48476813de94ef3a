"""Which share of its price a pod used, left unused, or spent on something that was not measured."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from quotas.engine.resources import CPU, GPU, MEMORY

MEASURABLE = (CPU, MEMORY, GPU)
OTHER = "other"  # extended resources, whose use nothing measures


class PriceBasis(NamedTuple):
    """How much of a pod's price each resource accounts for."""

    parts: dict[str, float] = {}
    adds_up: bool = True  # by rates they add up to 1; by machine the largest is 1, and sets the price alone

    def share(self, used: Mapping[str, float], unmeasured: float) -> float:
        """Of the price, had the pod asked for these shares of its request, and for `unmeasured` of the rest."""
        parts = [part * used.get(name, unmeasured) for name, part in self.parts.items()]
        return sum(parts) if self.adds_up else max(parts, default=0)


class PodUse(NamedTuple):
    """Of some pods of one group, of which the same resources were measured."""

    group: str
    pods: int
    weight: float  # their share of their claim's price
    basis: PriceBasis
    asked: dict[str, int]  # by each
    used: dict[str, float]  # the mean share of that, where it was measured

    def is_like(self, other: "PodUse") -> bool:
        return self._replace(used={}) == other._replace(used={}) and self.used.keys() == other.used.keys()

    def blended(self, later: "PodUse", share_of_later: float) -> "PodUse":
        means = {name: mean + (later.used[name] - mean) * share_of_later for name, mean in self.used.items()}
        return self._replace(used=means)

    def needed(self, memory_peak: float) -> dict[str, float]:
        """A pod can wait for a core or a GPU, so their means count. It dies without memory, so its peak does."""
        if MEMORY not in self.used:
            return self.used
        return self.used | {MEMORY: min(1, max(self.used[MEMORY], memory_peak / self.asked[MEMORY]))}


def used_and_unused(pods: Sequence[PodUse], memory_peaks: Mapping[str, float]) -> tuple[float, float]:
    """Two shares of a claim's price that hold whatever the unmeasured resources did. The rest is unknown."""
    used = unused = 0.0
    for each in pods:
        if each.basis.parts:
            needed = each.needed(memory_peaks.get(each.group, 0))
            used += each.weight * each.basis.share(needed, unmeasured=0)
            unused += each.weight * max(0, 1 - each.basis.share(needed, unmeasured=1))
    return used, unused


def seconds_within(since: datetime, until: datetime, start: datetime, end: datetime) -> float:
    return max(0, (min(until, end) - max(since, start)).total_seconds())
