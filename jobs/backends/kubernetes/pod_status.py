"""One of our pods, read into Jobdeck's terms."""

from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.backends.kubernetes.objects import read_time
from jobs.backends.kubernetes.watch import DELETED, Object
from jobs.kinds.base import AWAITING_UPLOAD, GONE, TOLD_TO_STOP, UNPACK_FAILED, ContainerState, Phase, PodStatus
from jobs.kinds.objects import CONTAINER, GROUP_LABEL, INDEX_ANNOTATION, RECEIVER, RUN_LABEL, WHOLE_POD_LABEL
from jobs.spec.native.base import UNLOGGED_ANNOTATION
from portal.text.terminal import clean_message

STOP_DEADLINE = 1  # second; how `stop` ends a pod, and how such a pod is recognised
_INDEX_LABELS = ("training.kubeflow.org/replica-index", "spark-exec-id")


class _Finding(NamedTuple):
    phase: Phase
    detail: Object  # the state of the container that tells most
    is_ready: bool = False
    started_at: datetime | None = None
    containers: list[list[str]] = []


def read_pod(pod: Object) -> PodStatus:
    metadata, status = pod["metadata"], pod.get("status", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    found = _by_all_containers(pod) if WHOLE_POD_LABEL in metadata["labels"] else _by_main_container(pod)
    phase, reason, message = found.phase, found.detail.get("reason", ""), found.detail.get("message", "")

    if phase == Phase.PENDING and (scheduled := conditions.get("PodScheduled", {})).get("status") == "False":
        reason, message = scheduled.get("reason", ""), scheduled.get("message", "")
    if phase == Phase.FAILED and reason != "OOMKilled":
        if _was_told_to_stop(pod):
            reason, message = TOLD_TO_STOP, ""
        elif status.get("reason"):
            reason, message = status["reason"], status.get("message", "")
        elif (disruption := conditions.get("DisruptionTarget", {})).get("status") == "True":
            reason, message = "Disrupted", disruption.get("message", "")
        elif _ended_by_deletion(metadata, found.detail):
            reason, message = GONE, ""

    return PodStatus(
        name=metadata["name"],
        run=metadata["labels"].get(RUN_LABEL, ""),
        group=metadata["labels"].get(GROUP_LABEL, ""),
        index=_index(metadata),
        phase=phase,
        ready=phase == Phase.RUNNING and found.is_ready,
        reason=clean_message(reason, limit=100),
        message=clean_message(message),
        exit_code=found.detail.get("exitCode"),
        node=pod["spec"].get("nodeName", ""),
        started_at=found.started_at,
        finished_at=read_time(found.detail.get("finishedAt")),
        is_deleted=bool(pod.get(DELETED) or metadata.get("deletionTimestamp")),
        containers=found.containers,
    )


def _was_told_to_stop(pod: Object) -> bool:
    return bool(pod["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE)


def _ended_by_deletion(metadata: Object, detail: Object) -> bool:
    """KubeRay deletes a pod as soon as it has failed, and then the deletion is not the cause."""
    deadline, finished_at = read_time(metadata.get("deletionTimestamp")), read_time(detail.get("finishedAt"))
    if not (deadline and finished_at):
        return bool(deadline)
    return deadline - timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0)) <= finished_at


def _by_main_container(pod: Object) -> _Finding:
    """Our container decides, not the pod's phase: that lags, and an injected sidecar may never end."""
    status = pod.get("status", {})
    container = _statuses(pod).get(CONTAINER, {})
    detail = _detail(container)
    started_at = read_time(detail.get("startedAt"))
    if "exitCode" in detail:
        return _Finding(Phase.FAILED if detail["exitCode"] else Phase.SUCCEEDED, detail, started_at=started_at)
    if early := _before_start(pod):
        return early
    # Now and then the kubelet calls a pod failed a moment before it tells how the container ended. A pod that we
    # stopped can wait for that, since it is deleted in the end.
    awaits_exit_code = started_at and _was_told_to_stop(pod)
    if pod.get(DELETED) or (status.get("phase") in ("Failed", "Succeeded") and not awaits_exit_code):
        return _Finding(Phase.FAILED, {"reason": GONE}, started_at=started_at)
    return _Finding(Phase.RUNNING if started_at else Phase.PENDING, detail, container.get("ready", False), started_at)


def _by_all_containers(pod: Object) -> _Finding:
    annotations, spec, status = pod["metadata"].get("annotations", {}), pod["spec"], pod.get("status", {})
    unlogged, statuses = annotations.get(UNLOGGED_ANNOTATION, "").split(","), _statuses(pod)
    if RECEIVER in unlogged and (early := _before_start(pod)):
        return early
    names = [each["name"] for each in [*spec["containers"], *spec.get("initContainers", [])]]
    logged = [name for name in names if name not in unlogged] or names
    details = {name: _detail(statuses.get(name, {})) for name in [*logged, *names]}
    starts = {name: start for name in logged if (start := _first_start(statuses.get(name, {})))}
    restarting = {each["name"] for each in spec.get("initContainers", []) if each.get("restartPolicy") == "Always"}
    restarting |= {each["name"] for each in spec["containers"] if spec.get("restartPolicy") == "Always"}

    def state(name: str) -> ContainerState:
        if name not in starts:
            return ContainerState.WAITING
        is_done = details[name].get("exitCode") == 0 and name not in restarting
        return ContainerState.DONE if is_done else ContainerState.STARTED

    failed = [each for name, each in details.items() if each.get("exitCode") and name not in restarting]
    if status.get("phase") == "Succeeded":
        phase, detail = Phase.SUCCEEDED, details[logged[0]]
    elif status.get("phase") == "Failed" or pod.get(DELETED):
        phase, detail = (
            Phase.FAILED,
            min(failed, key=lambda each: each.get("finishedAt") or "", default={"reason": GONE}),
        )
    else:
        usual = (None, "PodInitializing", "ContainerCreating", "Completed")
        troubled = [each for each in details.values() if each.get("reason") not in usual and "exitCode" not in each]
        phase, detail = Phase.RUNNING if starts else Phase.PENDING, next(iter(troubled), {})
    is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", []))
    containers = [[name, state(name).value] for name in logged]
    return _Finding(phase, detail, is_ready, min(starts.values(), default=None), containers)


def _before_start(pod: Object) -> _Finding | None:
    """What the container that receives the upload says, while the pod has not got past it."""
    state = {} if pod.get(DELETED) else _statuses(pod).get(RECEIVER, {}).get("state", {})
    if state.get("terminated", {}).get("exitCode"):
        return _Finding(Phase.FAILED, {"reason": UNPACK_FAILED, "message": state["terminated"].get("message", "")})
    if pod.get("status", {}).get("phase") != "Pending":
        return None
    if "waiting" in state:
        return _Finding(Phase.PENDING, state["waiting"])
    return _Finding(Phase.PENDING, {"reason": AWAITING_UPLOAD}) if "running" in state else None


def _statuses(pod: Object) -> dict[str, Object]:
    status = pod.get("status", {})
    return {
        each["name"]: each for each in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    }


def _detail(container: Object) -> Object:
    return next(iter(container.get("state", {}).values()), {})


def _first_start(container: Object) -> datetime | None:
    """As far back as Kubernetes tells."""
    before = container.get("lastState", {}).get("terminated", {})
    return read_time(before.get("startedAt")) or read_time(_detail(container).get("startedAt"))


def _index(metadata: Object) -> int | None:
    labels = metadata["labels"]
    if labels.get("jobset.sigs.k8s.io/replicatedjob-replicas", "1") != "1":  # each replica counts from 0
        return None
    given = [metadata.get("annotations", {}).get(INDEX_ANNOTATION, ""), *(labels.get(key, "") for key in _INDEX_LABELS)]
    return next((int(each) for each in given if each.isdecimal() and len(each) < 9), None)
