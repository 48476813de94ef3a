"""Asking a cluster which of the permissions and namespaces that Jobdeck needs it lacks."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from jobs.backends.kubernetes.api import Api, Forbidden, Rejection
from jobs.spec.manifests.supported import JOB


class Permission(NamedTuple):
    verb: str
    resource: str  # with its subresource, as in pods/log
    group: str
    namespace: str  # blank: the whole cluster
    purpose: str
    is_required: bool = True

    def __str__(self) -> str:
        resource = f"{self.resource} ({self.group})" if self.group else self.resource
        return f"{self.verb} {resource} in {f'namespace {self.namespace}' if self.namespace else 'the whole cluster'}"


_IN_NAMESPACE = [
    ("create get delete list watch", "jobs", "batch", "run jobs"),
    *(("create get delete", resource, "", "run jobs") for resource in ("services", "configmaps", "secrets")),
    ("list watch", "pods", "", "follow pods"),
    ("patch", "pods", "", "stop pods and keep their logs"),
    ("get", "pods/log", "", "read logs"),
    ("get", "pods/proxy", "", "ask Ray"),
    ("get create", "pods/exec", "", "send uploads, and open terminals"),
    ("list watch", "events", "", "explain what holds a pod up"),
]
_OPTIONAL_IN_NAMESPACE = [
    ("list", "pods", "metrics.k8s.io", "show what pods use"),
    ("delete", "pods", "", "end a lost node's pods at once when it is back"),
    ("get create", "pods/portforward", "", "open Ray's dashboard, JupyterLab and other ports"),
    ("create get delete", "persistentvolumeclaims", "", "give workspaces their home folders"),
    ("get", "namespaces", "", "meet Pod Security at the first attempt"),
    ("list", "limitranges", "", "count the requests that a LimitRange adds"),
    ("list", "resourcequotas", "", "start a job as soon as a ResourceQuota has room"),
]
_KUEUES = ("cohorts", "clusterqueues", "localqueues", "resourceflavors", "workloadpriorityclasses", "workloads")


def needed(
    namespaces: Iterable[str], served: Iterable[str], *, kueue: bool, impersonates: bool, checkpoints: bool = False
) -> Iterator[Permission]:
    for namespace in namespaces:
        for verbs, resource, group, purpose in _IN_NAMESPACE:
            yield from (Permission(verb, resource, group, namespace, purpose) for verb in verbs.split())
        for verb in ("create", "get") if checkpoints else ():
            yield Permission(verb, "persistentvolumeclaims", "", namespace, "give queues their checkpoint volumes")
        for verbs, resource, group, purpose in _OPTIONAL_IN_NAMESPACE:
            for verb in verbs.split():
                yield Permission(verb, resource, group, namespace, purpose, is_required=False)
        for group, _, kind in (each.split("/") for each in served if each != JOB):
            for verb in ("create", "get", "delete", "list", "watch"):
                yield Permission(verb, f"{kind.lower()}s", group, namespace, f"run a {kind}", is_required=False)
    yield Permission("list", "nodes", "", "", "know the cluster's size, and which nodes are down", is_required=False)
    yield Permission("list", "pods", "", "", "know what others' pods take", is_required=False)
    yield Permission("list", "storageclasses", "storage.k8s.io", "", "check the one for checkpoints", is_required=False)
    for verb, resource in [*(("list", each) for each in _KUEUES), ("watch", "workloads")] if kueue else ():
        yield Permission(verb, resource, "kueue.x-k8s.io", "", "follow Kueue")
    for resource in ("users", "groups") if impersonates else ():
        yield Permission("impersonate", resource, "", "", "act as a job's owner")


def missing(api: Api, wanted: Iterable[Permission]) -> list[Permission]:
    def is_allowed(permission: Permission) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        attributes = {"verb": permission.verb, "group": permission.group, "namespace": permission.namespace}
        review = {"spec": {"resourceAttributes": attributes | {"resource": resource, "subresource": subresource}}}
        answer = api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body=review)
        return bool(answer["status"]["allowed"])

    permissions = list(wanted)
    with ThreadPoolExecutor(8) as pool:
        return [each for each, has in zip(permissions, pool.map(is_allowed, permissions), strict=True) if not has]


def lacks_namespace(api: Api, namespace: str) -> bool:
    """By a dry run, since reading a namespace would take one more permission."""
    probe = {"metadata": {"generateName": "jd-"}}
    try:
        api.call("POST", f"/api/v1/namespaces/{namespace}/configmaps", {"dryRun": "All"}, probe)
    except (Rejection, Forbidden) as error:
        return isinstance(error, Rejection) and error.is_for_lack_of(namespace)
    return False
