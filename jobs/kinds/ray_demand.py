"""Which workers a Ray job's waiting work needs, and which of those that it has are of no use to it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import BaseModel, Field

from jobdeck.text.amounts import say_memory
from jobs.kinds.base import keyed_groups
from jobs.spec import ray_nodes
from jobs.spec.groups import TPU_RESOURCE
from jobs.spec.model import Group, JobSpec
from portal.text.accelerators import satisfies
from portal.text.terminal import clean_message

Amounts = dict[str, Annotated[float, Field(allow_inf_nan=False)]]
_ACCELERATOR = "accelerator_type:"
_ON_EVERY_NODE = "node:__internal_implicit_resource_"  # each has 1 of these
_PRECISION = 1e-5  # Ray counts in steps of 0.0001


class Bundle(BaseModel):
    """What one task, one actor or one part of a placement group needs, on one node."""

    resources: Amounts
    selector: list[tuple[str, bool, list[str]]] = []  # a label, and whether it must have one of these values, or none
    count: int = 1

    def __str__(self) -> str:
        amounts = [
            f"{say_memory(amount)} of memory" if name == "memory" else f"{amount:g} {name}"
            for name, amount in sorted(self.resources.items())
        ]
        labels = [f"label {key} {'' if is_in else 'not '}{' or '.join(values)}" for key, is_in, values in self.selector]
        return clean_message(", ".join(amounts + labels), limit=200)


class PlacementGroup(BaseModel):
    bundles: list[Bundle]
    is_strict_spread: bool = False
    is_strict_pack: bool = False


class RayNode(BaseModel):
    pod: str = ""  # its label; blank for the head
    group: str = ""
    status: str = "RUNNING"  # or IDLE, or DRAINING
    idle_s: float = 0
    total: Amounts
    available: Amounts = {}
    labels: dict[str, str] = {}


class RayReport(BaseModel):
    """As `ray_reporter` writes it."""

    nodes: list[RayNode]
    samples: dict[str, RayNode] = {}  # by group
    pending: list[Bundle] = []
    placement_groups: list[PlacementGroup] = []
    requested: list[Bundle] = []  # by `request_resources`: what the cluster should have in all

    @property
    def bundles(self) -> list[Bundle]:
        return [*self.pending, *self.requested, *(each for group in self.placement_groups for each in group.bundles)]


@dataclass
class Plan:
    # The groups of the workers to add. Those of one entry are of use only together.
    additions: list[tuple[str, ...]] = field(default_factory=list)
    needed: set[str] = field(default_factory=set)  # the pods on which waiting or requested work counts
    at_maximum: set[str] = field(default_factory=set)  # the groups that would get more
    unmet: list[Bundle] = field(default_factory=list)  # no group has what these need


@dataclass(eq=False)
class _Room:
    """What is left on a node that exists, is starting, or is planned."""

    node: RayNode
    left: dict[str, float]

    def holds(self, bundle: Bundle) -> int:
        """How many of them."""
        if any((self.node.labels.get(key) in values) != is_in for key, is_in, values in bundle.selector):
            return 0
        shares = (self._has(name) / amount + _PRECISION for name, amount in bundle.resources.items() if amount > 0)
        return int(min([bundle.count, *shares]))

    def take(self, bundle: Bundle, count: int) -> None:
        self.left = self.left | {name: self._has(name) - count * each for name, each in bundle.resources.items()}

    def _has(self, name: str) -> float:
        return self.left.get(name, name.startswith(_ON_EVERY_NODE))


def plan(
    spec: JobSpec, report: RayReport, pods: Mapping[str, str], leaving: Sequence[str] = (), full: Collection[str] = ()
) -> Plan:
    """`pods` has the group of each worker that runs or is on its way, by its label. Those of the minimum come first.

    `leaving` has the group of each that is stopping, since those count towards `max_nodes` too. The groups in
    `full` are taken to be at their maximum.
    """
    return _Planner(spec, report, pods, leaving).run(full)


class _Planner:
    def __init__(self, spec: JobSpec, report: RayReport, pods: Mapping[str, str], leaving: Sequence[str]) -> None:
        self._report, self._plan = report, Plan()
        groups = {key: group for key, group in keyed_groups(spec).items() if group.role == "worker"}
        self._models = {key: _model(key, group, spec, report) for key, group in groups.items()}
        have = Counter([*pods.values(), *leaving])
        self._may_add = {key: group.count + group.most_extra - have[key] for key, group in groups.items()}
        joined = {node.pod: node for node in report.nodes}
        nodes = [
            joined.get(pod) or self._models[key].model_copy(update={"pod": pod, "status": "STARTING"})
            for pod, key in pods.items()
        ]
        # Work goes to idle nodes last, so that they can be given back.
        others = [node for node in report.nodes if not node.pod]
        nodes = others + sorted(nodes, key=lambda node: node.status != "RUNNING")
        self._nodes = [node for node in nodes if node.status != "DRAINING"]

    def run(self, full: Collection[str]) -> Plan:
        self._may_add |= dict.fromkeys(full, 0)
        whole = [_Room(node, node.total) for node in self._nodes]
        for bundle in _largest_first(self._report.requested):
            self._place_each(bundle, whole)
        rooms = [_Room(room.node, room.node.available) for room in whole]
        for group in self._report.placement_groups:
            self._place_together(group, rooms)
        for bundle in _largest_first(self._report.pending):
            if not any(map(_is_of_placement_group, bundle.resources)):  # those wait for room within it
                self._place_each(bundle, rooms)
        self._plan.needed.discard("")
        return self._plan

    def _place_each(self, bundle: Bundle, rooms: list[_Room]) -> None:
        left, existing = bundle.model_copy(), iter(list(rooms))
        while left.count > 0:
            if not (room := next(existing, None)):
                if not (room := self._add(left)):
                    return
                self._plan.additions.append((room.node.group,))
                rooms.append(room)
            if count := room.holds(left):
                room.take(left, count)
                self._plan.needed.add(room.node.pod)
                left.count -= count

    def _place_together(self, group: PlacementGroup, rooms: list[_Room]) -> None:
        """All of its bundles, or none."""
        may_add, trial, used = dict(self._may_add), [replace(room) for room in rooms], list[_Room]()
        bundles = _largest_first([_merged(group.bundles)] if group.is_strict_pack else group.bundles)
        for position, bundle in enumerate(bundles):
            free = (room for room in trial if room.holds(bundle) and not (group.is_strict_spread and room in used))
            alike = 1 if group.is_strict_spread else bundles[position:].count(bundle)
            if not (room := next(free, None)):
                if not (room := self._add(bundle.model_copy(update={"count": alike}))):
                    self._may_add = may_add
                    return
                trial.append(room)
            room.take(bundle, 1)
            used.append(room)
        if added := trial[len(rooms) :]:
            self._plan.additions.append(tuple(sorted(room.node.group for room in added)))
        self._plan.needed |= {room.node.pod for room in used}
        rooms[:] = trial

    def _add(self, bundle: Bundle) -> _Room | None:
        """A new worker of the group that suits it best. If there can be none, the plan says why."""
        able = [room for node in self._models.values() if (room := _Room(node, node.total)).holds(bundle)]
        # Work that needs no GPU waits for other workers, and is not given a GPU to leave idle.
        able = [room for room in able if bundle.resources.get("GPU") or not room.left.get("GPU")] or able
        if open_ones := [room for room in able if self._may_add[room.node.group] > 0]:
            best = max(open_ones, key=lambda room: _fit(room, bundle))
            self._may_add[best.node.group] -= 1
            return best
        self._plan.at_maximum |= {room.node.group for room in able}
        if not able and not any(_Room(node, node.total).holds(bundle) for node in self._nodes):
            self._plan.unmet.append(bundle)
        return None


def _fit(room: _Room, bundle: Bundle) -> tuple[float, ...]:
    """Higher is better: it has nothing special that the work does not need, the work fills it, and it takes much."""
    usual = ("CPU", "memory", "object_store_memory", _ACCELERATOR, "node:")
    unused = [name for name, has in room.left.items() if has and name not in bundle.resources]
    count = room.holds(bundle)
    shares = {name: count * each / room.left[name] for name, each in bundle.resources.items() if room.left.get(name)}
    filled = shares.get("GPU") or max(shares.values(), default=0)
    return -sum(not name.startswith(usual) for name in unused), round(filled, 2), count, -room.left.get("memory", 0)


def _model(key: str, group: Group, spec: JobSpec, report: RayReport) -> RayNode:
    """A new worker of the group. Until one has joined, what Ray finds out by itself has to be estimated."""
    if sample := report.samples.get(key):
        total = {name: amount for name, amount in sample.total.items() if not _is_of_one_node(name)}
        labels = {name: value for name, value in sample.labels.items() if name != "ray.io/node-id"}
        return RayNode(group=key, total=total, available=total, labels=labels)
    total = {"CPU": group.shape.cpu // 1000, "TPU": group.pod.extended.get(TPU_RESOURCE, 0)}
    total["memory"] = group.pod.memory - ray_nodes.object_store_size(group, spec)
    for name in (name for bundle in report.bundles for name in bundle.resources if name.startswith(_ACCELERATOR)):
        has = group.pod.accelerator
        total[name] = bool(group.pod.gpu) and (not has or satisfies(has, name.removeprefix(_ACCELERATOR)))
    amounts: dict[str, float] = {**total, **ray_nodes.advertised(group, spec.groups)}
    return RayNode(group=key, total=amounts, available=amounts, labels=ray_nodes.labels(group))


def _is_of_one_node(resource: str) -> bool:
    return resource.startswith("node:") or _is_of_placement_group(resource)


def _is_of_placement_group(resource: str) -> bool:
    return bool(re.search(r"_group_(\d+_)?[0-9a-f]{36}$", resource))


def _merged(bundles: Sequence[Bundle]) -> Bundle:
    resources = sum((Counter(each.resources) for each in bundles), Counter[str]())
    return Bundle(resources=dict(resources), selector=[rule for each in bundles for rule in each.selector])


def _largest_first(bundles: Iterable[Bundle]) -> list[Bundle]:
    def size(bundle: Bundle) -> tuple[float, ...]:
        return (
            bundle.resources.get("GPU", 0),
            len(bundle.resources) + len(bundle.selector),
            bundle.resources.get("CPU", 0),
        )

    return sorted(bundles, key=size, reverse=True)
