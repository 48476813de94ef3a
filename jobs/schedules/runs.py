"""Following a run's jobs, and their retries, to the run's outcome and cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, Max, Min, OuterRef, Q, Subquery
from django.utils import timezone

from jobs.models import Attempt, Job, JobQuerySet, Schedule, ScheduleRun
from jobs.schedules import notices
from portal.core.db import bulk
from quotas.billing.current_charges import Cost, cost_of
from quotas.broadcast_topics import broadcast_to_queue
from quotas.models import Claim

State = ScheduleRun.State
Link = ScheduleRun.jobs.through
MOST_PRICED_MEANWHILE = 200  # jobs. A larger run gets its cost when it has ended.
COPIED_EVERY = timedelta(seconds=30)  # at least, since a cost grows and a reason changes within one state
REPLACED = "Replaced by the run of"
KEY_PREFIX = "schedule-run:"  # of the idempotency key with which a run is submitted
_UNFINISHED = set(Job.State) - set(Job.FINAL)


def outcome_of(jobs: JobQuerySet) -> State:
    """Of the jobs that count for a run, once they have all ended."""
    outcomes = {counts_as or state for state, counts_as in jobs.values_list("state", "counts_as").order_by().distinct()}
    if Job.Outcome.FAILED in outcomes:
        return State.FAILED
    return State.CANCELLED if Job.Outcome.CANCELLED in outcomes else State.SUCCEEDED


def current_jobs(run: ScheduleRun) -> JobQuerySet:
    """A job that was retried has given its place to the retry."""
    jobs = Job.objects.filter(schedule_runs=run)
    return jobs.exclude(pk__in=jobs.exclude(retry_of=None).values("retry_of"))


def going(schedule: Schedule) -> ScheduleRun | None:
    """Its latest run that has a job which has not ended. This asks the jobs, since a run's state is a copy."""
    return schedule.runs.filter(is_open=True, jobs__state__in=_UNFINISHED).first()


def of_job(job: Job) -> ScheduleRun | None:
    may_have_one = job.retry_of_id or job.idempotency_key.startswith(KEY_PREFIX)  # which spares most pages a query
    return job.schedule_runs.select_related("schedule").first() if may_have_one else None


def with_last_run(schedules: Iterable[Schedule]) -> list[Schedule]:
    found = {each.pk: each for each in schedules}
    newest = Subquery(ScheduleRun.objects.filter(schedule=OuterRef("pk")).values("pk")[:1])
    last = ScheduleRun.objects.filter(pk__in=Schedule.objects.filter(pk__in=list(found)).values(last=newest))
    by_schedule = {run.schedule_id: run for run in last}
    for key, schedule in found.items():
        schedule.last_run = by_schedule.get(key)
    return list(found.values())


def link(run: ScheduleRun, job_ids: Sequence[str]) -> None:
    bulk.insert([Link(schedulerun_id=run.pk, job_id=each) for each in job_ids])


def adopt_retries() -> None:
    """A retry belongs to the run of the job that it replaces, which so goes on again."""
    new = Job.objects.filter(retry_of__schedule_runs__isnull=False, schedule_runs=None)
    while run_id := new.values_list("retry_of__schedule_runs", flat=True).first():
        with transaction.atomic():
            if run := ScheduleRun.objects.select_for_update(no_key=True).filter(pk=run_id).first():
                link(run, list(new.filter(retry_of__in=run.jobs.all()).values_list("pk", flat=True)))
                ScheduleRun.objects.filter(pk=run_id).update(is_open=True)


def outdated() -> list[str]:
    """The open runs that are worth a refresh. Two queries tell that, where refreshing all would take ten for each."""
    unfinished = Link.objects.filter(schedulerun__is_open=True, job__state__in=_UNFINISHED)
    counted = defaultdict[str, dict[str, int]](dict)
    for run_id, state, count in unfinished.values_list("schedulerun", "job__state").annotate(Count("pk")):
        counted[run_id][state] = count
    recently, found = timezone.now() - COPIED_EVERY, []
    for run_id, counts, at in ScheduleRun.objects.filter(is_open=True).values_list("pk", "counts", "copied_at"):
        copied = {state: count for state, count in counts.items() if state in _UNFINISHED}
        if not copied or copied != counted[run_id] or at is None or at < recently:
            found.append(run_id)
    return found


@transaction.atomic
def refresh(run_id: str) -> None:
    """Copy how its jobs stand, and tell of a failure."""
    run = ScheduleRun.objects.select_for_update(no_key=True).filter(pk=run_id, is_open=True).first()
    if run is None:
        return
    before, jobs = (run.state, run.counts), current_jobs(run)
    # First, so that what is read after the last pod has gone is final. Kept pods still cost after their job's end.
    run.is_open = Attempt.objects.filter(job__in=run.jobs.all(), cleared_at=None).exists()
    run.counts, run.copied_at = _count_by_state(jobs), timezone.now()
    times = run.jobs.aggregate(first=Min("started_at"), last=Max("ended_at"))
    run.started_at, run.ended_at = times["first"], times["last"] if run.progress.is_finished else None
    if run.progress.is_finished:
        run.state = outcome_of(jobs)
    else:
        run.state, run.is_open = State.QUEUED if run.counts.keys() == {Job.State.QUEUED} else State.RUNNING, True
    if run.progress.total <= MOST_PRICED_MEANWHILE or not run.is_open:
        run.cost = _cost(run)
    # The job that tells most: one that has the run's own state.
    alike = jobs.filter(Q(state=run.state) | Q(counts_as=run.state)).exclude(counts_as=Job.Outcome.SKIPPED)
    telling = alike.order_by("ended_at", "created_at").only("name", "reason").first()
    run.job_id = ids[0] if len(ids := jobs.values_list("pk", flat=True)[:2]) == 1 else None
    if run.state in (State.SUCCEEDED, State.FAILED) or not run.reason.startswith(REPLACED):
        run.reason = _reason(run, telling)
    run.save()
    if before != (run.state, run.counts):
        broadcast_to_queue(run.schedule.queue_id)
    if run.state == State.FAILED and before != (run.state, run.counts):
        # The key is that of the job's own notice, so that someone who has asked for those hears only once.
        last = jobs.only("pk").latest("ended_at", "pk")
        notices.tell(run.schedule, "has failed", f"The run of {run} failed. {run.reason}", key=f"ended {last.pk}")


def _count_by_state(jobs: JobQuerySet) -> dict[str, int]:
    """Without the steps that were not needed."""
    needed = jobs.exclude(counts_as=Job.Outcome.SKIPPED)
    return dict(needed.values_list("state").annotate(Count("pk")).order_by())


def _reason(run: ScheduleRun, job: Job | None) -> str:
    if job is None or run.state == State.SUCCEEDED or (run.state == State.RUNNING and run.progress.total > 1):
        return ""
    return job.reason if run.progress.total == 1 else f"{job}: {job.reason}"


def _cost(run: ScheduleRun) -> Cost | None:
    """With the attempts of retried jobs, and the images that were built for it."""
    builds = Job.objects.filter(pk__in=run.jobs.values("build"), created_at__gte=run.scheduled_at)
    return cost_of(Claim.objects.filter(subject__in=run.jobs.values("pk").union(builds.values("pk"))))
