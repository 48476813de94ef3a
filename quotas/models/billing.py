from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from django.db import models
from django.db.models import Q

from jobdeck.text.amounts import say_money
from quotas.models.claim import Claim
from quotas.models.department import Department


class Billing(models.Model):
    """The one row of settings for it."""

    currency = models.CharField(max_length=3, default="USD")
    exchange_rate = models.DecimalField(max_digits=18, decimal_places=6, default=Decimal(1))  # a US dollar in it
    time_zone = models.CharField(max_length=64, default="UTC")

    def __str__(self) -> str:
        return "billing"

    @staticmethod
    def current() -> "Billing":
        return Billing.objects.filter(pk=1).first() or Billing(pk=1)


class Month(models.Model):
    """Each begins where the last one ended, so a change of time zone neither skips nor repeats an hour."""

    name = models.CharField(max_length=7, primary_key=True)  # 2026-12
    since = models.DateTimeField()
    until = models.DateTimeField()
    # As `Billing` has them, until the month is closed.
    currency = models.CharField(max_length=3)
    exchange_rate = models.DecimalField(max_digits=18, decimal_places=6)
    time_zone = models.CharField(max_length=64)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return f"{self.first_moment:%B %Y}"

    @property
    def first_moment(self) -> datetime:
        """By the calendar."""
        return datetime.strptime(self.name, "%Y-%m").replace(tzinfo=ZoneInfo(self.time_zone))


class Charge(models.Model):
    """A stretch of a claim's use at one price, within one month. Only `accounting.charges` writes these."""

    claim = models.ForeignKey(Claim, models.PROTECT, related_name="charges")
    month = models.ForeignKey(Month, models.PROTECT, related_name="charges")
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)  # none: it goes on, perhaps past the end of its month
    # In millionths of the month's currency.
    price = models.BigIntegerField(null=True)  # of an hour; none when unknown
    amount = models.BigIntegerField(default=0)  # once it has ended
    # Whoever knows what its claim was for has stored what the money went on. See `signals.charges_restated`.
    is_itemised = models.BooleanField(default=False, db_default=False)

    class Meta:
        indexes = [
            models.Index(fields=["month", "until"], name="charges_by_end"),
            models.Index(fields=["month", "id"], condition=Q(is_itemised=False), name="charges_to_itemise"),
        ]
        constraints = [models.UniqueConstraint(fields=["claim"], condition=Q(until=None), name="one_running_charge")]


class Spending(models.Model):
    """The sum of a month's ended charges in one queue, kept with them, so that no page has to add them up."""

    month = models.ForeignKey(Month, models.PROTECT, related_name="spendings", db_index=False)
    lineage = models.TextField()  # see `Claim.lineage`
    amount = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["month", "lineage"], name="one_sum_per_month")]


class BudgetAlarm(models.Model):
    """A department that has reached its budget's threshold this month."""

    department = models.OneToOneField(Department, models.CASCADE, primary_key=True, related_name="budget_alarm")
    month = models.ForeignKey(Month, models.PROTECT, related_name="+")
    is_spent = models.BooleanField()

    @property
    def message(self) -> str:
        department = self.department
        part = "" if self.is_spent else f"over {department.budget_warning_percent}% of "
        budget = f"{say_money(department.budget or 0)} {self.month.currency}"
        return f"{department} has spent {part}its budget of {budget} for {self.month}."

    @property
    def holds_jobs(self) -> bool:
        return self.is_spent and self.department.budget_holds_jobs
