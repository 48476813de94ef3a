"""The job list's filters, shared by the page and REST."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet

from jobs.models import Job, JobQuerySet
from portal.core.models import User
from quotas.models import Tenant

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
            queue__in=list(Tenant.objects.filter(lineage__name__iexact=name).values_list("pk", flat=True))
        )

    def by_owner(self, jobs: QuerySet[Job], _: str, name: str) -> QuerySet[Job]:
        return jobs.filter(owner__in=list(User.objects.filter(username=name).values_list("pk", flat=True)))

    def by_state(self, jobs: JobQuerySet, _: str, state: str) -> QuerySet[Job]:
        if state == ADMITTED:
            return jobs.filter(state__in=[Job.State.STARTING, Job.State.RUNNING, Job.State.STOPPING])
        return jobs.unfinished() if state == ACTIVE else jobs.filter(state=state)

    def filter_queryset(self, queryset: QuerySet[Job]) -> Any:
        jobs = super().filter_queryset(queryset)
        return jobs.order_by(*jobs.query.order_by, "-created_at")  # pages need a total order
