"""The pages of schedules, and their buttons."""

from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.db.models import Case, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from jobs import library
from jobs.models import Channel, Occasion, Schedule, Subscription
from jobs.schedules import actions, rights, runs
from jobs.spec import sweeps
from jobs.views.schedule_form import next_times
from portal.core.auth.permissions import signed_in
from portal.core.web.forms import refusal_as_message
from portal.core.web.paging import page_of

LATE_AFTER = timedelta(minutes=3)


def schedule_list(request: HttpRequest) -> HttpResponse:
    user, search = signed_in(request), request.GET.get("search", "").replace("\0", "")
    found = Schedule.objects.visible_to(user).filter(name__icontains=search).select_related("owner", "queue")
    ranked = found.annotate(is_anothers=Case(When(owner=user, then=0), default=1))
    page = page_of(ranked.order_by("is_anothers", "name").defer("text", "inputs"), request)
    return render(request, "jobs/schedule_list.html", {"page": page, "schedules": runs.with_last_run(page)})


def schedule_page(request: HttpRequest, name: str) -> HttpResponse:
    schedule, user, now = _find(request, name), signed_in(request), timezone.now()
    is_owner, page = schedule.owner_id == user.pk, page_of(schedule.runs.all(), request)
    by_email = Subscription.objects.filter(user=user, occasion=Occasion.FAILED, channel=Channel.EMAIL)
    context = {
        "schedule": schedule,
        "page": page,
        "values": [(name, value) for name, value in schedule.inputs.values.items() if value],
        "sweep": sweeps.as_texts(schedule.inputs.sweep),
        "next_times": [] if schedule.is_paused else next_times(schedule.cron, now),
        "is_late": schedule.next_run_at and schedule.next_run_at < now - LATE_AFTER,
        "newer_version": _newer_version(schedule),
        "is_owner": is_owner,
        "may_pause": rights.may_pause(schedule, user),
        "may_delete": rights.may_delete(schedule, user),
        "offers_email": is_owner and settings.SENDS_EMAIL and not by_email.exists(),
    }
    return render(request, "jobs/schedule.html", context)


def _newer_version(schedule: Schedule) -> int | None:
    if not schedule.template_version:
        return None
    latest = library.find(library.Kind.TEMPLATE, schedule.template, schedule.owner)
    return latest.version if latest and latest.version != schedule.template_version else None


@require_POST
def pause(request: HttpRequest, name: str) -> HttpResponse:
    actions.pause(schedule := _find(request, name), actor=signed_in(request))
    return redirect(schedule)


@require_POST
def resume(request: HttpRequest, name: str) -> HttpResponse:
    schedule = _find(request, name)
    with refusal_as_message(request):
        actions.resume(schedule, actor=signed_in(request))
    return redirect(schedule)


@require_POST
def run_now(request: HttpRequest, name: str) -> HttpResponse:
    schedule = _find(request, name)
    with refusal_as_message(request):
        actions.run_now(schedule, actor=signed_in(request))
    return redirect(schedule)


@require_POST
def delete(request: HttpRequest, name: str) -> HttpResponse:
    actions.delete(schedule := _find(request, name), actor=signed_in(request))
    messages.success(request, f"Schedule {schedule} is deleted. Its jobs are kept.")
    return redirect("schedule-list")


def _find(request: HttpRequest, name: str) -> Schedule:
    return Schedule.objects.find(name, signed_in(request))
