"""What happens to real nodes: drains, power cuts and lost networks. It is always node-2 that they happen to."""

import json

import pytest

from tests.helpers import unavailable, wait_for

MERGE = {"Content-Type": "application/merge-patch+json"}
GPU = "nvidia.com/gpu"


class Node:
    def __init__(self, kube, script, name):
        self.kube, self.script, self.name, self.path = kube, script, name, f"/api/v1/nodes/{name}"

    def patch(self, body, part=""):
        response = self.kube.request("PATCH", self.path + part, body, MERGE)
        assert response.status == 200, response.data

    def cordon(self):
        self.patch({"spec": {"unschedulable": True}})

    def uncordon(self):
        self.patch({"spec": {"unschedulable": False}})
        wait_for(lambda: "node.kubernetes.io/unschedulable" not in str(self.kube.get(self.path)["spec"]))

    def pods(self):
        return [each for each in self.kube.items("pods") if each["spec"].get("nodeName") == self.name]

    def drain(self):
        """As kubectl does it, for the test's namespace."""
        self.cordon()
        for pod in self.pods():
            self.kube.evict(pod["metadata"]["name"])

    def kill(self):
        self.script("kill-node")

    def disconnect(self):
        self.script("disconnect-node")

    def bring_back(self):
        self.script("start-node")
        self.script("reconnect-node")
        wait_for(self.is_ready)

    def is_ready(self):
        node = self.kube.get(self.path)
        ready = next(each for each in node["status"]["conditions"] if each["type"] == "Ready")
        is_tainted = any(each["effect"] == "NoExecute" for each in node["spec"].get("taints", []))
        answers = self.kube.request("GET", f"{self.path}/proxy/healthz").status == 200 if not is_tainted else False
        return ready["status"] == "True" and answers

    def run(self, *command):
        return self.script("inside-node-2", *command)


@pytest.fixture
def nodes(kube, testcluster):
    """node-1 and node-2, which are open and well again afterwards."""
    if testcluster is None:
        unavailable("Only the test cluster's own nodes can be stopped.")
    both = [Node(kube, testcluster, name) for name in ("node-1", "node-2")]
    yield both
    both[1].bring_back()
    for node in both:
        node.uncordon()


@pytest.fixture
def gpu_node(kube):
    """The last node has four GPUs, and is tainted for them as on EKS and GKE. Nothing adds the toleration."""
    node = Node(kube, None, kube.get("/api/v1/nodes")["items"][-1]["metadata"]["name"])
    node.patch({"spec": {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}})
    node.patch({"status": {"capacity": {GPU: "4"}, "allocatable": {GPU: "4"}}}, "/status")
    yield node
    node.patch({"spec": {"taints": None}})
    node.patch({"status": {"capacity": {GPU: None}, "allocatable": {GPU: None}}}, "/status")
    wait_for(lambda: GPU not in json.dumps(kube.get(node.path)["status"]["allocatable"]))
