"""WebSockets: nudges for open pages, and log lines by cursor."""

from typing import Any

from django.http import Http404, QueryDict
from django.urls import path

from jobs.api.serializers import LogQuery
from jobs.api.sets import EventQuery, event_page
from jobs.logs import store
from jobs.logs.selection import choose_attempt, choose_pod
from jobs.models import Attempt, Job, JobSet
from jobs.notices.actions import unread
from jobs.topics import job_topic, log_topic, notices_topic, replay_topic
from portal.core.models import User
from portal.core.sockets import NudgedConsumer
from quotas.topics import queue_topic, queue_topics


class QueuesSocket(NudgedConsumer):
    """Tells the job list and the usage pages to look again."""

    pause_seconds = 0.25

    def topics(self, user: User) -> list[str]:
        return queue_topics(user)

    def next_message(self, user: User) -> dict[str, Any]:
        return {}


class JobSocket(NudgedConsumer):
    """Tells a job's page to look again."""

    pause_seconds = 0.1

    def job(self, user: User) -> Job:
        jobs = Job.objects.visible_to(user).only("state", "reason", "attempt_count", "build")
        return jobs.find(self.scope["url_route"]["kwargs"]["job_id"])

    def topics(self, user: User) -> list[str]:
        job = self.job(user)
        builds = Attempt.objects.filter(job=job.build_id or "", cleared_at=None)  # the page shows its last lines
        return [
            job_topic(job.pk),
            *(topic for each in builds for topic in (job_topic(each.job_id), log_topic(each.pk))),
        ]

    def next_message(self, user: User) -> dict[str, Any]:
        job = self.job(user)
        return {"state": job.state, "reason": job.reason}


class LogSocket(JobSocket):
    """Sends the lines after `after`, in order. A client reconnects with the last number it has."""

    pause_seconds = 0.01

    def topics(self, user: User) -> list[str]:
        job = self.job(user)
        query = LogQuery(data=QueryDict(self.scope["query_string"]))
        if not query.is_valid():
            raise Http404
        self.query = query.validated_data
        attempt = choose_attempt(job, self.query.get("attempt"))
        self.attempt_id, self.pod = attempt.pk, choose_pod(attempt, self.query["pod"])
        self.after = self.query["after"]
        return [job_topic(job.pk), log_topic(attempt.pk)]

    def next_message(self, user: User) -> dict[str, Any]:
        view = store.open_view(self.attempt_id, *self.pod)
        if tail := self.query.get("tail"):  # a page that shows the end has no use for the middle
            self.after = max(self.after, view.total - tail)
        lines = view.read(self.after, self.query["limit"])
        self.after += len(lines)
        progress = {"total": view.total, "is_complete": view.is_complete, "more": self.after < view.total}
        return {**super().next_message(user), "lines": lines, **progress}


class SetEventsSocket(NudgedConsumer):
    """Sends a set's events after `after`, in order. A client reconnects with the last number it has."""

    pause_seconds = 0.1

    def job_set(self, user: User) -> JobSet:
        return JobSet.objects.visible_to(user).find(self.scope["url_route"]["kwargs"]["set_id"])

    def topics(self, user: User) -> list[str]:
        query = EventQuery(data=QueryDict(self.scope["query_string"]))
        if not query.is_valid():
            raise Http404
        self.after, self.limit = query.validated_data["after"], query.validated_data["limit"]
        return [queue_topic(self.job_set(user).queue_id)]

    def next_message(self, user: User) -> dict[str, Any]:
        page = event_page(self.job_set(user), self.after, self.limit)
        if page["events"]:  # the numbers begin later where old events have been removed
            self.after = page["events"][-1]["number"]
        return page


class ReplaySocket(NudgedConsumer):
    """Tells a replay's page to look again."""

    def topics(self, user: User) -> list[str]:
        self.next_message(user)
        return [replay_topic(self.scope["url_route"]["kwargs"]["replay_id"])]

    def next_message(self, user: User) -> dict[str, Any]:
        if not user.is_operator:
            raise Http404
        return {}


class NoticesSocket(NudgedConsumer):
    """Sends the user's newest unread notices, and how many there are."""

    pause_seconds = 0.25

    def topics(self, user: User) -> list[str]:
        return [notices_topic(user.pk)]

    def next_message(self, user: User) -> dict[str, Any]:
        newest = list(unread(user).values("id", "key", "title", "text", "path")[:3])
        return {"notices": newest, "count": unread(user).count() if newest else 0}


class UnknownSocket(NudgedConsumer):
    def topics(self, user: User) -> list[str]:
        raise Http404


_CONSUMERS: dict[str, Any] = {
    "ws/queues/": QueuesSocket,
    "ws/jobs/<slug:job_id>/": JobSocket,
    "ws/jobs/<slug:job_id>/log/": LogSocket,
    "ws/job-sets/<slug:set_id>/events/": SetEventsSocket,
    "ws/replays/<slug:replay_id>/": ReplaySocket,
    "ws/notices/": NoticesSocket,
    "<path:anything>": UnknownSocket,
}
socket_routes: list[Any] = [path(route, consumer.as_asgi()) for route, consumer in _CONSUMERS.items()]
