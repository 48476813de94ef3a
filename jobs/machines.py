"""A cluster's catalogue and sizing policy: reading them for a job, and operators' changes to them."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from jobs.models import Attempt, Machines
from jobs.sizing import csv_catalogue
from jobs.sizing.catalogue import Catalogue
from jobs.sizing.formats import read_catalogue
from jobs.sizing.resolve import machine_price
from jobs.sizing.site import HOSTNAME_LABEL, Node, Policy, Site
from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User
from portal.text.problems import InputError, Problem
from portal.text.validation import validated
from quotas import ledger
from quotas.billing import charges
from quotas.models import Claim, Cluster


def machines_of(cluster: Cluster) -> Machines:
    return Machines.objects.filter(cluster=cluster).first() or Machines(cluster=cluster)


def catalogue_of(machines: Machines) -> Catalogue:
    if machines.source == Machines.Source.OWN:
        return csv_catalogue.catalogue_from(machines.own_catalogue)
    return csv_catalogue.shipped(*machines.source.split("+"))


def site_of(cluster: Cluster | None) -> Site:
    if cluster is None:
        return Site(csv_catalogue.shipped(), checks_hardware=False)
    machines = machines_of(cluster)
    nodes = [Node(**node) for node in machines.nodes]
    is_fixed = bool(nodes) and not cluster.autoscales
    return Site(catalogue_of(machines), Policy.model_validate(machines.policy), nodes, is_fixed)


def record_nodes(cluster: Cluster, nodes: list[Node]) -> None:
    """Nodes that differ only in name count once."""
    nameless = (
        {
            "labels": {key: value for key, value in node.labels.items() if key != HOSTNAME_LABEL},
            "allocatable": node.allocatable,
            "scratch": node.scratch,
        }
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
        raise InputError(Problem("The cluster has no catalogue of its own yet. Import one first.", "source"))
    checked = validated(Policy, machines.policy | dict(policy or {}))
    if checked.mode == "machines" and machines.source == Machines.Source.BOTH:
        raise InputError(Problem("To pick named machines, choose the one cloud that this cluster is in.", "source"))
    machines.policy = checked.model_dump(mode="json", exclude_defaults=True)
    machines.save(update_fields=["policy", "source", "own_catalogue"])
    _reprice(cluster, catalogue_of(machines))
    details = {"policy": machines.policy, "source": machines.source, "imported": bool(catalogue)}
    audit.record(actor, "cluster.set-machines", cluster, **details)
    return warnings


def _reprice(cluster: Cluster, catalogue: Catalogue) -> None:
    attempts = Attempt.objects.on_cluster(cluster).filter(claim__state__in=Claim.OPEN).order_by("claim")
    for attempt in () if cluster.is_local else attempts.select_related("job", "claim").defer("manifests"):
        ledger.set_machine_price(attempt.claim, machine_price(attempt.spec, catalogue))
    charges.reprice()
