"""The job list's filters, shared by the page and REST."""

from datetime import date, datetime, time
from typing import Any

import django_filters
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.models import Job, JobQuerySet
from portal.core.models import User
from quotas.models import Department

ACTIVE, ADMITTED = "active", "admitted"


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]
    search = django_filters.CharFilter(method="by_name_or_id", help_text="Part of the name, or the whole id.")
    state = django_filters.ChoiceFilter(
        choices=[(ACTIVE, "Not ended"), (ADMITTED, "Admitted"), *Job.State.choices],
        method="by_state",
        empty_label="Any state",
    )
    queue = django_filters.CharFilter(method="by_queue", help_text="A queue, or a department for all in it.")
    owner = django_filters.CharFilter(method="by_owner")
    job_set = django_filters.CharFilter("job_set", help_text="A set's id.")
    step = django_filters.CharFilter(help_text="The name of a pipeline's step.")
    run = django_filters.CharFilter("schedule_runs", help_text="The id of a schedule's run.")
    since = django_filters.DateFilter(method="by_day", help_text="Submitted on this day or later, such as 2031-01-30.")
    until = django_filters.DateFilter(method="by_day", help_text="Submitted on this day or earlier.")
    sort = django_filters.OrderingFilter(
        fields={
            "created_at": "submitted",
            "name": "name",
            "state": "state",
            "queue__name": "queue",
            "owner__username": "owner",
        }
    )

    def by_name_or_id(self, jobs: QuerySet[Job], _: str, text: str) -> QuerySet[Job]:
        return jobs.filter(Q(name__icontains=text) | Q(pk=text))

    # These two look the ids up first, for the reason given at `listed_for`.
    def by_queue(self, jobs: QuerySet[Job], _: str, name: str) -> QuerySet[Job]:
        return jobs.filter(
            queue__in=list(Department.objects.filter(lineage__name__iexact=name).values_list("pk", flat=True))
        )

    def by_owner(self, jobs: QuerySet[Job], _: str, name: str) -> QuerySet[Job]:
        return jobs.filter(owner__in=list(User.objects.filter(username=name).values_list("pk", flat=True)))

    def by_day(self, jobs: QuerySet[Job], name: str, day: date) -> QuerySet[Job]:
        """Days are the viewer's. A comparison of times can use the index, which one of dates cannot."""
        if not 1 < day.year < 9999:  # no time zone can be applied to those
            return jobs if (day.year == 1) == (name == "since") else jobs.none()
        if name == "since":
            return jobs.filter(created_at__gte=timezone.make_aware(datetime.combine(day, time.min)))
        return jobs.filter(created_at__lte=timezone.make_aware(datetime.combine(day, time.max)))

    def by_state(self, jobs: JobQuerySet, _: str, state: str) -> QuerySet[Job]:
        if state == ADMITTED:
            return jobs.filter(state__in=[Job.State.STARTING, Job.State.RUNNING, Job.State.STOPPING])
        return jobs.unfinished() if state == ACTIVE else jobs.filter(state=state)

    def filter_queryset(self, queryset: QuerySet[Job]) -> Any:
        jobs = super().filter_queryset(queryset)
        order = list(map(str, jobs.query.order_by))
        if not {"created_at", "-created_at"} & set(order):
            order.append("-created_at")
        return jobs.order_by(*order, "-pk" if order[-1].startswith("-") else "pk")  # pages need a total order
