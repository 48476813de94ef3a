from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from channels.testing import WebsocketCommunicator
from django.test import Client
from django.utils import timezone

from jobs import tasks
from jobs.diagnosis.finding import Finding
from jobs.lifecycle import transitions
from jobs.logs import store
from jobs.logs.parser import LogLine
from jobs.models import Attempt, PodLog
from jobs.models.log import Cursor
from jobs.ray_api import actions, exit_status, output
from portal.asgi import application
from portal.core.auth import tokens
from portal.core.sockets import consumers
from quotas.departments import actions as departments
from tests.helpers import admit, browser_of, finish, submit
from tests.services.file_store import break_folder

EVICTION = Finding("preempted", "It made way.", is_eviction=True)


def write(job, *texts, **status):
    attempt, now = job.attempts.last(), timezone.now()
    pod, _ = attempt.pods.update_or_create(name="head", group="head", index=0, defaults={"seen_at": now, **status})
    pod_log, _ = PodLog.objects.get_or_create(log_id=attempt.pk, pod=pod)
    store.append(pod_log, [LogLine(now.isoformat(), text) for text in texts], Cursor())


def end(job, *outcome):
    attempt = job.attempts.last()
    finish(job, *outcome)
    transitions.close_log(attempt)


def with_tail(client, job, talk):
    """Runs `talk` with the job's open tail."""

    async def run():
        headers = [(b"authorization", client.http.defaults["HTTP_AUTHORIZATION"].encode()), (b"host", b"portal.test")]
        socket = WebsocketCommunicator(application, f"{client.api}/jobs/{job.pk}/logs/tail", headers)
        assert (await socket.connect(10))[0]
        try:
            return await talk(socket)
        finally:
            await socket.disconnect(timeout=10)

    return async_to_sync(run)()


async def until_closed(socket):
    text = ""
    while (message := await socket.receive_output(30))["type"] != "websocket.close":
        text += message["text"]
    return text


def test_a_missing_token_gets_401_and_a_revoked_one_its_reason(ray, developer):
    assert ray.get("version").json()["version"] == "4"
    assert [each.get(f"{ray.api}/version").status_code for each in (Client(), browser_of(developer))] == [401, 401]
    tokens.revoke_all(developer)
    refused = ray.get("version")
    assert (refused.status_code, refused.text) == (403, "The token is unknown, expired or revoked")


def test_a_waiting_job_says_why_and_where_its_page_is(ray, research, operator):
    departments.change_department(research, is_paused=True, actor=operator)
    job = admit(ray.submit(submission_id="nightly", metadata={"team": "a"}))
    info = ray.info("nightly")
    assert (info["status"], info["metadata"], info["end_time"]) == ("PENDING", {"team": "a"}, None)
    assert "paused" in info["message"] and info["message"].endswith(f"http://testserver/jobs/{job.pk}/")
    assert ray.info(job.pk) == info


def test_an_eviction_is_no_end_and_the_log_goes_on(ray):
    job = admit(ray.submit())
    write(job, "one")
    with transitions.locked(job=job) as attempt:
        transitions.stop(attempt, Attempt.Outcome.EVICTED, EVICTION)
    assert ray.info(job.pk)["status"] == "RUNNING"
    end(job)
    assert ray.info(job.pk)["status"] == "PENDING"
    write(admit(job), "two", exit_code=3)
    end(job, Attempt.Outcome.FAILED, Finding("exit", "It exited."))
    info = ray.info(job.pk)
    assert (info["status"], info["driver_exit_code"]) == ("FAILED", 3)
    assert info["start_time"] <= info["end_time"]
    logs = "one\n[jobdeck] It made way. The job goes on with attempt 2.\ntwo\n"
    assert ray.get(f"jobs/{job.pk}/logs").json() == {"logs": logs}


def test_of_a_long_log_the_end_is_given(ray, monkeypatch):
    job = ray.submit()
    write(job, *map(str, range(2500)))
    assert ray.get(f"jobs/{job.pk}/logs").json()["logs"].split() == list(map(str, range(2500)))
    monkeypatch.setattr(output, "MOST_CHARACTERS", 12)
    note, *lines = ray.get(f"jobs/{job.pk}/logs").json()["logs"].splitlines()
    assert "left out" in note and lines == ["2498", "2499"]


def test_stop_says_whether_the_job_had_yet_to_end(ray, teammate):
    job = ray.submit()
    answers = [teammate.http.post(f"{ray.api}/jobs/{job.pk}/stop").json() for _ in range(2)]
    assert (answers, ray.info(job.pk)["status"]) == ([{"stopped": True}, {"stopped": False}], "STOPPED")


def test_the_list_has_the_queues_newest_ray_jobs_by_names_that_find_them(ray, teammate, developer, monkeypatch):
    ray.submit(), submit(developer)
    by_file = submit(developer, kind="ray", compute_config=None)
    theirs, _ = teammate.submit(submission_id="same"), ray.submit(submission_id="same")
    monkeypatch.setattr(actions, "MOST_LISTED", 3)
    listed = ray.get("jobs/").json()
    assert [each["submission_id"] for each in listed] == ["same", theirs.pk, by_file.pk]
    assert [ray.info(each["submission_id"]) for each in listed] == listed


def test_the_list_costs_the_same_queries_however_long_it_is(ray, django_assert_max_num_queries):
    for _ in range(10):
        end(admit(ray.submit()), Attempt.Outcome.FAILED, Finding("exit", "It exited."))
    with django_assert_max_num_queries(6):
        assert len(ray.get("jobs/").json()) == 10


def test_delete_frees_the_id_and_keeps_the_job(ray, teammate):
    job = admit(ray.submit(submission_id="nightly"))
    assert "has not ended" in ray.http.delete(f"{ray.api}/jobs/nightly").text
    end(job)
    assert teammate.http.delete(f"{ray.api}/jobs/{job.pk}").status_code == 403
    assert ray.http.delete(f"{ray.api}/jobs/nightly").json() == {"deleted": True}
    assert (ray.get("jobs/nightly").status_code, ray.get("jobs/").json()) == (404, [])
    assert ray.http.get(f"/api/v1/jobs/{job.pk}/").json()["state"] == "succeeded"
    assert ray.submit(submission_id="nightly") != job


@pytest.mark.parametrize("path", ["research/api/jobs/none", "research/api/jobs/a%00/logs", "a%00/api/jobs/"])
def test_what_does_not_exist_is_not_found(ray, path):
    assert ray.http.get(f"/ray/{path}").status_code == 404


def test_the_tail_follows_every_attempt_and_closes_at_the_end(transactional_db, ray, monkeypatch):
    monkeypatch.setattr(consumers, "HEARTBEAT_SECONDS", 600)  # so only broadcasts wake it
    job = admit(ray.submit())

    async def talk(socket):
        await sync_to_async(write)(job, "one")
        assert await socket.receive_from(10) == "one\n"
        await sync_to_async(end)(job, Attempt.Outcome.EVICTED, EVICTION)
        assert "attempt 2" in await socket.receive_from(10)
        await sync_to_async(lambda: write(admit(job), "two"))()
        assert await socket.receive_from(10) == "two\n"
        await sync_to_async(lambda: (finish(job), write(job, "late"), transitions.close_log(job.attempts.last())))()
        assert await until_closed(socket) == "late\n"

    with_tail(ray, job, talk)


def test_no_frame_is_too_large_for_the_client(transactional_db, ray):
    job, lines = admit(ray.submit()), ["\ufffd" * 2**19, "\ufffd" * 2**20]  # as bytes that are not text are stored
    write(job, *lines)

    async def talk(socket):
        frames = []
        while "".join(frames).count("\n") < 2:
            frames.append(await socket.receive_from(10))
        return frames

    frames = with_tail(ray, job, talk)
    assert "".join(frames).split() == lines and max(len(each.encode()) for each in frames) < 4 * 2**20


@pytest.fixture
def waited_for(transactional_db, ray, monkeypatch):
    """A job as `ray job submit` leaves it, just before it opens the tail."""
    monkeypatch.setattr(exit_status, "LAST_PART", timedelta(seconds=0.5))
    monkeypatch.setattr(exit_status, "LINGER_SECONDS", 0)
    job = ray.submit()
    ray.get("version")
    return job


async def first_frame(socket):
    return await socket.receive_from(10)


def test_submit_is_told_of_the_page_and_the_wait_and_of_a_broken_tail(ray, teammate, waited_for):
    greeting = f"[jobdeck] The job's page is http://portal.test/jobs/{waited_for.pk}/\n[jobdeck] Waiting its turn.\n"
    assert with_tail(ray, waited_for, first_frame) == greeting
    assert teammate.info(waited_for.pk)["status"] == "PENDING"
    refused = ray.get(f"jobs/{waited_for.pk}")
    assert refused.status_code == 503 and "the job goes on" in refused.text
    assert ray.info(waited_for.pk)["status"] == "PENDING"


def test_a_command_after_ctrl_c_hears_the_plain_status(ray, waited_for):
    with_tail(ray, waited_for, first_frame)
    ray.get("version")
    assert ray.info(waited_for.pk)["status"] == "PENDING"


def test_a_command_right_after_a_web_process_died_hears_the_plain_status(ray, waited_for, monkeypatch):
    monkeypatch.setattr(exit_status, "LAST_PART", exit_status.LEASE)  # a process that dies shortens no lease
    with_tail(ray, waited_for, first_frame)
    ray.get("version")
    assert ray.get(f"jobs/{waited_for.pk}").status_code == 200


def test_only_submit_hears_of_a_stopped_job_as_failed(ray, waited_for):
    ray.http.post(f"{ray.api}/jobs/{waited_for.pk}/stop")
    with_tail(ray, waited_for, until_closed)
    assert [ray.info(waited_for.pk)["status"] for _ in range(2)] == ["FAILED", "STOPPED"]


def test_a_tail_that_is_turned_away_counts_as_broken(ray, waited_for, settings, monkeypatch):
    settings.MAX_SOCKETS = 0
    monkeypatch.setattr(exit_status, "LEASE", timedelta(seconds=0.5))
    assert with_tail(ray, waited_for, until_closed) == ""
    assert ray.get(f"jobs/{waited_for.pk}").status_code == 503


def test_a_program_may_leave_a_tail_and_ask_for_the_status(transactional_db, ray):
    job = ray.submit()
    write(job, "one")
    assert with_tail(ray, job, first_frame) == "one\n"
    assert ray.info(job.pk)["status"] == "PENDING"


def test_a_moved_log_is_read_as_before_and_a_broken_file_store_is_named(transactional_db, ray, in_folder):
    job = admit(ray.submit())
    write(job, "one")
    end(job)
    tasks.move_logs()
    assert with_tail(ray, job, until_closed).endswith("one\n")
    break_folder()
    refused = ray.get(f"jobs/{job.pk}/logs")
    assert refused.status_code == 503 and refused.text.startswith("The file store")
    assert "[jobdeck] The log cannot be read. The file store" in with_tail(ray, job, until_closed)
