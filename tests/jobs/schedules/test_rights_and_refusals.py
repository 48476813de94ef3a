from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied

from jobdeck.errors import InputError
from jobdeck.uploads.members import Member
from jobs import library, tasks
from jobs.models import Job, Notice, Schedule, Upload
from jobs.notices import actions as notices
from jobs.ops import retention
from jobs.schedules import actions
from jobs.submit.request import SubmitRequest, from_template
from jobs.uploads import store
from portal.core.auth import accounts
from portal.core.models import AuditEntry, User
from portal.text import yaml
from quotas.accounting import months
from quotas.departments import actions as quotas
from quotas.departments import service_tokens
from quotas.models import BudgetAlarm, Department, Service
from quotas.spec.departments import Role
from tests.helpers import admit, finish, job_file, pod_spec, submit_request
from tests.jobs.schedules.conftest import later, make, states, told
from tests.jobs.submit.test_images_are_built_first import JOB as BUILT_JOB
from tests.jobs.submit.test_images_are_built_first import allow_builds  # noqa: F401


@pytest.mark.parametrize("loss", ["role", "queue", "account", "sign-in"])
def test_it_pauses_with_a_notice_when_its_owners_rights_are_gone(hourly, developer, operator, research, clock, loss):
    if loss == "role":
        quotas.change_department(research, members={"developer": Role.VIEWER}, actor=operator)
    elif loss == "queue":
        quotas.archive_department(research, actor=operator)
    elif loss == "account":
        accounts.disable(developer, actor=operator)
    else:
        User.objects.filter(pk=developer.pk).update(oidc_subject="a", last_login=clock.now - timedelta(days=999))
    later(clock, hours=1)
    later(clock, hours=1)
    hourly.refresh_from_db()
    said = {"role": "no longer submit", "queue": "is archived", "account": "disabled", "sign-in": "not signed in"}
    assert hourly.is_paused and said[loss] in hourly.pause_reason
    assert (states(hourly), Job.objects.count()) == (["refused"], 0)
    assert told(operator if loss == "account" else developer) == ["Schedule test is paused"]
    with pytest.raises(InputError, match=said[loss]):
        actions.resume(hourly, actor=developer)


@pytest.mark.parametrize("is_revoked", [True, False])
def test_a_service_tokens_schedule_ends_with_the_token(cluster, research, developer, operator, clock, is_revoked):
    quotas.change_department(research, members={"developer": Role.OWNER}, actor=operator)
    service_tokens.create("ci", research, Role.MEMBER, timedelta(days=2), actor=operator)
    schedule = make(Service.objects.get().user, cron="@yearly")
    tasks.tidy()
    assert told(developer) == []
    service_tokens.revoke(Service.objects.get(), actor=operator) if is_revoked else clock.advance(days=3)
    tasks.tidy()
    assert (told(developer), states(schedule)) == (["Schedule test is paused"], [])


def test_its_queue_stays_when_its_owner_joins_another(hourly, operator, clock):
    quotas.create_department("second", members={"developer": Role.MEMBER}, actor=operator)
    later(clock, hours=1)
    assert Job.objects.get().queue.name == "research"


def test_a_templates_authors_can_take_it_back_but_not_change_what_runs(cluster, developer, operator, research, clock):
    item, _ = library.save("report", job_file("echo one"), department=research, is_public=False, actor=operator)
    schedule = make(developer, from_template("report", SubmitRequest(""), actor=developer))
    library.save("report", job_file("echo two"), department=research, is_public=False, actor=operator)
    later(clock, hours=1)
    assert Job.objects.get().spec.entrypoint == "echo one"
    finish(admit(Job.objects.get()))
    library.archive(item, actor=operator)
    later(clock, hours=1)
    assert "report is archived" in schedule.runs.first().reason
    assert (states(schedule), told(developer)) == (["succeeded", "refused"], ["Schedule test could not run"])


def test_a_spent_budget_refuses_runs_and_is_told_once_an_hour(cluster, developer, operator, research, clock):
    notices.subscribe("d@example.com", [("failed", "email")], actor=developer)
    notices.add_webhook(research, "http://127.0.0.1:9/", "chat", ["failed"], actor=operator)
    schedule = make(developer, cron="* * * * *")
    Department.objects.filter(pk=research.pk).update(budget=1, budget_holds_jobs=True)
    BudgetAlarm.objects.create(department=research, month=months.current(), is_spent=True)
    for _ in range(3):
        later(clock, minutes=1)
    assert [run.reason for run in schedule.runs.all()] == ["The budget of research is spent."] * 3
    assert sorted(Notice.objects.values_list("channel", flat=True)) == ["browser", "email", "webhook"]
    BudgetAlarm.objects.all().delete()
    later(clock, minutes=1)
    clock.advance(days=100)
    retention.sweep()
    assert states(schedule) == ["queued"]


def test_its_code_is_kept_whole_for_as_long_as_it_exists(cluster, developer, clock):
    files = [Member.of(name, b"1") for name in ("a/main.py", "b/main.py")]
    project = store.save(files, "project", actor=developer)
    schedule = make(developer, SubmitRequest(job_file(working_dir="a"), upload=project.pk), cron="@yearly")
    assert store.save(files, "project", actor=developer) == project
    submit_request(developer, SubmitRequest(job_file(working_dir="b"), upload=project.pk))  # would narrow it to b
    store.discard(project.pk, actor=developer)
    clock.advance(days=200)
    retention.sweep()
    job = actions.run_now(schedule, actor=developer).job
    assert store.read_member(job.upload_id, "main.py") == "1"
    actions.delete(schedule, actor=developer)
    clock.advance(days=2)
    retention.sweep()
    assert not Upload.objects.filter(pk=project.pk).exists() and Job.objects.filter(pk=job.pk).exists()


def test_an_image_is_built_for_a_run_from_the_context_that_was_kept(allow_builds, developer, clock):  # noqa: F811
    allow_builds()
    context = store.save([Member.of("Dockerfile", b"FROM scratch")], "context", actor=developer)
    schedule = make(developer, SubmitRequest(BUILT_JOB, build_upload=context.pk), cron="@monthly")
    assert Job.objects.count() == 0
    clock.advance(days=1, hours=1)
    retention.sweep()
    later(clock, days=1)
    run = schedule.runs.get()
    assert (run.counts, run.job.build.is_build) == ({"queued": 1}, True)


def test_a_file_that_could_not_run_again_and_again_is_refused_at_once(cluster, developer, outsider, monkeypatch):
    armada = {"queue": "research", "jobSetId": "a", "jobs": [{"clientId": "once", "podSpec": pod_spec()}]}
    theirs = store.save([Member.of("a", b"1")], "theirs", actor=outsider)
    for request, said in [
        (SubmitRequest(yaml.dump(armada)), "clientId"),
        (SubmitRequest(job_file(working_dir=".")), "on your machine"),
        (SubmitRequest(job_file(), build_upload=theirs.pk), "no longer exists"),
        (SubmitRequest(job_file(queue="elsewhere")), "no queue named"),
    ]:
        with pytest.raises(InputError, match=said):
            make(developer, request)
    make(developer)
    with pytest.raises(InputError, match="named test already"):
        make(developer)
    monkeypatch.setattr(actions, "MAX_SCHEDULES", 1)
    with pytest.raises(InputError, match="at most 1 schedules"):
        make(developer, name="second")
    assert Schedule.objects.count() == 1


def test_a_teammate_may_pause_it_but_not_delete_it(hourly, research, operator):
    teammate = User.objects.create_user("teammate")
    quotas.change_department(research, members=dict.fromkeys(["developer", "teammate"], Role.MEMBER), actor=operator)
    actions.pause(hourly, actor=teammate)
    assert hourly.pause_reason == "Paused by teammate."
    with pytest.raises(PermissionDenied):
        actions.delete(hourly, actor=teammate)


def test_each_change_is_audited_and_the_owner_hears_of_other_peoples(hourly, developer, operator):
    actions.change(hourly, actions.ScheduleSettings("@daily"), SubmitRequest(job_file("date")), actor=developer)
    actions.run_now(hourly, actor=developer)
    actions.pause(hourly, actor=operator)
    actions.resume(hourly, actor=developer)
    actions.delete(hourly, actor=operator)
    entries = AuditEntry.objects.filter(action__startswith="schedule").order_by("pk")
    assert [each.action_in_words.split()[0] for each in entries] == [
        *("Made", "Changed", "Ran", "Paused", "Resumed", "Deleted")
    ]
    assert entries[1].detail_lines == ["Cron expression: @hourly → @daily", "What it runs"]
    assert told(developer) == ["Schedule test is paused", "Schedule test was deleted"]
