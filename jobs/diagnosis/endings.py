"""Why an attempt failed."""

import re
from collections.abc import Sequence
from dataclasses import replace

from jobs.diagnosis.finding import Finding, sentence
from jobs.kinds.base import GONE, UNPACK_FAILED, PodStatus, keyed_groups
from jobs.kinds.pytorch import rank_of
from jobs.kinds.ray import RAY_MISSING
from jobs.spec.model import JobSpec
from portal.text.durations import say_duration
from portal.text.quantities import memory_quantity, say_memory
from portal.text.terminal import clean_message

NODE_LOST = "node-lost"
SHOWN_LINES, SHOWN_WIDTH, READ_LINES, READ_WIDTH = 12, 200, 200, 1000

_LOSSES = (GONE, "Evicted", "Disrupted", "NodeLost", "Shutdown", "Terminated")
_OWN_DISK_USE = re.compile(r"Usage of EmptyDir volume|exceeded its local ephemeral|local storage usage exceeds")
_NOT_FOUND = re.compile(r"(?:^|: )'?([^\s:']+)'?: (?:command not found|not found|No such file or directory)$")
_TOO_LARGE_FOR_RAY = re.compile(r"ray\.\S+ exceed(s|ed) maximum protobuf size")
_RANK_PREFIX = re.compile(r"^\[rank\d+\]: ?")


def deleted_from_cluster() -> Finding:
    return Finding(
        NODE_LOST, "Its objects were deleted from the cluster.", "This was not the job's doing. Run it again."
    )


def by_controller(kind: str, said: str, pod: Finding | None) -> Finding:
    if pod is None:
        return Finding(
            "failed", f"The {kind} failed. {sentence(said) if said else ''}".strip(), "Its log should say why."
        )
    return replace(pod, message=f"{pod.message} The {kind} says: {sentence(said)}" if said else pod.message)


def timed_out(seconds: int) -> Finding:
    return Finding("timeout", f"It ran past its time limit of {say_duration(seconds)}.", "Raise the limit (timeout_s).")


def kept(label: str, exit_code: int, keep_s: int, last_lines: Sequence[str]) -> Finding:
    cause = with_log(Finding("failed", f"Pod {label} failed with exit code {exit_code}.", ""), last_lines)
    message = f"{sentence(cause.message)} The job's pods are kept for {say_duration(keep_s)}, and charged as usual."
    fix = "The Config tab has kubectl commands to look inside. Cancel the job to free them sooner."
    return Finding("pods-kept", message, fix, evidence=cause.evidence)


def failure(spec: JobSpec, pod: PodStatus, *, local: bool) -> Finding:
    found = replace(_failure(spec, pod, local), pod=pod.name)
    if spec.kind == "pytorch" and spec.pod_count > 1:
        return replace(found, message=f"Rank {rank_of(spec, pod)} failed first. {found.message}")
    return found


def _memory_of(spec: JobSpec, pod: PodStatus) -> str:
    """A manifest's limit may be another than its request."""
    return "memory" if spec.native else f"its {say_memory(keyed_groups(spec)[pod.group].pod.memory)} of memory"


def _more_memory(spec: JobSpec, pod: PodStatus) -> str:
    if spec.native:
        return "Raise its memory request and limit, perhaps to twice as much."
    return f"Ask for more, such as {memory_quantity(2 * keyed_groups(spec)[pod.group].pod.memory)}."


def _failure(spec: JobSpec, pod: PodStatus, local: bool) -> Finding:
    if pod.message == RAY_MISSING:
        if local:
            fix = "Install Jobdeck with its ray extra."
            return Finding("ray-missing", "Ray is not installed on the portal's machine.", fix, permanent=True)
        fix = "Use an image with ray[default], such as rayproject/ray. Installing it in the entrypoint is too late."
        return Finding("ray-missing", f"The image {spec.image} does not have Ray.", fix, permanent=True)
    if pod.reason == "Evicted" and _OWN_DISK_USE.search(pod.message):
        message = f"Pod {pod.label} was evicted for using too much disk. {pod.message}"
        return Finding("failed", message, "Ask for more scratch space, or write to a volume.")
    if pod.reason in _LOSSES:
        if local:
            return Finding(NODE_LOST, "The portal stopped while the job ran, which ended it.", "Run it again.")
        message = f"Pod {pod.label} was deleted or evicted. {pod.message}".strip()
        return Finding(NODE_LOST, message, "This was not the job's doing. Run it again.")
    if pod.reason == UNPACK_FAILED:
        message = f"Pod {pod.label} could not unpack the working directory: {pod.message}"
        fix = "Check the upload, and that the disk has room." if local else "The image must have tar and gzip."
        return Finding("failed", message, fix, permanent="not found" in pod.message)
    if pod.reason == "StartError":
        message = f"Pod {pod.label} could not start: {pod.message}"
        fix = "Check its command." if spec.native else "The image must have /bin/sh."
        return Finding("failed", message, fix, permanent="/bin/sh" in pod.message)
    if pod.reason == "OOMKilled" or (pod.exit_code == 137 and not local):
        probably = "" if pod.reason == "OOMKilled" else "probably "
        return Finding(
            "out-of-memory", f"Pod {pod.label} {probably}ran out of {_memory_of(spec, pod)}.", _more_memory(spec, pod)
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


def with_log(cause: Finding, last_lines: Sequence[str]) -> Finding:
    """The cause, as far as the end of the failed pod's log makes it clearer."""
    lines = [_RANK_PREFIX.sub("", line[:READ_WIDTH]).rstrip() for line in last_lines if line.strip()]
    if cause.code not in ("failed", "command-not-found") or not lines:
        return cause
    if flood := next(filter(_TOO_LARGE_FOR_RAY.search, lines), None):
        message = f"{cause.message} One of Ray's messages passed its limit of 2 GB."
        fix = "Give each task a batch of items, keep fewer tasks pending with ray.wait, and pass large data by ray.put."
        return replace(cause, code="ray-task-flood", message=message, fix=fix, evidence=_excerpt([flood]))
    if cause.code == "command-not-found" and (found := next(filter(None, map(_NOT_FOUND.search, lines[::-1])), None)):
        message = cause.message.replace("a command", f"the command {clean_message(found[1], limit=100)}")
        fix = "Check its spelling, and that it is installed."
        return replace(cause, message=message, fix=fix, evidence=_excerpt([found.string]))
    if traceback := _last_traceback(lines):
        message = f"{cause.message} {clean_message(traceback[-1], limit=SHOWN_WIDTH)}"
        return replace(cause, message=message, fix="", evidence=_excerpt(traceback))
    return replace(cause, evidence=_excerpt(lines))


def _last_traceback(lines: Sequence[str]) -> Sequence[str]:
    """Python's. Ray and torchrun wrap the real error in one of their own."""
    for start in (index for index in reversed(range(len(lines))) if lines[index].startswith("Traceback (most")):
        for end in range(start + 1, len(lines)):
            if not (lines[end][:1].isspace() or "RayTaskError" in lines[end]):
                if "ChildFailedError" not in lines[end]:
                    return lines[start : end + 1]
                break
    return []


def _excerpt(lines: Sequence[str]) -> str:
    return "\n".join(line[:SHOWN_WIDTH] for line in lines[-SHOWN_LINES:])
