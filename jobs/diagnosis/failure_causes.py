"""Why an attempt failed."""

import re
from collections.abc import Sequence
from dataclasses import replace

from jobdeck.text.amounts import say_memory
from jobs.diagnosis import checkpoints, hardware_failures, log_tail, ray_failures
from jobs.diagnosis.finding import Finding, PublicFinding, sentence
from jobs.diagnosis.hardware_failures import DISK_FULL
from jobs.kinds import KINDS, pod_reasons
from jobs.kinds.base import PodStatus, keyed_groups
from jobs.kinds.distributed import MISSING, UNREACHABLE, Distributed
from jobs.spec.model import JobSpec
from portal.text.durations import say_duration
from portal.text.quantities import memory_quantity

NODE_LOST = "node-lost"
OUT_OF_MEMORY = "out-of-memory"
READ_LINES = 200

_DISRUPTIONS = {
    pod_reasons.DRAINED: "was evicted from {node}, as when a node is drained",
    pod_reasons.PREEMPTED: "was preempted on {node}, for a pod of higher priority",
    pod_reasons.NODE_SHUTDOWN: "was ended because {node} shut down",
    pod_reasons.NODE_RESTARTED: "was ended because {node} restarted",
    pod_reasons.NODE_LOST: "was lost with {node}, which stopped answering",
    pod_reasons.SIGNALLED: "got a SIGTERM that Kubernetes did not send: "
    "{node} shut down, or the job signalled process 1",
    pod_reasons.GONE: "was deleted before it had finished",
    "Evicted": "was evicted because {node} ran short of memory or disk",
    "ContainerStatusUnknown": "was lost by {node}, which cannot find its container",
}
_FAILED_PROBE = re.compile(r"(Liveness|Startup) probe (failed|errored)")
_SIGN_OF_NO_MEMORY = re.compile(r"\bKilled\b|SIG(KILL|BUS)|MemoryError|bad_alloc|(?i:out.?of.?memory|allocate memory)")
_SEE_LOG = "The end of its log should say why."
_SETUP_FAILED = "Its setup failed, so run was not started."  # from skypilot_start.sh


def is_platforms_fault(cause: Finding) -> bool:
    return cause.code in (NODE_LOST, hardware_failures.GPU_FAULT)


def may_lack_memory(finding: PublicFinding) -> bool:
    """A hint is enough: when the kernel kills a child process, the pod often ends with an ordinary error."""
    return bool(_SIGN_OF_NO_MEMORY.search(" ".join([finding["code"], finding["message"], finding["evidence"]])))


def with_smaller_size(causes: Sequence[Finding], original: str) -> list[Finding]:
    """For a job that failed with the size that was suggested for `original`."""
    message = f"The likely cause is the smaller size that Jobdeck suggested, since job {original} succeeded with more."
    likely = Finding("smaller-size", message, "Samples can miss a short burst. Run it with the old size again.")
    return [*(replace(each, fix=each.fix.replace(log_tail.UNKNOWN, "").strip()) for each in causes), likely]


def deleted_from_cluster() -> Finding:
    return Finding(
        NODE_LOST, "Its objects were deleted from the cluster.", "This was not the job's doing. Run it again."
    )


def portals_fault() -> Finding:
    message = "The portal met an error of its own when it tried to start this job."
    return Finding("failed", message, "Submit it again, and tell an operator: the portal's log has the error.", True)


def by_controller(kind: str, said: str, pod: Finding | None) -> Finding:
    if pod is None:
        return Finding(
            "failed", f"The {kind} failed. {sentence(said) if said else ''}".strip(), "Its log should say why."
        )
    return replace(pod, message=f"{pod.message} The {kind} says: {sentence(said)}" if said else pod.message)


def timed_out(seconds: int) -> Finding:
    return Finding("timeout", f"It ran past its time limit of {say_duration(seconds)}.", "Raise the limit (timeout_s).")


def kept(label: str, exit_code: int, keep_s: int, lines: Sequence[str]) -> Finding:
    cause = with_log(Finding("failed", f"Pod {label} failed with exit code {exit_code}.", _SEE_LOG), exit_code, lines)
    message = f"{sentence(cause.message)} The job's pods are kept for {say_duration(keep_s)}, and charged as usual."
    fix = "Look inside with the Terminal tab, or with jobdeck shell. Cancel the job to free them sooner."
    return Finding("pods-kept", message, fix, evidence=cause.evidence)


def failure(spec: JobSpec, pod: PodStatus, *, local: bool) -> Finding:
    if pod.disrupted_at:
        return disrupted(pod, local=local)
    found = replace(_failure(spec, pod, local), pod=pod.name)
    if not isinstance(kind := KINDS.get(spec.kind), Distributed):
        return found
    if pod.message.startswith(MISSING):
        message = f"The image {spec.image} does not have {pod.message.removeprefix(MISSING)}."
        return Finding("command-not-found", message, kind.image_advice, permanent=True, pod=pod.name)
    if pod.message.startswith(UNREACHABLE):
        message = f"Pod {pod.label} waited {say_duration(spec.start_timeout_s)} for the others. {sentence(pod.message)}"
        fix = "Ask an operator whether the job's pods may reach each other, and whether the cluster's DNS works."
        return Finding("start-timeout", message, fix, pod=pod.name)
    member = kind.member(spec, pod) if spec.pod_count > 1 else ""
    return replace(found, message=f"{member} failed first. {found.message}") if member else found


def disrupted(pod: PodStatus, *, local: bool = False) -> Finding:
    if local:
        return Finding(NODE_LOST, "The portal stopped while the job ran, which ended it.", "Run it again.")
    what = _DISRUPTIONS.get(
        pod.reason, "was turned away by {node}" if not pod.started_at else "was disrupted on {node}"
    )
    message = f"Pod {pod.label} {what.format(node=f'node {pod.node}' if pod.node else 'its node')}."
    fix = "This was not the job's doing. With a checkpoint, the next attempt loses little work."
    evidence = f"{pod.reason}: {pod.message}" if pod.message else ""
    is_eviction = pod.reason in pod_reasons.ANNOUNCED
    node = "" if is_eviction or pod.reason in (pod_reasons.GONE, pod_reasons.SIGNALLED) else pod.node
    return Finding(NODE_LOST, message, fix, pod=pod.name, evidence=evidence, is_eviction=is_eviction, node=node)


def being_disrupted(pod: PodStatus) -> Finding:
    message = f"Kubernetes is ending pod {pod.label}, which has its grace period to save its work."
    return Finding(NODE_LOST, message, "This is not the job's doing, and costs it no retry.", evidence=pod.message)


def awaiting_replacement(pod: PodStatus) -> Finding:
    return replace(disrupted(pod), fix="If its controller does not replace it, the job runs again.")


def node_down(pod: PodStatus, wait_s: int) -> Finding:
    message = f"Node {pod.node} has stopped answering, so what pod {pod.label} is doing is unknown."
    fix = (
        f"If the node stays away for {say_duration(wait_s)}, the pod counts as lost and the work runs again elsewhere."
    )
    return Finding(NODE_LOST, message, fix)


def with_events(cause: Finding, pod: PodStatus, said: Sequence[str]) -> Finding:
    """Only its events tell that it was the kubelet that killed the container."""
    probe = next(filter(None, map(_FAILED_PROBE.match, said)), None)
    if probe and any(each.startswith("Stopping container") for each in said):
        message = f"{_subject(pod)} was killed, because it failed its {probe[1].lower()} probe."
        return Finding("failed", message, "Mend the probe, or give it more time.", pod=pod.name)
    return cause


def _subject(pod: PodStatus) -> str:
    what = "Init container" if pod.reason.startswith(pod_reasons.INIT) else "Container"
    return f"{what} {pod.failed_container} of pod {pod.label}" if pod.failed_container else f"Pod {pod.label}"


def _memory_of(spec: JobSpec, pod: PodStatus) -> str:
    """A manifest's limit may be another than its request."""
    return "memory" if spec.manifest else f"its {say_memory(keyed_groups(spec)[pod.group].pod.memory)} of memory"


def _more_memory(spec: JobSpec, pod: PodStatus) -> str:
    if spec.manifest:
        return "Raise its memory request and limit, perhaps to twice as much."
    if keyed_groups(spec)[pod.group].machine:
        return "Name an instance type with more memory."
    return f"Ask for more, such as {memory_quantity(2 * keyed_groups(spec)[pod.group].pod.memory)}."


def _failure(spec: JobSpec, pod: PodStatus, local: bool) -> Finding:
    if known := checkpoints.not_resumed(spec, pod) or ray_failures.finding(spec, pod, local=local):
        return known
    reason, subject = pod.reason.removeprefix(pod_reasons.INIT), _subject(pod)
    if reason == pod_reasons.DISK_FULL:
        message = f"Pod {pod.label} was evicted for using too much disk. {pod.message}"
        fix = "Ask for more scratch space, or write to a volume."
        return Finding(DISK_FULL, message, fix, permanent=True)
    if reason == "DeadlineExceeded":
        return Finding("timeout", f"Pod {pod.label} ran past its activeDeadlineSeconds.", "Raise that limit.")
    if reason == pod_reasons.COLLECTED:
        code = f" with exit code {pod.exit_code}" if pod.exit_code else ""
        message = f"Pod {pod.label} failed{code}, and was removed before the portal could see why."
        return Finding("failed", message, "Run it again to see its log.")
    if reason == pod_reasons.KILLED:
        message = f"{subject} was killed with SIGKILL (exit code 137), and not for lack of memory."
        return Finding("failed", message, "Look for something in the job that kills it, such as a watchdog.")
    if reason == pod_reasons.UNPACK_FAILED:
        message = f"Pod {pod.label} could not unpack the working directory: {pod.message}"
        fix = "Check the upload, and that the disk has room." if local else "The image must have tar and gzip."
        return Finding("failed", message, fix, permanent="not found" in pod.message)
    if reason == "StartError":
        message = f"{subject} could not start: {pod.message}"
        fix = "Check its command." if spec.manifest else "The image must have /bin/sh."
        return Finding("failed", message, fix, permanent="/bin/sh" in pod.message)
    if reason == "OOMKilled" or (pod.exit_code == 137 and not local):
        probably = "" if reason == "OOMKilled" else "probably "
        message = f"{subject} {probably}ran out of {_memory_of(spec, pod)}."
        # A manifest's pod may have no limit, and have been killed for what its neighbours took.
        return Finding(OUT_OF_MEMORY, message, _more_memory(spec, pod), permanent=not (probably or spec.manifest))
    ending = f"failed ({pod.reason})" if pod.exit_code is None else f"exited with code {pod.exit_code}"
    return Finding("failed", f"{subject} {ending}. {pod.message}".strip(), _SEE_LOG)


def with_log(cause: Finding, exit_code: int | None, lines: Sequence[str], node: str = "") -> Finding:
    """The cause, as far as the end of the failed pod's log makes it clearer."""
    if cause.code != "failed":
        return cause
    if cause.fix != _SEE_LOG or not exit_code:  # the cluster has said why
        return replace(cause, evidence=log_tail.excerpt(lines))
    lines = [line for line in lines if not line.startswith(_SETUP_FAILED)]  # it would hide the setup's last words
    found = log_tail.read(exit_code, lines)
    found = hardware_failures.read(found, lines, node) or found
    if _SETUP_FAILED in cause.message:
        found = replace(found, fix=found.fix.replace(log_tail.UNKNOWN, "Its log shows how far the setup got."))
    return replace(found, message=f"{cause.message} {found.message}".strip(), pod=cause.pod, began_in=cause.began_in)
