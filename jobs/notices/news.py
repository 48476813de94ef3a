"""From what happens to who is told. News is stored in the transaction that made it, and handed out after the commit."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from jobs import sets
from jobs.lifecycle import wake
from jobs.models import Channel, Job, News, Notice, Occasion, Subscription, Webhook
from jobs.topics import notices_topic
from portal.core.live import nudge
from portal.core.models import random_id
from quotas.models import BudgetAlarm, Tenant

BATCH = 200
QUIET_S = 600  # in which a job, or a set, is said to be evicted only once


class Message(NamedTuple):
    key: str
    occasion: str
    title: str
    text: str
    path: str


def job_ended(job: Job) -> None:
    """Whoever cancels their own job knows."""
    if job.state != Job.State.CANCELLED or job.cancelled_by_id != job.owner_id:
        _store(Occasion.SUCCEEDED if job.state == Job.State.SUCCEEDED else Occasion.FAILED, job, job.reason)


def job_evicted(job: Job, why: str) -> None:
    _store(Occasion.EVICTED, job, why)


def budget_crossed(alarm: BudgetAlarm) -> None:
    title = f"The budget of {alarm.tenant} is {'spent' if alarm.is_spent else 'running out'}"
    text = f"{title}\n{alarm.message}" + " Its new jobs wait." * alarm.holds_jobs
    News.objects.create(occasion=Occasion.BUDGET, tenant=alarm.tenant, text=text)
    wake.notices()


def _store(occasion: Occasion, job: Job, text: str) -> None:
    """The job that needs an image tells of its build."""
    if not job.is_build and (Subscription.objects.filter(user=job.owner_id).exists() or Webhook.objects.exists()):
        News.objects.create(occasion=occasion, tenant_id=job.queue_id, job=job, text=text)
        wake.notices()


def hand_out() -> None:
    while News.objects.exists():
        with transaction.atomic():
            batch = list(News.objects.select_for_update(skip_locked=True).order_by("pk")[:BATCH])
            notices = [notice for news in batch for notice in _notices(news)]
            Notice.objects.bulk_create(notices, ignore_conflicts=True)
            News.objects.filter(pk__in=[each.pk for each in batch]).delete()
            nudge(*{notices_topic(each.user_id) for each in notices if each.user_id})
        if not batch:  # another worker has them
            return


def _notices(news: News) -> Iterator[Notice]:
    message = _of_job(news, news.job) if news.job else _of_budget(news)
    if message is None:
        return
    content = {**message._asdict(), "tenant": news.tenant, "at": news.at}
    wanted = Subscription.objects.filter(occasion=message.occasion, user__is_active=True).select_related("user")
    for each in wanted.filter(user=news.job.owner_id) if news.job else wanted:
        if Tenant.objects.visible_to(each.user).filter(pk=news.tenant_id).exists():
            due_at = None if each.channel == Channel.BROWSER else timezone.now()
            key = f"{message.key} {each.channel} {each.user_id}"
            yield Notice(channel=each.channel, user=each.user, due_at=due_at, **content | {"key": key})
    for hook in Webhook.objects.filter(tenant__in=news.tenant.lineage.all()):
        if message.occasion in hook.occasions:
            key = f"{message.key} webhook {hook.pk}"
            yield Notice(channel=Channel.WEBHOOK, webhook=hook, due_at=timezone.now(), **content | {"key": key})


def _of_budget(news: News) -> Message:
    path = f"{reverse('costs')}?department={news.tenant}"
    title, _, text = news.text.partition("\n")
    return Message(random_id(), news.occasion, title, text, path)


def _of_job(news: News, job: Job) -> Message | None:
    """A sweep of ten thousand jobs is one piece of news."""
    if news.occasion == Occasion.EVICTED:
        key = f"evicted {job.job_set_id or job.pk} {news.at.timestamp() // QUIET_S:.0f}"
        return Message(key, news.occasion, f"{job} was evicted", news.text, job.get_absolute_url())
    if job.job_set is None:
        title = f"{job} {'was ' * (job.state == Job.State.CANCELLED)}{job.state}"
        return Message(f"ended {job.pk}", news.occasion, title, news.text, job.get_absolute_url())
    theirs = sets.current_jobs(job.job_set).filter(owner=job.owner_id)
    if theirs.unfinished().exists():
        return None
    counts, last = sets.count_by_state(theirs), theirs.only("pk").latest("ended_at", "pk")
    occasion = Occasion.SUCCEEDED if counts.keys() == {Job.State.SUCCEEDED} else Occasion.FAILED
    text = ", ".join(f"{counts[state]:,} {state}" for state in Job.FINAL if state in counts)
    title = f"The jobs of {job.owner} in set {job.job_set} have ended"
    return Message(f"ended {last.pk}", occasion, title, f"{text}.", job.job_set.get_absolute_url())
