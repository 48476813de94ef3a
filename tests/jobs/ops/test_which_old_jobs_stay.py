from itertools import islice

import pytest
from django.apps import apps
from django.db import models

from jobdeck.errors import InputError
from jobdeck.uploads.members import Member
from jobs import actions, tasks
from jobs.logs import blocks
from jobs.models import Attempt, Job, JobSet, Log, RemovedJob, ScheduleRun, Source, Upload
from jobs.ops import old_jobs, retention
from jobs.schedules import actions as schedules
from jobs.spec.submission import Inputs
from jobs.submit import create, submitting
from jobs.submit.request import SubmitRequest
from jobs.uploads import store as uploads
from jobs.workspaces import actions as workspaces
from portal.core.models import FilePart
from portal.text import yaml
from quotas.billing import statement
from quotas.models import Claim
from tests.helpers import (
    BUSYBOX,
    admit,
    admit_all,
    api_of,
    browser_of,
    finish,
    job_file,
    pod_spec,
    poll_until_cleared,
    post_json,
    submit,
    submit_request,
)
from tests.jobs.lifecycle.test_dependencies import NIGHTLY, Run, after
from tests.jobs.ops.conftest import age, names_after_sweep
from tests.jobs.schedules.conftest import fail, later, make
from tests.jobs.submit.test_images_are_built_first import JOB as BUILT_JOB
from tests.jobs.submit.test_images_are_built_first import allow_builds  # noqa: F401

pytestmark = pytest.mark.usefixtures("keeps_jobs_100_days")

# What `old_jobs` does about each row that points at one which it deletes.
GOES_WITH_IT = """
    Attempt.job Pod.attempt Event.attempt Event.job_set ExtraWorker.attempt Autoscaling.attempt Consumption.attempt
    AttemptSecrets.attempt UseSpan.attempt IdleSpan.attempt Log.attempt PodLog.log PodLog.pod LogChunk.log
    LogChunk.pod_log SavedFile.pod Redraws.pod_log MetricCursor.pod_log Series.pod_log Series.job SeriesBlock.series
    OutboxEntry.job RaySubmission.job EnvFile.source Step.job_set Prerequisite.dependency Dependent.dependency
    ScheduleRun_jobs.job ScheduleRun_jobs.schedulerun
"""
HAS_FILES_THAT_EXPIRE_FIRST = "LogBlock.log Output.attempt Output.pod OutputFile.output"
IS_DELETED_FIRST = "Prerequisite.job Dependent.job ScheduleRun.job"
KEEPS_IT = """
    Job.retry_of Job.build Job.source Job.job_set Workspace.job Dependency.job_set ScheduleRun.job_set
"""


def relations_to(model):
    for each in model._meta.get_fields(include_hidden=True):
        if each.auto_created and not each.concrete and not each.many_to_many:
            yield each
            yield from relations_to(each.related_model) if each.on_delete is models.CASCADE else ()


def relations_to_removed_rows():
    removed = (apps.get_model("jobs", name) for name in ("Job", "Source", "JobSet", "Dependency", "ScheduleRun"))
    return {f"{it.related_model.__name__}.{it.field.name}": it for model in removed for it in relations_to(model)}


def test_every_relation_to_a_removed_row_has_a_decision():
    """After adding one, see that `old_jobs` does right by it, and list it above."""
    found = relations_to_removed_rows()
    cascading = {name for name, each in found.items() if each.on_delete is models.CASCADE}
    assert cascading == {*GOES_WITH_IT.split(), *HAS_FILES_THAT_EXPIRE_FIRST.split()}
    assert found.keys() - cascading == {*IS_DELETED_FIRST.split(), *KEEPS_IT.split()}


def test_every_relation_to_a_removed_row_has_an_index():
    """Without one, the database reads the whole table for each row that is deleted."""
    for name, relation in relations_to_removed_rows().items():
        meta, field = relation.related_model._meta, relation.field
        first_columns = {each.fields[0] for each in (*meta.indexes, *meta.constraints)}
        assert field.db_index or field.unique or field.name in first_columns, name


def ran(user, name, **keys):
    finish(job := admit(submit(user, name=name, **keys)))
    return job


def test_no_job_goes_by_default_or_before_its_time(cluster, developer, clock, settings):
    ran(developer, "old")
    age(clock, 99)
    assert names_after_sweep() == ["old"]
    age(clock, 2)
    settings.KEEP_JOBS_DAYS = 0
    assert names_after_sweep() == ["old"]
    settings.KEEP_JOBS_DAYS = 100
    assert names_after_sweep() == []


def test_a_job_stays_for_replays_and_until_its_month_is_closed_and_itemised(cluster, developer, clock, settings):
    settings.KEEP_JOBS_DAYS = settings.KEEP_LOGS_DAYS = 1
    ran(developer, "january")
    age(clock, 7)
    assert names_after_sweep() == ["january"]
    ran(developer, "february")
    age(clock, 15)
    assert names_after_sweep() == ["february"]
    ran(developer, "not-itemised")
    clock.advance(days=30)
    statement.close_due_months()
    assert names_after_sweep() == ["not-itemised"]
    tasks.add_up_costs()
    assert names_after_sweep() == []


def test_jobs_that_have_not_ended_or_been_cleared_stay(cluster, developer, clock):
    admit(submit(developer, name="running"))
    Attempt.objects.filter(job=ran(developer, "uncleared")).update(cleared_at=None)
    submit(developer, name="waiting")
    actions.cancel(submit(developer, name="cancelled"), actor=developer)
    age(clock)
    assert names_after_sweep() == ["running", "uncleared", "waiting"]
    assert (Claim.objects.count(), RemovedJob.objects.count()) == (3, 0)  # the cancelled one is in no figure


def test_a_sweep_stays_whole_with_its_retry_and_a_named_set_loses_its_old_requests(cluster, developer, clock):
    request = SubmitRequest(job_file("echo ${n}", name="swept", job_set="nightly"), Inputs(sweep={"n": "1..5"}))
    first, *others = submitting.submit(request, actor=developer)[0]
    alone = ran(developer, "alone", job_set="nightly")
    fail(first)
    for job in others:
        finish(job)
    age(clock, 90)
    [retry] = actions.retry_failed(alone.job_set, actor=developer)
    finish(admit(retry))
    age(clock, 50)
    assert len(names := names_after_sweep()) == 6 and "alone" not in names
    assert browser_of(developer).get(alone.job_set.get_absolute_url()).status_code == 200
    age(clock)
    assert (names_after_sweep(), JobSet.objects.count(), Source.objects.count()) == ([], 0, 0)
    assert "may be removed 100 days" in browser_of(developer).get(alone.job_set.get_absolute_url()).text


def test_a_pipeline_stays_until_its_last_step_is_old_and_opens_while_it_is_half_removed(cluster, developer, clock):
    run = Run(developer, NIGHTLY)
    run.end("prepare", "train")
    age(clock)
    assert names_after_sweep() == ["evaluate", "prepare", "train"]
    run.end("evaluate")
    age(clock)
    list(retention._logs())
    list(islice(old_jobs.remove_due(), 1))  # as when its worker is killed
    [left] = Job.objects.all()
    for page in (run.job_set, left):
        assert browser_of(developer).get(page.get_absolute_url()).status_code == 200
    assert (names_after_sweep(), JobSet.objects.count(), RemovedJob.objects.count()) == ([], 0, 3)


def test_a_job_stays_for_one_that_waited_for_it_but_a_chain_does_not_keep_all(cluster, developer, clock):
    first = ran(developer, "first")
    finish(second := after(developer, first.pk, name="second"))
    age(clock)
    after(developer, second.pk, name="third")
    assert names_after_sweep() == ["second", "third"]
    assert "1 that has been removed" in browser_of(developer).get(second.get_absolute_url()).text
    with pytest.raises(InputError, match="waited for has been removed"):
        actions.run_again(second, actor=developer)


def test_a_build_stays_while_a_job_has_its_image(allow_builds, developer, clock):  # noqa: F811
    def job_with_image():
        upload = uploads.save([Member.of("Dockerfile", b"FROM busybox\n")], "context", actor=developer)
        return submit_request(developer, SubmitRequest(BUILT_JOB, build_upload=upload.pk))

    allow_builds()
    first = job_with_image()
    second = job_with_image()
    actions.cancel(first, actor=developer)
    finish(admit(build := second.build))
    age(clock)
    retention.sweep()
    assert set(Job.objects.all()) == {build, second}
    actions.cancel(second, actor=developer)
    age(clock)
    retention.sweep()
    assert names_after_sweep() == []


def test_a_workspace_keeps_its_latest_start(cluster, developer, clock):
    workspace = workspaces.create("dev", {"image": BUSYBOX}, actor=developer)
    finish(admit(workspace.job))
    workspaces.start(workspace, actor=developer)
    workspace.refresh_from_db()
    finish(admit(workspace.job))
    age(clock)
    retention.sweep()
    assert list(Job.objects.all()) == [workspace.job]
    assert browser_of(developer).get(workspace.get_absolute_url()).status_code == 200


def test_a_schedule_keeps_its_last_run_and_what_its_runs_wait_for(cluster, developer, clock):
    awaited, in_file = ran(developer, "awaited"), ran(developer, "in-file")
    ran(developer, "in-set", job_set="data")
    unrun = make(developer, SubmitRequest(job_file(name="unrun"), Inputs(after=[awaited.pk, "data"])))
    schedules.pause(unrun, actor=developer)
    schedule = make(developer, SubmitRequest(job_file(name="hourly", after=[in_file.pk])))
    for _ in range(3):
        later(clock, hours=1)
        admit_all()
        finish(Job.objects.latest("created_at"))
        tasks.schedules()
    last = schedule.runs.first()
    age(clock)
    assert names_after_sweep() == ["awaited", "hourly", "in-file", "in-set"]
    assert list(ScheduleRun.objects.all()) == [last]
    for path in (schedule.get_absolute_url(), last.jobs_path):
        assert browser_of(developer).get(path).status_code == 200


def test_keys_answer_as_before_until_their_jobs_are_gone(cluster, developer, clock):
    def send(key, *ids):
        jobs = [{"podSpec": pod_spec(), "clientId": each} for each in ids]
        body = {"text": yaml.dump({"queue": "research", "jobSetId": "s", "jobs": jobs})}
        answer = post_json(api_of(developer), "jobs/", body, **{"Idempotency-Key": key}).json()
        for job in Job.objects.unfinished():
            actions.cancel(job, actor=developer)
        return [job["id"] for job in answer["jobs"]]

    send("first", "a")
    age(clock)
    both = send("second", "a", "b")
    retention.sweep()
    assert send("second", "a", "b") == both
    age(clock)
    retention.sweep()
    assert names_after_sweep() == []
    assert set(send("second", "a", "b")).isdisjoint(both)


@pytest.mark.django_db(transaction=True)
def test_a_submit_is_refused_clearly_if_its_old_job_goes_meanwhile(cluster, developer, clock, monkeypatch, caplog):
    caplog.set_level("INFO", old_jobs.__name__)
    old = ran(developer, "old")
    age(clock)
    monkeypatch.setattr(create, "write_uploads", lambda prepared: retention.sweep())
    with pytest.raises(InputError, match="has just been removed"):
        after(developer, old.pk)
    assert not Job.objects.exists()
    assert caplog.messages == [f"Removed old jobs: {old.pk}"]


def test_a_fault_leaves_its_batch_whole_and_holds_up_no_other(cluster, developer, clock, monkeypatch):
    for name in "abcd":
        clock.advance(seconds=1)
        faulty = ran(developer, name)
    age(clock)
    with monkeypatch.context() as patch:
        remove = old_jobs._remove_unused
        patch.setattr(old_jobs, "_remove_unused", lambda *it: 1 / 0 if faulty.source_id in it[0] else remove(*it))
        assert (names_after_sweep(), RemovedJob.objects.count(), Attempt.objects.count()) == (["c", "d"], 2, 2)
    assert names_after_sweep() == []


def test_a_job_waits_for_its_log_and_outputs_and_leaves_no_file(local_cluster, developer, in_folder, settings, request):
    upload = uploads.save([Member.of("note.txt", b"hello\n")], "work", actor=developer)
    text = job_file("tee $JOBDECK_OUTPUT_DIR/copy.txt <note.txt", name="with-outputs", working_dir=".")
    poll_until_cleared(job := submit_request(developer, SubmitRequest(text, upload=upload.pk)))
    poll_until_cleared(submit(developer, "echo loss=1", name="only-prints"))
    for key in Log.objects.values_list("pk", flat=True):
        assert list(blocks.move(key))
    settings.KEEP_LOGS_DAYS, settings.KEEP_OUTPUTS_DAYS, settings.KEEP_UPLOADS_DAYS = 200, 300, 0
    clock = request.getfixturevalue("clock")
    clock.now = job.ended_at

    age(clock, 190)
    assert names_after_sweep() == ["only-prints", "with-outputs"]
    age(clock, 100)
    assert names_after_sweep() == ["with-outputs"]
    age(clock, 100)
    assert any(path.is_file() for path in settings.DATA_DIR.glob("files/**/*"))
    assert names_after_sweep() == []
    retention.sweep()
    clock.advance(days=1)
    tasks.tidy_files()
    assert (Upload.objects.count(), FilePart.objects.count()) == (0, 0)
    assert not any(path.is_file() for path in settings.DATA_DIR.glob("files/**/*"))
