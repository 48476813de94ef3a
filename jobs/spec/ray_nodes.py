"""What each Ray node is told about itself."""

import re
from collections.abc import Iterator, Sequence

from jobdeck.text.amounts import say_memory
from jobs.spec.model import ACCELERATOR_LABEL, Group, JobSpec, KeyMessage
from portal.text.quantities import MIB
from portal.text.yaml import KeyPath

OBJECT_STORE_VARIABLE = "RAY_OBJECT_STORE_MEMORY"
SMALLEST_OBJECT_STORE = 75 * MIB  # Ray refuses less
USUAL_HEAD = 2048 * MIB  # below this its own services may not fit
SMALLEST_NODE = 256 * MIB


def only_coordinates(group: Group, groups: Sequence[Group]) -> bool:
    """A head runs no tasks, unless it is alone, has the job's only GPUs, or says otherwise."""
    return group.role == "head" and len(groups) > 1 and not runs_tasks(group, groups)


def advertised(group: Group, groups: Sequence[Group]) -> dict[str, float]:
    """Whatever the file says wins. Without a CPU entry, Ray counts those of the machine."""
    if group.role == "head" and len(groups) > 1 and not _has_the_only_gpus(group, groups):
        return {"CPU": 0, "GPU": 0} | group.advertised
    cpu = {} if group.placement.whole_node else {"CPU": max(1, group.shape.cpu // 1000)}
    return {**cpu, "GPU": group.pod.gpu} | group.advertised


def labels(group: Group) -> dict[str, str]:
    return group.ray_labels | ({ACCELERATOR_LABEL: group.pod.accelerator} if group.pod.accelerator else {})


def _has_the_only_gpus(head: Group, groups: Sequence[Group]) -> bool:
    offers = [bool(each.pod.gpu and each.advertised.get("GPU", 1)) for each in (head, *groups[1:])]
    return offers[0] and not any(offers[1:])


def runs_tasks(group: Group, groups: Sequence[Group]) -> bool:
    offered = advertised(group, groups)
    return bool(offered.get("CPU", 1) or offered["GPU"])


def with_somewhere_to_run(spec: JobSpec) -> JobSpec:
    """An elastic job that keeps its size must not shrink to nodes that run no tasks."""
    able = [group for group in spec.groups if runs_tasks(group, spec.groups)]
    if len(able) != 1 or able[0].min_count:  # several that may be empty are a menu, which the submitter settles
        return spec
    return spec.but(groups=[group.but(min_count=1) if group is able[0] else group for group in spec.groups])


def first_worker(spec: JobSpec) -> Group | None:
    """Of a job that autoscales from a head that runs no tasks. It is admitted only with room for one such worker."""
    able = [group for group in spec.groups if runs_tasks(group, spec.groups)]
    if not spec.autoscales or any(group.min_count for group in able):
        return None
    return min(able, key=lambda group: (group.pod.gpu, group.pod.cpu, group.pod.memory), default=None)


def object_store_size(group: Group, spec: JobSpec) -> int:
    own_share = group.pod.memory * 3 // 10  # Ray's default
    for_all = int(spec.env.get(OBJECT_STORE_VARIABLE) or own_share)
    if only_coordinates(group, spec.groups):  # the variable is meant for the workers, which may be far larger
        for_all = min(for_all, own_share)
    return int(group.advertised.get("object_store_memory") or for_all)


def errors(spec: JobSpec) -> Iterator[KeyMessage]:
    variable: KeyPath = ("env_vars", OBJECT_STORE_VARIABLE)
    if not re.fullmatch(r"[0-9]{0,18}", spec.env.get(OBJECT_STORE_VARIABLE, "")):
        yield variable, "Ray reads this as a whole number of bytes."
        return
    for group in spec.groups:
        for name in ("CPU", "GPU"):
            if group.advertised.get(name, 0) % 1:
                yield (*group.path, "resources", name), f"A Ray node advertises a whole number of {name}s."
        if group.pod.memory < SMALLEST_NODE:
            yield (*group.path, "required_resources", "memory"), "Ray cannot start in less than 256Mi."
        elif not SMALLEST_OBJECT_STORE <= (store := object_store_size(group, spec)) < group.pod.memory:
            place = (*group.path, "resources") if "object_store_memory" in group.advertised else variable
            bounds = f"at least 75 MiB and less than the {say_memory(group.pod.memory)} of group {group.name}"
            yield place, f"Ray's object store must be {bounds}; this is {say_memory(store)}."
