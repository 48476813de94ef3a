"""Which kinds of manifest a cluster serves, and what their controllers say of our objects."""

import contextlib
import threading
from collections.abc import Iterator

from jobs.backends.base import Report, Sighting
from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api, Rejection
from jobs.kinds.objects import INSTALLATION_LABEL, RUN_LABEL
from jobs.spec.native.base import Progress
from jobs.spec.native.kinds import NATIVE_KINDS
from portal.text.terminal import clean_message


class Controllers:
    def __init__(self, api: Api, installation: str) -> None:
        self._api = api
        self._ours = f"{INSTALLATION_LABEL}={installation}"

    def served_types(self) -> list[str]:
        groups = self._api.call("GET", "/apis")["groups"]
        versions = {version["groupVersion"] for group in groups for version in group["versions"]}
        served = set()
        for version in versions & {kind.api_version for kind in NATIVE_KINDS.values()}:
            with contextlib.suppress(Rejection):  # removed this very moment
                served |= {
                    f"{version}/{each['kind']}" for each in self._api.call("GET", f"/apis/{version}")["resources"]
                }
        return [name for name in NATIVE_KINDS if name in served]

    def list_reports(self, namespace: str, object_type: str) -> Sighting[Report]:
        return _read(
            watch.list_objects(self._api, watch.collection(object_type, namespace), self._ours)[0], object_type
        )

    def watch_reports(self, namespace: str, object_type: str, stop: threading.Event) -> Iterator[Sighting[Report]]:
        for sighting in watch.watch_objects(self._api, watch.collection(object_type, namespace), self._ours, stop):
            yield _read(sighting, object_type)


def _read(sighting: Sighting[watch.Object], object_type: str) -> Sighting[Report]:
    reports = []
    for each in sighting.items:
        run = each["metadata"]["labels"].get(RUN_LABEL)
        if each["metadata"]["name"] == run:  # not something that another controller made of it
            state, message, succeeded = NATIVE_KINDS[object_type].progress(each.get("status") or {})
            progress = Progress(clean_message(state, limit=100), clean_message(message), succeeded)
            reports.append(Report(run, progress, each.get(watch.DELETED, False)))
    return Sighting(reports, sighting.at, sighting.whole)
