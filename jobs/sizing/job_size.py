"""Sizing a job for one cluster: each group's pod, the nodes it may use, and what its price is based on.

With free pod shapes, a named machine becomes resources. With named machines, resources become a list of machines.
"""

import contextlib
from collections.abc import Mapping
from decimal import Decimal

from jobdeck.text.amounts import say_memory
from jobs.sizing import cheapest_fit, placement
from jobs.sizing.allocatable import room_on
from jobs.sizing.catalogue import Catalogue, InstanceType
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL, ClusterHardware
from jobs.spec import ray_nodes, spark_conf
from jobs.spec.groups import menu, require_choice
from jobs.spec.model import COORDINATOR_CPU, COORDINATOR_MEMORY, Asked, Group, JobSpec, Placement, Shape
from jobs.spec.notes import Notes
from portal.text.accelerators import canonical, satisfies
from quotas.spec.pod_profile import PodProfile


class _Refusal(Exception):
    def __init__(self, key: str, message: str) -> None:
        self.key, self.message = key, message


def size_job(
    spec: JobSpec, hardware: ClusterHardware, profile: PodProfile, notes: Notes, why_fixed: str = ""
) -> JobSpec:
    """`why_fixed` is given for a cluster where a Ray job cannot autoscale."""
    spec = spec.but(groups=[_first_alternative(group, spec, hardware, profile) for group in spec.groups])
    spec = spec.but(autoscales=spec.kind == "ray" and spec.is_elastic and not why_fixed)
    if spec.autoscales:
        spec = _without_unavailable_groups(spec, hardware, profile, notes)
    groups = list(spec.groups)
    # What a head needs depends on what its workers have.
    for index, group in sorted(enumerate(spec.groups), key=lambda pair: pair[1].role == "head"):
        try:
            so_far = spec.but(groups=groups)
            groups[index] = _priced(group, hardware) if spec.manifest else _size_group(group, so_far, hardware, notes)
            _check_hardware(groups[index], hardware, profile)
        except _Refusal as refusal:
            notes.error(group.path if spec.manifest else (*group.path, refusal.key), refusal.message)
    if spec.kind == "spark" and not notes.errors:
        spark_conf.check_job(spec.but(groups=groups), notes)
    if notes.errors or spec.kind != "ray":
        return spec.but(groups=groups)
    spec = spec.but(groups=groups)
    if not spec.autoscales:
        require_choice(groups, notes, why_fixed)
        spec = ray_nodes.with_somewhere_to_run(spec)
    notes.errors += ray_nodes.errors(spec)
    if groups[0].pod.memory < ray_nodes.USUAL_HEAD:
        notes.warn((*groups[0].path, "required_resources", "memory"), "A Ray head usually needs 3Gi or more.")
    if not any(ray_nodes.runs_tasks(group, spec.groups) for group in spec.groups):
        notes.block(groups[0].path, "No node advertises a CPU or a GPU, so tasks would have nowhere to run.")
    return spec


def _first_alternative(group: Group, spec: JobSpec, hardware: ClusterHardware, profile: PodProfile) -> Group:
    """The first that the cluster has a node for. If it has none, the group stays as it is, and is refused."""
    offered = [group.asked, *group.alternatives] if group.alternatives else []
    for asked in offered:
        candidate = group.but(asked=asked, alternatives=[each for each in offered if each is not asked])
        with contextlib.suppress(_Refusal):
            sized = _size_group(candidate, spec, hardware, Notes())
            _check_hardware(sized, hardware, profile)
            if not hardware.is_fixed or placement.has_large_enough_node(sized, hardware):
                return candidate
    return group


def _without_unavailable_groups(spec: JobSpec, hardware: ClusterHardware, profile: PodProfile, notes: Notes) -> JobSpec:
    """A menu often lists more kinds of machine than one cluster has."""
    offered, refusals = menu(spec.groups), {}
    for group in offered:
        try:
            _check_hardware(_size_group(group, spec, hardware, Notes()), hardware, profile)
        except _Refusal as refusal:
            refusals[group.path] = refusal
    if len(refusals) == len(offered):
        return spec
    for path, reason in refusals.items():
        notes.warn((*path, reason.key), f"This group gets no workers. {reason.message}")
    return spec.but(groups=[group for group in spec.groups if group.path not in refusals])


def widened(spec: JobSpec) -> JobSpec:
    """Where it is held to named machines or to spot, with any that is at least as large, and on demand too."""

    def wider(group: Group) -> Group:
        asked = group.asked
        asked = asked.but(allow_fallback=True) if asked.instance_types and group.placement.instance_types else asked
        return group.but(asked=asked.but(market="prefer_spot") if asked.market == "spot" else asked)

    return spec.but(groups=list(map(wider, spec.groups)))


def enlarged(spec: JobSpec, group_name: str) -> JobSpec:
    """With twice the memory for one group's pods, unless a manifest or an instance type fixes their size."""

    def larger(group: Group) -> Group:
        is_fixed = spec.manifest or group.asked.instance_types or group.name != group_name
        return group if is_fixed else group.but(asked=group.asked.but(memory=2 * group.pod.memory))

    return spec.but(groups=list(map(larger, spec.groups)))


def resized(spec: JobSpec, shapes: Mapping[str, Shape]) -> JobSpec:
    """With these pods for the groups so named. They take the place of any instance types."""

    def sized(group: Group) -> Group:
        if (shape := shapes.get(group.name)) is None:
            return group
        asked = group.asked.but(**dict(shape), instance_types=[], allow_fallback=False)
        advertised = {name: amount for name, amount in group.advertised.items() if shape.gpu or name != "GPU"}
        return group.but(asked=asked, pod=shape, alternatives=[], advertised=advertised)

    return spec.but(groups=list(map(sized, spec.groups)))


def machine_price(spec: JobSpec, catalogue: Catalogue) -> Decimal | None:
    """For an hour, in US dollars. Unknown when any part is."""
    groups = [group for group in spec.groups if group.count]
    known = [price * group.count for group in groups if (price := pod_price(group, catalogue)) is not None]
    return round(sum(known, Decimal(0)), 8) if len(known) == len(groups) else None


def pod_price(group: Group, catalogue: Catalogue) -> Decimal | None:
    machine = catalogue.find(group.priced_as) if group.priced_as else None
    has_it_all = machine and machine.gpu >= group.pod.gpu  # GPUs that are attached to a machine cost extra
    price = machine.price_as(group.asked.market) if machine and has_it_all else None
    return None if price is None else price * Decimal(str(group.share))


def _priced(group: Group, hardware: ClusterHardware) -> Group:
    """A manifest's pods have their size already."""
    basis, share = _price_basis(group.pod, [], group.asked, hardware)
    return group.but(priced_as=basis.name if basis else "", share=float(share))


def _size_group(group: Group, spec: JobSpec, hardware: ClusterHardware, notes: Notes) -> Group:
    asked, groups, is_ray = group.asked, spec.groups, spec.kind == "ray"
    named = [_find(name, hardware) for name in asked.instance_types]
    takes_machine = hardware.policy.mode == "machines" and (group.role == "worker" or bool(named))
    need = _shape_of(named, asked) if named else Shape.model_validate(asked.model_dump())
    must_fit = named
    is_shrunk = is_ray and bool(named) and not takes_machine and ray_nodes.only_coordinates(group.but(pod=need), groups)
    offers_gpus = not is_ray or "GPU" in group.advertised or ray_nodes.advertised(group.but(pod=need), groups)["GPU"]
    if need.gpu and not offers_gpus:
        fate = "The head gets no GPU" if is_shrunk else "Ray gives the head's GPUs no tasks"
        keep = f"To use them too, give head_node resources: {{CPU: {max(1, need.cpu // 1000)}, GPU: {need.gpu}}}."
        notes.warn(group.path, f"{fate}, since the workers have GPUs. {keep}")
    if is_shrunk:
        cpu, memory = min(need.cpu, COORDINATOR_CPU), min(need.memory, COORDINATOR_MEMORY)
        need, named = Shape(cpu=cpu, memory=memory, architecture=_arm(named)), []
    need = need.but(accelerator=need.accelerator and canonical(need.accelerator))
    _check_accelerator(need.accelerator, named, hardware)

    basis: InstanceType | None
    if takes_machine:
        machines = _machines(need, named, asked, hardware, needs_all_memory=spec.kind == "spark" and not named)
        pod = _fitted(need, machines, hardware)
        if pod is None:
            raise _Refusal("instance_type", f"{machines[0].name} has no room beside the kubelet and the daemon sets.")
        if not named and pod.memory < need.memory:
            room = f"{say_memory(pod.memory)}, which is what fits beside the system on {machines[0].name}"
            notes.warn((*group.path, "required_resources", "memory"), f"Each pod gets {room}.")
        where = Placement(
            instance_types=list(dict.fromkeys(each.name for each in machines)),
            market=asked.market or ("" if hardware.is_fixed else "on_demand"),
            whole_node=group.role == "worker",
        )
        basis, share = next(iter(_present(machines, hardware) or machines)), Decimal(1)
    else:
        # A type too small to be a node is only a size here, for a pod on some larger node.
        pod, where, machines = _fitted(need, must_fit, hardware) or need, Placement(market=asked.market), []
        if asked.allow_fallback:
            notes.warn((*group.path, "allow_fallback"), "Not needed: here a pod goes to any node it fits.")
        basis, share = _price_basis(need, named, asked, hardware)

    if where.market:
        where = where.but(spot_labels=hardware.spot_labels)
    is_implied = machines and all(
        (known := hardware.catalogue.find(each.name)) and satisfies(known.accelerator, pod.accelerator)
        for each in machines
    )
    if pod.accelerator and not is_implied:
        where = where.but(any_of=placement.accelerator_terms(pod.accelerator, hardware))
    return group.but(
        name=group.name or ("gpu_worker" if pod.gpu else "cpu_worker"),
        pod=pod,
        machine=need if must_fit and pod != need else None,
        placement=where,
        priced_as=basis.name if basis else "",
        share=float(share),
    )


def _find(name: str, hardware: ClusterHardware) -> InstanceType:
    machine = hardware.catalogue.find(name)
    if machine is None:
        raise _Refusal("instance_type", hardware.catalogue.say_unknown(name))
    return machine


def _shape_of(named: list[InstanceType], asked: Asked) -> Shape:
    """What all the named machines have. An explicit accelerator label wins over the catalogue."""
    accelerators = {each.accelerator for each in named}
    extended = {name: min(each.extended.get(name, 0) for each in named) for name in named[0].extended}
    return Shape(
        cpu=min(each.cpu for each in named),
        memory=min(each.memory for each in named),
        gpu=min(each.gpu for each in named),
        accelerator=asked.accelerator or (accelerators.pop() if len(accelerators) == 1 else ""),
        scratch=asked.scratch,
        extended={name: count for name, count in extended.items() if count} | asked.extended,
        architecture=asked.architecture or _arm(named),
    )


def _arm(named: list[InstanceType]) -> str:
    return "arm64" if all(each.architecture == "arm64" for each in named) else ""


def _machines(
    need: Shape, named: list[InstanceType], asked: Asked, hardware: ClusterHardware, *, needs_all_memory: bool
) -> list[InstanceType]:
    for machine in named:
        if not machine.is_sold_as(asked.market):
            raise _Refusal("market_type", f"{machine.name} is sold only as {machine.market.upper()}.")
    if named and not asked.allow_fallback:
        return named
    # A machine stands in for a machine when it is at least as large, so no reserve is taken off twice.
    policy = hardware.policy.model_copy(update={"memory_reserve_percent": Decimal(0)}) if named else hardware.policy
    types = list(hardware.catalogue)
    if needs_all_memory:  # a pod that is cut down to its machine would no longer hold its heap
        types = [each for each in types if room_on(each, hardware)[1] >= need.memory] or types
    machines = cheapest_fit.fitting(types, need, asked.market, policy)
    # The cheap ones do not exist here and never will. With no known type at all, the check of the nodes says so.
    if not _present(machines + named, hardware) and _present(types, hardware):
        types = _present(types, hardware)
        machines = cheapest_fit.fitting(types, need, asked.market, policy)
    if not (machines or named):
        raise _Refusal("required_resources", cheapest_fit.say_nothing_fits(types, need, asked.market, policy))
    return named + machines


def _present(machines: list[InstanceType], hardware: ClusterHardware) -> list[InstanceType]:
    names = {node.labels.get(INSTANCE_TYPE_LABEL) for node in hardware.nodes} if hardware.is_fixed else set()
    return [each for each in machines if each.name in names]


def _fitted(need: Shape, machines: list[InstanceType], hardware: ClusterHardware) -> Shape | None:
    """Small enough to be placed on every one of the machines. None when one has no room at all."""
    cpu, memory = map(min, zip((need.cpu, need.memory), *(room_on(each, hardware) for each in machines), strict=True))
    return need.but(cpu=cpu, memory=memory) if cpu > 0 and memory > 0 else None


def _price_basis(
    need: Shape, named: list[InstanceType], asked: Asked, hardware: ClusterHardware
) -> tuple[InstanceType | None, Decimal]:
    """A pod on a shared node costs its share of the cheapest machine that could hold it."""
    if named:
        return named[0], Decimal(1)
    whole = hardware.policy.model_copy(update={"memory_reserve_percent": Decimal(0)})
    types = _present(list(hardware.catalogue), hardware) or list(hardware.catalogue)
    for machine in cheapest_fit.fitting(types, need, asked.market, whole)[:1]:
        pairs = [(need.cpu, machine.cpu), (need.memory, machine.memory), (need.gpu, machine.gpu)]
        return machine, max(Decimal(part) / total for part, total in pairs if total)
    return None, Decimal(0)


def _check_accelerator(wanted: str, named: list[InstanceType], hardware: ClusterHardware) -> None:
    if not (wanted and hardware.checks_hardware):
        return
    there = placement.accelerators_of(hardware)
    obtainable = there if hardware.is_fixed else there + [each.accelerator for each in named]
    if not any(satisfies(each, wanted) for each in obtainable):
        hint = f"It has: {', '.join(there)}." if there else "It has no accelerator whose type is known."
        raise _Refusal("instance_type" if named else "required_resources", f"The cluster has no {wanted}. {hint}")


def _check_hardware(group: Group, hardware: ClusterHardware, profile: PodProfile) -> None:
    selector = profile.pool(group.asked.node_pool).selector
    if hardware.checks_hardware and (refusal := placement.why_no_node(group, selector, hardware)):
        raise _Refusal(*refusal)
