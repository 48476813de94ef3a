"""Whether pods fit a cluster's real nodes, which the engine calls machines. Kubernetes still does the placing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from quotas.engine.resources import Resources, times

_ALONE = "whole node"  # counted like a resource, of which each machine has one

Spots = list[tuple[str, Resources]]  # what is taken on which machine
Free = Mapping[str, Resources]  # by machine


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Tolerance(NamedTuple):
    """Each part that is None matches anything."""

    key: str | None
    value: str | None
    effect: str | None


class Needs(NamedTuple):
    """Which machines a pod may go to."""

    any_of: tuple[tuple[tuple[str, tuple[str, ...]], ...], ...] = ()  # sets of labels, each with its allowed values
    none_of: tuple[tuple[str, str], ...] = ()
    tolerates: tuple[Tolerance, ...] = ()
    is_alone: bool = False  # it shares no machine with another such pod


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
            any(all(self.labels.get(key) in values for key, values in term) for term in needs.any_of or [()])
            and not any(self.labels.get(key) == value for key, value in needs.none_of)
            and all(any(_tolerates(each, taint) for each in needs.tolerates) for taint in self.taints)
        )


def _tolerates(tolerance: Tolerance, taint: Taint) -> bool:
    return all(allowed in (None, actual) for allowed, actual in zip(tolerance, taint, strict=True))


class PodSet(NamedTuple):
    resources: Resources  # of one pod
    size: int
    extra: int = 0  # how many more it would like
    needs: Needs = Needs()
    machines: Sequence[str] = ()  # where those run that Kubernetes has placed

    @property
    def footprint(self) -> dict[str, int]:
        wanted = {name: amount for name, amount in self.resources.items() if amount}
        return wanted | {_ALONE: 1} if self.needs.is_alone else wanted


class Floor:
    """A cluster's machines. What is free on them is kept by the caller, who may have several views of it."""

    def __init__(self, machines: Sequence[Machine], oversell: float) -> None:
        self._machines, self._oversell = machines, oversell
        self._admitting: dict[Needs, list[Machine]] = {}
        self._ever: dict[str, bool] = {}

    def unclaimed(self) -> dict[str, dict[str, int]]:
        """What jobs could have now if none ran."""
        return {each.name: self._size(each, each.taken) for each in self._machines if each.is_open}

    def place(self, pods: Iterable[PodSet], *views: Free) -> Spots | None:
        """Spots that are free in every view. The largest pods go first, each to the first machine with room."""
        spots: Spots = []
        for each in sorted(pods, key=_bulk, reverse=True):
            found, count = self.place_some(each, each.size, spots, views)
            if count < each.size:
                return None
            spots += found
        return spots

    def place_some(self, pods: PodSet, most: int, earlier: Spots, views: Sequence[Free]) -> tuple[Spots, int]:
        return self._fill(pods, most, earlier, views, self._candidates(pods.needs))

    def drain_for(self, pods: Sequence[PodSet], free: Free) -> Spots:
        """The machines to keep for pods that do not fit yet: those that are nearest to having room."""
        spots: Spots = []
        unclaimed = self.unclaimed()
        for each in sorted(pods, key=_bulk, reverse=True):
            machines = sorted(self._candidates(each.needs), key=_nearness(each, free), reverse=True)
            spots += self._fill(each, each.size, spots, [unclaimed], machines)[0]
        return spots

    def could_ever_hold(self, pods: Sequence[PodSet]) -> bool:
        """With nothing else on them, and closed machines open again."""
        key = repr(pods)
        if key not in self._ever:
            real, oversold = self._empty
            self._ever[key] = self.place(pods, oversold) is not None and all(
                self.place([each._replace(size=min(1, each.size))], real) is not None for each in pods
            )
        return self._ever[key]

    def lacking(self, pods: Iterable[PodSet], free: Free) -> set[str]:
        """The resources that keep these pods off machines that would admit them."""
        return {
            name
            for each in pods
            for machine in self._candidates(each.needs)
            for name, amount in each.footprint.items()
            if machine.name in free and free[machine.name].get(name, 0) < amount * each.size
        }

    @cached_property
    def _empty(self) -> tuple[Free, Free]:
        real = {each.name: {**each.allocatable, _ALONE: 1} for each in self._machines}
        return real, {each.name: self._size(each, {}) for each in self._machines}

    def _candidates(self, needs: Needs) -> list[Machine]:
        if needs not in self._admitting:
            self._admitting[needs] = [machine for machine in self._machines if machine.admits(needs)]
        return self._admitting[needs]

    def _size(self, machine: Machine, taken: Resources) -> dict[str, int]:
        sizes = machine.allocatable.items()
        return {name: int(size * self._oversell) - taken.get(name, 0) for name, size in sizes} | {_ALONE: 1}

    @staticmethod
    def _fill(
        pods: PodSet, most: int, earlier: Spots, views: Sequence[Free], machines: Iterable[Machine]
    ) -> tuple[Spots, int]:
        footprint = pods.footprint
        taken: dict[str, dict[str, int]] = {}
        shift(taken, earlier, 1, grow=True)
        spots: Spots = []
        left = most
        for machine in machines:
            if not left:
                break
            count = _room_for(footprint, left, machine.name, taken.get(machine.name, {}), views)
            if count:
                spots.append((machine.name, times(footprint, count)))
                left -= count
        return spots, most - left


def _room_for(footprint: Resources, most: int, machine: str, taken: Resources, views: Sequence[Free]) -> int:
    for view in views:
        free = view.get(machine)
        if free is None:
            return 0
        for name, amount in footprint.items():
            fitting = (free.get(name, 0) - taken.get(name, 0)) // amount
            if fitting < most:
                if fitting <= 0:
                    return 0
                most = fitting
    return most


def shift(amounts: dict[str, dict[str, int]], spots: Spots, sign: int, *, grow: bool = False) -> None:
    """Add the spots to the amounts by machine, or subtract them. Unless it may `grow`, other machines are ignored."""
    for machine, resources in spots:
        if grow or machine in amounts:
            there = amounts.setdefault(machine, {})
            for name, amount in resources.items():
                there[name] = there.get(name, 0) + sign * amount


def _bulk(pods: PodSet) -> tuple[int, ...]:
    devices = sum(amount for name, amount in pods.resources.items() if name not in ("cpu", "memory", "pods"))
    return devices, bool(pods.needs.any_of), pods.resources.get("cpu", 0), pods.resources.get("memory", 0)


def _nearness(pods: PodSet, free: Free) -> Callable[[Machine], float]:
    wanted = pods.footprint.items()
    return lambda machine: min((free.get(machine.name, {}).get(name, 0) / amount for name, amount in wanted), default=0)
