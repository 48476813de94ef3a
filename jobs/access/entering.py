"""Who may enter a job, and the pod that they get into."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import IO

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.actions import may_act_on
from jobs.backends.base import Backend, BackendError, Denied, Unreachable
from jobs.backends.streams import CommandResult, Stream, communicate
from jobs.broadcast_topics import job_topic
from jobs.clusters.connections import connect
from jobs.kinds import workspace, wrapper
from jobs.kinds.base import LaunchSpec, Phase, Program, keyed_groups
from jobs.logs.selection import choose_attempt, choose_pod
from jobs.models import Attempt, Event, Job, Pod
from jobs.submit.new_attempts import new_event
from portal.core import audit
from portal.core.broadcasts import broadcast
from portal.core.models import User

ENTERED = "Entered"  # the reason of the event that tells of an operator
SAME_VISIT = timedelta(minutes=10)
MOST_AUDITED_CHARACTERS = 1000
# Not a login shell, whose profile would replace the image's PATH.
SHELL = ["/bin/sh", "-c", 'export LANG="${LANG:-C.UTF-8}"; exec "$(command -v bash || echo /bin/sh)" -i']


@dataclass(frozen=True)
class EnteredPod:
    backend: Backend
    launch: LaunchSpec
    name: str
    label: str
    container: str

    async def open_exec(self, command: Sequence[str], *, tty: bool = False) -> Stream:
        """With the variables that the job's own command has."""
        spec = self.launch.spec
        script = ["export TERM=xterm-256color COLORTERM=truecolor"] if tty else []
        if not spec.manifest:
            script += [wrapper.FIND_HOME, workspace.ENTER_HOME]
            script += ['export RAY_ADDRESS="${RAY_ADDRESS:-auto}"'] if spec.kind == "ray" else []
        command = ["/bin/sh", "-c", "\n".join([*script, 'exec "$@"']), "sh", *command]
        command = command if spec.manifest else self.launch.command(Program(command))
        return await self.backend.open_exec(self.launch, self.name, self.container, command, tty=tty)

    async def open_port(self, port: int) -> Stream:
        return await self.backend.open_port(self.launch, self.name, port)

    async def run(
        self,
        script: str,
        *arguments: str,
        stdin: bytes = b"",
        limit: int = 2**23,
        seconds: float = 30,
        into: IO[bytes] | None = None,
    ) -> CommandResult:
        """One of Jobdeck's own scripts, to its end."""
        try:
            async with asyncio.timeout(seconds):
                stream = await self.open_exec(["/bin/sh", "-c", script, "sh", *arguments])
                async with contextlib.aclosing(stream):
                    output = await communicate(stream, stdin, limit, into)
        except TimeoutError:
            raise Unreachable(f"Pod {self.label} did not answer within {seconds} seconds.") from None
        if output.status.error:
            raise Unreachable(output.status.error)
        return output


def why_not(job: Job, user: User) -> str:
    """For someone who sees the job. Blank if they may enter it."""
    if job.is_build:
        return "Nobody can enter a build, since its pod holds the registry's credentials."
    if user.is_operator or (job.owner_id == user.pk and may_act_on(job, user)):
        return ""
    return "Only a job's owner, while a member of its queue, and operators can enter it."


def find_job(job_id: str, user: User) -> Job:
    job = Job.objects.visible_to(user).defer("filled").find(job_id)
    if reason := why_not(job, user):
        raise PermissionDenied(reason)
    return job


def enter(job: Job, user: User, doing: str, *, pod: str = "", command: str = "") -> EnteredPod:
    """`job` is from `find_job`. Without a pod's name it is the head, or the first. `doing` is as in “opened a port”."""
    attempt, running = require_running(job)
    if command:  # a pod that is kept is there to be looked into
        running.sort(key=lambda each: each.kept_at is None)
    try:
        pod_id, container = choose_pod(attempt, pod)
    except Http404:
        raise InputError(f"The job has no pod {pod}. Running are: {_some(running)}.") from None
    chosen = next((each for each in running if pod_id in (None, each.pk)), None)
    if chosen is None:
        raise InputError(f"Pod {pod} is not running. Running are: {_some(running)}.")
    [entered] = connect_to(attempt, [chosen], container)
    record_entry(attempt, user, doing, command)
    return entered


def require_running(job: Job) -> tuple[Attempt, list[Pod]]:
    attempt = choose_attempt(job, None)
    if not (running := running_pods(attempt)):
        raise InputError(f"No pod of the job is running. It is {job.state}.")
    return attempt, running


def running_pods(attempt: Attempt, among: Sequence[Pod] | None = None) -> list[Pod]:
    """In the order of their groups, which begins with the head."""
    order = {
        key: (group.role != "head", place) for place, (key, group) in enumerate(keyed_groups(attempt.spec).items())
    }
    every = attempt.pods.all() if among is None else among
    pods = [pod for pod in every if pod.phase == Phase.RUNNING and not attempt.cleared_at]
    return sorted(pods, key=lambda pod: (order.get(pod.group, (True, len(order))), pod.index))


def connect_to(attempt: Attempt, pods: Sequence[Pod], container: str = "") -> list[EnteredPod]:
    if not pods:
        return []
    backend, launch = connect(attempt)
    return [
        EnteredPod(
            backend, launch, pod.name, pod.label, container or (pod.containers[0].name if pod.containers else "")
        )
        for pod in pods
    ]


def record_entry(attempt: Attempt, user: User, doing: str, command: str = "") -> None:
    """Of an operator in someone else's job. Each command is audited, but not each of a port's many connections."""
    if user.pk == attempt.job.owner_id:
        return
    message = f"Operator {user} {doing}."
    is_new = not attempt.events.filter(reason=ENTERED, message=message, at__gt=timezone.now() - SAME_VISIT).exists()
    with transaction.atomic():
        if is_new:
            new_event(attempt, ENTERED, message).save()
            broadcast(job_topic(attempt.job_id))
        if is_new or command:
            details = {"command": command[:MOST_AUDITED_CHARACTERS]} if command else {}
            audit.record(user, "job.enter", attempt.job, owner=attempt.job.owner.username, how=doing, **details)


def entries(job: Job) -> QuerySet[Event]:
    return Event.objects.filter(attempt__job=job, reason=ENTERED).order_by("-at")


def in_words(error: Exception) -> str:
    if isinstance(error, Denied):
        return f"The cluster does not let the portal do this. An operator can test the cluster's connection. {error}"
    if isinstance(error, InputError | BackendError | PermissionDenied):
        return str(error)
    return "You no longer have access."


def _some(pods: Sequence[Pod]) -> str:
    return ", ".join(pod.label for pod in pods[:10]) + " and more" * (len(pods) > 10)
