"""Choosing what one is told, and operators' webhooks."""

import secrets
from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import send_task
from jobs.broadcast_topics import notices_topic
from jobs.models import Channel, Notice, Occasion, Subscription, Webhook
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.broadcasts import broadcast
from portal.core.models import User, random_id
from quotas.models import Department

TEST = "test"


def occasions_for(user: User) -> list[tuple[str, str]]:
    """With their labels. The weekly summary is for owners."""
    is_owner = Department.objects.owned_by(user).exists()
    return [each for each in Occasion.choices if is_owner or each[0] != Occasion.WEEKLY]


@transaction.atomic
def subscribe(email: str, wanted: Collection[tuple[str, str]], *, actor: User) -> None:
    """To these occasions, each with its channel, in place of the earlier ones."""
    if not email and any(channel == Channel.EMAIL for _, channel in wanted):
        raise InputError("Give the address to send them to.", "email")
    had = Subscription.objects.filter(user=actor).values_list("occasion", flat=True)
    if {occasion for occasion, _ in wanted} - {*had, *dict(occasions_for(actor))}:
        raise InputError("The weekly summary is for the owners of a department.")
    actor.email = email
    actor.save(update_fields=["email"])
    Subscription.objects.filter(user=actor).delete()
    Subscription.objects.bulk_create(Subscription(user=actor, occasion=each[0], channel=each[1]) for each in wanted)
    audit.record(actor, "user.subscribe", actor, email=email, to=sorted(wanted))


def unread(user: User) -> QuerySet[Notice]:
    return Notice.objects.filter(user=user, channel=Channel.BROWSER, delivered_at=None).order_by("-pk")


def dismiss(up_to: int, *, actor: User) -> None:
    unread(actor).filter(pk__lte=up_to).update(delivered_at=timezone.now())
    broadcast(notices_topic(actor.pk))


def webhook_departments() -> QuerySet[Department]:
    return Department.objects.live().filter(person=None).order_by("name")


@transaction.atomic
def add_webhook(
    department: Department, url: str, format: str, occasions: list[str], secret: str = "", *, actor: User
) -> Webhook:
    require_operator(actor)
    settings = {"url": url, "format": format, "occasions": occasions, "secret": secret or secrets.token_hex(24)}
    webhook = Webhook.objects.create(department=department, **settings)
    audit.record(actor, "webhook.add", webhook, department=department.name, occasions=occasions)
    return webhook


@transaction.atomic
def remove_webhook(webhook: Webhook, *, actor: User) -> None:
    require_operator(actor)
    audit.record(actor, "webhook.remove", webhook, department=webhook.department.name)
    webhook.delete()


@transaction.atomic
def test_webhook(webhook: Webhook, *, actor: User) -> None:
    require_operator(actor)
    _test(Channel.WEBHOOK, webhook=webhook, department=webhook.department, path=webhook.department.get_absolute_url())


@transaction.atomic
def test_own(*, actor: User) -> None:
    for channel in set(Subscription.objects.filter(user=actor).values_list("channel", flat=True)):
        _test(channel, user=actor, path=reverse("notices"))
    broadcast(notices_topic(actor.pk))


def _test(channel: str, **fields: object) -> None:
    due_at = None if channel == Channel.BROWSER else timezone.now()
    content = {"occasion": TEST, "title": "A test from Jobdeck", "text": "Notices will arrive like this one."}
    Notice.objects.create(channel=channel, key=random_id(), due_at=due_at, **content, **fields)
    send_task.notices()
