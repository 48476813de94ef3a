import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from jobs.backends.base import (
    ClusterEvent,
    Item,
    LogSource,
    NoNamespace,
    Observation,
    OtherPod,
    Readings,
    Refused,
    Throttled,
    Unavailable,
)
from jobs.backends.kubernetes import causes, claims, job_status, metrics, objects, outputs, pod_status, stopping, watch
from jobs.backends.kubernetes.api import EXEC_PROTOCOLS, READ_SECONDS, Api, Forbidden, Rejection
from jobs.backends.kubernetes.exec_session import ExecSession, send_stdin
from jobs.backends.kubernetes.streams import ExecStream, PortStream
from jobs.backends.outputs import POD_IS_GONE, OutputFolder
from jobs.backends.streams import Stream
from jobs.kinds import output_sidecar, pod_template, pod_volumes, rendering
from jobs.kinds.base import LaunchSpec, PodStatus
from jobs.kinds.object_metadata import CONTAINER, INSTALLATION_LABEL, RECEIVER, RUN_LABEL, Manifest
from jobs.sizing.hardware import Node
from jobs.spec.manifests.supported import JOB
from portal.text.terminal import clean_message

HEAD_READ_SECONDS = 5
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class KubernetesBackend:
    def __init__(self, api: Api, installation: str) -> None:
        self._api, self._installation = api, installation
        self._ours = f"{INSTALLATION_LABEL}={installation}"

    def list_nodes(self) -> list[Node]:
        return list(self._list("/api/v1/nodes", objects.read_node).items)

    def list_other_pods(self, namespaces: Collection[str]) -> list[OtherPod]:
        others = {"labelSelector": self._ours.replace("=", "!="), "fieldSelector": _UNFINISHED}
        with contextlib.suppress(Forbidden):
            return list(self._list("/api/v1/pods", objects.read_other_pod, **others).items)
        found = list[OtherPod]()
        for namespace in namespaces:
            with contextlib.suppress(Forbidden):
                found += self._list(_pods(namespace), objects.read_other_pod, **others).items
        return found

    def launch(self, launch: LaunchSpec) -> list[Manifest]:
        manifests = rendering.render(launch)
        for position, manifest in enumerate(manifests):
            try:
                (self._ensure_claim if manifest["kind"] == claims.KIND else self._create)(launch, manifest)
            except Unavailable as error:
                error.had_no_effect &= position == 0
                raise
        return manifests

    def add_worker(self, launch: LaunchSpec, group: str, index: int) -> None:
        self._create(launch, rendering.extra_worker(launch, group, index))

    def remove_worker(self, launch: LaunchSpec, group: str, index: int) -> None:
        path = f"{watch.collection(JOB, launch.namespace)}/{rendering.extra_worker_name(launch.name, group, index)}"
        delete_if_ours(self._api, path, launch.installation, launch.name)

    def _ensure_claim(self, launch: LaunchSpec, claim: Manifest) -> None:
        """It looks first, since a ResourceQuota that this very claim fills would refuse it a second time."""
        name, found = claim["metadata"]["name"], claims.find(self._api, _address(claim))
        is_home = launch.spec.home is not None and name == launch.spec.home.claim
        if not (found and _is_ours(found, self._installation, name)):
            self._create(launch if is_home else replace(launch, acts_as=None), claim)  # the other is the queue's
        elif not is_home:
            claims.remove_if_outdated(self._api, _address(claim), found, claim)

    def _create(self, launch: LaunchSpec, manifest: Manifest) -> None:
        try:
            self._api.call(
                "POST", _collection(manifest), {"fieldValidation": "Strict"}, manifest, acts_as=launch.acts_as
            )
        except Forbidden as error:
            # The portal's own rights get mended, but what the owner may not do is the job's end.
            if launch.acts_as and "cannot create" in str(error):
                raise Refused(str(error)) from None
            raise
        except Rejection as error:
            if error.is_for_lack_of(launch.namespace):
                raise NoNamespace(str(error)) from None
            if error.status != 409:
                raise
            if "already exists" not in str(error):  # it lost a race for the count of a ResourceQuota
                raise Throttled(str(error)) from None
            # An earlier try got through, unless the name is someone else's.
            found, owner = self._api.call("GET", _address(manifest)), manifest["metadata"]["labels"][RUN_LABEL]
            if not _is_ours(found, launch.installation, owner):
                raise Refused(f"{error}, and is not this job's.") from None

    def send_upload(self, launch: LaunchSpec, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        command = ["/bin/sh", "-c", pod_volumes.RECEIVE_UPLOAD, "sh", str(size)]
        self._api.execute(f"{_pods(launch.namespace)}/{pod_name}/exec", RECEIVER, command, parts)

    def send_inputs(self, launch: LaunchSpec, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        command = ["/bin/sh", "-c", pod_volumes.RECEIVE_INPUTS, "sh", str(size)]
        with self._api.connect_to(f"{_pods(launch.namespace)}/{pod_name}/exec", RECEIVER, command, "stdout") as socket:
            for part in parts:
                send_stdin(socket, part)
            complaint = b"".join(ExecSession(socket, lambda: None).output())
        if complaint:
            raise Refused(clean_message(complaint.decode(errors="replace")))

    def stop(self, launch: LaunchSpec, pod_names: Sequence[str]) -> bool:
        def plan(pod: watch.Object) -> tuple[str, Manifest | None, bool]:
            return pod["metadata"]["name"], stopping.next_patch(pod, datetime.now(UTC)), causes.was_told_to_stop(pod)

        plans = self._list(_pods(launch.namespace), plan, labelSelector=self._selector(launch.name)).items
        due = [(name, patch, was_told) for name, patch, was_told in plans if patch and name in pod_names]
        headers = {"Content-Type": "application/merge-patch+json"}
        for name, patch, _ in due:
            with _unless_missing():
                self._api.call("PATCH", f"{_pods(launch.namespace)}/{name}", body=patch, headers=headers)
        return not all(was_told for _, _, was_told in due)

    @contextlib.contextmanager
    def open_outputs(
        self, launch: LaunchSpec, pod_name: str, keep_alive: Callable[[], object], *, is_idle: bool
    ) -> Iterator[OutputFolder | None]:
        which = {"labelSelector": self._selector(launch.name), "fieldSelector": f"metadata.name={pod_name}"}
        pod = next(iter(self._list(_pods(launch.namespace), dict, **which).items), None)
        sidecar = pod_status.ending_of(pod, output_sidecar.NAME) if pod else {}
        if sidecar.get("exitCode") == 0:
            yield None
        elif sidecar.get("exitCode") == output_sidecar.GAVE_UP:
            raise Refused("The portal did not come for them in the time that a pod waits.")
        elif pod is None or sidecar or pod["status"].get("phase") in ("Succeeded", "Failed"):
            raise Refused(POD_IS_GONE)
        else:
            path, has_ended = f"{_pods(launch.namespace)}/{pod_name}", bool(pod_status.ending_of(pod, CONTAINER))
            with outputs.opened(self._api, path, is_done=is_idle or has_ended, keep_alive=keep_alive) as folder:
                yield folder

    def kill(self, namespace: str, pod_names: Sequence[str]) -> None:
        # Without the right to this, they still end when their owner is removed, but with their whole grace period.
        with contextlib.suppress(Forbidden):
            for name in pod_names:
                with _unless_missing():
                    self._api.call("DELETE", f"{_pods(namespace)}/{name}", body={"gracePeriodSeconds": 1})

    def remove(self, launch: LaunchSpec) -> None:
        for manifest in reversed(rendering.identities(launch)):
            delete_if_ours(self._api, _address(manifest), launch.installation, launch.name)

    def list_pods(self, namespace: str, attempt_name: str | None = None) -> Observation[PodStatus]:
        return self._list(_pods(namespace), _read_pod, labelSelector=self._selector(attempt_name))

    def list_ended_indexes(self, namespace: str, attempt_name: str | None = None) -> list[PodStatus]:
        path, selector = watch.collection(JOB, namespace), self._selector(attempt_name)
        jobs = self._list(path, job_status.read_ended_pods, labelSelector=selector).items
        ended = [pod for job in jobs for pod in job]
        if not any(map(job_status.is_unexplained, ended)):
            return ended
        kills = self._list(_events(namespace), objects.read_event, fieldSelector="reason=Killing").items
        return job_status.with_kills(ended, kills)

    def list_events(self, namespace: str, subject: str | None = None) -> Observation[ClusterEvent]:
        about = subject and f"involvedObject.name={subject}"
        return self._list(_events(namespace), objects.read_event, fieldSelector=about)

    def watch_pods(self, namespace: str, stop: threading.Event) -> Iterator[Observation[PodStatus]]:
        return watch.watch_objects(self._api, _pods(namespace), self._ours, stop, _read_pod)

    def watch_events(self, namespace: str, stop: threading.Event) -> Iterator[Observation[ClusterEvent]]:
        return watch.watch_objects(self._api, _events(namespace), None, stop, objects.read_event, by_page=True)

    def open_log(
        self, source: LogSource, since: datetime | None, *, follow: bool
    ) -> contextlib.AbstractAsyncContextManager[AsyncIterator[bytes]]:
        query = {
            "container": source.container or CONTAINER,
            "timestamps": "true",
            "follow": "true" if follow else "false",
            "sinceTime": since.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if since else None,
        }
        path = f"{_pods(source.namespace)}/{source.pod_name}/log"
        return self._api.open_log(path, query, None if follow else READ_SECONDS)

    def measure_pods(self, namespaces: Collection[str], nodes: Collection[str]) -> Readings:
        return metrics.measure(self._api, self._ours, namespaces, nodes)

    def ask_head(self, launch: LaunchSpec, pod_name: str, path: str) -> Any:
        # The API server consumes Authorization, and passes this header on.
        headers = {"X-Ray-Authorization": f"Bearer {launch.token}"}
        proxy = f"{_pods(launch.namespace)}/{pod_name}:{pod_template.layout_of(launch).api_port}/proxy"
        return self._api.call("GET", proxy + path, headers=headers, read_seconds=HEAD_READ_SECONDS)

    async def open_exec(
        self, launch: LaunchSpec, pod_name: str, container: str, command: list[str], *, tty: bool
    ) -> Stream:
        stream = ExecStream(self._api, f"{_pods(launch.namespace)}/{pod_name}", container or CONTAINER)
        await stream.start(command, tty=tty)
        return stream

    async def open_port(self, launch: LaunchSpec, pod_name: str, port: int) -> Stream:
        path = f"{_pods(launch.namespace)}/{pod_name}/portforward"
        return PortStream(await self._api.open_stream(path, [("ports", str(port))], EXEC_PROTOCOLS[1:]), port)

    def remove_home(self, namespace: str, claim: str) -> None:
        path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}"
        delete_if_ours(self._api, path, self._installation, claim)

    def _selector(self, attempt_name: str | None) -> str:
        return f"{self._ours},{RUN_LABEL}={attempt_name}" if attempt_name else self._ours

    def _list(self, path: str, read: Callable[[watch.Object], Item], **query: str | None) -> Observation[Item]:
        return watch.list_objects(self._api, path, query, read)[0]


def _read_pod(pod: watch.Object) -> PodStatus:
    return pod_status.read_pod(pod, datetime.now(UTC))


def _pods(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def _events(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/events"


def _collection(manifest: Manifest) -> str:
    return watch.collection(f"{manifest['apiVersion']}/{manifest['kind']}", manifest["metadata"]["namespace"])


def _address(manifest: Manifest) -> str:
    return f"{_collection(manifest)}/{manifest['metadata']['name']}"


def delete_if_ours(api: Api, path: str, installation: str, attempt_name: str) -> None:
    with _unless_missing():
        found = api.call("GET", path)
        if _is_ours(found, installation, attempt_name):
            options = {"propagationPolicy": "Background", "preconditions": {"uid": found["metadata"]["uid"]}}
            api.call("DELETE", path, body=options)


def _is_ours(found: watch.Object, installation: str, attempt_name: str) -> bool:
    labels = found["metadata"].get("labels", {})
    return bool(labels.get(INSTALLATION_LABEL) == installation and labels.get(RUN_LABEL) == attempt_name)


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except Rejection as error:
        if error.status != 404:
            raise
