"""What keeps an admitted job's pods from starting."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from jobs.diagnosis import checkpoints
from jobs.diagnosis.finding import Finding, sentence
from jobs.kinds.base import Phase, PodStatus
from jobs.kinds.pod_reasons import AWAITING_UPLOAD, COPYING_CHECKPOINT
from jobs.spec.model import JobSpec
from portal.text.durations import say_duration

NO_CAPACITY, NO_NAMESPACE, RESOURCE_QUOTA = "no-capacity", "no-namespace", "resource-quota"

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_NOT_PULLED = ("Failed to pull image", "Failed to apply default image tag")
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing", AWAITING_UPLOAD, COPYING_CHECKPOINT)
_NO_ACCESS = re.compile(r"unauthorized|denied|authorization failed|no basic auth|\b40[13] ", re.IGNORECASE)
_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|invalid reference", re.IGNORECASE)
_NO_VOLUME = re.compile(
    r"unbound immediate PersistentVolumeClaims|available persistent volumes to bind|binding volumes"
)
# As in “0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint {a: b}.”
_COUNTED_REASON = re.compile(r"[:,] (\d+) ((?:[^,{]|\{[^}]*\})+?)(?=, |\. |\.?$)")
# The scheduler's reasons, each as what is true of a node.
_OF_NODES = {
    r"Insufficient cpu": "too little free CPU",
    r"Insufficient memory": "too little free memory",
    r"Insufficient nvidia.com/gpu": "too few free GPUs",
    r"Insufficient ephemeral-storage": "too little free disk",
    r"Insufficient (\S+)": r"too little free \1",
    r"Too many pods": "no room for another pod",
    r".*(untolerated|had) taint.*": "kept for other work, or not ready",
    r".*were unschedulable": "closed for maintenance",
    r".*node affinity/selector": "of another type than it asks for",
    r".*volume.*": "out of reach of its volume",
    r".*pod (anti-)?affinity.*|.*topology spread.*": "ruled out by where other pods run",
}


class EventText(NamedTuple):
    subject: str
    reason: str
    message: str


def refused(message: str) -> Finding:
    fix = "Correct the job, or ask an operator to check the queue's pod profile."
    return Finding("refused", f"The cluster refused the job: {sentence(message)}", fix, permanent=True)


def owner_disabled() -> Finding:
    return Finding("refused", "Its owner's account is disabled.", "A colleague can run it again.", permanent=True)


def missing_secret(why: str) -> Finding:
    fix = "Store the secret again under Settings → Secrets, and run the job again."
    return Finding("secret-unavailable", why, fix, permanent=True)


def unreadable_secret() -> Finding:
    message = "Its secrets were encrypted with a key that the portal no longer has."
    fix = "Ask an operator to run jobdeck doctor, or store the secrets again. Then run the job again."
    return Finding("secret-unavailable", message, fix, permanent=True)


def too_many_secrets(limit: str) -> Finding:
    return Finding("secret-unavailable", limit, "Give it fewer, or put large files on a volume.", permanent=True)


def no_namespace(cluster: str, namespace: str) -> Finding:
    fix = "Ask an operator to create it, or to correct the queue's pod profile."
    return Finding(NO_NAMESPACE, f"Cluster {cluster} has no namespace {namespace}.", fix, permanent=True)


def build_failed(reason: str) -> Finding:
    return Finding("build-failed", f"Its image was not built. {reason}", "The build's log says why.", permanent=True)


def start_timed_out(seconds: int, delay: Finding | None) -> Finding:
    late = f"Its pods did not all start within {say_duration(seconds)}."
    if delay is None:
        return Finding("start-timeout", late, "If the image is large, allow more time (workload_starting_timeout).")
    if delay.code == RESOURCE_QUOTA:
        delay = replace(delay, fix="Ask for fewer pods, or ask an operator of the cluster for more room.")
    return replace(delay, message=f"{late} {delay.message}", permanent=delay.code == "image-pull")


def pods_not_created(message: str) -> Finding:
    fix = "Ask an operator to check the queue's pod profile and namespace."
    return Finding("pod-blocked", f"Kubernetes cannot set up the job's pods: {sentence(message)}", fix)


def delay(
    spec: JobSpec, pods: Sequence[PodStatus], events: Sequence[EventText] = (), *, has_clusters_volume: bool = False
) -> Finding | None:
    """What keeps a pod from starting, when that is more than the usual wait. The events are oldest first."""
    pending = [pod for pod in pods if pod.phase == Phase.PENDING and not pod.disrupted_at]
    stuck = [pod for pod in _with_failed_pulls(pending, events) if pod.reason not in _ORDINARY_WAITS]
    if not stuck:
        return None
    pod = max(stuck, key=lambda pod: pod.reason in _PULL_FAILURES)
    if pod.reason in _PULL_FAILURES:
        return _image_pull(spec, pod)
    if pod.reason == "Unschedulable" and spec.home and _NO_VOLUME.search(pod.message):
        fix = (
            "A new one can take a minute. If it takes longer, the cluster may lack a default storage class. "
            "An operator can name one in the queue's pod profile, for the workspaces that are made afterwards."
        )
        return Finding("unschedulable", "The home folder has no volume yet.", fix, evidence=pod.message)
    if has_clusters_volume and not spec.mounts and _NO_VOLUME.search(pod.message):
        return checkpoints.no_volume(pod.message)
    if pod.reason == "Unschedulable":
        return _by_autoscaler(pod, events) or _unschedulable(pod)
    return pods_not_created(pod.message or pod.reason)


def _with_failed_pulls(pods: Sequence[PodStatus], events: Sequence[EventText]) -> Iterator[PodStatus]:
    """A pod's status tells of a failed pull some seconds after its events, and not while the next is tried."""
    pulls = {each.subject: each for each in events if each.reason == "Pulled" or each.message.startswith(_NOT_PULLED)}
    for pod in pods:
        has_failed = pod.reason in _ORDINARY_WAITS and pod.name in pulls and pulls[pod.name].reason != "Pulled"
        yield replace(pod, reason="ErrImagePull", message=pulls[pod.name].message) if has_failed else pod


def _image_pull(spec: JobSpec, pod: PodStatus) -> Finding:
    check_name = "Check the image's name and tag."
    get_access = "A private registry needs a pull secret in the queue's pod profile."
    fix = f"{check_name} {get_access}"
    if _NO_ACCESS.search(pod.message):  # some registries say this of a repository that does not exist
        fix = f"The registry denies access. {get_access} {check_name}"
    elif _NO_SUCH_IMAGE.search(pod.message):
        fix = f"There is no such image. {check_name}"
    message = f"Pod {pod.label} cannot pull {'its image' if spec.manifest else f'the image {spec.image}'}."
    return Finding("image-pull", message, fix, permanent=pod.reason in _HOPELESS, evidence=pod.message)


def _unschedulable(pod: PodStatus) -> Finding:
    reasons = []
    for count, reason in _COUNTED_REASON.findall(pod.message.partition("preemption:")[0]):
        matches = ((re.fullmatch(pattern, reason), words) for pattern, words in _OF_NODES.items())
        said = next((match.expand(words) for match, words in matches if match), reason)
        reasons.append(f"{said} ({count} {'node' if count == '1' else 'nodes'})")
    message = f"No node can take pod {pod.label}{': ' * bool(reasons)}{'; '.join(reasons)}."
    fix = "It starts when a node has room. Smaller pods are easier to place."
    return Finding("unschedulable", message, fix, evidence=pod.message)


def _by_autoscaler(pod: PodStatus, events: Sequence[EventText]) -> Finding | None:
    """Its last word counts, since it keeps trying."""
    for event in (each for each in reversed(events) if each.subject == pod.name):
        if event.reason in ("TriggeredScaleUp", "Nominated"):
            return Finding("unschedulable", f"A new node is being started for pod {pod.label}.", "That takes minutes.")
        # Karpenter shares its reason with the scheduler.
        if event.reason == "NotTriggerScaleUp" or event.message.startswith("Failed to schedule pod"):
            fix = "Allow more instance types or markets, ask for smaller pods, or wait for one to be on offer again."
            return Finding(
                NO_CAPACITY, f"The cluster can get no machine for pod {pod.label}.", fix, evidence=event.message
            )
    return None
