"""Turning Kueue admission on and off for a cluster, and keeping up with its objects."""

from django.db import transaction

from jobdeck.errors import InputError
from jobs.backends.base import BackendError
from jobs.clusters import inventory
from jobs.clusters.connections import kueue_of
from jobs.clusters.kueue_queues import NO_JOBSET
from jobs.models import Attempt
from jobs.spec.manifests.supported import JOBSET
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from quotas.accounting import kueue_claims, ledger
from quotas.departments import kueue_adoption
from quotas.models import Claim, Cluster
from quotas.signals import capacity_changed


def follow(cluster: Cluster) -> None:
    kueue_adoption.adopt(cluster, kueue_of(cluster).list_setup())


def set_admission(cluster: Cluster, admission: str, *, actor: User | None) -> list[str]:
    """Returns warnings. There is no actor only when the portal is started with this choice."""
    if actor:
        require_operator(actor)
    if admission == cluster.admission:
        return []
    if admission == Cluster.Admission.JOBDECK:
        unlimited = ", ".join(_stop_following(cluster, actor))
        return [f"These came from Kueue, and have no limits until you set some: {unlimited}."] if unlimited else []
    if cluster.is_local:
        raise InputError("The local runner has no Kueue.", "admission")
    try:
        kueue = kueue_of(cluster)
        objects = kueue.list_setup()
        inventory.discover(cluster)
        kueue.list_workloads()
    except BackendError as error:
        trouble = f"Kueue's objects (v1beta2) cannot be read. Is it installed, and may the portal list them? {error}"
        raise InputError(trouble, "admission") from None
    with transaction.atomic():
        ledger.lock()
        if Claim.objects.filter(cluster=cluster, state__in=Claim.COUNTED).exists():
            trouble = "Kueue would not count the jobs that run there now. Pause the root until they have ended."
            raise InputError(trouble, "admission")
        _switch(cluster, admission, actor)
        setup = kueue_adoption.adopt(cluster, objects)
    assert setup
    warnings = [setup.problem, "" if JOBSET in cluster.serves else NO_JOBSET]
    return list(filter(None, [*warnings, "" if setup.local_queues else "Kueue has no LocalQueue yet."]))


@transaction.atomic
def _stop_following(cluster: Cluster, actor: User | None) -> list[str]:
    ledger.lock()
    if Attempt.objects.on_cluster(cluster).filter(kueue_labels__isnull=False).exists():
        raise InputError("Some jobs are still with Kueue. Let them end, or cancel them.", "admission")
    _switch(cluster, Cluster.Admission.JOBDECK, actor)
    kueue_claims.forget_outside(cluster)
    return kueue_adoption.abandon(cluster)


def _switch(cluster: Cluster, admission: str, actor: User | None) -> None:
    cluster.admission = admission
    cluster.save(update_fields=["admission"])
    audit.record(actor, "cluster.set-admission", cluster, admission=admission)
    capacity_changed.send(Cluster)
