"""What admission answers."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from quotas.engine.machines import PodSet
from quotas.engine.quota_usage import Bound
from quotas.engine.resources import Resources, times, total
from quotas.engine.snapshot import Request


class Why(Enum):
    IN_USE = auto()  # by others, or kept for a job that has waited long or has reclaimed it
    WOULD_BORROW = auto()  # and it asked not to
    NO_MACHINE = auto()  # the quota has room, but no node has
    NO_MACHINE_TO_RECLAIM = auto()  # nor would one have, were the borrowers evicted
    RECLAIMING = auto()  # it starts when the jobs that are stopping have stopped
    BEHIND = auto()  # in a strict queue
    JOB_GOES_FIRST = auto()  # an extra worker leaves a guarantee to a job that waits for it
    PAUSED = auto()
    BUDGET_SPENT = auto()
    NEXT_PASS = auto()
    NO_CLUSTER = auto()
    # Waiting does not help with these.
    TOO_LARGE = auto()
    ABOVE_GUARANTEE = auto()
    NO_SUCH_MACHINES = auto()


HOPELESS = (Why.TOO_LARGE, Why.ABOVE_GUARANTEE, Why.NO_SUCH_MACHINES)


class Wait(NamedTuple):
    """Many requests share one, and `explain` works out what it means for each."""

    why: Why
    cluster: str = ""
    root: str = ""
    department: str = ""  # that is paused, or out of budget
    bounds: Mapping[str, Bound] = {}
    idle: Mapping[str, Bound] = {}  # the same, were nothing kept for others
    guarantors: Sequence[tuple[str, Resources]] = ()  # the departments above it that have guarantee left, and how much


class Decision(NamedTuple):
    request: Request
    wait: Wait | None  # None: it starts
    position: int = 0  # among those of its queue that go on waiting, from 1
    cluster: str | None = None  # where it starts, or reclaims
    extra_pods: tuple[int, ...] = ()  # granted, for each of the request's pod sets
    victims: tuple[int, ...] = ()  # the holdings to evict for it
    borrows: bool = False
    avoids: tuple[str, ...] = ()  # Kubernetes would put its pods on the very machines that are being cleared
    places: Sequence[tuple[str, Resources]] = ()  # what it is expected to take of which machine

    @property
    def granted(self) -> Resources:
        extras = (times(pods.resources, count) for pods, count in zip(self.request.pods, self.extra_pods, strict=True))
        return total([self.request.demand, *extras])

    @property
    def all_avoided(self) -> tuple[str, ...]:
        """With the machines that the request itself stays off."""
        return tuple(dict.fromkeys([*(name for pods in self.request.pods for name in pods.needs.avoids), *self.avoids]))

    @property
    def granted_pods(self) -> list[PodSet]:
        extras = zip(self.request.pods, self.extra_pods, strict=True)
        return [
            PodSet(pods.resources, pods.size + extra, needs=pods.needs._replace(avoids=self.all_avoided))
            for pods, extra in extras
        ]

    @property
    def can_never_run(self) -> bool:
        return self.wait is not None and self.wait.why in HOPELESS
