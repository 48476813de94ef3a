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
from tests.services import strict

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SCRIPT = Path(__file__).with_name("testcluster")


class Script:
    """`testcluster`, for one cluster of its own."""

    def __init__(self, number):
        folder = Path(f"/var/tmp/jobdeck-testcluster-{number}")
        self.env = os.environ | {"TESTCLUSTER_DIR": str(folder), "TESTCLUSTER_PORT": str(16550 + number)}
        self.kubeconfig = folder / "kubeconfig"

    def __call__(self, *command):
        return subprocess.run([SCRIPT, *command], check=True, env=self.env, stdout=subprocess.PIPE, text=True).stdout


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
    """None where the cluster is given, and is not one of the script's."""
    if given := os.environ.get("JOBDECK_TEST_KUBECONFIG"):
        yield next((script for script in map(Script, range(10)) if script.kubeconfig == Path(given)), None)
        return
    with started(1 + int(worker_id.removeprefix("gw").replace("master", "0"))) as script:
        yield script


@pytest.fixture(scope="session")
def admin_kubeconfig(testcluster):
    return testcluster.kubeconfig if testcluster else Path(os.environ["JOBDECK_TEST_KUBECONFIG"])


@pytest.fixture(scope="session")
def kubeconfig(admin_kubeconfig, tmp_path_factory):
    """The portal's. It has only the chart's role, and leads to a namespace as strict as each test's own."""
    return strict.set_up(Kube(admin_kubeconfig, "default"), admin_kubeconfig, tmp_path_factory.mktemp("kubeconfig"))


@pytest.fixture(scope="session")
def provide(testcluster):
    """Adds an image or the registry to the cluster, once. A cluster that is given has them already."""
    return (lambda command: None) if os.environ.get("JOBDECK_TEST_KUBECONFIG") else functools.cache(testcluster)


@pytest.fixture
def spare_cluster():
    """A second one, which a test may stop."""
    with started(0) as script:
        yield script


class Kube:
    """The tests' own view of the cluster, independent of Jobdeck's client code."""

    def __init__(self, kubeconfig, namespace=None):
        from kubernetes import config

        self.client = config.new_client_from_config(str(kubeconfig), persist_config=False)
        self.namespace = namespace or f"test-{secrets.token_hex(4)}"

    def request(self, method, path, body=None, headers=None):
        headers = {"Content-Type": "application/json"} | (headers or {})
        request = self.client.param_serialize(
            method, path, header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        return self.client.call_api(*request, _request_timeout=(5, 70)).response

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

    def apply(self, path, body):
        headers = {"Content-Type": "application/apply-patch+yaml"}
        response = self.request(
            "PATCH", f"{path}/{body['metadata']['name']}?fieldManager=test&force=true", body, headers
        )
        answer = response.data
        assert response.status in (200, 201), answer

    def enforce(self, level):
        """A level of Pod Security."""
        metadata = {"name": self.namespace, "labels": {"pod-security.kubernetes.io/enforce": level}}
        self.apply("/api/v1/namespaces", {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        if level != "restricted":  # admission goes by its own copy of the namespace, which lags
            pod = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "c", "image": "unused"}]}}
            wait_for(lambda: b"PodSecurity" not in self.request("POST", self.path("pods?dryRun=All"), pod).data)

    def set_quota(self, hard):
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}}
        self.apply(self.path("resourcequotas"), quota)
        wait_for(lambda: self.get(self.path("resourcequotas/team"))["status"].get("used", {}).keys() == hard.keys())
        wait_for(
            lambda: (found := self.get(self.path("resourcequotas/team")))["status"]["hard"] == found["spec"]["hard"]
        )

    def set_limit_range(self, **item):
        spec = {"limits": [{"type": "Container", **item}]}
        found = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": spec}
        self.request("DELETE", self.path("limitranges/defaults")).drain_conn()
        self.create("limitranges", found)

    def add_claim(self, name, kind, folder):
        """On a folder of this machine, as a `hostPath` or a `local` volume."""
        shape = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        source = {kind: {"path": str(folder)}, "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}}}
        volume = {"metadata": {"name": self.namespace}, "spec": shape | source | {"capacity": {"storage": "1Gi"}}}
        assert self.request("POST", "/api/v1/persistentvolumes", volume).status == 201
        wanted = {"volumeName": self.namespace, "resources": {"requests": {"storage": "1Gi"}}}
        self.create("persistentvolumeclaims", {"metadata": {"name": name}, "spec": shape | wanted})

    def add_storage_class(self, *folders):
        """Named as the namespace. It has no provisioner, but a ReadWriteMany volume on each of these folders."""
        kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": self.namespace}}
        self.apply("/apis/storage.k8s.io/v1/storageclasses", kind | {"provisioner": "kubernetes.io/no-provisioner"})
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        for folder in folders:
            folder.mkdir(mode=0o755)
            spec = {
                "accessModes": ["ReadWriteMany"],
                "storageClassName": self.namespace,
                "capacity": {"storage": "1Ti"},
            }
            spec |= {"local": {"path": str(folder)}, "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}}}
            volume = {
                "metadata": {"name": f"{self.namespace}-{folder.name}", "labels": {"of": self.namespace}},
                "spec": spec,
            }
            assert self.request("POST", "/api/v1/persistentvolumes", volume).status == 201
        return self.namespace

    def delete(self, plural, name):
        assert self.request("DELETE", self.path(f"{plural}/{name}"), {"gracePeriodSeconds": 0}).status == 200

    def delete_all(self, path):
        """Whether none was left. The API server gives up on a large collection after a minute."""
        response = self.request("DELETE", path, {"gracePeriodSeconds": 0})
        return json.loads(response.data).get("items") == []

    def evict(self, pod_name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod_name}}
        response = self.request("POST", self.path(f"pods/{pod_name}/eviction"), eviction)
        assert response.status in (201, 404), response.data

    def execute(self, pod_name, *command):
        from kubernetes import client, stream

        connect = client.CoreV1Api(client.ApiClient(self.client.configuration)).connect_get_namespaced_pod_exec
        first = self.get(self.path(f"pods/{pod_name}"))["spec"]["containers"][0]["name"]
        stream.stream(connect, pod_name, self.namespace, container=first, command=list(command), stdout=True)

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
def kube(admin_kubeconfig, kubeconfig):
    kube = Kube(admin_kubeconfig)
    strict.prepare(kube)
    wait_for(lambda: kube.items("serviceaccounts"))
    yield kube
    for path in (f"namespaces/{kube.namespace}", f"persistentvolumes/{kube.namespace}"):
        kube.request("DELETE", f"/api/v1/{path}")
    kube.request("DELETE", f"/api/v1/persistentvolumes?labelSelector=of={kube.namespace}")
    kube.request("DELETE", f"/apis/storage.k8s.io/v1/storageclasses/{kube.namespace}")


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
            wait_for(lambda name=name: is_listed(kube, name))

    yield install
    for name in ("jobsets.jobset.x-k8s.io", "mpijobs.kubeflow.org"):
        if kube.request("DELETE", f"{CRDS}/{name}").status == 200:
            wait_for(
                lambda name=name: kube.request("GET", f"{CRDS}/{name}").status == 404 and not is_listed(kube, name)
            )


def is_listed(kube, crd_name):
    """By discovery, which follows a moment after the CRD itself."""
    plural, _, group = crd_name.partition(".")
    versions = [each["versions"] for each in kube.get("/apis")["groups"] if each["name"] == group]
    answers = [kube.request("GET", f"/apis/{version['groupVersion']}") for each in versions for version in each]
    return any(f'"name":"{plural}"' in answer.data.decode() for answer in answers)


@pytest.fixture
def claim(kube, tmp_path):
    """The name of a claim in the test's namespace. Both nodes reach its folder, which anyone may write."""
    (tmp_path / "volume").mkdir()
    (tmp_path / "volume").chmod(0o777)
    kube.add_claim("shared", "hostPath", tmp_path / "volume")
    return "shared"
