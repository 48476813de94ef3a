"""A real Kubernetes cluster, and a namespace of its own for each test. The default kubeconfig is never used."""

import contextlib
import functools
import json
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from tests.helpers import samples, unavailable, wait_for

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SCRIPT = Path(__file__).with_name("testcluster")


class Script:
    """`testcluster`, for one cluster of its own."""

    def __init__(self, number):
        folder = Path(f"/var/tmp/jobdeck-testcluster-{number}")
        self.env = os.environ | {"TESTCLUSTER_DIR": str(folder), "TESTCLUSTER_PORT": str(16550 + number)}
        self.kubeconfig = folder / "kubeconfig"

    def __call__(self, *command):
        subprocess.run([SCRIPT, *command], check=True, env=self.env, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def started(number):
    check = subprocess.run([SCRIPT, "check"], capture_output=True, text=True)
    if check.returncode:
        unavailable(f"{check.stderr.strip()} JOBDECK_TEST_KUBECONFIG can name a throw-away cluster instead.")
    script = Script(number)
    script("down")  # what an interrupted run left
    try:
        script("up")
        yield script
    finally:
        script("down")


@pytest.fixture(scope="session")
def testcluster(worker_id):
    """None where the cluster is given, with all that the tests would add to their own."""
    if os.environ.get("JOBDECK_TEST_KUBECONFIG"):
        yield None
        return
    with started(1 + int(worker_id.removeprefix("gw").replace("master", "0"))) as script:
        yield script


@pytest.fixture(scope="session")
def kubeconfig(testcluster):
    return testcluster.kubeconfig if testcluster else Path(os.environ["JOBDECK_TEST_KUBECONFIG"])


@pytest.fixture(scope="session")
def provide(testcluster):
    """Adds an image or the registry to the cluster, once."""
    return functools.cache(testcluster or (lambda command: None))


@pytest.fixture
def spare_cluster():
    """A second one, which a test may stop."""
    with started(0) as script:
        yield script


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
        answer = response.data  # until it is read, the connection cannot be used again
        assert response.status == 201, answer

    def delete(self, plural, name):
        assert self.request("DELETE", self.path(f"{plural}/{name}"), {"gracePeriodSeconds": 0}).status == 200

    def execute(self, pod_name, *command):
        from kubernetes import client, stream

        connect = client.CoreV1Api(client.ApiClient(self.client.configuration)).connect_get_namespaced_pod_exec
        stream.stream(connect, pod_name, self.namespace, command=list(command), stdout=True)

    def get(self, path):
        return json.loads(self.request("GET", path).data)

    def items(self, plural):
        return self.get(self.path(plural))["items"]

    def path_of(self, manifest):
        if manifest["apiVersion"] == "v1":
            return self.path(f"{manifest['kind'].lower()}s")
        return self.custom_path(manifest["apiVersion"], manifest["kind"])

    def assert_valid(self, manifest):
        response = self.request("POST", f"{self.path_of(manifest)}?dryRun=All&fieldValidation=Strict", manifest)
        assert response.status == 201, json.loads(response.data)["message"]

    def open_log_streams(self):
        metrics = self.request("GET", "/metrics").data.decode().splitlines()
        open_ones = (each for each in metrics if each.startswith("apiserver_longrunning_requests"))
        return sum(int(each.split()[-1]) for each in open_ones if 'subresource="log"' in each)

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
    """Installs other projects' real CRDs. JobSet's goes again, since its absence is tested, and so does MPIJob's,
    of which there are two."""

    def install(*patterns):
        for path in (path for pattern in patterns for path in samples(pattern, "crds")):
            response = kube.send_yaml(CRDS, path.read_text())
            assert response.status in (201, 409), response.data
            answer = json.loads(response.data)
            name = (answer.get("details") or answer["metadata"])["name"]
            wait_for(lambda name=name: _is_listed(kube, name))

    yield install
    for name in ("jobsets.jobset.x-k8s.io", "mpijobs.kubeflow.org"):
        if kube.request("DELETE", f"{CRDS}/{name}").status == 200:
            wait_for(
                lambda name=name: kube.request("GET", f"{CRDS}/{name}").status == 404 and not _is_listed(kube, name)
            )


def _is_listed(kube, crd_name):
    """By discovery, which follows a moment after the CRD itself."""
    plural, _, group = crd_name.partition(".")
    versions = [each["versions"] for each in kube.get("/apis")["groups"] if each["name"] == group]
    answers = [kube.request("GET", f"/apis/{version['groupVersion']}") for each in versions for version in each]
    return any(f'"name":"{plural}"' in answer.data.decode() for answer in answers)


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
