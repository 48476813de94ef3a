"""A cluster's real nodes, which the engine calls machines, and what pods need of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from quotas.engine.resources import POOL_PREFIX, Resources

ALONE = "whole node"  # counted like a resource, of which each machine has one


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class PodToleration(NamedTuple):
    """Each part that is None matches anything."""

    key: str | None
    value: str | None
    effect: str | None


class Needs(NamedTuple):
    """Which machines a pod may go to."""

    any_of: tuple[tuple[tuple[str, tuple[str, ...]], ...], ...] = ()  # sets of labels, each with its allowed values
    none_of: tuple[tuple[str, str], ...] = ()
    tolerates: tuple[PodToleration, ...] = ()
    is_alone: bool = False  # it shares no machine with another such pod
    avoids: tuple[str, ...] = ()  # machines that failed it before, or were kept for another job at its admission


@dataclass(frozen=True)
class Machine:
    name: str
    allocatable: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    is_open: bool = True  # ready and not cordoned
    taken: Resources = field(default_factory=dict)  # by pods that hold no claim

    def admits(self, needs: Needs) -> bool:
        return (
            self.name not in needs.avoids
            and any(all(self.labels.get(key) in values for key, values in term) for term in needs.any_of or [()])
            and not any(self.labels.get(key) == value for key, value in needs.none_of)
            and all(any(_tolerates(each, taint) for each in needs.tolerates) for taint in self.taints)
        )


def _tolerates(tolerance: PodToleration, taint: Taint) -> bool:
    return all(allowed in (None, actual) for allowed, actual in zip(tolerance, taint, strict=True))


class PodSet(NamedTuple):
    resources: Resources  # of one pod
    size: int
    extra: int = 0  # how many more it would like
    needs: Needs = Needs()
    machines: Sequence[str] = ()  # where those run that Kubernetes has placed

    @property
    def footprint(self) -> dict[str, int]:
        """What one pod takes of a machine. A pool's cap is a quota only."""
        wanted = {
            name: amount for name, amount in self.resources.items() if amount and not name.startswith(POOL_PREFIX)
        }
        return wanted | {ALONE: 1} if self.needs.is_alone else wanted
