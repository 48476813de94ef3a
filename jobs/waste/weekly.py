"""The weekly summary. A notice's key names its week and its recipient, so however often this runs, it is made once."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from jobdeck.text.amounts import say_part
from jobs import send_task
from jobs.broadcast_topics import notices_topic
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Channel, Notice, Occasion, Subscription, Webhook
from jobs.waste import remedies
from jobs.waste.report import Sight, WasteReport
from portal.core.broadcasts import broadcast
from portal.core.models import User
from portal.text.durations import say_duration
from portal.text.money import from_millionths
from quotas.accounting import days
from quotas.billing.period import Period, SeveralCurrencies
from quotas.models import Billing, Department

SETTLES_AFTER = timedelta(hours=1)  # time for the news of Sunday's last pods
MOST_NAMED = 5


def send_due() -> None:
    week = Period.preset("last-week", days.today())
    if timezone.now() < _due_at(week):
        return
    for each in Subscription.objects.filter(occasion=Occasion.WEEKLY, user__is_active=True).select_related("user"):
        for department in _departments_of(each.user):
            _send_once(week, department, each.user, _recipient(each), channel=each.channel)
    for hook in Webhook.objects.filter(department__archived_at=None).select_related("department"):
        if Occasion.WEEKLY in hook.occasions:
            _send_once(week, hook.department, None, f"webhook {hook.pk}", channel=Channel.WEBHOOK, webhook=hook)


def next_for(user: User) -> datetime | None:
    """When their next summary comes, or would if they asked for one. None means within minutes."""
    today = days.today()
    week = Period.preset("last-week", today)
    if timezone.now() < _due_at(week):
        return _due_at(week)
    wanted = Subscription.objects.filter(occasion=Occasion.WEEKLY, user=user)
    keys = {_key(week, department, _recipient(each)) for each in wanted for department in _departments_of(user)}
    sent = Notice.objects.filter(user=user, key__startswith=f"{Occasion.WEEKLY} {week.first} ")
    sent_keys = set(sent.values_list("key", flat=True))
    return _due_at(Period.preset("this-week", today)) if sent_keys and keys <= sent_keys else None


def _due_at(week: Period) -> datetime:
    stretches = week.stretches()
    if stretches and stretches[-1].last == week.last:
        return stretches[-1].until + SETTLES_AFTER
    # It ends before the first month of the calendar, or after the current one.
    return datetime.combine(week.last + days.DAY, time(), ZoneInfo(Billing.current().time_zone)) + SETTLES_AFTER


def _departments_of(user: User) -> QuerySet[Department]:
    owned = Department.objects.owned_by(user)
    return owned.exclude(parent__in=owned.values("pk"))


def _recipient(subscription: Subscription) -> str:
    return f"{subscription.channel} {subscription.user_id}"


def _key(week: Period, department: Department, recipient: str) -> str:
    return f"{Occasion.WEEKLY} {week.first} {department.pk} {recipient}"


def _send_once(week: Period, department: Department, user: User | None, recipient: str, **fields: Any) -> None:
    key = _key(week, department, recipient)
    if Notice.objects.filter(key=key).exists():
        return
    with isolated():
        notice = Notice(key=key, occasion=Occasion.WEEKLY, department=department, user=user, **fields)
        notice.title = f"Spending and waste of {department}, {week}"
        notice.text = "\n".join(_text(week, Sight([department.pk], viewer=user)))
        notice.path = f"{reverse('waste')}?{week.query}&department={department}"
        notice.due_at = None if notice.channel == Channel.BROWSER else timezone.now()
        Notice.objects.bulk_create([notice], ignore_conflicts=True)
        if user:
            broadcast(notices_topic(user.pk))
        send_task.notices()


def _text(week: Period, sight: Sight) -> Iterator[str]:
    try:
        yield from _summary(WasteReport(week, sight))
    except SeveralCurrencies as error:
        for part in error.parts:
            yield from [f"{part}:", *_summary(WasteReport(part, sight)), ""]


def _summary(report: WasteReport) -> Iterator[str]:
    total = report.total

    def money(amount: int | None) -> str:
        if amount is None:
            return "unknown"
        return f"{say_part(from_millionths(amount), from_millionths(total.cost))} {report.currency}"

    if not report.users:
        yield "Nothing ran."
        return
    yield f"Spent: {money(total.cost)}. Wasted: {money(total.known_waste)}."
    parts = {"Unused": total.known_unused, "Failed attempts": total.failed, "Idle workspaces": total.idle}
    yield " ".join(f"{name}: {money(amount)}." for name, amount in parts.items())
    if total.unknown:
        yield f"The use of {money(total.unknown)} was not measured, so there may be more waste."
    if total.unpriced_s:
        yield f"Jobs also ran for {say_duration(total.unpriced_s)} at no known price."
    works = remedies.named(report, report.works(MOST_NAMED))
    rankings = {
        "By person:": list(report.users.items())[:MOST_NAMED],
        "By job:": [(f"{it.name or it.id} ({it.kind} of {it.row.user})", it.row.spend) for it in works],
    }
    for heading, ranking in rankings.items() if total.waste else ():
        yield from ["", heading]
        yield from (
            f"- {name}: {money(each.waste)} wasted of {money(each.cost)}" for name, each in ranking if each.waste
        )
