"""What users do to schedules. Forms and REST both come through here."""

import re
from dataclasses import asdict, dataclass, replace

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404
from django.urls import reverse
from django.utils import timezone
from django.utils.text import slugify

from jobdeck.errors import InputError
from jobs.models import Schedule, ScheduleRun
from jobs.schedules import notices, requests, rights, runs, starting
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.core import audit
from portal.core.files.storages import StoreError
from portal.core.models import User, random_id
from portal.text.cron import Cron
from portal.text.names import check_short_name
from quotas.broadcast_topics import broadcast_to_queue

MAX_SCHEDULES = 200  # of one user
NAME_FIELD = "schedule_name"  # in a refusal, where "name" is that of the job
_KEPT_UNLESS_GIVEN = ("timezone", "concurrency_policy")
Policy = Schedule.ConcurrencyPolicy


@dataclass(frozen=True)
class ScheduleSettings:
    """All about a schedule but what it runs."""

    cron_expression: str = ""
    timezone: str = ""  # UTC
    concurrency_policy: str = ""  # Forbid
    name: str = ""  # after its first job

    @staticmethod
    def of(schedule: Schedule) -> "ScheduleSettings":
        return ScheduleSettings(schedule.cron_expression, schedule.timezone, schedule.concurrency_policy, schedule.name)


def create(
    settings: ScheduleSettings, request: SubmitRequest, *, replaces: bool = False, actor: User
) -> tuple[Schedule, list[str]]:
    """With the warnings about its file. With `replaces`, one of the actor's that has that name is changed instead."""
    given, settings = settings, check_settings(settings, None if replaces else Schedule(owner=actor))
    checked = requests.check(request, actor)
    settings = replace(settings, name=settings.name or _default_name(request, checked))
    with transaction.atomic():
        _lock_names(actor)
        own = Schedule.objects.filter(owner=actor)
        if replaces and (existing := own.select_for_update(no_key=True).filter(name=settings.name).first()):
            kept = {name: getattr(existing, name) for name in _KEPT_UNLESS_GIVEN if not getattr(given, name)}
            _apply(existing, replace(settings, **kept), checked, actor)
            return existing, checked.warnings
        if own.count() >= MAX_SCHEDULES:
            raise InputError(f"One person has at most {MAX_SCHEDULES} schedules. Delete one first.")
        schedule = Schedule(owner=actor, **asdict(settings))
        _require_free_name(schedule)
        checked.put_into(schedule)
        schedule.next_run_at = next(schedule.cron.times_after(timezone.now()))
        schedule.save()
        _note(actor, "schedule.create", schedule, queue=schedule.queue.name, when=_when(schedule))
    return schedule, checked.warnings


def change(schedule: Schedule, settings: ScheduleSettings, request: SubmitRequest | None, *, actor: User) -> list[str]:
    """From its next run on. Returns the warnings about its file."""
    rights.require_owner(schedule, actor)
    settings = check_settings(replace(settings, name=settings.name or schedule.name), schedule)
    checked = requests.check(request, actor) if request else None
    with transaction.atomic():
        _lock_names(actor)
        current = _locked(schedule)
        if current.revision != schedule.revision:  # while the file was being checked
            raise InputError("Nothing was saved, since the schedule has just been changed. Check it, and save again.")
        _apply(current, settings, checked, actor)
    schedule.refresh_from_db()
    return checked.warnings if checked else []


def _apply(
    schedule: Schedule, settings: ScheduleSettings, checked: requests.CheckedRequest | None, actor: User
) -> None:
    before, cron, request = ScheduleSettings.of(schedule), schedule.cron, requests.of_schedule(schedule)
    for name, value in asdict(settings).items():
        setattr(schedule, name, value)
    _require_free_name(schedule)
    if checked:
        checked.put_into(schedule)
    if schedule.cron != cron and not schedule.is_paused:
        schedule.next_run_at = next(schedule.cron.times_after(timezone.now()))
    schedule.revision += 1
    schedule.save()
    changes = [(name, old, getattr(settings, name)) for name, old in asdict(before).items()]
    changes = [(name.replace("_", " ").capitalize(), old, new) for name, old, new in changes if old != new]
    changes += [("What it runs", "", "")] * (requests.of_schedule(schedule) != request)
    _note(actor, "schedule.change", schedule, changes=changes)


@transaction.atomic
def pause(schedule: Schedule, *, actor: User) -> None:
    """A run that has begun goes on. One that is paused already is left as it is."""
    if not rights.may_pause(schedule, actor):
        raise PermissionDenied("You may watch this queue's schedules, but not act on them.")
    why = f"Paused by {actor}."
    if Schedule.objects.filter(pk=schedule.pk).exclude(next_run_at=None).update(next_run_at=None, pause_reason=why):
        _note(actor, "schedule.pause", schedule)
        if actor != schedule.owner:
            notices.tell(schedule, "is paused", why, key=random_id())
    schedule.refresh_from_db()


@transaction.atomic
def resume(schedule: Schedule, *, actor: User) -> None:
    """The times that passed meanwhile are not made up for."""
    rights.require_owner(schedule, actor)
    current = _locked(schedule)
    if why := rights.why_lost(current):
        raise InputError(why)
    if current.is_paused:
        current.next_run_at, current.pause_reason = next(current.cron.times_after(timezone.now())), ""
        current.save(update_fields=["next_run_at", "pause_reason"])
        _note(actor, "schedule.resume", schedule)
    schedule.refresh_from_db()


def run_now(schedule: Schedule, *, actor: User) -> ScheduleRun:
    """Beside its due times, and even while it is paused. Its concurrency policy holds."""
    rights.require_owner(schedule, actor)
    if not schedule.take_lease(starting.LEASE):
        raise InputError("A run is being submitted at this moment.")
    try:
        runs.adopt_retries()
        with transaction.atomic():
            current = _locked(schedule)
            going = current.runs.filter(state=ScheduleRun.State.PENDING).first() or runs.going(current)
            if going and current.concurrency_policy == Policy.FORBID:
                raise InputError(f"The run of {going} is still going. Wait for it, or cancel it.")
            run = current.runs.create(scheduled_at=timezone.now(), is_manual=True)
            _note(actor, "schedule.run", schedule)
        try:
            starting.start(run)
        except StoreError as error:
            starting.refuse(run, str(error))
    finally:
        schedule.drop_lease()
    run = ScheduleRun.objects.filter(pk=run.pk).first() or run
    if run.state == ScheduleRun.State.REFUSED:
        raise InputError(run.reason)
    return run


@transaction.atomic
def delete(schedule: Schedule, *, actor: User) -> None:
    """Its jobs stay, and those that have not ended go on."""
    if not rights.may_delete(schedule, actor):
        raise PermissionDenied("A schedule is deleted only by its owner, an owner of its department, or an operator.")
    current = _locked(schedule)
    _note(actor, "schedule.delete", current, owner=current.owner.username, when=_when(current))
    if actor != current.owner:
        notices.tell(current, "was deleted", f"Deleted by {actor}.", key=random_id(), path=reverse("schedule-list"))
    list(current.runs.filter(is_open=True).select_for_update().values("pk"))  # so that none gets a job meanwhile
    current.delete()


def check_settings(settings: ScheduleSettings, schedule: Schedule | None) -> ScheduleSettings:
    """As they would be stored. With the `schedule` that is to get them, its owner must have no other of that name."""
    cron = Cron.parse(settings.cron_expression, settings.timezone, timezone.now())
    policy = settings.concurrency_policy.capitalize() or Policy.FORBID.value
    if policy not in Policy.values:
        raise InputError(f"It is one of {', '.join(Policy.values)}.", "concurrency_policy")
    try:
        name = settings.name and check_short_name(settings.name)
    except ValueError as error:
        raise InputError(str(error), NAME_FIELD) from None
    if schedule and name:
        _require_free_name(Schedule(pk=schedule.pk, owner_id=schedule.owner_id, name=name))
    return ScheduleSettings(cron.expression, cron.timezone, policy, name)


def _default_name(request: SubmitRequest, checked: requests.CheckedRequest) -> str:
    first, specs = checked.jobs[0].spec, [job.spec for job in checked.jobs]
    name = first.job_set if len(specs) > 1 and first.job_set else first.name
    name = submitting.pipeline_name(request, specs) if first.step else name
    for swept in first.swept:  # a sweep adds its values to each job's name
        name = name.partition(f" {swept}=")[0]
    return slugify(re.sub(r"[_./]", " ", name))[:50].strip("-") or "schedule"


def _lock_names(owner: User) -> None:
    User.objects.select_for_update(no_key=True).values("pk").get(pk=owner.pk)


def _require_free_name(schedule: Schedule) -> None:
    if Schedule.objects.filter(owner=schedule.owner_id, name=schedule.name).exclude(pk=schedule.pk).exists():
        raise InputError(
            f"You have a schedule named {schedule} already. Change that, or give another name.", NAME_FIELD
        )


def _locked(schedule: Schedule) -> Schedule:
    current = Schedule.objects.select_for_update(no_key=True).filter(pk=schedule.pk).first()
    if current is None:
        raise Http404(f"The schedule {schedule} has been deleted.")
    return current


def _when(schedule: Schedule) -> str:
    return f"{schedule.cron_expression} in {schedule.timezone}"


def _note(actor: User, action: str, schedule: Schedule, **details: object) -> None:
    audit.record(actor, action, schedule, **details)
    broadcast_to_queue(schedule.queue_id)
