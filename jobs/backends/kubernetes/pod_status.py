"""One of our pods, read into Jobdeck's terms."""

from datetime import datetime
from typing import NamedTuple

from jobs.backends.kubernetes.causes import Cause, cause_of, was_told_to_stop
from jobs.backends.kubernetes.objects import conditions_of, read_time
from jobs.backends.kubernetes.watch import DELETED, Object
from jobs.kinds import checkpoint_copy, output_sidecar, pod_reasons, wrapper
from jobs.kinds.base import Container, ContainerState, Outputs, Phase, PodStatus
from jobs.kinds.object_metadata import (
    CONTAINER,
    GROUP_LABEL,
    INDEX_ANNOTATION,
    INDEX_LABEL,
    RECEIVER,
    RUN_LABEL,
    WHOLE_POD_LABEL,
)
from jobs.spec.manifests.base import UNLOGGED_ANNOTATION
from portal.text.terminal import clean_message

_INDEX_LABELS = ("training.kubeflow.org/replica-index", "spark-exec-id")
_USUAL_WAITS = (None, "PodInitializing", "ContainerCreating", "Completed")


class _Containers(NamedTuple):
    """What a pod's containers say together."""

    name: str  # of the one that tells most
    state: Object  # of that one; it has an exit code only once that is the pod's end
    is_ready: bool = False
    started_at: datetime | None = None
    logged: list[Container] = []


def read_pod(pod: Object, now: datetime) -> PodStatus:
    metadata, status = pod["metadata"], pod.get("status", {})
    found = _by_all_containers(pod) if WHOLE_POD_LABEL in metadata["labels"] else _by_main_container(pod)
    ended = found.state if "exitCode" in found.state else {}
    cause = cause_of(pod, ended, now)
    # Now and then the kubelet calls a pod failed a moment before it tells how the container ended. A pod that we
    # stopped can wait for that, since it is deleted in the end.
    if (
        found.started_at
        and was_told_to_stop(pod)
        and not (ended or metadata.get("deletionTimestamp") or pod.get(DELETED))
    ):
        cause = Cause(None)

    phase = cause.phase or (Phase.RUNNING if found.started_at else Phase.PENDING)
    reason, message = cause.reason, cause.message
    if not (reason or ended):
        is_unplaced = (scheduled := conditions_of(pod).get("PodScheduled", {})).get("status") == "False"
        waiting = scheduled if is_unplaced else found.state
        reason, message = waiting.get("reason", ""), waiting.get("message", "")
    is_at_fault = (
        bool(ended) and phase == Phase.FAILED and not cause.disrupted_at and reason != pod_reasons.TOLD_TO_STOP
    )
    is_init = any(each["name"] == found.name for each in pod["spec"].get("initContainers", []))
    if is_at_fault and is_init and reason in ("Error", "OOMKilled", "StartError"):
        reason = pod_reasons.UNPACK_FAILED if _receives_upload(pod, found.name) else pod_reasons.INIT + reason
    is_one_of_several = is_init or len(found.logged) > 1
    main = found.logged[0].name if found.logged else CONTAINER

    return PodStatus(
        name=metadata["name"],
        attempt_name=metadata["labels"].get(RUN_LABEL, ""),
        group=metadata["labels"].get(GROUP_LABEL, ""),
        index=_index(metadata),
        phase=phase,
        ready=phase == Phase.RUNNING and found.is_ready,
        reason=clean_message(reason, limit=100),
        message=clean_message(message),
        exit_code=ended.get("exitCode") if cause.phase else None,
        failed_container=found.name if is_at_fault and is_one_of_several else "",
        node=pod["spec"].get("nodeName", ""),
        placed_at=read_time(status.get("startTime")),
        started_at=found.started_at,
        disrupted_at=cause.disrupted_at,
        finished_at=cause.finished_at,
        is_deleted=bool(pod.get(DELETED) or metadata.get("deletionTimestamp")),
        containers=found.logged,
        starts={
            "" if name == main else name: at for name, each in _statuses(pod).items() if (at := _first_start(each))
        },
        is_wrapped=wrapper.is_in(pod["spec"]),
        outputs=_outputs(pod, cause)
        if found.started_at and WHOLE_POD_LABEL not in metadata["labels"]
        else Outputs.UNKNOWN,
    )


def ending_of(pod: Object, container: str) -> Object:
    """Empty until it has ended."""
    return dict(_statuses(pod).get(container, {}).get("state", {}).get("terminated", {}))


def _outputs(pod: Object, cause: Cause) -> Outputs:
    if not output_sidecar.is_in(pod["spec"]) or cause.reason == pod_reasons.NODE_LOST:
        return Outputs.UNKNOWN
    main, sidecar = ending_of(pod, CONTAINER), ending_of(pod, output_sidecar.NAME)
    if cause.phase is None:  # a kubelet that ends a pod tells of its containers only when both have gone
        is_being_ended = cause.disrupted_at or pod["spec"].get("activeDeadlineSeconds")
        return Outputs.POSSIBLE if is_being_ended else Outputs.UNKNOWN
    if wrapper.LEFT_OUTPUTS in main.get("message", "") or sidecar.get("exitCode") == output_sidecar.GAVE_UP:
        return Outputs.PRESENT
    was_killed = main.get("exitCode", 137) == 137 or main.get("reason") in ("Unknown", "OOMKilled")
    return Outputs.POSSIBLE if was_killed and sidecar.get("exitCode") != 0 else Outputs.NONE


def _by_main_container(pod: Object) -> _Containers:
    """Our container decides, not the pod's phase: that lags, and an injected sidecar may never end."""
    container = _statuses(pod).get(CONTAINER, {})
    state = _state(container)
    started_at = read_time(state.get("startedAt"))
    if not started_at and (early := _by_init_containers(pod)):
        return early
    return _Containers(CONTAINER, state, container.get("ready", False), started_at)


def _by_init_containers(pod: Object) -> _Containers | None:
    """The one that has failed or holds the pod up, whether it is ours or was injected."""
    for container in pod.get("status", {}).get("initContainerStatuses", []):
        name, state = container["name"], _state(container)
        if (state.get("exitCode") and name not in _restarting(pod)) or (
            "exitCode" not in state and state.get("reason") not in _USUAL_WAITS
        ):
            return _Containers(name, state)
        if "running" in container.get("state", {}) and _receives_upload(pod, name):
            return _Containers(name, {"reason": pod_reasons.AWAITING_UPLOAD})
        if "running" in container.get("state", {}) and name == checkpoint_copy.CONTAINER:
            return _Containers(name, {"reason": pod_reasons.COPYING_CHECKPOINT})
    return None


def _by_all_containers(pod: Object) -> _Containers:
    annotations, spec, status = pod["metadata"].get("annotations", {}), pod["spec"], pod.get("status", {})
    unlogged, statuses = annotations.get(UNLOGGED_ANNOTATION, "").split(","), _statuses(pod)
    if (early := _by_init_containers(pod)) and _receives_upload(pod, early.name):
        return early
    names = [each["name"] for each in [*spec["containers"], *spec.get("initContainers", [])]]
    logged, restarting = [name for name in names if name not in unlogged] or names, _restarting(pod)
    states = {name: _state(statuses.get(name, {})) for name in [*logged, *names]}
    starts = {name: start for name in logged if (start := _first_start(statuses.get(name, {})))}

    def progress(name: str) -> ContainerState:
        if name not in starts:
            return ContainerState.WAITING
        is_done = states[name].get("exitCode") == 0 and name not in restarting
        return ContainerState.DONE if is_done else ContainerState.STARTED

    ended = [name for name in states if "exitCode" in states[name] and name not in restarting]
    finishes = {name: states[name].get("finishedAt") or "" for name in ended}
    telling = [
        name for name in states if "exitCode" not in states[name] and states[name].get("reason") not in _USUAL_WAITS
    ]
    if status.get("phase") in ("Succeeded", "Failed") or pod.get(DELETED):
        telling = sorted((name for name in finishes if states[name]["exitCode"]), key=finishes.__getitem__)
        if not telling and all(each["name"] in finishes for each in spec["containers"]):
            telling = [max(finishes, key=finishes.__getitem__)]
    name, state = (telling[0], states[telling[0]]) if telling else ("", {})
    is_ready = conditions_of(pod).get("Ready", {}).get("status") == "True"
    containers = [Container(name, progress(name)) for name in logged]
    return _Containers(name, state, is_ready, min(starts.values(), default=None), containers)


def _receives_upload(pod: Object, container: str) -> bool:
    """A manifest may have a container of the same name."""
    unlogged = pod["metadata"].get("annotations", {}).get(UNLOGGED_ANNOTATION, "").split(",")
    return container == RECEIVER and (WHOLE_POD_LABEL not in pod["metadata"]["labels"] or RECEIVER in unlogged)


def _restarting(pod: Object) -> set[str]:
    spec = pod["spec"]
    sidecars = {each["name"] for each in spec.get("initContainers", []) if each.get("restartPolicy") == "Always"}
    return sidecars | {each["name"] for each in spec.get("containers", []) if spec.get("restartPolicy") == "Always"}


def _statuses(pod: Object) -> dict[str, Object]:
    status = pod.get("status", {})
    return {
        each["name"]: each for each in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    }


def _state(container: Object) -> Object:
    return next(iter(container.get("state", {}).values()), {})


def _first_start(container: Object) -> datetime | None:
    """As far back as Kubernetes tells."""
    before = container.get("lastState", {}).get("terminated", {})
    return read_time(before.get("startedAt")) or read_time(_state(container).get("startedAt"))


def _index(metadata: Object) -> int | None:
    labels = metadata["labels"]
    if labels.get("jobset.sigs.k8s.io/replicatedjob-replicas", "1") != "1":  # each replica counts from 0
        return None
    given = [labels.get(INDEX_LABEL, ""), metadata.get("annotations", {}).get(INDEX_ANNOTATION, "")]
    given += [labels.get(key, "") for key in _INDEX_LABELS]
    return next((int(each) for each in given if each.isdecimal() and len(each) < 9), None)
