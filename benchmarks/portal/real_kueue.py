"""Kueue's own controller beside the test cluster. JOBDECK_TEST_KUEUE names its checkout, which has `bin/manager`."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.portal.rig import Rig, bare_job
from quotas.formats.kueue import writer
from quotas.formats.kueue.objects import API_VERSION
from quotas.formats.proposal import Target
from quotas.spec.departments import TreeSpec
from tests.helpers import free_port, wait_for
from tests.services.cluster import CRDS, Kube, is_listed
from tests.services.servers import certificate

VARIABLE = "JOBDECK_TEST_KUEUE"
PRIORITIES = (0, 1, 2)
# Its own configuration's figures.
_CONCURRENCY = {"Job.batch": 5} | {
    f"{kind}.kueue.x-k8s.io": count for kind, count in {"Workload": 10, "LocalQueue": 5, "ClusterQueue": 5}.items()
}
# It looks for a certificate under /etc, so it gets an /etc of its own.
_WITH_OWN_ETC = ["unshare", "--mount", "sh", "-c", 'mount --bind etc /etc && exec "$@"', "sh"]


def is_there() -> bool:
    if VARIABLE not in os.environ:
        print(f"Kueue is left out, since {VARIABLE} is not set.", file=sys.stderr)
    return VARIABLE in os.environ


@contextlib.contextmanager
def running(rig: Rig) -> Iterator[Kube]:
    """With a namespace of its own. Its webhooks are not registered, which saves it time."""
    checkout = Path(os.environ[VARIABLE]).resolve()
    with rig.namespace() as kube, tempfile.TemporaryDirectory() as name, (Path(name) / "log").open("w") as log:
        for path in (checkout / "config/components/crd/bases").glob("*.yaml"):
            answer = json.loads(kube.send_yaml(CRDS, path.read_text()).data)
            wait_for(lambda answer=answer: is_listed(kube, (answer.get("details") or answer["metadata"])["name"]))
        options = ["--config", _configure(Path(name)), "--kubeconfig", rig.kubeconfig, "--zap-log-level", "error"]
        command = [*_WITH_OWN_ETC, *map(str, [checkout / "bin/manager", *options])]
        with subprocess.Popen(command, cwd=name, stdout=log, stderr=log) as process:
            try:
                for value in PRIORITIES:
                    metadata = {"name": f"priority-{value}"}
                    _apply(kube, {"kind": "WorkloadPriorityClass", "metadata": metadata, "value": value})
                yield kube
            finally:
                assert process.poll() is None, Path(log.name).read_text()[-2000:]
                try:
                    _remove_its_objects(kube)  # while it still runs, since they have its finalizers
                finally:
                    process.kill()


def add_tree(kube: Kube, tree_spec: TreeSpec) -> None:
    for each in writer.write(tree_spec, Target(default_namespace=kube.namespace))[0]:
        _apply(kube, each)


def wait_until_active(kube: Kube) -> None:
    def is_active(queue: dict[str, Any]) -> bool:
        return any(each["status"] == "True" for each in queue.get("status", {}).get("conditions", []))

    wait_for(lambda: all(map(is_active, kube.get(kube.custom_path(API_VERSION, "LocalQueue"))["items"])), 300, 1)


def job(name: str, queue: str, script: str = "", *, cpu: str = "10m", priority: int = 0) -> dict[str, Any]:
    """Without a script it never gets a pod, for lack of its service account."""
    manifest = bare_job(name, script or "true", suspend=True)
    labels = {"queue-name": queue, "priority-class": f"priority-{priority}"}
    manifest["metadata"]["labels"] = {f"kueue.x-k8s.io/{key}": value for key, value in labels.items()}
    pod = manifest["spec"]["template"]["spec"]
    pod["containers"][0]["resources"] = {"requests": {"cpu": cpu}}
    pod |= {} if script else {"serviceAccountName": "missing"}
    return manifest


def _apply(kube: Kube, manifest: dict[str, Any]) -> None:
    path = kube.custom_path(API_VERSION, manifest["kind"], is_namespaced="namespace" in manifest["metadata"])
    kube.apply(path, manifest | {"apiVersion": API_VERSION})


def _configure(folder: Path) -> Path:
    certificates = folder / "etc/kueue/metrics/certs"
    certificates.mkdir(parents=True)
    certificate(certificates, "tls")
    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "clientConnection": {"qps": 100_000, "burst": 100_000},
        "controller": {"groupKindConcurrency": _CONCURRENCY},
        "integrations": {"frameworks": ["batch/job"]},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        # It listens only on loopback.
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": free_port(), "certDir": str(certificates)},
        "featureGates": {"VisibilityOnDemand": False},
    }
    (path := folder / "configuration.yaml").write_text(json.dumps(configuration))
    return path


def _remove_its_objects(kube: Kube) -> None:
    paths = [kube.path("jobs"), *(kube.custom_path(API_VERSION, kind) for kind in ("Workload", "LocalQueue"))]
    for kind in ("ClusterQueue", "Cohort", "ResourceFlavor", "WorkloadPriorityClass"):
        paths.append(kube.custom_path(API_VERSION, kind, is_namespaced=False))
    for path in paths:
        wait_for(lambda path=path: kube.delete_all(path), 900, 1)
