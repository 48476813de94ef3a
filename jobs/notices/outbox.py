"""From what happens to who is told. An entry is stored with the change, and handed out after the commit."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from jobs import job_sets, send_task
from jobs.broadcast_topics import notices_topic
from jobs.models import Channel, Job, Notice, Occasion, OutboxEntry, Subscription, Webhook
from portal.core.broadcasts import broadcast
from portal.core.models import random_id
from quotas.models import BudgetAlarm, Department

BATCH = 200
QUIET_S = 600  # in which a job, or a set, is said to be evicted, or to hang, only once


class Message(NamedTuple):
    key: str
    occasion: str
    title: str
    text: str
    path: str


def job_ended(job: Job) -> None:
    """Whoever cancels their own job knows."""
    if job.is_skipped and not job.job_set_id:
        return
    if job.state != Job.State.CANCELLED or job.cancelled_by_id != job.owner_id:
        _store(Occasion.SUCCEEDED if job.state == Job.State.SUCCEEDED else Occasion.FAILED, job, job.reason)


def job_evicted(job: Job, why: str) -> None:
    _store(Occasion.EVICTED, job, why)


def job_stalled(job: Job, why: str) -> None:
    """Its owner is told in the browser even without having asked for that."""
    OutboxEntry.objects.create(occasion=Occasion.STALLED, department_id=job.queue_id, job=job, text=why)
    send_task.notices()


def workspace_is_idle(job: Job, warning: str) -> None:
    """Its owner is told in the browser even without having asked for that."""
    OutboxEntry.objects.create(occasion=Occasion.IDLE, department_id=job.queue_id, job=job, text=warning)
    send_task.notices()


def budget_crossed(alarm: BudgetAlarm) -> None:
    title = f"The budget of {alarm.department} is {'spent' if alarm.is_spent else 'running out'}"
    text = f"{title}\n{alarm.message}" + " Its new jobs wait." * alarm.holds_jobs
    OutboxEntry.objects.create(occasion=Occasion.BUDGET, department=alarm.department, text=text)
    send_task.notices()


def _store(occasion: Occasion, job: Job, text: str) -> None:
    """The job that needs an image tells of its build."""
    if not job.is_build and (Subscription.objects.filter(user=job.owner_id).exists() or Webhook.objects.exists()):
        OutboxEntry.objects.create(occasion=occasion, department_id=job.queue_id, job=job, text=text)
        send_task.notices()


def make_notices() -> None:
    while OutboxEntry.objects.exists():
        with transaction.atomic():
            batch = list(OutboxEntry.objects.select_for_update(skip_locked=True).order_by("pk")[:BATCH])
            notices = [notice for entry in batch for notice in _notices(entry)]
            Notice.objects.bulk_create(notices, ignore_conflicts=True)
            OutboxEntry.objects.filter(pk__in=[each.pk for each in batch]).delete()
            broadcast(*{notices_topic(each.user_id) for each in notices if each.user_id})
        if not batch:  # another worker has them
            return


def _notices(entry: OutboxEntry) -> Iterator[Notice]:
    message = _of_job(entry, entry.job) if entry.job else _of_budget(entry)
    if message is None:
        return
    wanted = Subscription.objects.filter(occasion=message.occasion, user__is_active=True).select_related("user")
    subscriptions = list(wanted.filter(user=entry.job.owner_id) if entry.job else wanted)
    if entry.job and entry.occasion in (Occasion.IDLE, Occasion.STALLED):
        subscriptions.append(Subscription(user=entry.job.owner, channel=Channel.BROWSER))
    about = Department.objects.filter(pk=entry.department_id)
    allowed = [each for each in subscriptions if about.visible_to(each.user).exists()]
    yield from addressed(message, entry.department, entry.at, allowed)


def addressed(message: Message, department: Department, at: datetime, to: list[Subscription]) -> Iterator[Notice]:
    """A notice for each of these, and for each webhook that wants it."""
    content = {**message._asdict(), "department": department, "at": at}
    for each in to:
        due_at = None if each.channel == Channel.BROWSER else timezone.now()
        key = f"{message.key} {each.channel} {each.user_id}"
        yield Notice(channel=each.channel, user=each.user, due_at=due_at, **content | {"key": key})
    for hook in Webhook.objects.filter(department__in=department.lineage.all()):
        if message.occasion in hook.occasions:
            key = f"{message.key} webhook {hook.pk}"
            yield Notice(channel=Channel.WEBHOOK, webhook=hook, due_at=timezone.now(), **content | {"key": key})


def _of_budget(entry: OutboxEntry) -> Message:
    path = f"{reverse('costs')}?department={entry.department}"
    title, _, text = entry.text.partition("\n")
    return Message(random_id(), entry.occasion, title, text, path)


def _of_job(entry: OutboxEntry, job: Job) -> Message | None:
    """A sweep of ten thousand jobs makes one message."""
    if entry.occasion == Occasion.IDLE:
        return Message(random_id(), entry.occasion, f"{job} was found idle", entry.text, job.get_absolute_url())
    if what := {Occasion.EVICTED.value: "was evicted", Occasion.STALLED.value: "seems to hang"}.get(entry.occasion):
        key = f"{entry.occasion} {job.job_set_id or job.pk} {entry.at.timestamp() // QUIET_S:.0f}"
        return Message(key, entry.occasion, f"{job} {what}", entry.text, job.get_absolute_url())
    if job.job_set is None:
        title = f"{job} {'was ' * (job.state == Job.State.CANCELLED)}{job.state}"
        return Message(f"ended {job.pk}", entry.occasion, title, entry.text, job.get_absolute_url())
    theirs = job_sets.current_jobs(job.job_set).filter(owner=job.owner_id)
    if theirs.unfinished().exists() or not theirs.exists():
        return None
    progress, last = job_sets.progress_by("owner", theirs)[job.owner_id], theirs.only("pk").latest("ended_at", "pk")
    occasion = Occasion.SUCCEEDED if progress.has_succeeded else Occasion.FAILED
    text = progress.in_words
    title = f"The jobs of {job.owner} in set {job.job_set} have ended"
    if job.job_set.is_pipeline:
        title = f"Pipeline {job.job_set} {'succeeded' if progress.has_succeeded else 'did not succeed'}"
    return Message(f"ended {last.pk}", occasion, title, f"{text}.", job.job_set.get_absolute_url())
