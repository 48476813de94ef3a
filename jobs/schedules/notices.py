"""Telling a schedule's owner of trouble. They are told in the browser even without having asked for that."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs import send_task
from jobs.broadcast_topics import notices_topic
from jobs.models import Channel, Notice, Occasion, Schedule, Subscription
from jobs.notices import outbox
from portal.core.broadcasts import broadcast
from portal.core.models import User
from quotas.models import Membership
from quotas.spec.departments import Role


def tell(schedule: Schedule, what: str, text: str, *, key: str, path: str = "") -> None:
    """Inside the transaction that makes the change. Nobody is told twice under one key."""
    people, path = list(_people(schedule)), path or schedule.get_absolute_url()
    message = outbox.Message(key, Occasion.FAILED, f"Schedule {schedule} {what}", text, path)
    wanted = [Subscription(user=each, channel=Channel.BROWSER) for each in people]
    wanted += Subscription.objects.filter(user__in=people, occasion=Occasion.FAILED, channel=Channel.EMAIL)
    Notice.objects.bulk_create(outbox.addressed(message, schedule.queue, timezone.now(), wanted), ignore_conflicts=True)
    broadcast(*(notices_topic(each.pk) for each in people))
    send_task.notices()


def _people(schedule: Schedule) -> QuerySet[User]:
    """Where its owner can read no notice, the owners of its department do, or else the operators."""
    readers = User.objects.filter(is_active=True, is_service=False)
    roles = Membership.objects.filter(department__in=schedule.queue.lineage.all(), role=Role.OWNER)
    owners = readers.filter(Q(pk__in=roles.values("user")) | Q(groups__in=roles.values("group"))).distinct()
    return readers.filter(pk=schedule.owner_id) or owners or readers.filter(is_operator=True)
