import contextlib
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from jobs.backends.base import ClusterEvent, Item, NoNamespace, OtherPod, Readings, Refused, Sighting, Unavailable
from jobs.backends.kubernetes import metrics, objects, pod_status, watch
from jobs.backends.kubernetes.api import READ_SECONDS, Api, Forbidden, Rejection
from jobs.kinds import manifests, pods, storage
from jobs.kinds.base import PodStatus, Run
from jobs.kinds.objects import CONTAINER, INSTALLATION_LABEL, RECEIVER, RUN_LABEL, Manifest
from jobs.sizing.site import Node

HEAD_READ_SECONDS = 5


class KubernetesBackend:
    def __init__(self, api: Api, installation: str) -> None:
        self._api = api
        self._ours = f"{INSTALLATION_LABEL}={installation}"

    def list_nodes(self) -> list[Node]:
        return [objects.read_node(node) for node in self._api.call("GET", "/api/v1/nodes")["items"]]

    def list_other_pods(self, namespaces: Collection[str]) -> list[OtherPod]:
        query = {
            "labelSelector": self._ours.replace("=", "!="),
            "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
            "resourceVersion": "0",  # from the API server's cache
        }
        try:
            found = self._api.call("GET", "/api/v1/pods", query)["items"]
        except Forbidden:
            found = []
            for namespace in namespaces:
                with contextlib.suppress(Forbidden):
                    found += self._api.call("GET", _pods(namespace), query)["items"]
        return [objects.read_other_pod(pod) for pod in found]

    def launch(self, run: Run) -> None:
        for position, manifest in enumerate(manifests.render(run)):
            try:
                self._create(run, manifest)
            except Unavailable as error:
                error.had_no_effect &= position == 0
                raise

    def _create(self, run: Run, manifest: Manifest) -> None:
        try:
            self._api.call("POST", _collection(manifest), {"fieldValidation": "Strict"}, manifest, acts_as=run.acts_as)
        except Forbidden as error:
            # The portal's own rights get mended, but what the owner may not do, or no one may, is the job's end.
            if (run.acts_as and "cannot create" in str(error)) or "denied the request" in str(error):
                raise Refused(str(error)) from None
            raise
        except Rejection as error:
            if error.is_for_lack_of(run.namespace):
                raise NoNamespace(str(error)) from None
            if error.status != 409:
                raise
            # An earlier try got through, unless the name is someone else's.
            if not _belongs_to(run, self._api.call("GET", _address(manifest))):
                raise Refused(f"{error}, and is not this job's.") from None

    def send_upload(self, run: Run, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        command = ["/bin/sh", "-c", storage.RECEIVE_UPLOAD, "sh", str(size)]
        self._api.execute(f"{_pods(run.namespace)}/{pod_name}/exec", RECEIVER, command, parts)

    def stop(self, run: Run, pod_names: Sequence[str]) -> None:
        # A deadline in the past makes the kubelet end the pod gracefully. Unlike deleting it, that keeps its log.
        headers = {"Content-Type": "application/merge-patch+json"}
        for name in pod_names:
            with _unless_missing():
                patch = {"spec": {"activeDeadlineSeconds": pod_status.STOP_DEADLINE}}
                self._api.call("PATCH", f"{_pods(run.namespace)}/{name}", body=patch, headers=headers)

    def remove(self, run: Run) -> None:
        for manifest in reversed(manifests.identities(run)):
            with _unless_missing():
                found = self._api.call("GET", _address(manifest))
                if _belongs_to(run, found):
                    options = {"propagationPolicy": "Background", "preconditions": {"uid": found["metadata"]["uid"]}}
                    self._api.call("DELETE", _address(manifest), body=options)

    def list_pods(self, namespace: str, run_name: str | None = None) -> Sighting[PodStatus]:
        selector = f"{self._ours},{RUN_LABEL}={run_name}" if run_name else self._ours
        return _read(watch.list_objects(self._api, _pods(namespace), selector)[0], pod_status.read_pod)

    def list_events(self, namespace: str) -> Sighting[ClusterEvent]:
        return _read(watch.list_objects(self._api, _events(namespace), None)[0], objects.read_event)

    def watch_pods(self, namespace: str, stop: threading.Event) -> Iterator[Sighting[PodStatus]]:
        for sighting in watch.watch_objects(self._api, _pods(namespace), self._ours, stop):
            yield _read(sighting, pod_status.read_pod)

    def watch_events(self, namespace: str, stop: threading.Event) -> Iterator[Sighting[ClusterEvent]]:
        for sighting in watch.watch_objects(self._api, _events(namespace), None, stop):
            yield _read(sighting, objects.read_event)

    def read_log(
        self, run: Run, pod_name: str, container: str, since: datetime | None, *, follow: bool
    ) -> Generator[bytes, None, None]:
        query = {
            "container": container or CONTAINER,
            "timestamps": True,
            "follow": follow,
            "sinceTime": since.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if since else None,
        }
        path = f"{_pods(run.namespace)}/{pod_name}/log"
        return self._api.stream(path, query, READ_SECONDS)

    def measure_pods(self, namespaces: Collection[str], nodes: Collection[str]) -> Readings:
        return metrics.measure(self._api, self._ours, namespaces, nodes)

    def ask_head(self, run: Run, pod_name: str, path: str) -> Any:
        # The API server consumes Authorization, and passes this header on.
        headers = {"X-Ray-Authorization": f"Bearer {run.token}"}
        proxy = f"{_pods(run.namespace)}/{pod_name}:{pods.site_of(run).api_port}/proxy"
        return self._api.call("GET", proxy + path, headers=headers, read_seconds=HEAD_READ_SECONDS)


def _read(sighting: Sighting[watch.Object], read: Callable[[watch.Object], Item]) -> Sighting[Item]:
    return Sighting([read(each) for each in sighting.items], sighting.at, sighting.whole)


def _pods(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def _events(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/events"


def _collection(manifest: Manifest) -> str:
    return watch.collection(f"{manifest['apiVersion']}/{manifest['kind']}", manifest["metadata"]["namespace"])


def _address(manifest: Manifest) -> str:
    return f"{_collection(manifest)}/{manifest['metadata']['name']}"


def _belongs_to(run: Run, found: watch.Object) -> bool:
    labels = found["metadata"].get("labels", {})
    return bool(labels.get(INSTALLATION_LABEL) == run.installation and labels.get(RUN_LABEL) == run.name)


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except Rejection as error:
        if error.status != 404:
            raise
