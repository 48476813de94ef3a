"""The weekly summary. A notice's key names its week and its recipient, so however often this runs, it is made once."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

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
from quotas.models import Department

SETTLES_AFTER = timedelta(hours=1)  # time for the news of Sunday's last pods
MOST_NAMED = 5


def send_due() -> None:
    week = Period.preset("last-week", days.today())
    stretches = week.stretches()
    if not stretches or timezone.now() < stretches[-1].until + SETTLES_AFTER:
        return
    for each in Subscription.objects.filter(occasion=Occasion.WEEKLY, user__is_active=True).select_related("user"):
        owned = Department.objects.owned_by(each.user)
        for department in owned.exclude(parent__in=owned.values("pk")):
            _send_once(week, department, each.user, f"{each.channel} {each.user_id}", channel=each.channel)
    for hook in Webhook.objects.filter(department__archived_at=None).select_related("department"):
        if Occasion.WEEKLY in hook.occasions:
            _send_once(week, hook.department, None, f"webhook {hook.pk}", channel=Channel.WEBHOOK, webhook=hook)


def _send_once(week: Period, department: Department, user: User | None, recipient: str, **fields: Any) -> None:
    key = f"{Occasion.WEEKLY} {week.first} {department.pk} {recipient}"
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
