"""A month's costs as they are reported, and as they are stored once the month is closed."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from django.db import models

from portal.core.db.fields import json_field
from quotas.models.billing import Month
from quotas.models.claim import ids_in


class Split(NamedTuple):
    """Each is an amount of the resource, times hours."""

    guaranteed: float = 0
    borrowed: float = 0
    lost: float = 0

    def plus(self, other: "Split") -> "Split":
        return Split(*map(sum, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Total:
    """Money is in millionths."""

    cost: int = 0
    lost: int = 0  # the part that went to attempts which were evicted
    unpriced_s: float = 0
    jobs: int = 0

    def __add__(self, other: "Total") -> "Total":
        amounts = (self.cost + other.cost, self.lost + other.lost, self.unpriced_s + other.unpriced_s)
        return Total(*amounts, self.jobs + other.jobs)


@dataclass(frozen=True)
class StatementLine:
    lineage: str  # of a queue
    user: int | None
    total: Total


@dataclass(frozen=True)
class Statement:
    lines: list[StatementLine]
    days: dict[str, dict[date, int]]  # the cost, by the lineage of a queue
    hours: dict[str, dict[str, Split]]  # by the lineage of any department, and by resource
    departments: dict[int, str]
    cost_centres: dict[int, str]  # of the departments that have their own
    budgets: dict[int, int]
    users: dict[int, str]

    def path(self, lineage: str) -> list[str]:
        return [self.departments[key] for key in ids_in(lineage)]

    def cost_centre(self, lineage: str) -> str:
        """The nearest one, going up."""
        return next((self.cost_centres[key] for key in reversed(ids_in(lineage)) if key in self.cost_centres), "")


class ClosedStatement(models.Model):
    month = models.OneToOneField(Month, models.PROTECT, primary_key=True, related_name="+")
    data: Statement = json_field()
