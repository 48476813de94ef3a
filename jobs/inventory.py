"""Taking stock of a cluster: the kinds it serves, its nodes, and the pods on them that are not Jobdeck's."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

from django.utils import timezone

from jobs import machines
from jobs.backends.base import BackendError, OtherPod
from jobs.clusters import backend_for, controllers_of, queue_namespaces
from jobs.sizing.site import Node
from quotas.engine.machines import Machine
from quotas.engine.resources import GPU, total, typed_gpus
from quotas.models import Cluster, Inventory
from quotas.signals import room_changed
from quotas.snapshots import MACHINES


def measure(cluster: Cluster) -> None:
    """Without the right to list nodes the capacity stays unknown, and so is no limit."""
    changes = {}
    with contextlib.suppress(BackendError):
        discover(cluster)
    with contextlib.suppress(BackendError):
        backend, namespaces = backend_for(cluster), queue_namespaces(cluster)
        pods = backend.list_other_pods(namespaces)
        changes["outsiders"] = _by_owner([pod for pod in pods if pod.namespace in namespaces])
        nodes = backend.list_nodes()
        machines.record_nodes(cluster, nodes)
        found = _machines(cluster, nodes, pods)
        changes["machines"] = MACHINES.dump_python(found, mode="json")
        cluster.capacity = total(machine.allocatable for machine in found)
    cluster.measured_at = timezone.now()
    cluster.save(update_fields=["capacity", "measured_at"])
    if changes and not Inventory.objects.filter(cluster=cluster, **changes).exists():
        Inventory.objects.update_or_create(cluster=cluster, defaults=changes)
        room_changed.send(Cluster)


def discover(cluster: Cluster) -> None:
    served = [] if cluster.is_local else controllers_of(cluster).served_types()
    if served != cluster.serves:
        cluster.serves = served
        cluster.save(update_fields=["serves"])
        room_changed.send(Cluster)


def _machines(cluster: Cluster, nodes: Sequence[Node], pods: Sequence[OtherPod]) -> list[Machine]:
    site, on_node = machines.site_of(cluster), defaultdict(list)
    for pod in pods:
        on_node[pod.node].append(pod.demand)
    found = []
    for node in nodes:
        accelerator, _ = site.accelerator_of(node)
        sizes = [node.allocatable, total(on_node[node.name])]
        allocatable, taken = (size | typed_gpus(accelerator, size.get(GPU, 0)) for size in sizes)
        found.append(Machine(node.name, allocatable, node.labels, node.taints, node.is_open, taken))
    return found


def _by_owner(pods: Sequence[OtherPod]) -> list[object]:
    demands = defaultdict(list)
    for pod in pods:
        demands[pod.namespace, pod.owner].append(pod.demand)
    return [{"namespace": key[0], "owner": key[1], "resources": total(demands[key])} for key in sorted(demands)]
