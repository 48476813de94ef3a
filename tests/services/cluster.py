"""A real Kubernetes cluster, and a namespace of its own for each test. The default kubeconfig is never used."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from tests.helpers import samples, unavailable, wait_for

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SCRIPT = Path(__file__).with_name("testcluster")


@pytest.fixture(scope="session")
def kubeconfig():
    if given := os.environ.get("JOBDECK_TEST_KUBECONFIG"):
        yield Path(given)
        return
    check = subprocess.run([SCRIPT, "check"], capture_output=True, text=True)
    if check.returncode:
        unavailable(f"{check.stderr.strip()} JOBDECK_TEST_KUBECONFIG can name a throw-away cluster instead.")
    subprocess.run([SCRIPT, "down"], check=True)  # what an interrupted run left
    try:
        started = subprocess.run([SCRIPT, "up"], check=True, stdout=subprocess.PIPE, text=True)
        subprocess.run([SCRIPT, "ray-image"], check=True)
        yield Path(started.stdout.strip().rpartition("=")[2])
    finally:
        subprocess.run([SCRIPT, "down"], check=True)


class Kube:
    """The tests' own view of the cluster, independent of Jobdeck's client code."""

    def __init__(self, kubeconfig):
        from kubernetes import config

        self.client = config.new_client_from_config(str(kubeconfig), persist_config=False)
        self.namespace = f"test-{secrets.token_hex(4)}"

    def request(self, method, path, body=None, headers=None):
        headers = {"Content-Type": "application/json"} | (headers or {})
        request = self.client.param_serialize(
            method, path, header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        return self.client.call_api(*request, _request_timeout=(5, 60)).response

    def path(self, plural):
        return f"{'/apis/batch/v1' if plural.startswith('jobs') else '/api/v1'}/namespaces/{self.namespace}/{plural}"

    def custom_path(self, api_version, kind, *, is_namespaced=True):
        plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        return f"/apis/{api_version}{f'/namespaces/{self.namespace}' if is_namespaced else ''}/{plural}"

    def send_yaml(self, path, text):
        """As it is, so that the API server is the one to read it."""
        pool = self.client.rest_client.pool_manager
        headers = {
            "Content-Type": "application/yaml",
            **{each["key"]: each["value"] for each in self.client.configuration.auth_settings().values()},
        }
        return pool.request("POST", self.client.configuration.host + path, body=text.encode(), headers=headers)

    def create(self, plural, body):
        response = self.request("POST", self.path(plural), body)
        assert response.status == 201, response.data

    def delete(self, plural, name):
        assert self.request("DELETE", self.path(f"{plural}/{name}"), {"gracePeriodSeconds": 0}).status == 200

    def items(self, plural):
        return json.loads(self.request("GET", self.path(plural)).data)["items"]

    def leftovers(self):
        everything = [
            each for plural in ("jobs", "pods", "services", "secrets", "configmaps") for each in self.items(plural)
        ]
        return [each["metadata"]["name"] for each in everything if each["metadata"]["name"].startswith("jd-")]


@pytest.fixture
def kube(kubeconfig):
    kube = Kube(kubeconfig)
    assert kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": kube.namespace}}).status == 201
    wait_for(lambda: kube.items("serviceaccounts"))
    yield kube
    kube.request("DELETE", f"/api/v1/namespaces/{kube.namespace}")


@pytest.fixture
def crds(kube):
    """Installs other projects' real CRDs. JobSet's goes again, since its absence is tested too."""

    def install(*patterns):
        for path in (path for pattern in patterns for path in samples(pattern, "crds")):
            response = kube.send_yaml(CRDS, path.read_text())
            assert response.status in (201, 409), response.data
        wait_for(lambda: all(map(_is_established, json.loads(kube.request("GET", CRDS).data)["items"])))

    yield install
    if kube.request("DELETE", f"{CRDS}/jobsets.jobset.x-k8s.io").status == 200:
        wait_for(lambda: kube.request("GET", "/apis/jobset.x-k8s.io/v1alpha2").status == 404)


def _is_established(crd):
    return any((each["type"], each["status"]) == ("Established", "True") for each in crd["status"]["conditions"] or [])


@pytest.fixture
def claim(kube):
    """The name of a claim in the test's namespace, on a folder of the node."""
    shape = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    folder = {"path": f"/run/{kube.namespace}", "type": "DirectoryOrCreate"}
    volume = {
        "metadata": {"name": kube.namespace},
        "spec": shape | {"capacity": {"storage": "1Gi"}, "hostPath": folder},
    }
    assert kube.request("POST", "/api/v1/persistentvolumes", volume).status == 201
    wanted = {"volumeName": kube.namespace, "resources": {"requests": {"storage": "1Gi"}}}
    kube.create("persistentvolumeclaims", {"metadata": {"name": "shared"}, "spec": shape | wanted})
    yield "shared"
    kube.request("DELETE", f"/api/v1/persistentvolumes/{kube.namespace}")
