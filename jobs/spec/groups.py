"""From a compute config to groups of pods: what each asks for, and how many there are."""

from collections.abc import Mapping
from typing import Any

from jobs.spec import schema, spark_memory, tensorflow_tasks
from jobs.spec.model import ACCELERATOR_LABEL, COORDINATOR_CPU, COORDINATOR_MEMORY, Asked, Group
from jobs.spec.notes import Notes
from portal.text.quantities import GIB

TPU_RESOURCE = "google.com/tpu"
_MOST_PODS = dict.fromkeys(["tensorflow", "mpi", "spark"], 1000)  # the names of all travel in one argument
_MOST_SLOTS = 10_000
_CONFIG = ("compute_config",)
_WORKERS = (*_CONFIG, "worker_nodes")


def read_groups(file: schema.JobFile, notes: Notes) -> list[Group]:
    config = file.compute_config
    nodes = config.worker_nodes or ([] if file.kind == "ray" else [schema.Workers(name="main")])
    size = _default_size(file, "worker")
    workers = [_workers(node, position, nodes, size, notes) for position, node in enumerate(nodes)]
    for group in workers:
        if group.name in [earlier.name for earlier in workers[: group.position]]:
            notes.error((*group.path, "name"), f"Another group is named {group.name}.")
    workers = [group for group in workers if group.count]

    if file.kind in ("mpi", "spark"):
        node, size = config.head_node or schema.NodeSection(), _default_size(file, "head")
        groups = [_group(node, size, notes, name=node.name or "head", role="head", count=1, min_count=1), *workers]
    elif file.kind != "ray":
        if config.head_node:
            message = f"A {file.kind} job has no head. Describe its pods under worker_nodes."
            notes.error((*_CONFIG, "head_node"), message)
        groups = workers
    else:
        is_automatic = config.auto_select_worker_config and not workers
        size = (COORDINATOR_CPU, COORDINATOR_MEMORY) if workers or is_automatic else (1000, 4 * GIB)
        node = config.head_node or schema.NodeSection()
        head = _group(node, size, notes, name=node.name or "head", role="head", count=1, min_count=1)
        if is_automatic:
            workers = [Group(name="", role="worker", count=1, min_count=1, asked=head.asked)]  # sizing names it
        groups = [head, *workers]
    if config.auto_select_worker_config:
        used = "This became one worker shaped like the head's machine. List worker_nodes to choose."
        notes.warn((*_CONFIG, "auto_select_worker_config"), "Only the listed groups are used." if nodes else used)

    if file.kind == "tensorflow":
        tensorflow_tasks.check(groups, notes)
    for group in workers if file.kind == "mpi" else ():
        if (slots := group.advertised.get("slots", 1)) % 1 or not 1 <= slots <= _MOST_SLOTS:
            notes.error((*group.path, "resources", "slots"), f"Expected a whole number from 1 to {_MOST_SLOTS:,}.")

    pods, most = sum(group.count for group in groups), _MOST_PODS.get(file.kind, schema.MAX_PODS)
    if not 1 <= pods <= most:
        job = f"A job with kind: {file.kind}" if file.kind in _MOST_PODS else "A job"
        notes.error(_WORKERS, f"{job} has 1 to {most:,} pods; this one has {pods:,}.")
    return groups


def menu(groups: list[Group]) -> list[Group]:
    """Several groups that may each be empty list what is on offer; their maxima are not an order."""
    optional = [group for group in groups if group.min_count == 0]
    return optional if len(optional) > 1 else []


def require_choice(groups: list[Group], notes: Notes, why: str = "") -> None:
    """For a job that keeps the size that it starts with."""
    if offered := menu(groups):
        choices = ", ".join(f"{group.name} (up to {group.count})" for group in offered)
        notes.block(("workers",), f"{why} These groups are a menu. Say how many of each: {choices}.".strip())


def with_choices(groups: list[Group], counts: Mapping[str, int], notes: Notes) -> list[Group]:
    """Fix the size of the groups that the submitter has counted. Once any of a menu is chosen, the rest are empty."""
    workers = {group.name: group for group in groups if group.role == "worker"}
    for name, count in counts.items():
        if name not in workers:
            notes.error(("workers",), f"There is no group {name}. There are: {', '.join(workers)}.")
        elif not workers[name].min_count <= count <= workers[name].count:
            limits = f"{workers[name].min_count} to {workers[name].count}"
            notes.error(("workers",), f"Group {name} has {limits} workers, not {count}.")
    offered = menu(groups)
    if any(group.name in counts for group in offered):
        counts = {group.name: 0 for group in offered} | dict(counts)
    chosen = [
        group.but(count=counts[group.name], min_count=counts[group.name])
        if group.role == "worker" and group.name in counts
        else group
        for group in groups
    ]
    return [group for group in chosen if group.count]


def _default_size(file: schema.JobFile, role: str) -> tuple[int, int]:
    return 1000, spark_memory.default_for(role, file.spark_conf) if file.kind == "spark" else GIB


def _workers(
    node: schema.Workers, position: int, nodes: list[schema.Workers], size: tuple[int, int], notes: Notes
) -> Group:
    count = next(size for size in (node.max_nodes, node.min_nodes or None, 1) if size is not None)
    least = count if node.min_nodes is None else node.min_nodes
    if least > count:
        notes.error((*_WORKERS, position, "min_nodes"), f"This is more than max_nodes ({count}).")
    name = node.name
    if not name:
        name = node.instance_type[0] if node.instance_type else "worker"
        alike = [each for each in nodes if not each.name and each.instance_type[:1] == node.instance_type[:1]]
        name += f"-{position + 1}" if len(alike) > 1 else ""
    return _group(node, size, notes, name=name, role="worker", position=position, count=count, min_count=least)


def _group(node: schema.NodeSection, default_size: tuple[int, int], notes: Notes, **identity: Any) -> Group:
    size, node_labels, ray_labels = node.required_resources, dict(node.required_labels), dict(node.labels)
    accelerators = [node_labels.pop(ACCELERATOR_LABEL, ""), ray_labels.pop(ACCELERATOR_LABEL, ""), size.accelerator]
    cpu, memory = (0, 0) if node.instance_type else (size.CPU or default_size[0], size.memory or default_size[1])
    asked = Asked(
        instance_types=node.instance_type,
        allow_fallback=node.allow_fallback,
        cpu=cpu,
        memory=memory,
        gpu=size.GPU,
        accelerator=next(filter(None, accelerators), ""),
        scratch=size.scratch,
        extended={
            name: count
            for name, count in (size.extended | {TPU_RESOURCE: size.TPU or size.extended.get(TPU_RESOURCE, 0)}).items()
            if count
        },
        architecture=size.cpu_architecture,
        market=node.market_type.lower(),
        node_labels={key: value for key, value in node_labels.items() if not key.startswith("ray.io/")},
        node_pool=node.node_pool,
    )
    advertised = {key: amount for key, amount in node.resources.items() if amount is not None}
    group = Group(asked=asked, advertised=advertised, ray_labels=ray_labels, **identity)

    if node.instance_type and (size.CPU or size.memory or size.GPU):
        notes.error((*group.path, "instance_type"), "Give either instance_type or the pod's size, not both.")
    if asked.accelerator and not (node.instance_type or asked.gpu or asked.extended):
        notes.error((*group.path, "required_resources"), f"Say how many {asked.accelerator} it needs, as in GPU: 1.")
    for key in node_labels.keys() - asked.node_labels.keys():
        notes.warn((*group.path, "required_labels", key), "Not used: Kubernetes nodes lack Ray's labels.")
    return group
