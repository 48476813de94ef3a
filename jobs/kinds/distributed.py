"""What the kinds share whose pods run one program together, so that all fail when one does."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from jobs.kinds.base import JobResult, Phase, PodStatus, keyed_groups
from jobs.kinds.batch import Batch
from jobs.spec.model import Group, JobSpec

# The time and text of each of a pod's last lines, by the pod's name.
LastLines = Mapping[str, Sequence[tuple[str, str]]]

# How the last words of a pod begin that could not start its framework.
MISSING, UNREACHABLE = "Missing from the image: ", "No answer from "
_HEAD_START = timedelta(seconds=5)  # that a head may have on the worker that it follows


class Report(NamedTuple):
    """Of a failure that began in another pod than the one that ended with it."""

    sentence: str
    pod_name: str = ""


class Distributed(Batch):
    needs_service = True
    needs_cluster = True  # its pods need host names of their own, and listen on more than loopback
    image_advice = ""  # for an image that lacks something
    bystander: re.Pattern[str]  # what the framework says in a pod that has only lost another

    def member(self, spec: JobSpec, pod: PodStatus) -> str:
        """What the framework calls the pod, as in “Rank 1”. Blank if the pod's own name says it all."""
        return ""

    def first_to_fail(self, pods: Sequence[PodStatus], last_lines: LastLines) -> PodStatus | None:
        """The others follow it within the one second that Kubernetes' times tell apart, so their last words decide."""

        def failed_at(pod: PodStatus) -> str:
            times = [
                time
                for time, text in last_lines.get(pod.name, [])
                if text.lstrip("[rank0123456789]: ").startswith("Traceback")
            ]
            return times[0] if times else pod.finished_at.isoformat() if pod.finished_at else "9"

        def is_at_fault(pod: PodStatus) -> bool:
            return has_failed(pod) and not any(self.bystander.search(text) for _, text in last_lines.get(pod.name, []))

        return min(filter(is_at_fault, pods), key=failed_at, default=None)

    def reported_by(self, pod: PodStatus, pods: Sequence[PodStatus], last_lines: LastLines) -> Report | None:
        return None

    def without_aftermath(self, lines: Sequence[str]) -> Sequence[str]:
        """The end of a failed pod's log, less what the framework adds after the program's own error."""
        return lines


class LedByHead(Distributed):
    """Only the head runs the entrypoint. The workers run what it sends them, and never end by themselves."""

    def result(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> JobResult | None:
        return result_of_groups(["head"], spec, pods, now)

    def first_to_fail(self, pods: Sequence[PodStatus], last_lines: LastLines) -> PodStatus | None:
        """A head follows a worker at once, and may even end sooner. Workers outlive their head by minutes."""
        if lacking := next((pod for pod in pods if pod.message.startswith(MISSING)), None):
            return lacking  # all fail alike, but one that was told to stop meanwhile no longer says why
        endings = [
            (pod.finished_at + _HEAD_START * (pod.group == "head"), pod)
            for pod in pods
            if has_failed(pod) and pod.finished_at and not pod.disrupted_at
        ]
        return min(endings, key=lambda each: each[0])[1] if endings else None


def has_failed(pod: PodStatus) -> bool:
    """Even if it was told to stop meanwhile."""
    return pod.phase == Phase.FAILED or pod.exit_code not in (None, 0, 137, 143)


def result_of_groups(keys: Sequence[str], spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> JobResult | None:
    """The attempt succeeds once these groups have, unless any pod failed before that."""
    groups = keyed_groups(spec)
    done = {pod.label: pod.finished_at or now for pod in pods if pod.group in keys and pod.phase == Phase.SUCCEEDED}
    failed = [pod for pod in pods if pod.phase == Phase.FAILED]
    first = min(failed, key=lambda pod: pod.finished_at or now, default=None)
    is_done = len(done) == sum(groups[key].count for key in keys)
    if is_done and (first is None or (first.finished_at or now) >= max(done.values())):
        return JobResult(succeeded=True)
    return JobResult(succeeded=False, culprit=first) if first else None


def first_rank(groups: Sequence[Group], group: Group) -> int:
    """Pods are numbered through these groups, in their order."""
    return sum(each.count for each in groups[: groups.index(group)])


def rank_of(spec: JobSpec, pod: PodStatus) -> int:
    return first_rank(spec.groups, keyed_groups(spec)[pod.group]) + (pod.index or 0)


def workers_of(spec: JobSpec) -> dict[str, Group]:
    return {key: group for key, group in keyed_groups(spec).items() if group.role == "worker"}


def sitecustomize() -> dict[str, str]:
    """A helper file, for the kinds that put their helpers on Python's path."""
    return {"sitecustomize.py": Path(__file__).with_name("exit_on_exception.py").read_text("utf-8")}


def unless_set(defaults: Mapping[str, str], spec: JobSpec) -> dict[str, str]:
    """Those of the variables that the job does not set itself."""
    own = spec.env.keys() | dict(spec.expanded_env).keys() | set(spec.secret_variables)
    return {name: value for name, value in defaults.items() if name not in own}
