import pytest

from jobdeck.errors import InputError
from jobdeck.uploads.members import Member
from jobs import actions, tasks
from jobs.models import Event, Job, LogChunk, UploadFile
from jobs.ops import retention
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from quotas.billing.actions import set_rates
from tests.helpers import browser_of, job_file, log_of, poll_until_cleared, submit, submit_request


def upload(user):
    return store.save([Member("empty.txt")], "folder", packed_for=".", actor=user)


def test_old_logs_events_and_uploads_go_and_the_job_and_its_cost_stay(
    local_cluster, developer, operator, request, monkeypatch
):
    monkeypatch.setattr(retention, "BATCH", 2)
    set_rates(local_cluster, {"cpu": "1000", "memory": "0"}, actor=operator)
    old = submit_request(developer, SubmitRequest(job_file("seq 5000", working_dir="."), upload=upload(developer).pk))
    new = submit(developer, "echo kept")
    poll_until_cleared(old), poll_until_cleared(new)
    cost, clock = old.cost, request.getfixturevalue("clock")

    clock.now = old.ended_at
    clock.advance(days=31)
    tasks.tidy()
    assert (len(log_of(old)), UploadFile.objects.count()) == (5000, 0)
    with pytest.raises(InputError, match="no longer exists"):
        actions.run_again(old, actor=developer)
    assert upload(developer).files.exists()

    type(new).objects.filter(pk=new.pk).update(ended_at=clock.now)
    clock.advance(days=60)
    tasks.tidy()
    tasks.tidy()
    assert (log_of(old), log_of(new)) == (["This log was removed 90 days after its job ended."], ["kept"])
    assert LogChunk.objects.count() == 2 and set(Event.objects.values_list("attempt__job", flat=True)) == {new.pk}
    assert old.cost == cost and cost.amount > 0
    assert browser_of(developer).get(old.get_absolute_url()).status_code == 200


def test_a_log_goes_by_when_its_job_ended_whatever_was_submitted_since(local_cluster, developer, request):
    ended_late, old = submit(developer, "echo late"), submit(developer, "echo old")
    poll_until_cleared(ended_late), poll_until_cleared(old)
    clock = request.getfixturevalue("clock")
    clock.now = old.ended_at
    clock.advance(days=91)
    Job.objects.filter(pk=ended_late.pk).update(ended_at=clock.now)
    submit(developer, "echo new")
    retention.sweep()
    assert (log_of(ended_late), log_of(old)) == (["late"], ["This log was removed 90 days after its job ended."])
