"""WebSockets: broadcasts for open pages, and log lines by cursor."""

from typing import Any

from django.http import Http404, QueryDict
from django.urls import path, re_path
from rest_framework.serializers import Serializer

from jobs.access.sockets import ExecSocket, PortSocket
from jobs.api.job_sets import EventQuery, event_page
from jobs.api.serializers import LogQuery
from jobs.broadcast_topics import job_topic, log_topic, notices_topic, replay_topic
from jobs.logs import store
from jobs.logs.selection import choose_attempt, choose_pod
from jobs.models import Attempt, Job, JobSet, Pod
from jobs.notices.actions import unread
from jobs.ray_api.tail import TailSocket
from jobs.ray_api.urls import TAIL_ROUTE
from jobs.workspaces.ssh import SshSocket
from portal.core.files.storages import StoreError
from portal.core.models import User
from portal.core.sockets.consumers import TopicConsumer
from portal.core.sockets.fanout import Question
from quotas.broadcast_topics import queue_topic, queue_topics

MOST_BADGES = 20


class QueuesSocket(TopicConsumer):
    """Tells the job list and the usage pages to look again."""

    pause_seconds, takes_turns = 0.25, True

    def topics(self, user: User) -> list[str]:
        return queue_topics(user)


class JobSocket(TopicConsumer):
    """Tells a job's page to look again, and meanwhile how its pods have changed."""

    pause_seconds, takes_turns = 0.02, True

    def check(self, user: User) -> None:
        jobs = Job.objects.visible_to(user).only("attempt_count", "build", "kind")
        self.job = jobs.find(self.scope["url_route"]["kwargs"]["job_id"])

    def topics(self, user: User) -> list[str]:
        builds = Attempt.objects.filter(job=self.job.build_id or "", cleared_at=None)  # the page shows its last lines
        return [
            job_topic(self.job.pk),
            *(topic for each in builds for topic in (job_topic(each.job_id), log_topic(each.pk))),
        ]

    def question(self) -> Question:
        return _latest_badges, self.job.pk, self.job.is_build


def _latest_badges(job_id: str, is_build: bool) -> dict[str, Any]:
    pods = Pod.objects.filter(attempt__job=job_id).only("phase", "ready", "reason", "exit_code").order_by("-seen_at")
    return {"badges": {f"pod-{pod.pk}-state": pod.badge(is_build) for pod in pods[:MOST_BADGES]}}


class LogSocket(JobSocket):
    """Sends the lines after `after`, in order. A client reconnects with the last number it has."""

    pause_seconds, takes_turns = 0.01, False

    def topics(self, user: User) -> list[str]:
        self.query = _read_query(LogQuery, self.scope)
        attempt = choose_attempt(self.job, self.query.get("attempt"))
        self.source, self.after = (attempt.pk, *choose_pod(attempt, self.query["pod"])), self.query["after"]
        self.is_slow = attempt.ended_at is not None
        return [log_topic(attempt.pk), job_topic(self.job.pk)]

    def question(self) -> Question:
        return _lines, self.job.pk, self.source, self.after, self.query["limit"], self.query.get("tail")

    def note_sent(self, message: dict[str, Any]) -> None:
        self.after = message["lines"][-1]["number"] if message["lines"] else self.after
        self.is_slow |= message["is_complete"]


def _lines(job_id: str, source: tuple[Any, ...], after: int, limit: int, tail: int | None) -> dict[str, Any]:
    view = store.open_view(*source)
    if tail:  # a page that shows the end has no use for the middle
        after = max(after, view.total - tail)
    progress: dict[str, Any]
    try:
        lines = view.read(after, limit)
        progress = {"total": view.total, "is_complete": view.is_complete, "more": after + len(lines) < view.total}
    except StoreError as error:  # no client takes this for the end, and the next heartbeat tries again
        lines, progress = [], {"total": view.total, "is_complete": False, "more": False, "trouble": str(error)}
    output = {"lines": lines, "unfinished": [] if view.is_complete else store.unfinished_lines(*source)}
    return {**Job.objects.values("state", "reason", "attempt_count").get(pk=job_id), **output, **progress}


class SetEventsSocket(TopicConsumer):
    """Sends a set's events after `after`, in order. A client reconnects with the last number it has."""

    pause_seconds = 0.1

    def check(self, user: User) -> None:
        self.job_set = JobSet.objects.visible_to(user).find(self.scope["url_route"]["kwargs"]["set_id"])

    def topics(self, user: User) -> list[str]:
        query = _read_query(EventQuery, self.scope)
        self.after, self.limit = query["after"], query["limit"]
        return [queue_topic(self.job_set.queue_id)]

    def question(self) -> Question:
        return _events, self.job_set.pk, self.after, self.limit

    def note_sent(self, message: dict[str, Any]) -> None:
        self.after = message["events"][-1]["number"] if message["events"] else self.after


def _events(set_id: str, after: int, limit: int) -> dict[str, Any]:
    return event_page(JobSet.objects.find(set_id), after, limit)


def _read_query(reader: type[Serializer[Any]], scope: Any) -> dict[str, Any]:
    query = reader(data=QueryDict(scope["query_string"]))
    if not query.is_valid():
        raise Http404
    return dict(query.validated_data)


class ReplaySocket(TopicConsumer):
    """Tells a replay's page to look again."""

    def check(self, user: User) -> None:
        if not user.is_operator:
            raise Http404

    def topics(self, user: User) -> list[str]:
        return [replay_topic(self.scope["url_route"]["kwargs"]["replay_id"])]


class NoticesSocket(TopicConsumer):
    """Sends the user's newest unread notices, and how many there are."""

    pause_seconds, takes_turns = 0.25, True

    def topics(self, user: User) -> list[str]:
        self.user = user
        return [notices_topic(user.pk)]

    def question(self) -> Question:
        return _notices, self.user


def _notices(user: User) -> dict[str, Any]:
    newest = list(unread(user).values("id", "key", "title", "text", "path")[:3])
    return {"notices": newest, "count": unread(user).count() if newest else 0}


class UnknownSocket(TopicConsumer):
    def topics(self, user: User) -> list[str]:
        raise Http404


_CONSUMERS: dict[str, Any] = {
    "ws/queues/": QueuesSocket,
    "ws/jobs/<slug:job_id>/": JobSocket,
    "ws/jobs/<slug:job_id>/log/": LogSocket,
    "ws/jobs/<slug:job_id>/exec/": ExecSocket,
    "ws/jobs/<slug:job_id>/port/": PortSocket,
    "ws/workspaces/<slug:name>/ssh/": SshSocket,
    "ws/job-sets/<slug:set_id>/events/": SetEventsSocket,
    "ws/replays/<slug:replay_id>/": ReplaySocket,
    "ws/notices/": NoticesSocket,
    "<path:anything>": UnknownSocket,
}
_RAY_TAIL: Any = TailSocket.as_asgi()
socket_routes: list[Any] = [
    re_path(TAIL_ROUTE, _RAY_TAIL),
    *(path(route, consumer.as_asgi()) for route, consumer in _CONSUMERS.items()),
]
