"""Making and editing a schedule in the browser."""

import contextlib
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import library
from jobs.forms import schedule as forms
from jobs.forms.submit import PARAMETER_PREFIX, without_code
from jobs.models import Job, JobSet, Schedule
from jobs.schedules import actions, requests, rights
from jobs.spec import schedule_file
from jobs.submit import clones
from jobs.submit.request import SubmitRequest, from_template
from jobs.views import submit
from portal.core.auth.permissions import signed_in
from portal.core.web.all_errors import save_or_show_errors
from portal.core.web.edit_conflicts import OPENED
from portal.core.web.forms import refusal_as_message
from portal.text import cron

NEXT_RUNS = 5
CARRIED = "carried"  # the button that brings what was typed into a job's form
EXAMPLES = {
    "0 2 * * *": "Every night",
    "0 * * * *": "Every hour",
    "*/15 * * * *": "Every 15 minutes",
    "30 6 * * MON-FRI": "On weekday mornings",
    "0 3 * * SUN": "Every week",
    "0 4 1 * *": "Every month",
}


def new(request: HttpRequest) -> HttpResponse:
    zone = timezone.get_current_timezone_name()
    settings = actions.ScheduleSettings(next(iter(EXAMPLES)), zone, Schedule.ConcurrencyPolicy.FORBID)
    with refusal_as_message(request):
        return _handle(request, None, settings, _starting_point(request))
    return redirect("schedule-list")


def edit(request: HttpRequest, name: str) -> HttpResponse:
    schedule = Schedule.objects.find(name, signed_in(request))
    rights.require_owner(schedule, signed_in(request))
    with refusal_as_message(request):
        return _handle(request, schedule, actions.ScheduleSettings.of(schedule), requests.of_schedule(schedule))
    return redirect(schedule)


def times(request: HttpRequest) -> HttpResponse:
    """The part of the form that follows what is typed."""
    typed = (request.GET.get(name, "") for name in ("cron_expression", "timezone"))
    return render(request, "jobs/_schedule_times.html", _times(*typed))


def next_times(line: cron.Cron, now: datetime) -> list[tuple[str, float]]:
    """Each in words, with the seconds until then."""
    return [(line.say(each), (each - now).total_seconds()) for each in islice(line.times_after(now), NEXT_RUNS)]


def _times(expression: str, zone: str) -> dict[str, Any]:
    try:
        line = cron.Cron.parse(expression, zone, timezone.now())
    except InputError as error:
        return {"cron_problem": error.problems[0].message}
    return {"cron": line, "next_times": next_times(line, timezone.now())}


def _say_changes(request: HttpRequest, job: Job) -> None:
    for change in clones.changes_left_behind(job) if request.method == "GET" else []:
        messages.warning(request, f"The schedule follows the file, unlike the job that it is made from. {change}")


def _starting_point(request: HttpRequest) -> SubmitRequest:
    user = signed_in(request)
    given = {name: value for name, value in request.GET.dict().items() if value.isprintable()}
    if "job" in given:
        job = Job.objects.visible_to(user).find(given["job"])
        _say_changes(request, job)
        return requests.of_job(job, user)
    if "set" in given:
        job_set = JobSet.objects.visible_to(user).find(given["set"])
        for first in job_set.jobs.order_by("created_at")[:1]:
            _say_changes(request, first)
        return requests.of_set(job_set, user)
    if "template" in given:
        version = request.POST.get("version")  # of the form that was filled in, whatever was saved since
        return from_template(given["template"] + f":{version}" * bool(version), SubmitRequest(""), actor=user)
    return SubmitRequest(submit.EXAMPLE_FILE)


def _handle(
    request: HttpRequest, schedule: Schedule | None, settings: actions.ScheduleSettings, origin: SubmitRequest
) -> HttpResponse:
    user, data = signed_in(request), request.POST.copy() if request.method == "POST" else None
    initial = forms.initial_of_settings(settings)
    if data is not None:
        for name in initial.keys() - data.keys():
            data[name] = initial[name]
        if submit.is_from_script(request):
            data.pop(OPENED, None)
            with contextlib.suppress(InputError):  # the preview finds it again
                _take_schedule_file(data.get("text", ""), data)
            return submit.answer_script(request, _form(request, data, initial, origin))
    form = _form(request, data, initial, origin)
    is_saving = data is not None and CARRIED not in data
    try:
        if form.is_valid() and data is not None and _take_schedule_file(form.cleaned_data.get("text", ""), data):
            messages.info(request, "The schedule file is now in the form. Check it, and save.")
            form, is_saving = _form(request, data, initial, origin), False
        save, check = partial(_save, request, schedule, form), partial(_check, schedule or Schedule(owner=user), form)
        if is_saving and (saved := save_or_show_errors(form, save, check, form.stand_ins)):
            return saved
    except InputError as error:
        form.refuse(error)
    context = submit.page_context(form, user) | _times(form["cron_expression"].value(), form["timezone"].value())
    context |= {"is_schedule": True, "schedule": schedule, "examples": EXAMPLES, "zones": cron.zones()}
    page = "jobs/new_from_template.html" if origin.template else "jobs/new_from_file.html"
    return render(request, page, context, status=400 if is_saving else 200)


def _form(
    request: HttpRequest, data: QueryDict | None, initial: dict[str, Any], origin: SubmitRequest
) -> forms.ScheduleForm:
    user, initial = signed_in(request), initial | forms.initial_of_request(origin)
    if not origin.template:
        long_values = {name: value for name, value in origin.inputs.values.items() if "\n" in value}
        return forms.FileScheduleForm(user, data, request.FILES, initial, long_values=long_values)
    entry = library.as_used(origin.template, origin.template_version, origin.text, user)
    initial = without_code(initial, entry.code)
    if version := request.GET.get("version"):  # its owner moves it to another
        found = library.find(library.Kind.TEMPLATE, f"{entry.name}:{version}", user)
        if found is None:
            raise Http404
        entry = found
    if entry.priority_parameter and origin.inputs.priority is not None:
        initial[PARAMETER_PREFIX + entry.priority_parameter] = origin.inputs.priority
    return forms.TemplateScheduleForm(entry, user, data, request.FILES, initial)


def _take_schedule_file(text: str, data: QueryDict) -> bool:
    """Whether the text is Anyscale's schedule file, whose parts are then put into their fields."""
    file = schedule_file.read(text) if text else None
    if file:
        is_local = file.timezone.lower() == schedule_file.LOCAL
        data["timezone"] = timezone.get_current_timezone_name() if is_local else file.timezone or "UTC"
        data["cron_expression"], data["text"] = file.cron_expression, file.job_text.lstrip("\n")
    return file is not None


def _check(schedule: Schedule, form: forms.ScheduleForm) -> None:
    actions.check_settings(form.settings, schedule)
    form.check_job()


def _save(request: HttpRequest, schedule: Schedule | None, form: forms.ScheduleForm) -> HttpResponse:
    user = signed_in(request)
    if schedule:
        warnings = actions.change(schedule, form.settings, form.submit_request(), actor=user)
        messages.success(request, "Saved. It takes effect from the next run.")
    else:
        schedule, warnings = actions.create(form.settings, form.submit_request(), actor=user)
    for warning in warnings:
        messages.warning(request, warning)
    return redirect(schedule)
