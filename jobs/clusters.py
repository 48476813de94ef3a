"""From cluster and attempt records to the backend that runs them."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from jobs.backends.base import Backend, BackendError, Denied, Unavailable
from jobs.backends.local.backend import LocalBackend
from jobs.diagnosis.finding import Finding
from jobs.diagnosis.queueing import cluster_trouble
from jobs.kinds import build
from jobs.kinds.base import Identity, Run, Shape
from jobs.models import Attempt
from jobs.spec.model import JobSpec
from portal.core.live import nudge
from portal.core.models import Installation, User
from quotas.models import Cluster, KueueSetup, Tenant
from quotas.profile import PodProfile
from quotas.signals import room_changed
from quotas.topics import EVERY_QUEUE

if TYPE_CHECKING:
    from jobs.backends.kubernetes.api import Api
    from jobs.backends.kubernetes.controllers import Controllers
    from jobs.backends.kubernetes.kueue import Kueue

MOST_IDLE_WATCHES = 20


def clusters_in_use() -> QuerySet[Cluster]:
    """A cluster that was removed is left alone once its last attempt is cleared."""
    unfinished = Attempt.objects.filter(cleared_at=None).exclude(cluster=None).values("cluster")
    return Cluster.objects.filter(~Q(state=Cluster.State.REMOVED) | Q(pk__in=unfinished))


def allowed(profile: PodProfile, clusters: Sequence[Cluster]) -> list[Cluster]:
    """Those that a queue may use, in its order."""
    by_name = {each.name: each for each in clusters}
    return [by_name[name] for name in dict.fromkeys(profile.clusters or by_name) if name in by_name]


def queue_namespaces(cluster: Cluster) -> set[str]:
    """All that jobs may go to."""
    stored = Tenant.objects.live().exclude(pod_profile={}).values_list("pod_profile", flat=True)
    profiles = [] if cluster.is_local else map(PodProfile.model_validate, stored)
    kueues = KueueSetup.objects.filter(cluster=cluster).values_list("local_queues", flat=True).first() or []
    named = [name for profile in profiles if allowed(profile, [cluster]) for name in profile.namespaces]
    return {cluster.default_namespace, cluster.build_namespace, *named, *(each["namespace"] for each in kueues)} - {""}


def namespaces_to_watch(cluster: Cluster) -> set[str]:
    """Idle ones too, while they are few, so that their first job is followed from its first moment."""
    unfinished, every = (
        Attempt.objects.on_cluster(cluster).values_list("namespace", flat=True),
        queue_namespaces(cluster),
    )
    return {*unfinished, *(every if len(every) <= MOST_IDLE_WATCHES else [cluster.default_namespace])}


def controllers_to_watch(cluster: Cluster) -> list[tuple[str, str]]:
    """Each with its namespace."""
    open_attempts = Attempt.objects.on_cluster(cluster).filter(stopping_at=None).exclude(controller="")
    return list(open_attempts.values_list("namespace", "controller").order_by().distinct())


def namespace_for(queue: Tenant, cluster: Cluster, user: User) -> str:
    own = "" if cluster.is_local else queue.profile.namespace_of(user.username)
    return own or cluster.default_namespace


def own_namespaces(queue: Tenant, cluster: Cluster, username: str) -> set[str]:
    """Those that a manifest of this person may name: their own, and their queue's that are nobody else's."""
    profile = queue.profile
    names = {profile.namespace or cluster.default_namespace, *profile.other_namespaces}
    if cluster.uses_kueue:
        local_queues = KueueSetup.objects.filter(cluster=cluster).values_list("local_queues", flat=True).first() or []
        names = {each["namespace"] for each in local_queues if each["department"] == queue.shared.name}
    own = {profile.member_namespaces.get(username, "")} - {""}
    return names - set(profile.member_namespaces.values()) | (own & names if cluster.uses_kueue else own)


def shape_on(cluster: Cluster, spec: JobSpec) -> Shape:
    if cluster.is_local or spec.native or spec.kind == build.KIND:
        return Shape.JOBS
    shape = Shape.JOBS if (cluster.shape, spec.kind == "ray") == (Shape.RAYJOB, False) else Shape(cluster.shape)
    # Kueue admits one object at a time.
    return Shape.JOBSET if shape == Shape.JOBS and cluster.uses_kueue and len(spec.smallest.groups) > 1 else shape


def backend_for(cluster: Cluster, installation: str = "") -> Backend:
    if cluster.is_local:
        return local_backend()
    # The Kubernetes client takes over a second to import, which a local portal should not pay.
    from jobs.backends.kubernetes.backend import KubernetesBackend

    return KubernetesBackend(api_of(cluster), installation or Installation.current().uid)


def kueue_of(cluster: Cluster) -> "Kueue":
    from jobs.backends.kubernetes.kueue import Kueue

    return Kueue(api_of(cluster))


def controllers_of(cluster: Cluster) -> "Controllers":
    from jobs.backends.kubernetes.controllers import Controllers

    return Controllers(api_of(cluster), Installation.current().uid)


def local_backend() -> LocalBackend:
    return _local_backend(settings.DATA_DIR)


_local_backend = cache(LocalBackend)


def api_of(cluster: Cluster) -> "Api":
    from jobs.backends.kubernetes import api, credentials

    return api.connected(credentials.Source(cluster.kubeconfig, cluster.context, cluster.is_in_cluster))


def note_trouble(cluster: Cluster, error: BackendError | None, *, stops_all: bool = False) -> None:
    """What the cluster last answered. While it has trouble only the poll calls it, and jobs go elsewhere."""
    trouble = ""
    if error and stops_all:
        trouble = Cluster.Trouble.CREDENTIALS if isinstance(error, Denied) else Cluster.Trouble.UNREACHABLE
    health = (
        {"error": str(error), "trouble": trouble} if error else {"error": "", "trouble": "", "seen_at": timezone.now()}
    )
    with transaction.atomic():
        has_changed = Cluster.objects.filter(pk=cluster.pk).exclude(trouble=trouble).exists()
        Cluster.objects.filter(pk=cluster.pk).update(**health)
        if has_changed:
            room_changed.send(Cluster)
            nudge(EVERY_QUEUE)
    cluster.error, cluster.trouble = str(error or ""), trouble


def trouble_of(cluster: Cluster) -> Finding:
    return cluster_trouble(cluster.name, cluster.error, is_denied=cluster.trouble == Cluster.Trouble.CREDENTIALS)


def connect(attempt: Attempt, installation: str = "") -> tuple[Backend, Run]:
    """A caller with many attempts saves queries by giving the installation's uid."""
    assert attempt.cluster is not None
    if attempt.cluster.trouble:
        raise (Denied if attempt.cluster.trouble == Cluster.Trouble.CREDENTIALS else Unavailable)(attempt.cluster.error)
    run = run_of(attempt, installation)
    return backend_for(attempt.cluster, run.installation), run


def run_of(attempt: Attempt, installation: str = "") -> Run:
    # Derived, so that it is stored nowhere in the portal and a repeated launch gives the same Secret.
    token = salted_hmac("jobdeck.run-token", attempt.run_name, algorithm="sha256").hexdigest()
    profile = PodProfile.model_validate(attempt.pod_profile)
    place = (installation or Installation.current().uid, attempt.job_id, attempt.number, attempt.namespace)
    return Run(*place, attempt.spec, profile, token, attempt.kueue_labels, attempt.avoided_nodes, attempt.shape)


def identity_of(user: User, cluster: Cluster) -> Identity:
    """Kubernetes' own groups, such as system:masters, cannot be had by naming a group here."""
    names = (cluster.impersonation_prefix + name for name in user.groups.values_list("name", flat=True))
    groups = [name for name in names if name.isprintable() and not name.strip().startswith("system:")]
    return Identity(cluster.impersonation_prefix + user.username, groups)
