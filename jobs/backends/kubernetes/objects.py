"""Kubernetes' events, nodes and others' pods, read into Jobdeck's terms."""

import re
from datetime import UTC, datetime

from kubernetes.utils import parse_quantity

from jobs.backends.base import ClusterEvent, OtherPod
from jobs.backends.kubernetes.watch import Object
from jobs.sizing.hardware import Node
from portal.text.terminal import clean_message
from quotas.engine import resources
from quotas.engine.machines import Taint
from quotas.formats.pods import pod_demand

_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
# Kubernetes reports as warnings how Jobdeck waits for a pod, and how it stops one.
_OUR_OWN_DOING = {
    "Unhealthy": {"reason": "NotReady", "message": "The pod is not accepting connections."},
    "DeadlineExceeded": {"reason": "Stopping", "message": "Jobdeck asked the pod to stop."},
}
# It also warns when one of its controllers loses a race, though that tries again at once.
_HICCUP = re.compile(r"Operation cannot be fulfilled on|failed to sync \w+ cache|^(Failed to|Error) \w+ [Ee]ndpoint")


def read_other_pod(pod: Object) -> OtherPod:
    metadata = pod["metadata"]
    owner = next(iter(metadata.get("ownerReferences", [])), {"kind": "Pod", "name": metadata["name"]})
    node = pod["spec"].get("nodeName", "")
    return OtherPod(metadata["namespace"], f"{owner['kind']} {owner['name']}", node, pod_demand(pod["spec"]))


def read_event(event: Object) -> ClusterEvent:
    series = event.get("series") or {}
    is_of_a_manifests_probe = event.get("message", "").startswith(("Liveness", "Startup"))
    if event.get("reason") in _OUR_OWN_DOING and not is_of_a_manifests_probe:
        event = event | {"type": "Normal", **_OUR_OWN_DOING[event["reason"]]}
    elif _HICCUP.search(event.get("message", "")):
        event = event | {"type": "Normal", "reason": "Retrying"}
    at = series.get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return ClusterEvent(
        uid=event["metadata"]["uid"],
        subject=clean_message(event["involvedObject"].get("name", ""), limit=253),
        reason=clean_message(event.get("reason", ""), limit=100),
        message=clean_message(event.get("message", "")),
        is_warning=event.get("type") == "Warning",
        count=series.get("count") or event.get("count") or 1,
        at=read_time(at) or datetime.now(UTC),
    )


def read_node(node: Object) -> Node:
    amounts = {name: parse_quantity(amount) for name, amount in node["status"].get("allocatable", {}).items()}
    allocatable = {
        resources.CPU: int(amounts.get("cpu", 0) * 1000),
        resources.MEMORY: int(amounts.get("memory", 0)),
        resources.GPU: int(amounts.pop(resources.KUBERNETES_GPU, 0)),
        resources.PODS: int(amounts.get("pods", 0)),
    }
    extended = {name: int(amount) for name, amount in amounts.items() if "/" in name and amount}
    scratch = int(amounts["ephemeral-storage"]) if "ephemeral-storage" in amounts else None
    taints = [
        Taint(each["key"], each.get("value", ""), each["effect"])
        for each in node["spec"].get("taints", [])
        if each["effect"] != "PreferNoSchedule"
    ]
    # Kubernetes' own taints say that a node is down, cordoned or still starting, which passes.
    lasting = [taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)]
    is_open = lasting == taints and not node["spec"].get("unschedulable")
    metadata = node["metadata"]
    ready = conditions_of(node).get("Ready", {})
    down_since = read_time(ready.get("lastTransitionTime")) if ready.get("status") != "True" else None
    return Node(
        metadata.get("labels", {}),
        allocatable | extended,
        scratch,
        metadata["name"],
        lasting,
        is_open,
        down_since=down_since,
    )


def conditions_of(found: Object) -> dict[str, Object]:
    return {each["type"]: each for each in found.get("status", {}).get("conditions") or []}


def read_time(text: str | None) -> datetime | None:
    # A container that never started is dated to the epoch.
    return datetime.fromisoformat(text) if text and not text.startswith("1970") else None
