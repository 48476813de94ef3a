"""Why a pod ended, by the cluster's own record: a clean end, the job's fault, or the platform's.

Exit code 137 only says that something sent SIGKILL. These all give it:

- the kernel, for memory: the runtime says OOMKilled, or else the pod's wrapper finds the kill in its cgroup
- the end of the grace period after a drain, a preemption, a node's shutdown, a deletion or Jobdeck's own stop
- the kubelet, for the node's memory or disk, the pod's own disk use, or its activeDeadlineSeconds
- the kubelet, for a container that it cannot find (ContainerStatusUnknown)
- the kubelet, for a failed liveness or startup probe, which only an event tells
- the job itself
"""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.backends.kubernetes.objects import conditions_of, read_time
from jobs.backends.kubernetes.watch import DELETED, Object
from jobs.kinds import output_sidecar, pod_reasons, wrapper
from jobs.kinds.base import Phase

STOP_DEADLINE = 1  # second; how `stop` ends a pod, and how such a pod is recognised
DELETION_PATIENCE = timedelta(seconds=30)  # past its grace period, a pod that is still there has no kubelet
REASON_PATIENCE = timedelta(seconds=15)  # the kubelet tells that a container was killed, and a moment later why

_OWN_DISK_USE = re.compile(r"Usage of EmptyDir volume|exceeded its local ephemeral|local storage usage exceeds")
_BY_DISRUPTION = {
    "EvictionByEvictionAPI": pod_reasons.DRAINED,
    "PreemptionByScheduler": pod_reasons.PREEMPTED,
    "DeletionByTaintManager": pod_reasons.NODE_LOST,
    "DeletionByPodGC": pod_reasons.NODE_LOST,
}
_SHUTDOWNS = ("Shutdown", "Terminated", "NodeShutdown")


class Cause(NamedTuple):
    phase: Phase | None  # None while it has not ended
    reason: str = ""
    message: str = ""
    disrupted_at: datetime | None = None  # set when it is the platform's doing
    finished_at: datetime | None = None


def cause_of(pod: Object, ended: Object, now: datetime) -> Cause:
    """`ended` is the `terminated` state of the container that decides, or empty if there is none."""
    status, finished_at = pod.get("status", {}), read_time(ended.get("finishedAt"))
    is_over = pod.get(DELETED) or status.get("phase") in ("Succeeded", "Failed")
    exit_code, reason, message = ended.get("exitCode"), ended.get("reason", ""), ended.get("message", "")
    disruption = _disruption(pod, now)
    if disruption and disruption.disrupted_at and finished_at and finished_at < disruption.disrupted_at:
        disruption = None  # it had ended by then

    def own(reason: str, message: str = "") -> Cause:
        phase = Phase.SUCCEEDED if reason == "Completed" else Phase.FAILED
        return Cause(phase, reason, wrapper.without_marks(message), None, finished_at)

    def platforms(reason: str, message: str = "", at: datetime | None = None) -> Cause:
        return Cause(Phase.FAILED, reason, message, at or finished_at or now, at or finished_at)

    if not ended and not is_over:
        deadline = read_time(pod["metadata"].get("deletionTimestamp"))
        if disruption and deadline and now > deadline + DELETION_PATIENCE:
            return platforms(pod_reasons.NODE_LOST, at=_unready_since(pod) or disruption.disrupted_at)
        return disruption or Cause(None)
    if exit_code == 0 and wrapper.is_in(pod["spec"]):  # it never exits with 0 after SIGTERM
        return own("Completed", message)
    if reason == "OOMKilled" or wrapper.OUT_OF_MEMORY in message:
        return own("OOMKilled") if exit_code else own("Completed")
    if was_told_to_stop(pod) and (exit_code != 0 or status.get("reason")):
        return own(pod_reasons.TOLD_TO_STOP)._replace(disrupted_at=disruption and disruption.disrupted_at)

    by_kubelet, said = status.get("reason", ""), status.get("message", "")
    if by_kubelet == "Evicted" and _OWN_DISK_USE.search(said):
        return own(pod_reasons.DISK_FULL, said)
    if by_kubelet == "DeadlineExceeded":
        return own(by_kubelet, said)
    if by_kubelet and is_over:  # it evicted the pod, or never let it in, as with OutOfcpu
        return platforms(pod_reasons.NODE_SHUTDOWN if by_kubelet in _SHUTDOWNS else by_kubelet, said)
    if disruption:
        died_at = _unready_since(pod) if reason in ("", "Unknown", "ContainerStatusUnknown") else None
        return disruption._replace(phase=Phase.FAILED, finished_at=died_at or finished_at)
    if (exit_code, reason) == (255, "Unknown"):  # its time is when the runtime came back
        return platforms(
            pod_reasons.NODE_RESTARTED, at=min(filter(None, [_unready_since(pod), finished_at]), default=now)
        )
    if not ended or reason == "ContainerStatusUnknown":
        return platforms(reason or pod_reasons.GONE)
    if exit_code in (137, 143) and not is_over and finished_at and now - finished_at < REASON_PATIENCE:
        return Cause(None)
    if wrapper.TERMINATED in message:
        return platforms(pod_reasons.SIGNALLED)
    if wrapper.NOT_FOR_MEMORY in message:
        return own(pod_reasons.KILLED)
    return own((reason or "Error") if exit_code else "Completed", message)


def was_told_to_stop(pod: Object) -> bool:
    is_annotated = output_sidecar.STOP_ANNOTATION in pod["metadata"].get("annotations", {})
    return (is_annotated and output_sidecar.is_in(pod["spec"])) or pod["spec"].get(
        "activeDeadlineSeconds"
    ) == STOP_DEADLINE


def _disruption(pod: Object, now: datetime) -> Cause | None:
    """Someone has set out to end it."""
    metadata, target = pod["metadata"], conditions_of(pod).get("DisruptionTarget", {})
    if target.get("status") == "True":
        reason = _BY_DISRUPTION.get(target.get("reason", ""), "Evicted")
        return Cause(None, reason, target.get("message", ""), read_time(target.get("lastTransitionTime")) or now)
    if deadline := read_time(metadata.get("deletionTimestamp")):
        return Cause(
            None, pod_reasons.GONE, "", deadline - timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
        )
    return None


def _unready_since(pod: Object) -> datetime | None:
    """Kubernetes marks the pods of a node that has stopped answering."""
    ready = conditions_of(pod).get("Ready", {})
    return read_time(ready.get("lastTransitionTime")) if ready.get("status") == "False" else None
