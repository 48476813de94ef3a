"""Why a job is held up or has failed, in words for someone who does not know Kubernetes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from jobs.kinds.base import AWAITING_UPLOAD, GONE, UNPACK_FAILED, Phase, PodStatus, keyed_groups
from jobs.kinds.pytorch import rank_of
from jobs.kinds.ray import RAY_MISSING
from jobs.spec.model import JobSpec
from portal.text.durations import say_duration
from portal.text.quantities import say_memory

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing", AWAITING_UPLOAD)
_LOSSES = (GONE, "Evicted", "Disrupted", "NodeLost", "Shutdown", "Terminated")


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    fix: str = ""
    permanent: bool = False  # another attempt would end the same way
    pod: str = ""  # the name of the one whose log tells more

    def public(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "fix": self.fix}


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def quota_wait(reason: str, *, can_never_run: bool) -> Finding:
    if can_never_run:
        return Finding("quota-wait", reason, "Submit a smaller job, or ask an operator for more quota.")
    return Finding("quota-wait", reason, "It starts by itself when there is room.")


class Displacer(NamedTuple):
    queue: str
    user: str  # blank for a workload from outside Jobdeck

    def __str__(self) -> str:
        return f"a job of {self.user} in queue {self.queue}" if self.user else f"a workload in queue {self.queue}"


PREEMPTED = "preempted"
_NO_HARM = "It keeps its place in line and loses no retry. With a checkpoint it also loses little work."


def preempted(displacer: Displacer) -> Finding:
    return Finding(PREEMPTED, f"It ran on borrowed capacity, and was evicted for {displacer}.", _NO_HARM)


def evicted_by_kueue(reason: str, displacer: Displacer | None) -> Finding:
    why = f" for {displacer}" if displacer else f" ({reason})" if reason else ""
    return Finding(PREEMPTED, f"Kueue evicted it{why}.", _NO_HARM)


def workload_deleted() -> Finding:
    return Finding(PREEMPTED, "Its Workload was deleted, so it has to be admitted again.", "It loses no retry.")


def deleted_from_cluster() -> Finding:
    return Finding(
        "node-lost", "Its objects were deleted from the cluster.", "This was not the job's doing. Run it again."
    )


def kueue_wait(reason: str) -> Finding:
    said = f"Waiting in Kueue: {_sentence(reason)}" if reason else "Waiting in Kueue."
    return Finding("quota-wait", said, "It starts when Kueue admits it.")


def deactivated() -> Finding:
    fix = "It will not start until an operator sets the Workload's spec.active to true. Or cancel it and run it again."
    return Finding("quota-wait", "Its Workload was deactivated in Kueue.", fix)


def no_workload() -> Finding:
    fix = "If this lasts, ask an operator whether Kueue is running and manages this namespace and kind of object."
    return Finding("quota-wait", "Kueue has no Workload for it yet.", fix)


def refused(message: str) -> Finding:
    fix = "Correct the job, or ask an operator to check the queue's pod profile."
    return Finding("refused", f"The cluster refused the job: {_sentence(message)}", fix, permanent=True)


def cluster_trouble(cluster: str, error: str, *, is_denied: bool) -> Finding:
    if is_denied:
        fix = "This is not the job's doing. It goes on by itself once an operator has mended that."
        return Finding("cluster-auth", f"Cluster {cluster} turns the portal away: {_sentence(error)}", fix)
    said = f"Cluster {cluster} is not working: {_sentence(error)}"
    return Finding("cluster-unreachable", said, "Jobdeck keeps trying.")


NO_NAMESPACE = "no-namespace"


def no_namespace(cluster: str, namespace: str) -> Finding:
    fix = "Ask an operator to create it, or to correct the queue's pod profile."
    return Finding(NO_NAMESPACE, f"Cluster {cluster} has no namespace {namespace}.", fix, permanent=True)


def drained(clusters: Sequence[str]) -> Finding:
    said = f"Cluster {' and cluster '.join(clusters)} {'takes' if len(clusters) == 1 else 'take'} no new jobs now."
    return Finding("no-cluster", said, "It starts when an operator opens a cluster that its queue may use.")


def nowhere(why: str) -> Finding:
    fix = "It waits for that to change. Or cancel it, and submit it as it can run now."
    return Finding("no-cluster", f"No cluster can take it now. {why}".strip(), fix)


def overflowed(pool: str, seconds: int) -> Finding:
    return Finding("moved", f"Pool {pool} had no node for it within {say_duration(seconds)}, so it moves on.")


def left_cluster(cluster: str, why: str) -> Finding:
    return Finding("moved", f"Cluster {cluster} {why}, so it queues again.")


def build_failed(reason: str) -> Finding:
    return Finding("build-failed", f"Its image was not built. {reason}", "The build's log says why.", permanent=True)


def by_controller(kind: str, said: str, pod: Finding | None) -> Finding:
    if pod is None:
        return Finding(
            "failed", f"The {kind} failed. {_sentence(said) if said else ''}".strip(), "Its log should say why."
        )
    return replace(pod, message=f"{pod.message} The {kind} says: {_sentence(said)}" if said else pod.message)


def timed_out(seconds: int) -> Finding:
    return Finding("timeout", f"It ran past its time limit of {say_duration(seconds)}.", "Raise the limit (timeout_s).")


def start_timed_out(seconds: int, hold_up: Finding | None) -> Finding:
    late = f"Its pods did not all start within {say_duration(seconds)}."
    if hold_up is None:
        return Finding("start-timeout", late, "If the image is large, allow more time (workload_starting_timeout).")
    return Finding(hold_up.code, f"{late} {hold_up.message}", hold_up.fix, permanent=hold_up.code == "image-pull")


def pods_not_created(message: str) -> Finding:
    fix = "Ask an operator to check the queue's pod profile and namespace."
    return Finding("pod-blocked", f"Kubernetes cannot set up the job's pods: {_sentence(message)}", fix)


def hold_up(spec: JobSpec, pods: Sequence[PodStatus]) -> Finding | None:
    """What keeps a pod from starting, when that is more than the usual wait."""
    stuck = [pod for pod in pods if pod.phase == Phase.PENDING and pod.reason not in _ORDINARY_WAITS]
    if not stuck:
        return None
    pod = max(stuck, key=lambda pod: pod.reason in _PULL_FAILURES)
    if pod.reason in _PULL_FAILURES:
        fix = "Check the image's name and tag. A private registry needs a pull secret in the queue's pod profile."
        which = f"its image: {pod.message}" if spec.native else f"the image {spec.image}"
        message = _sentence(f"Pod {pod.label} cannot pull {which}")
        return Finding("image-pull", message, fix, permanent=pod.reason in _HOPELESS)
    if pod.reason == "Unschedulable":
        fix = "It starts when a node has room. Smaller pods are easier to place."
        return Finding("unschedulable", f"No node has room for pod {pod.label}: {_sentence(pod.message)}", fix)
    return pods_not_created(pod.message or pod.reason)


def failure(spec: JobSpec, pod: PodStatus, *, local: bool) -> Finding:
    found = replace(_failure(spec, pod, local), pod=pod.name)
    if spec.kind == "pytorch" and spec.pod_count > 1:
        return replace(found, message=f"Rank {rank_of(spec, pod)} failed first. {found.message}")
    return found


def _memory_of(spec: JobSpec, pod: PodStatus) -> str:
    """A manifest's limit may be another than its request."""
    return "memory" if spec.native else f"its {say_memory(keyed_groups(spec)[pod.group].pod.memory)} of memory"


def _failure(spec: JobSpec, pod: PodStatus, local: bool) -> Finding:
    if pod.message == RAY_MISSING:
        if local:
            fix = "Install Jobdeck with its ray extra."
            return Finding("ray-missing", "Ray is not installed on the portal's machine.", fix, permanent=True)
        fix = "Use an image with ray[default], such as rayproject/ray. Installing it in the entrypoint is too late."
        return Finding("ray-missing", f"The image {spec.image} does not have Ray.", fix, permanent=True)
    if pod.reason in _LOSSES:
        if local:
            return Finding("node-lost", "The portal stopped while the job ran, which ended it.", "Run it again.")
        message = f"Pod {pod.label} was deleted or evicted. {pod.message}".strip()
        return Finding("node-lost", message, "This was not the job's doing. Run it again.")
    if pod.reason == UNPACK_FAILED:
        message = f"Pod {pod.label} could not unpack the working directory: {pod.message}"
        return Finding("failed", message, "The image must have tar and gzip.", permanent="not found" in pod.message)
    if pod.reason == "StartError":
        message = f"Pod {pod.label} could not start: {pod.message}"
        fix = "Check its command." if spec.native else "The image must have /bin/sh."
        return Finding("failed", message, fix, permanent="/bin/sh" in pod.message)
    if pod.reason == "OOMKilled" or (pod.exit_code == 137 and not local):
        probably = "" if pod.reason == "OOMKilled" else "probably "
        return Finding(
            "out-of-memory", f"Pod {pod.label} {probably}ran out of {_memory_of(spec, pod)}.", "Ask for more."
        )
    if spec.kind == "ray" and pod.message.startswith("Ray stopped") and "memory" in pod.message:
        limit = say_memory(keyed_groups(spec)[pod.group].pod.memory)
        return Finding(
            "out-of-memory", f"Ray could not start in the {limit} of pod {pod.label}.", "Ask for more memory."
        )
    if pod.exit_code == 127:
        fix = "The log names it. Check its spelling, and that it is installed."
        return Finding("command-not-found", f"Pod {pod.label} exited with code 127: a command was not found.", fix)
    ending = f"failed ({pod.reason})" if pod.exit_code is None else f"exited with code {pod.exit_code}"
    return Finding("failed", f"Pod {pod.label} {ending}. {pod.message}".strip(), "The end of its log should say why.")
