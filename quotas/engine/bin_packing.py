"""Whether pods fit the machines. It is an estimate, first fit by falling size: Kubernetes does the real placing.

Sets of machines are the bits of an int, so that one question to a thousand machines takes microseconds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from quotas.engine.machines import ALONE, Machine, Needs, PodSet
from quotas.engine.resources import CPU, MEMORY, PODS, Resources, pool_of, times, total

Spots = list[tuple[int, Resources]]  # what is taken on which machine, by its number
Taken = Mapping[int, Resources]


class FreeResources:
    """What is free on each machine."""

    def __init__(self, free: dict[int, dict[str, int]]) -> None:
        self.free = free
        self._by_amount: defaultdict[str, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
        self._most: list[tuple[str, int]] = []
        for number, amounts in self.free.items():
            for name, amount in amounts.items():
                self._by_amount[name][amount] |= 1 << number

    def __copy__(self) -> "FreeResources":
        """It shares each machine's amounts until they change."""
        other = FreeResources({})
        other.free, other._most = self.free.copy(), self._most
        other._by_amount.update((name, machines.copy()) for name, machines in self._by_amount.items())
        return other

    def shift(self, spots: Spots, sign: int) -> None:
        """Free the spots or, with a sign of -1, take them."""
        for number, amounts in spots:
            if number not in self.free:
                continue
            free = self.free[number] = self.free[number].copy()
            for name, change in amounts.items():
                if name in free:
                    machines, before = self._by_amount[name], free[name]
                    free[name] += sign * change
                    machines[before] ^= 1 << number
                    if not machines[before]:
                        del machines[before]
                    machines[free[name]] |= 1 << number
        self._most = []

    def having(self, name: str, amount: int) -> int:
        return sum([machines for free, machines in self._by_amount[name].items() if free >= amount])

    def most_free(self) -> list[tuple[str, int]]:
        """Of each resource on any one machine, the scarcest first."""
        if not self._most:
            most = {name: max(0, *amounts) for name, amounts in self._by_amount.items() if amounts and name != ALONE}
            self._most = sorted(most.items(), key=lambda pair: pair[1])
        return self._most

    def room_for(self, footprint: Resources, number: int, taken: Resources) -> int:
        """How many such pods one machine could take."""
        free = self.free.get(number, {})
        counts = [(free.get(name, 0) - taken.get(name, 0)) // amount for name, amount in footprint.items()]
        return max(0, min(counts, default=0))


class BinPacker:
    """A cluster's machines. The caller keeps what is free on them, since it has several views of that."""

    def __init__(self, machines: Sequence[Machine], oversell: float) -> None:
        self.names = [machine.name for machine in machines]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self._machines, self._oversell = machines, oversell
        self._admitting: dict[Needs, int] = {}

    def unclaimed(self) -> FreeResources:
        """What jobs could have if none ran."""
        sizes = {number: self._size(each, self._oversell) for number, each in enumerate(self._machines) if each.is_open}
        return FreeResources({n: total([size, times(self._machines[n].taken, -1)]) for n, size in sizes.items()})

    def place(self, pods: Sequence[PodSet], views: Sequence[FreeResources], kept: Taken) -> Spots | None:
        """Spots that are free in every view, and not among what is `kept` for others."""
        spots, left_over = self.place_most(pods, views, kept)
        return None if left_over else spots

    def place_most(
        self, pods: Sequence[PodSet], views: Sequence[FreeResources], kept: Taken
    ) -> tuple[Spots, PodSet | None]:
        """It stops at the first pod set that does not fit whole, and returns that too."""
        spots: Spots = []
        for each in sorted(pods, key=_bulk, reverse=True) if len(pods) > 1 else pods:
            found, count = self._fill(each, _numbers(self._with_room(each, views)), views, with_spots(kept, spots))
            spots += found
            if count < each.size:
                return spots, each
        return spots, None

    def drain_for(self, pods: Sequence[PodSet], now: FreeResources) -> Spots:
        """The machines to keep for pods that do not fit yet: those that are nearest to having room."""
        spots: Spots = []
        for each in sorted(pods, key=_bulk, reverse=True):
            wanted, candidates = each.footprint.items(), _numbers(self._with_room(each, [self._unclaimed]))
            nearness = {n: min((now.free[n][name] / amount for name, amount in wanted), default=0) for n in candidates}
            nearest = sorted(nearness, key=nearness.__getitem__, reverse=True)
            spots += self._fill(each, nearest, [self._unclaimed], with_spots({}, spots))[0]
        return spots

    def could_ever_hold(self, pods: Sequence[PodSet]) -> bool:
        """With nothing else on them, and closed machines open again. Overselling makes no machine larger."""
        real, oversold = self._empty
        has_a_machine = self._oversell == 1 or all(self._with_room(each, [real]) for each in pods if each.size)
        return has_a_machine and self.place(pods, [oversold], {}) is not None

    def lacking(self, pods: Iterable[PodSet], view: FreeResources) -> set[str]:
        """The resources that keep these pods off machines that would admit them."""
        return {
            name
            for each in pods
            for name, amount in each.footprint.items()
            if self.admitting(each.needs) & ~view.having(name, amount * each.size)
        }

    def named(self, spots: Spots) -> list[tuple[str, Resources]]:
        return [(self.names[number], amounts) for number, amounts in spots]

    def admitting(self, needs: Needs) -> int:
        if needs not in self._admitting:
            self._admitting[needs] = sum(1 << n for n, machine in enumerate(self._machines) if machine.admits(needs))
        return self._admitting[needs]

    def _with_room(self, pods: PodSet, views: Sequence[FreeResources]) -> int:
        machines = self.admitting(pods.needs)
        for view in views:
            for name, amount in pods.resources.items():
                if amount and machines and not pool_of(name):
                    machines &= view.having(name, amount)
        return machines

    @staticmethod
    def _fill(pods: PodSet, machines: Iterable[int], views: Sequence[FreeResources], taken: Taken) -> tuple[Spots, int]:
        spots: Spots = []
        left, footprint = pods.size, pods.footprint
        for number in machines if left else ():
            if count := min(left, *(view.room_for(footprint, number, taken.get(number, {})) for view in views)):
                spots.append((number, times(footprint, count)))
                left -= count
            if not left:
                break
        return spots, pods.size - left

    @cached_property
    def _unclaimed(self) -> FreeResources:
        return self.unclaimed()

    @cached_property
    def _empty(self) -> list[FreeResources]:
        numbered = list(enumerate(self._machines))
        return [FreeResources({n: self._size(each, ratio) for n, each in numbered}) for ratio in (1, self._oversell)]

    @staticmethod
    def _size(machine: Machine, ratio: float) -> dict[str, int]:
        return {name: int(size * ratio) for name, size in machine.allocatable.items()} | {ALONE: 1}


def with_spots(taken: Taken, spots: Spots) -> Taken:
    if not spots:
        return taken
    result = dict(taken)
    for number, amounts in spots:
        result[number] = total([result.get(number, {}), amounts])
    return result


def _numbers(machines: int) -> Iterator[int]:
    while machines:
        lowest = machines & -machines
        yield lowest.bit_length() - 1
        machines ^= lowest


def _bulk(pods: PodSet) -> tuple[int, ...]:
    devices = sum(amount for name, amount in pods.footprint.items() if name not in (CPU, MEMORY, PODS, ALONE))
    return devices, bool(pods.needs.any_of), pods.resources.get(CPU, 0), pods.resources.get(MEMORY, 0)
