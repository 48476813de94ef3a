"""More pods than one node can run: API objects that no scheduler or kubelet takes, and whose status is written here."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from benchmarks.portal.rig import Site
from jobs.kinds.object_metadata import CONTAINER, INDEX_ANNOTATION
from tests.helpers import job_file, wait_for


class PaperPods:
    def __init__(self, site: Site) -> None:
        self._portal, self._kube = site.portal, site.kube
        self._portal.api.patch("clusters/test/", json={"autoscales": True}).raise_for_status()
        # For lack of this account the Job controller makes no pods of its own.
        self._portal.set_queue(pod_profile={"service_account": "missing"})

    def add_job(self, count: int) -> tuple[str, list[str]]:
        job_id = self._portal.submit(job_file(pods=count))
        [job] = wait_for(lambda: [each for each in self._kube.items("jobs") if job_id in each["metadata"]["name"]])
        template, names = job["spec"]["template"], [f"{job['metadata']['name']}-{n}-paper" for n in range(count)]
        labels = {key: value for key, value in template["metadata"]["labels"].items() if "controller-uid" not in key}
        spec = template["spec"] | {
            "schedulerName": "none",
            "serviceAccountName": "default",
            "serviceAccount": "default",
        }

        def create(index: int, name: str) -> None:
            metadata = {"name": name, "labels": labels, "annotations": {INDEX_ANNOTATION: str(index)}}
            self._kube.create("pods", {"metadata": metadata, "spec": spec})

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(create, range(count), names))
        return job_id, names

    def set_waiting(self, name: str, reason: str) -> None:
        self._set(name, "Pending", {"waiting": {"reason": reason}})

    def set_running(self, name: str) -> None:
        self._set(name, "Running", {"running": {"startedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}})

    def _set(self, name: str, phase: str, state: dict[str, Any]) -> None:
        container = {"name": CONTAINER, "image": "", "imageID": "", "restartCount": 0, "ready": phase == "Running"}
        body = {"status": {"phase": phase, "containerStatuses": [container | {"state": state}]}}
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self._kube.request("PATCH", self._kube.path(f"pods/{name}/status"), body, headers)
        assert response.status == 200, response.data
