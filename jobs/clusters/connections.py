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
from jobs.kinds.base import Identity, LaunchSpec, ObjectShape
from jobs.models import Attempt
from jobs.spec.model import JobSpec, VolumeClaim
from jobs.spec.profile_limits import CLUSTERS_VOLUME
from portal.core.broadcasts import broadcast
from portal.core.models import Installation, User
from quotas.broadcast_topics import EVERY_QUEUE
from quotas.models import Cluster, Department, KueueSetup
from quotas.signals import capacity_changed
from quotas.spec.pod_profile import PodProfile

if TYPE_CHECKING:
    from jobs.backends.kubernetes.api import Api
    from jobs.backends.kubernetes.controllers import Controllers
    from jobs.backends.kubernetes.kueue import Kueue
    from jobs.backends.kubernetes.namespaces import Namespaces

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
    stored = Department.objects.live().exclude(pod_profile={}).values_list("pod_profile", flat=True)
    profiles = [] if cluster.is_local else map(PodProfile.model_validate, stored)
    kueues = KueueSetup.objects.filter(cluster=cluster).values_list("local_queues", flat=True).first() or []
    named = [name for profile in profiles if allowed(profile, [cluster]) for name in profile.namespaces]
    return {cluster.default_namespace, cluster.build_namespace, *named, *(each["namespace"] for each in kueues)} - {""}


def namespaces_to_watch(cluster: Cluster) -> set[str]:
    """Idle ones too, while they are few, so that their first job is followed from its first moment."""
    unfinished = Attempt.objects.on_cluster(cluster).namespaces()
    every = queue_namespaces(cluster)
    return {*unfinished, *(every if len(every) <= MOST_IDLE_WATCHES else [cluster.default_namespace])}


def controllers_to_watch(cluster: Cluster) -> list[tuple[str, str]]:
    """Each with its namespace."""
    open_attempts = Attempt.objects.on_cluster(cluster).filter(stopping_at=None).exclude(controller="")
    return list(open_attempts.values_list("namespace", "controller").order_by().distinct())


def namespace_for(queue: Department, cluster: Cluster, user: User) -> str:
    own = "" if cluster.is_local else queue.profile.namespace_of(user.username)
    return own or cluster.default_namespace


def own_namespaces(queue: Department, cluster: Cluster, username: str) -> set[str]:
    """Those that a manifest of this person may name: their own, and their queue's that are nobody else's."""
    profile = queue.profile
    names = {profile.namespace or cluster.default_namespace, *profile.other_namespaces}
    if cluster.uses_kueue:
        local_queues = KueueSetup.objects.filter(cluster=cluster).values_list("local_queues", flat=True).first() or []
        names = {each["namespace"] for each in local_queues if each["department"] == queue.settings_from.name}
    own = {profile.member_namespaces.get(username, "")} - {""}
    return names - set(profile.member_namespaces.values()) | (own & names if cluster.uses_kueue else own)


def shape_on(cluster: Cluster, spec: JobSpec) -> ObjectShape:
    if cluster.is_local or spec.manifest or spec.kind == build.KIND:
        return ObjectShape.JOBS
    if cluster.shape == ObjectShape.JOBSET or (cluster.shape == ObjectShape.RAYJOB and spec.kind == "ray"):
        return ObjectShape(cluster.shape)
    # Kueue admits one object at a time.
    return ObjectShape.JOBSET if cluster.uses_kueue and len(spec.smallest.groups) > 1 else ObjectShape.JOBS


def why_no_autoscaling(cluster: Cluster | None) -> str:
    """Blank where a Ray job can add workers."""
    if cluster is None or cluster.is_local:
        return ""
    if cluster.uses_kueue:
        return f"Kueue admits the jobs of cluster {cluster}, so they cannot autoscale."
    if cluster.shape != ObjectShape.JOBS:
        kind = "JobSet" if cluster.shape == ObjectShape.JOBSET else "RayJob"
        return f"Cluster {cluster} runs it as a {kind}, so it cannot autoscale."
    return ""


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


def namespaces_of(cluster: Cluster) -> "Namespaces":
    from jobs.backends.kubernetes.namespaces import Namespaces

    return Namespaces(api_of(cluster), Installation.current().uid)


def local_backend() -> LocalBackend:
    return _local_backend(settings.DATA_DIR)


_local_backend = cache(LocalBackend)


def api_of(cluster: Cluster) -> "Api":
    from jobs.backends.kubernetes import api, credentials

    return api.connected(credentials.CredentialSource(cluster.kubeconfig, cluster.context, cluster.is_in_cluster))


def record_health(
    cluster: Cluster, error: BackendError | None, *, stops_all: bool = False, is_up_to_date: bool = True
) -> None:
    """What the cluster last answered. While it has trouble only the poll calls it, and jobs go elsewhere."""
    trouble = ""
    if error and stops_all:
        trouble = Cluster.Trouble.CREDENTIALS if isinstance(error, Denied) else Cluster.Trouble.UNREACHABLE
    health: dict[str, object] = {"error": str(error or ""), "trouble": trouble}
    if is_up_to_date and not trouble:
        health["seen_at"] = timezone.now()
    with transaction.atomic():
        has_changed = Cluster.objects.filter(pk=cluster.pk).exclude(trouble=trouble).exists()
        Cluster.objects.filter(pk=cluster.pk).update(**health)
        if has_changed:
            capacity_changed.send(Cluster)
            broadcast(EVERY_QUEUE)
    cluster.error, cluster.trouble = str(error or ""), trouble


def trouble_of(cluster: Cluster) -> Finding:
    return cluster_trouble(cluster.name, cluster.error, is_denied=cluster.trouble == Cluster.Trouble.CREDENTIALS)


def require_no_trouble(cluster: Cluster) -> None:
    if cluster.trouble:
        raise (Denied if cluster.trouble == Cluster.Trouble.CREDENTIALS else Unavailable)(cluster.error)


def connect(attempt: Attempt, installation: str = "") -> tuple[Backend, LaunchSpec]:
    """A caller with many attempts saves queries by giving the installation's uid."""
    assert attempt.cluster is not None
    require_no_trouble(attempt.cluster)
    launch_spec = launch_spec_of(attempt, installation)
    return backend_for(attempt.cluster, launch_spec.installation), launch_spec


def launch_spec_of(attempt: Attempt, installation: str = "") -> LaunchSpec:
    # Derived, so that it is stored nowhere in the portal and a repeated launch gives the same Secret.
    token = salted_hmac("jobdeck.run-token", attempt.name, algorithm="sha256").hexdigest()
    profile = attempt.admission.profile
    place = (installation or Installation.current().uid, attempt.job_id, attempt.number, attempt.namespace)
    avoided = [*attempt.admission.avoided_nodes, *(attempt.cluster.excluded_nodes if attempt.cluster else [])]
    terms = (attempt.kueue_labels, avoided, attempt.admission.shape, attempt.pod_rules)
    has_inputs = attempt.job.input_size is not None and attempt.spec.takes_inputs
    files = (settings.OUTPUT_WAIT_SECONDS, has_inputs, checkpoint_claim(attempt.cluster, profile))
    return LaunchSpec(*place, attempt.spec, profile, token, *terms, *files)


def checkpoint_claim(cluster: Cluster | None, profile: PodProfile) -> VolumeClaim | None:
    volume = profile.volumes.get(CLUSTERS_VOLUME)
    if not (cluster and cluster.checkpoint_storage_class and volume and volume.claim):
        return None
    return VolumeClaim(claim=volume.claim, size=cluster.checkpoint_size, storage_class=cluster.checkpoint_storage_class)


def identity_of(user: User, cluster: Cluster) -> Identity:
    """Kubernetes' own groups, such as system:masters, cannot be had by naming a group here."""
    names = (cluster.impersonation_prefix + name for name in user.groups.values_list("name", flat=True))
    groups = [name for name in names if name.isprintable() and not name.strip().startswith("system:")]
    # A name that someone chose for themselves must not get the rights that a cluster has bound to it.
    username = f"invited:{user.username}" if user.chose_own_name else user.username
    return Identity(cluster.impersonation_prefix + username, groups)
