"""From cluster and attempt records to the backend that runs them."""

from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils.crypto import salted_hmac

from jobs.backends.base import Backend, Unavailable
from jobs.backends.local.backend import LocalBackend
from jobs.kinds.base import Run
from jobs.models import Attempt
from portal.core.models import Installation
from quotas.models import Cluster, Tenant
from quotas.profile import PodProfile


def clusters_in_use() -> QuerySet[Cluster]:
    """A cluster that no longer takes jobs is left alone once its last attempt is cleared."""
    unfinished = Attempt.objects.filter(cleared_at=None).exclude(cluster=None).values("cluster")
    return Cluster.objects.filter(Q(takes_jobs=True) | Q(pk__in=unfinished))


def namespaces_in_use(cluster: Cluster) -> set[str]:
    unfinished = set(Attempt.objects.on_cluster(cluster).values_list("namespace", flat=True))
    return unfinished | {namespace_for(tenant, cluster) for tenant in Tenant.objects.all()}


def namespace_for(tenant: Tenant, cluster: Cluster) -> str:
    return cluster.default_namespace if cluster.is_local else tenant.profile.namespace or cluster.default_namespace


def backend_for(cluster: Cluster) -> Backend:
    if cluster.is_local:
        return local_backend()
    try:
        changed_at = Path(cluster.kubeconfig).stat().st_mtime
    except OSError as error:
        raise Unavailable(f"Its kubeconfig cannot be read: {error.strerror}.") from None
    return _kubernetes_backend(cluster.kubeconfig, cluster.context, Installation.current().uid, changed_at)


def local_backend() -> LocalBackend:
    return _local_backend(settings.DATA_DIR)


_local_backend = cache(LocalBackend)


@lru_cache(maxsize=128)
def _kubernetes_backend(kubeconfig: str, context: str, installation: str, changed_at: float) -> Backend:
    """`changed_at` is only part of the cache's key: new credentials make a new client."""
    # The Kubernetes client takes over a second to import, which a local portal should not pay.
    from jobs.backends.kubernetes.api import Api
    from jobs.backends.kubernetes.backend import KubernetesBackend

    return KubernetesBackend(Api(kubeconfig, context), installation)


def connect(attempt: Attempt) -> tuple[Backend, Run]:
    assert attempt.cluster is not None
    return backend_for(attempt.cluster), run_of(attempt)


def run_of(attempt: Attempt) -> Run:
    # Derived, so that it is stored nowhere in the portal and a repeated launch gives the same Secret.
    token = salted_hmac("jobdeck.run-token", attempt.run_name, algorithm="sha256").hexdigest()
    profile = PodProfile.model_validate(attempt.pod_profile)
    installation = Installation.current().uid
    return Run(installation, attempt.job_id, attempt.number, attempt.namespace, attempt.spec, profile, token)
