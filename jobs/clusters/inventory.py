"""Taking stock of a cluster: the kinds it serves, its nodes, and the pods on them that are not Jobdeck's."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

from django.utils import timezone

from jobs.backends.base import BackendError, OtherPod
from jobs.clusters import machines
from jobs.clusters.connections import backend_for, controllers_of, queue_namespaces
from jobs.sizing.hardware import Node
from quotas.engine.machines import Machine
from quotas.engine.resources import GPU, PODS, total, typed_gpus
from quotas.models import Cluster, Inventory
from quotas.models.cluster import Outsider
from quotas.signals import capacity_changed

SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 10, 60
PODS_A_SECOND = 200  # of the room that its nodes have for them


def is_due(cluster: Cluster) -> bool:
    """Listing a large cluster's pods is work for its API server, so that is done less often."""
    seconds = min(max(cluster.capacity.get(PODS, 0) / PODS_A_SECOND, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)
    return cluster.measured_at is None or (timezone.now() - cluster.measured_at).total_seconds() > seconds


def measure(cluster: Cluster) -> list[Node] | None:
    """Its nodes. Without the right to list them the capacity stays unknown, and so is no limit."""
    namespaces = queue_namespaces(cluster)
    changes, pods, nodes = dict[str, object](), None, None
    with contextlib.suppress(BackendError):
        discover(cluster)
    with contextlib.suppress(BackendError):
        pods = backend_for(cluster).list_other_pods(namespaces)
        changes["outsiders"] = _by_owner([pod for pod in pods if pod.namespace in namespaces])
    with contextlib.suppress(BackendError):
        nodes = backend_for(cluster).list_nodes()
    if nodes is not None and pods is not None:
        machines.record_nodes(cluster, nodes, pods)
        found = _machines(cluster, nodes, pods)
        changes["machines"] = found
        cluster.capacity = total(machine.allocatable for machine in found)
    cluster.measured_at = timezone.now()
    cluster.save(update_fields=["capacity", "measured_at"])
    if changes and not Inventory.objects.filter(cluster=cluster, **changes).exists():
        Inventory.objects.update_or_create(cluster=cluster, defaults=changes)
        capacity_changed.send(Cluster)
    return nodes


def discover(cluster: Cluster) -> None:
    served = [] if cluster.is_local else controllers_of(cluster).served_types()
    if served != cluster.serves:
        cluster.serves = served
        cluster.save(update_fields=["serves"])
        capacity_changed.send(Cluster)


def _machines(cluster: Cluster, nodes: Sequence[Node], pods: Sequence[OtherPod]) -> list[Machine]:
    hardware, on_node = machines.hardware_of(cluster), defaultdict(list)
    for pod in pods:
        on_node[pod.node].append(pod.demand)
    found = []
    for node in nodes:
        accelerator, _ = hardware.accelerator_of(node)
        sizes = [node.allocatable, total(on_node[node.name])]
        allocatable, taken = (size | typed_gpus(accelerator, size.get(GPU, 0)) for size in sizes)
        is_open = node.is_open and node.name not in cluster.excluded_nodes
        found.append(Machine(node.name, allocatable, node.labels, node.taints, is_open, taken))
    return found


def _by_owner(pods: Sequence[OtherPod]) -> list[Outsider]:
    demands = defaultdict(list)
    for pod in pods:
        demands[pod.namespace, pod.owner].append(pod.demand)
    return [{"namespace": key[0], "owner": key[1], "resources": total(demands[key])} for key in sorted(demands)]
