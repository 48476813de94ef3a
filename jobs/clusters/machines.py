"""A cluster's catalogue and sizing policy: reading them for a job, and operators' changes to them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from django.db import transaction

from jobdeck.errors import InputError
from jobs.backends.base import OtherPod
from jobs.models import Attempt, Machines
from jobs.sizing import csv_catalogue
from jobs.sizing.catalogue import Catalogue
from jobs.sizing.catalogue_files import read_catalogue
from jobs.sizing.hardware import HOSTNAME_LABEL, ClusterHardware, Node, Policy
from jobs.sizing.job_size import machine_price
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from portal.text.validation import validated
from quotas.accounting import charges, ledger
from quotas.engine.resources import CPU, MEMORY
from quotas.models import Claim, Cluster


def machines_of(cluster: Cluster) -> Machines:
    return Machines.objects.filter(cluster=cluster).first() or Machines(cluster=cluster)


def catalogue_of(machines: Machines) -> Catalogue:
    if machines.source == Machines.Source.OWN:
        return csv_catalogue.catalogue_from(machines.own_catalogue)
    return csv_catalogue.shipped(*machines.source.split("+"))


def hardware_of(cluster: Cluster | None) -> ClusterHardware:
    if cluster is None:
        return ClusterHardware(csv_catalogue.shipped(), checks_hardware=False)
    machines = machines_of(cluster)
    nodes = machines.nodes
    is_fixed = bool(nodes) and not cluster.autoscales
    return ClusterHardware(catalogue_of(machines), machines.policy, nodes, is_fixed)


def record_nodes(cluster: Cluster, nodes: list[Node], pods: Sequence[OtherPod] = ()) -> None:
    """Nodes that differ only in name count once."""
    daemons = defaultdict(list)
    for pod in pods:
        if pod.owner.startswith("DaemonSet "):
            daemons[pod.node].append(pod.demand)
    nameless = (
        Node(
            {key: value for key, value in node.labels.items() if key != HOSTNAME_LABEL},
            node.allocatable,
            node.scratch,
            taints=[],
            daemon_sets={name: sum(each.get(name, 0) for each in daemons[node.name]) for name in (CPU, MEMORY)},
        )
        for node in nodes
    )
    kinds = list({repr(node): node for node in nameless}.values())
    if machines_of(cluster).nodes != kinds:
        Machines.objects.update_or_create(cluster=cluster, defaults={"nodes": kinds})


@transaction.atomic
def change(
    cluster: Cluster, *, policy: Mapping[str, Any] | None = None, source: str = "", catalogue: str = "", actor: User
) -> list[str]:
    """Change the parts that are given, and return warnings. A catalogue is CSV or Arvados' YAML."""
    require_operator(actor)
    ledger.lock()
    machines, _ = Machines.objects.select_for_update().get_or_create(cluster=cluster)
    warnings: list[str] = []
    if catalogue:
        types, warnings = read_catalogue(catalogue)
        machines.own_catalogue, source = csv_catalogue.write_csv(types), Machines.Source.OWN
        csv_catalogue.read_csv(machines.own_catalogue)  # every job will have to read it
    machines.source = source or machines.source
    if machines.source == Machines.Source.OWN and not machines.own_catalogue:
        raise InputError("The cluster has no catalogue of its own yet. Import one first.", "source")
    machines.policy = validated(Policy, dict(machines.policy) | dict(policy or {}))
    if machines.policy.mode == "machines" and machines.source == Machines.Source.BOTH:
        raise InputError("To pick named machines, choose the one cloud that this cluster is in.", "source")
    machines.save(update_fields=["policy", "source", "own_catalogue"])
    _reprice(cluster, catalogue_of(machines))
    chosen = machines.policy.model_dump(mode="json", exclude_defaults=True)
    audit.record(
        actor, "cluster.set-machines", cluster, policy=chosen, source=machines.source, imported=bool(catalogue)
    )
    return warnings


def _reprice(cluster: Cluster, catalogue: Catalogue) -> None:
    attempts = Attempt.objects.on_cluster(cluster).filter(claim__state__in=Claim.OPEN).order_by("claim")
    for attempt in () if cluster.is_local else attempts.select_related("job", "claim").defer("manifests"):
        ledger.set_machine_price(attempt.claim, machine_price(attempt.claimed_spec, catalogue))
        for worker in attempt.extra_workers.open() if attempt.autoscales else ():
            ledger.set_machine_price(worker.claim, machine_price(worker.spec_of(attempt), catalogue))
    charges.reprice()
