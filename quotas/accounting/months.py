"""The billing calendar."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.utils import timezone

from quotas.models import Billing, Month


def current() -> Month:
    now = timezone.now()
    month = Month.objects.last() or _add(f"{now.astimezone(ZoneInfo(Billing.current().time_zone)):%Y-%m}", None)
    while month.until <= now:
        month = after(month)
    return month


def open_at(moment: datetime) -> Month:
    """The first that ends after the moment and is not closed."""
    return Month.objects.filter(closed_at=None, until__gt=moment).first() or current()


def after(month: Month) -> Month:
    name = f"{_end(month):%Y-%m}"
    return Month.objects.filter(pk=name).first() or _add(name, month.until)


def follow_settings(billing: Billing) -> None:
    """What has been charged stays in its month, so only the end of the current one moves."""
    month = current()
    Month.objects.filter(closed_at=None).update(currency=billing.currency, exchange_rate=billing.exchange_rate)
    month.time_zone = billing.time_zone
    month.until = max(_end(month), timezone.now())
    month.save(update_fields=["time_zone", "until"])


def _add(name: str, since: datetime | None) -> Month:
    billing = Billing.current()
    settings = {key: getattr(billing, key) for key in ("currency", "exchange_rate", "time_zone")}
    month = Month(name=name, **settings)
    span = {"since": since or month.first_moment, "until": _end(month)}
    return Month.objects.get_or_create(name=name, defaults=span | settings)[0]


def _end(month: Month) -> datetime:
    return (month.first_moment + timedelta(days=31)).replace(day=1)
