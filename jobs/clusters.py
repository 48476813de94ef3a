"""From cluster and attempt records to the backend that runs them."""

from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils.crypto import salted_hmac

from jobs.backends.base import Backend, Unavailable
from jobs.backends.local.backend import LocalBackend
from jobs.kinds.base import Run
from jobs.models import Attempt
from portal.core.models import Installation, User
from quotas.models import Cluster, KueueSetup, Tenant
from quotas.profile import PodProfile

if TYPE_CHECKING:
    from jobs.backends.kubernetes.api import Api
    from jobs.backends.kubernetes.kueue import Kueue

MOST_IDLE_WATCHES = 20


def clusters_in_use() -> QuerySet[Cluster]:
    """A cluster that no longer takes jobs is left alone once its last attempt is cleared."""
    unfinished = Attempt.objects.filter(cleared_at=None).exclude(cluster=None).values("cluster")
    return Cluster.objects.filter(Q(takes_jobs=True) | Q(pk__in=unfinished))


def queue_namespaces(cluster: Cluster) -> set[str]:
    """All that jobs may go to."""
    profiles = (
        [] if cluster.is_local else Tenant.objects.live().exclude(pod_profile={}).values_list("pod_profile", flat=True)
    )
    kueues = KueueSetup.objects.filter(cluster=cluster).values_list("local_queues", flat=True).first() or []
    named = [name for profile in profiles for name in PodProfile.model_validate(profile).namespaces]
    return {cluster.default_namespace, *named, *(each["namespace"] for each in kueues)}


def namespaces_to_watch(cluster: Cluster) -> set[str]:
    """Idle ones too, while they are few, so that their first job is followed from its first moment."""
    unfinished, every = (
        Attempt.objects.on_cluster(cluster).values_list("namespace", flat=True),
        queue_namespaces(cluster),
    )
    return {*unfinished, *(every if len(every) <= MOST_IDLE_WATCHES else [cluster.default_namespace])}


def namespace_for(queue: Tenant, cluster: Cluster, user: User) -> str:
    own = "" if cluster.is_local else queue.profile.namespace_of(user.username)
    return own or cluster.default_namespace


def backend_for(cluster: Cluster) -> Backend:
    if cluster.is_local:
        return local_backend()
    # The Kubernetes client takes over a second to import, which a local portal should not pay.
    from jobs.backends.kubernetes.backend import KubernetesBackend

    return KubernetesBackend(_api_of(cluster), Installation.current().uid)


def kueue_of(cluster: Cluster) -> "Kueue":
    from jobs.backends.kubernetes.kueue import Kueue

    return Kueue(_api_of(cluster))


def local_backend() -> LocalBackend:
    return _local_backend(settings.DATA_DIR)


_local_backend = cache(LocalBackend)


def _api_of(cluster: Cluster) -> "Api":
    try:
        changed_at = Path(cluster.kubeconfig).stat().st_mtime
    except OSError as error:
        raise Unavailable(f"Its kubeconfig cannot be read: {error.strerror}.") from None
    return _api(cluster.kubeconfig, cluster.context, changed_at)


@lru_cache(maxsize=128)
def _api(kubeconfig: str, context: str, changed_at: float) -> "Api":
    """`changed_at` is only part of the cache's key: new credentials make a new client."""
    from jobs.backends.kubernetes.api import Api

    return Api(kubeconfig, context)


def connect(attempt: Attempt) -> tuple[Backend, Run]:
    assert attempt.cluster is not None
    return backend_for(attempt.cluster), run_of(attempt)


def run_of(attempt: Attempt) -> Run:
    # Derived, so that it is stored nowhere in the portal and a repeated launch gives the same Secret.
    token = salted_hmac("jobdeck.run-token", attempt.run_name, algorithm="sha256").hexdigest()
    profile = PodProfile.model_validate(attempt.pod_profile)
    installation = Installation.current().uid
    place = (installation, attempt.job_id, attempt.number, attempt.namespace)
    return Run(*place, attempt.spec, profile, token, attempt.kueue_labels, attempt.avoided_nodes)
