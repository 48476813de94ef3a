"""Kubernetes' pods, events and nodes, read into Jobdeck's terms."""

from datetime import UTC, datetime

from kubernetes.utils import parse_quantity

from jobs.backends.base import ClusterEvent, OtherPod
from jobs.backends.kubernetes.watch import DELETED, Object
from jobs.kinds.base import AWAITING_UPLOAD, GONE, TOLD_TO_STOP, UNPACK_FAILED, Phase, PodStatus
from jobs.kinds.manifests import CONTAINER, GROUP_LABEL, INDEX_ANNOTATION, RECEIVER, RUN_LABEL
from jobs.sizing.site import Node
from portal.text.terminal import clean_message
from quotas.engine import resources
from quotas.engine.machines import Taint
from quotas.formats.pods import pod_demand

STOP_DEADLINE = 1  # second; how `stop` ends a pod, and how such a pod is recognised
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
# Kubernetes reports as warnings how Jobdeck waits for a pod, and how it stops one.
_OUR_OWN_DOING = {
    "Unhealthy": {"reason": "NotReady", "message": "The pod is not accepting connections."},
    "DeadlineExceeded": {"reason": "Stopping", "message": "Jobdeck asked the pod to stop."},
}


def read_pod(pod: Object) -> PodStatus:
    metadata, status = pod["metadata"], pod.get("status", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    # Our container decides, not the pod's phase: that lags, and an injected sidecar may never end.
    container: Object = next((each for each in status.get("containerStatuses", []) if each["name"] == CONTAINER), {})
    state = container.get("state", {})
    detail = state.get("terminated") or state.get("running") or state.get("waiting") or {}
    reason, message, exit_code = detail.get("reason", ""), detail.get("message", ""), detail.get("exitCode")

    if exit_code is not None:
        phase = Phase.FAILED if exit_code else Phase.SUCCEEDED
    elif not pod.get(DELETED) and (early := _before_start(status)):
        phase, reason, message = early
    elif pod.get(DELETED) or status.get("phase") in ("Failed", "Succeeded"):
        phase, reason, message = Phase.FAILED, GONE, ""
    else:
        phase = Phase.RUNNING if "running" in state else Phase.PENDING
        if (scheduled := conditions.get("PodScheduled", {})).get("status") == "False":
            reason, message = scheduled.get("reason", ""), scheduled.get("message", "")

    if phase == Phase.FAILED and reason != "OOMKilled":
        if pod["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE:
            reason, message = TOLD_TO_STOP, ""
        elif status.get("reason"):
            reason, message = status["reason"], status.get("message", "")
        elif (disruption := conditions.get("DisruptionTarget", {})).get("status") == "True":
            reason, message = "Disrupted", disruption.get("message", "")
        elif metadata.get("deletionTimestamp"):
            reason, message = GONE, ""

    return PodStatus(
        name=metadata["name"],
        run=metadata["labels"].get(RUN_LABEL, ""),
        group=metadata["labels"].get(GROUP_LABEL, ""),
        index=int(metadata.get("annotations", {}).get(INDEX_ANNOTATION, 0)),
        phase=phase,
        ready=phase == Phase.RUNNING and container.get("ready", False),
        reason=clean_message(reason, limit=100),
        message=clean_message(message),
        exit_code=exit_code,
        node=pod["spec"].get("nodeName", ""),
        started_at=_moment(detail.get("startedAt")),
        finished_at=_moment(detail.get("finishedAt")),
        is_deleted=bool(pod.get(DELETED) or metadata.get("deletionTimestamp")),
    )


def read_other_pod(pod: Object) -> OtherPod:
    metadata = pod["metadata"]
    owner = next(iter(metadata.get("ownerReferences", [])), {"kind": "Pod", "name": metadata["name"]})
    node = pod["spec"].get("nodeName", "")
    return OtherPod(metadata["namespace"], f"{owner['kind']} {owner['name']}", node, pod_demand(pod["spec"]))


def read_event(event: Object) -> ClusterEvent:
    series = event.get("series") or {}
    if event.get("reason") in _OUR_OWN_DOING:
        event = event | {"type": "Normal", **_OUR_OWN_DOING[event["reason"]]}
    at = series.get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return ClusterEvent(
        uid=event["metadata"]["uid"],
        subject=clean_message(event["involvedObject"].get("name", ""), limit=253),
        reason=clean_message(event.get("reason", ""), limit=100),
        message=clean_message(event.get("message", "")),
        is_warning=event.get("type") == "Warning",
        count=series.get("count") or event.get("count") or 1,
        at=_moment(at) or datetime.now(UTC),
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
    return Node(metadata.get("labels", {}), allocatable | extended, scratch, metadata["name"], lasting, is_open)


def _before_start(status: Object) -> tuple[Phase, str, str] | None:
    """What the container that receives the upload says, while the pod has not got past it."""
    receiver: Object = next((each for each in status.get("initContainerStatuses", []) if each["name"] == RECEIVER), {})
    state = receiver.get("state", {})
    if state.get("terminated", {}).get("exitCode"):
        return Phase.FAILED, UNPACK_FAILED, state["terminated"].get("message", "")
    if status.get("phase") != "Pending":
        return None
    if "waiting" in state:
        return Phase.PENDING, state["waiting"].get("reason", ""), state["waiting"].get("message", "")
    return (Phase.PENDING, AWAITING_UPLOAD, "") if "running" in state else None


def _moment(text: str | None) -> datetime | None:
    # A container that never started is dated to the epoch.
    return datetime.fromisoformat(text) if text and not text.startswith("1970") else None
