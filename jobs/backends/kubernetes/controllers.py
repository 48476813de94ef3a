"""Which kinds of manifest a cluster serves, and what their controllers say of our objects."""

import contextlib
import threading
from collections.abc import Iterator
from functools import partial

from jobs.backends.base import ControllerStatus, Observation
from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api, Rejection
from jobs.kinds.object_metadata import INSTALLATION_LABEL, RUN_LABEL
from jobs.spec.manifests.base import Progress
from jobs.spec.manifests.supported import MANIFEST_KINDS
from portal.text.terminal import clean_message

_END_TIMES = ("completionTime", "endTime", "terminationTime", "finishedAt")  # each kind has its own word


class Controllers:
    def __init__(self, api: Api, installation: str) -> None:
        self._api = api
        self._ours = f"{INSTALLATION_LABEL}={installation}"

    def served_types(self) -> list[str]:
        groups = self._api.call("GET", "/apis")["groups"]
        versions = {version["groupVersion"] for group in groups for version in group["versions"]}
        served = set()
        for version in versions & {kind.api_version for kind in MANIFEST_KINDS.values()}:
            with contextlib.suppress(Rejection):  # removed this very moment
                served |= {
                    f"{version}/{each['kind']}" for each in self._api.call("GET", f"/apis/{version}")["resources"]
                }
        return [name for name in MANIFEST_KINDS if name in served]

    def list_reports(self, namespace: str, object_type: str) -> Observation[ControllerStatus]:
        path, read = watch.collection(object_type, namespace), partial(_read, object_type)
        return _without_others(watch.list_objects(self._api, path, {"labelSelector": self._ours}, read)[0])

    def watch_reports(
        self, namespace: str, object_type: str, stop: threading.Event
    ) -> Iterator[Observation[ControllerStatus]]:
        path, read = watch.collection(object_type, namespace), partial(_read, object_type)
        return map(_without_others, watch.watch_objects(self._api, path, self._ours, stop, read))


def _read(object_type: str, found: watch.Object) -> ControllerStatus | None:
    """None for something that another controller made of our object."""
    attempt_name, status = found["metadata"]["labels"].get(RUN_LABEL), found.get("status") or {}
    if found["metadata"]["name"] != attempt_name:
        return None
    state, message, succeeded, _ = MANIFEST_KINDS[object_type].progress(status)
    times = [status.get(key) for key in _END_TIMES]
    times += [each.get("lastTransitionTime") for each in status.get("conditions") or [] if each.get("type") == state]
    ended_at = next(filter(None, times), "") if succeeded is not None else ""
    progress = Progress(clean_message(state, limit=100), clean_message(message), succeeded, ended_at)
    return ControllerStatus(attempt_name, progress, found.get(watch.DELETED, False))


def _without_others(observation: Observation[ControllerStatus | None]) -> Observation[ControllerStatus]:
    return Observation([each for each in observation.items if each], observation.at, observation.whole)
