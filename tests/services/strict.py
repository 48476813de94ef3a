"""The test cluster as a careful operator keeps it: strict namespaces, and a portal with only the chart's role."""

import json
import subprocess

from jobs.spec.manifests.supported import JOB, MANIFEST_KINDS
from portal.text import yaml
from tests.helpers import ROOT, wait_for
from tests.services.servers import program

RBAC = "/apis/rbac.authorization.k8s.io/v1"
HOME, RELEASE = "jobdeck-tests", "portal"
ROLE = f"{HOME}-{RELEASE}-jobs"
# Wide enough for every test that is not about them.
QUOTA = {"requests.cpu": "1000", "limits.memory": "1Ti", "pods": "1000", "count/jobs.batch": "1000"}
LIMIT_RANGE = {"default": {"memory": "256Mi"}, "defaultRequest": {"cpu": "5m", "memory": "16Mi"}}


def chart_roles(folder):
    """With its options for the kinds, Kueue and the kubelets, all of which some test uses."""
    kinds = [
        {"group": name.partition("/")[0], "resource": f"{kind.name.lower()}s"}
        for name, kind in MANIFEST_KINDS.items()
        if name != JOB
    ]
    values = {
        "publicUrl": "http://unused",
        "image": {"repository": "unused", "tag": "1"},
        "jobs": {"kinds": kinds, "admission": "kueue", "readKubelets": True},
    }
    command = [program("helm"), "--kubeconfig", folder / "none", "template", RELEASE, ROOT / "deploy/helm/jobdeck"]
    command += ["--namespace", HOME, "--show-only", "templates/rbac.yaml", "--values", "-"]
    text = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=True).stdout
    return [each.data for each in yaml.load_all(text) if each.data["kind"] != "RoleBinding"]


def set_up(kube, admin_kubeconfig, folder):
    """Install the role, prepare the namespace of `kube`, and return the portal's kubeconfig."""
    kube.apply("/api/v1/namespaces", {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}})
    accounts = f"/api/v1/namespaces/{HOME}/serviceaccounts"
    for each in chart_roles(folder):
        kube.apply(accounts if each["kind"] == "ServiceAccount" else f"{RBAC}/{each['kind'].lower()}s", each)
    prepare(kube)
    answer = kube.request("POST", f"{accounts}/{RELEASE}/token", {"spec": {"expirationSeconds": 24 * 3600}})
    config = yaml.load(admin_kubeconfig.read_text()).data
    for user in config["users"]:
        user["user"] = {"token": json.loads(answer.data)["status"]["token"]}
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def prepare(kube):
    """Make its namespace, with Pod Security `restricted`, a ResourceQuota and a LimitRange."""
    kube.enforce("restricted")
    bind(kube, ROLE)
    kube.set_limit_range(**LIMIT_RANGE)
    kube.set_quota(QUOTA)


def bind(kube, cluster_role):
    """In place of the role that the portal has in that namespace."""
    bindings = f"{RBAC}/namespaces/{kube.namespace}/rolebindings"
    kube.request("DELETE", f"{bindings}/portal").drain_conn()
    subject = {"kind": "ServiceAccount", "name": RELEASE, "namespace": HOME}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster_role}
    made = kube.request("POST", bindings, {"metadata": {"name": "portal"}, "roleRef": role, "subjects": [subject]})
    assert made.status == 201, made.data
    as_portal = {"Impersonate-User": f"system:serviceaccount:{HOME}:{RELEASE}"}
    wait_for(lambda: kube.request("GET", kube.path("pods"), headers=as_portal).status == 200)
