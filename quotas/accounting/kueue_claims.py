"""Writing what Kueue decides into the ledger. Each time a Workload gets quota is one claim."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from quotas.accounting import ledger
from quotas.broadcast_topics import broadcast_to_queue
from quotas.formats.kueue.workload import Workload, WorkloadStage
from quotas.models import Claim, Cluster, Department, KueueSetup

State = Claim.State


def is_old_news(claim: Claim, workload: Workload) -> bool:
    return claim.workload == workload.uid and workload.progress < claim.workload_progress and not workload.is_deleted


def follow(claim: Claim, workload: Workload, cluster: Cluster) -> Claim:
    """Bring the claim up to date. After an eviction it is released, and its successor is returned."""
    stage, conditions = workload.stage, workload.conditions
    was_admitted = claim.admitted_at is not None
    is_same = claim.workload in ("", workload.uid)
    is_over = was_admitted and not (is_same and workload.round == claim.workload_progress // len(WorkloadStage))
    if stage is WorkloadStage.EVICTING or (is_over and is_same):
        _admit(claim, workload, cluster)
        preemptor = Claim.objects.filter(workload=workload.preemptor).exclude(workload="").last()
        ledger.note_eviction(claim, preemptor, conditions["Evicted"].at if "Evicted" in conditions else None)
        ledger.begin_release(claim, grace_s=0)
    if is_over:
        # The latest change of its quota is the eviction's end or, had that been missed, the next admission.
        ledger.release(claim, conditions["QuotaReserved"].at if "QuotaReserved" in conditions else None)
        claim = successor(claim)
    _admit(claim, workload, cluster)
    if stage is WorkloadStage.FINISHED or workload.is_deleted:
        ledger.release(claim, conditions["Finished"].at if stage is WorkloadStage.FINISHED else whole_second())
    if (claim.workload, claim.workload_progress) != (workload.uid, workload.progress):
        claim.workload, claim.workload_progress = workload.uid, workload.progress
        claim.save(update_fields=["workload", "workload_progress"])
    return claim


def successor(claim: Claim) -> Claim:
    same = ("department_id", "user_id", "subject", "cluster_id", "resources", "priority", "waiting_since")
    return Claim.objects.create(machine_price=claim.machine_price, **{name: getattr(claim, name) for name in same})


def whole_second() -> datetime:
    """Kueue's times are cut to whole seconds, and a release must not seem to come after the admission it allowed."""
    return timezone.now().replace(microsecond=0)


def _admit(claim: Claim, workload: Workload, cluster: Cluster) -> None:
    if claim.state == State.WAITING and workload.holds("QuotaReserved"):
        ledger.reserve(claim, cluster, workload.demand, at=workload.conditions["QuotaReserved"].at)
        ledger.hold(claim)


def record_outside(cluster: Cluster, workloads: Sequence[Workload], whole_at: datetime | None) -> None:
    """Workloads that Jobdeck did not submit. With `whole_at` these are all there were at that time."""
    with transaction.atomic():
        ledger.lock_clusters([cluster.pk])
        setup = KueueSetup.objects.filter(cluster=cluster).first()
        if setup is None:
            return
        outside = Claim.objects.filter(cluster=cluster, user=None).exclude(workload="")
        known = outside.filter(workload__in=[each.uid for each in workloads]).order_by("pk")
        latest = {claim.workload: claim for claim in known}
        for workload in workloads:
            claim = latest.get(workload.uid) or _first_claim(workload, setup)
            if claim and claim.state != State.RELEASED and not is_old_news(claim, workload):
                follow(claim, workload, cluster)
        if whole_at:
            present = {each.uid for each in workloads}
            for claim in outside.filter(state__in=Claim.OPEN, queued_at__lt=whole_at):
                if claim.workload not in present:
                    ledger.release(claim, whole_second())


def forget_outside(cluster: Cluster) -> None:
    """When the cluster's Kueue is no longer followed, nothing else would ever release them."""
    for claim in Claim.objects.filter(cluster=cluster, user=None, state__in=Claim.OPEN):
        ledger.release(claim)


def _first_claim(workload: Workload, setup: KueueSetup) -> Claim | None:
    place = (workload.namespace, workload.local_queue)
    by_local_queue = (each["department"] for each in setup.local_queues if (each["namespace"], each["name"]) == place)
    name = setup.departments.get(f"ClusterQueue/{workload.cluster_queue}") or next(by_local_queue, None)
    department = Department.objects.filter(name=name).first() if name else None
    if department is None:
        return None
    broadcast_to_queue(department.pk)
    return Claim.objects.create(
        department=department,
        subject=f"{workload.namespace}/{workload.owner}",
        cluster_id=setup.pk,
        resources=workload.demand,
        priority=workload.priority,
        waiting_since=workload.created_at,
        queued_at=workload.created_at,
    )
