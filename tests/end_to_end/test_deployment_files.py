"""What the chart, the Dockerfile and the Compose file say, without installing any of them."""

import json
import subprocess
import sys

import pytest

from portal.text import yaml
from tests.helpers import ROOT, unavailable
from tests.services.portal import BIN, clean_environment
from tests.services.servers import program

pytestmark = pytest.mark.slow

OPERATOR = {"app.kubernetes.io/component": "kuberay-operator"}  # in KubeRay's chart, and in its kustomization
ASK_FOR_HEALTH = """
import http.client, subprocess, sys, time

def status(address, deadline=time.monotonic() + 60):
    while time.monotonic() < deadline:
        try:
            connection = http.client.HTTPConnection(address, 8000)
            connection.request("GET", "/healthz")
            return connection.getresponse().status
        except ConnectionRefusedError:
            time.sleep(0.05)

server = subprocess.Popen(sys.argv[2:], stdout=sys.stderr)
try:
    print(*map(status, sys.argv[1].split()))
finally:
    server.kill()
"""


def rendered(tmp_path, kind, **values):
    values |= {"image": {"repository": "image"}, "publicUrl": "https://jobs.example.com"}
    command = [program("helm"), "--kubeconfig", tmp_path / "none", "template", ROOT / "deploy/helm/jobdeck", "-f", "-"]
    text = subprocess.check_output(command, input=json.dumps(values), text=True)
    return [each.data for each in yaml.load_all(text) if each.data["kind"] == kind]


def lets_in(policy, namespace, labels, port):
    """NetworkPolicy's rules for a pod of another namespace, since the test cluster does not enforce them."""

    def matches(selector, labels):
        return selector.get("matchLabels", {}).items() <= labels.items() and all(
            (labels.get(each["key"]) in each["values"]) == (each["operator"] == "In")
            for each in selector.get("matchExpressions", [])
        )

    return any(
        matches(peer["namespaceSelector"], {"kubernetes.io/metadata.name": namespace})
        and matches(peer.get("podSelector", {}), labels)
        for rule in policy["spec"]["ingress"]
        if "ports" not in rule or {"port": str(port)} in rule["ports"]
        for peer in rule["from"]
        if "namespaceSelector" in peer
    )


def test_kuberay_reaches_ray_heads_and_no_job_can_pass_for_it(tmp_path):
    policy, _ = rendered(tmp_path, "NetworkPolicy", jobs={"namespaces": ["one", "two"]})
    assert lets_in(policy, "ray-system", OPERATOR, 8265)
    assert not lets_in(policy, "ray-system", OPERATOR, 6379)
    assert not lets_in(policy, "ray-system", {}, 8265)
    assert not lets_in(policy, "two", OPERATOR, 8265)
    [policy] = rendered(tmp_path, "NetworkPolicy", jobs={"kuberayNamespace": "ray-system"})
    assert lets_in(policy, "ray-system", OPERATOR, 8265) and not lets_in(policy, "default", OPERATOR, 8265)


def test_a_domain_for_apps_gets_a_wildcard_with_its_own_certificate(tmp_path):
    [plain] = rendered(tmp_path, "Ingress")
    assert ([each["host"] for each in plain["spec"]["rules"]], "tls" in plain["spec"]) == (["jobs.example.com"], False)
    values = {"appsDomain": "apps.example.net", "ingress": {"tlsSecret": "portal", "appsTlsSecret": "apps"}}
    [ingress] = rendered(tmp_path, "Ingress", **values)
    portal, apps = ingress["spec"]["rules"]
    assert (apps["host"], apps["http"]["paths"]) == ("*.apps.example.net", portal["http"]["paths"][-1:])
    assert ingress["spec"]["tls"] == [
        {"hosts": ["jobs.example.com"], "secretName": "portal"},
        {"hosts": ["*.apps.example.net"], "secretName": "apps"},
    ]
    for each in rendered(tmp_path, "Deployment", **values):
        [container] = each["spec"]["template"]["spec"]["containers"]
        assert {"name": "JOBDECK_APPS_DOMAIN", "value": "apps.example.net"} in container["env"]


def components_by_path(tmp_path, **values):
    """The processes at which each path of the Ingress ends."""
    [ingress] = rendered(tmp_path, "Ingress", **values)
    services = {each["metadata"]["name"]: each["spec"] for each in rendered(tmp_path, "Service", **values)}
    pods = [each["spec"]["template"]["metadata"]["labels"] for each in rendered(tmp_path, "Deployment", **values)]

    def components(backend):
        service = services[backend["name"]]
        assert backend["port"]["name"] in [each["name"] for each in service["ports"]]
        return [each["app.kubernetes.io/component"] for each in pods if service["selector"].items() <= each.items()]

    paths = ingress["spec"]["rules"][0]["http"]["paths"]
    return {each["path"]: components(each["backend"]["service"]) for each in paths}


def test_sockets_go_to_processes_of_their_own(tmp_path):
    assert components_by_path(tmp_path) == {"/ws": ["sockets"], "/": ["web"]}


@pytest.mark.parametrize("sockets", [{"replicas": 0}, None])
def test_without_those_processes_the_web_process_gets_the_sockets(tmp_path, sockets):
    assert components_by_path(tmp_path, sockets=sockets) == {"/": ["web"]}


def test_without_an_ingress_no_process_waits_for_sockets_that_cannot_reach_it(tmp_path):
    names = [each["metadata"]["name"] for each in rendered(tmp_path, "Deployment", ingress={"enabled": False})]
    assert sorted(name.rpartition("-")[2] for name in names) == ["beat", "watcher", "web", "worker"]


def test_the_portal_s_pods_take_the_labels_of_a_workload_identity(tmp_path):
    deployments = rendered(tmp_path, "Deployment", podLabels={"example.com/use": True})
    assert [each["spec"]["template"]["metadata"]["labels"]["example.com/use"] for each in deployments] == ["true"] * 5


def test_each_process_that_uses_files_has_the_setting_and_the_identity_for_s3(tmp_path):
    values = {"env": {"JOBDECK_S3_URL": "s3://files"}, "serviceAccountAnnotations": {"example.com/role": "files"}}
    [account] = rendered(tmp_path, "ServiceAccount", **values)
    assert account["metadata"]["annotations"] == {"example.com/role": "files"}
    templates = [each["spec"]["template"] for each in rendered(tmp_path, "Deployment", **values)]
    pods = {each["metadata"]["labels"]["app.kubernetes.io/component"]: each["spec"] for each in templates}
    for pod in (pods["web"], pods["sockets"], pods["worker"], pods["watcher"]):
        assert pod["serviceAccountName"] == account["metadata"]["name"]
        assert {"name": "JOBDECK_S3_URL", "value": "s3://files"} in pod["containers"][0]["env"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("source", "change", "addresses"),
    [
        ("chart", "true", "127.0.0.1 ::1"),
        ("chart", "ip address delete 127.0.0.1/8 dev lo", "::1"),
        ("chart", "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6", "127.0.0.1"),
        ("Dockerfile", "true", "127.0.0.1 ::1"),
    ],
)
def test_the_web_process_listens_on_whichever_addresses_there_are(tmp_path, source, change, addresses):
    if subprocess.run("unshare --net ip link set lo up", shell=True, capture_output=True).returncode:
        unavailable("A network namespace needs root and iproute2.")
    if source == "chart":
        [web] = [each for each in rendered(tmp_path, "Deployment") if each["metadata"]["name"].endswith("-web")]
        name, *arguments = web["spec"]["template"]["spec"]["containers"][0]["command"]
    else:
        name, *arguments = json.loads((ROOT / "deploy/Dockerfile").read_text().rpartition("CMD")[2])
    alone = ["unshare", "--net", "sh", "-ec", f'ip link set lo up; {change}; exec "$@"', "sh"]
    env = clean_environment(JOBDECK_SECRET_KEY="only for this test" * 2, JOBDECK_DATA_DIR=str(tmp_path))
    command = [*alone, sys.executable, "-c", ASK_FOR_HEALTH, addresses, BIN / name, *arguments]
    assert subprocess.check_output(command, env=env, cwd=ROOT, text=True).split() == ["200"] * len(addresses.split())


def test_compose_builds_the_image_once_and_pulls_no_one_else_s():
    names = ["POSTGRES_PASSWORD", "JOBDECK_SECRET_KEY", "JOBDECK_ADMIN_PASSWORD", "JOBDECK_KUBECONFIG"]
    command = [program("docker-compose"), "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    config = json.loads(subprocess.check_output(command, env=clean_environment(**dict.fromkeys(names, "/unused"))))
    ours = {name: each for name, each in config["services"].items() if each["image"].startswith("jobdeck:")}
    assert [name for name, each in ours.items() if "build" in each] == ["setup"]
    assert [each["pull_policy"] for each in ours.values()] == ["never"] * 5
