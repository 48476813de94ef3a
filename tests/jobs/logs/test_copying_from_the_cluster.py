from datetime import timedelta

from jobs.lifecycle import steps
from jobs.logs import copier
from jobs.models import PodLog
from tests.helpers import log_of, poll_until, poll_until_cleared, stored_lines, submit, wait_for
from tests.services.proxy import watching

THOUSAND = [str(n) for n in range(1, 1001)]


def is_log_read(exchange):
    return "/log?" in exchange.path


def break_first_follow(api_server, after_lines, then):
    """The first follow gets that many of the pod's real lines, and a part of the next."""

    def fault(exchange):
        if not is_log_read(exchange):
            return False
        api_server.fault = lambda exchange: False
        data = b""
        for piece in exchange.forward().stream():
            if (data := data + piece).count(b"\n") > after_lines:
                break
        lines = data.splitlines(keepends=True)
        return exchange.answer([b"".join(lines[:after_lines]), lines[after_lines][:32]], then=then)

    api_server.fault = fault


def test_logs_of_every_attempt_outlive_the_pods(api_server, kube, developer):
    """Pitfall 1, with no watcher and no viewer."""
    job = submit(developer, 'for n in $(seq 100); do echo "$JOBDECK_ATTEMPT:$n"; done; exit 1', max_retries=2)
    poll_until_cleared(job)
    wait_for(lambda: not kube.leftovers())
    for attempt in (1, 2, 3):
        assert log_of(job, attempt) == [f"{attempt}:{n}" for n in range(1, 101)]


def test_a_cut_stream_is_resumed(api_server, developer):
    """Pitfall 2, against the real kubelet's whole seconds."""
    break_first_follow(api_server, after_lines=405, then="cut")
    with watching():
        job = submit(developer, "seq 1000; sleep 600")
        wait_for(lambda: len(log_of(job)) >= 1000)
    assert log_of(job) == THOUSAND
    assert any("sinceTime" in request for request in api_server.requests)


def test_a_stream_that_goes_silent_is_reopened(api_server, developer, monkeypatch):
    """Pitfall 3."""
    monkeypatch.setattr(copier, "IDLE_SECONDS", 1)
    break_first_follow(api_server, after_lines=500, then="hang")
    with watching():
        job = submit(developer, "seq 1000; sleep 600")
        wait_for(lambda: len(log_of(job)) >= 1000)
    assert log_of(job) == THOUSAND


def test_unavailable_logs_neither_fail_the_job_nor_get_lost(api_server, kube, developer, monkeypatch):
    """Pitfall 4."""
    monkeypatch.setattr(steps, "END_PATIENCE", timedelta(seconds=1))
    api_server.fault = lambda exchange: is_log_read(exchange) and exchange.refuse(503)
    with watching():
        job = submit(developer, "echo one; sleep 2; echo two")
        poll_until(job, "succeeded")
        assert log_of(job) == []
        assert kube.items("pods")
        api_server.fault = lambda exchange: False
        poll_until_cleared(job)
    assert log_of(job) == ["one", "two"]


def test_a_log_that_stays_unreadable_is_given_up_with_a_note(api_server, kube, developer, monkeypatch):
    monkeypatch.setattr(steps, "LOG_PATIENCE", timedelta(seconds=1))
    api_server.fault = lambda exchange: is_log_read(exchange) and exchange.refuse(500)
    job = submit(developer, "echo unread")
    poll_until_cleared(job)
    assert job.state == "succeeded"
    assert [(line["text"], line["is_note"]) for line in stored_lines(job)] == [(copier.LOST_NOTE, True)]
    assert not PodLog.objects.filter(is_complete=False).exists()


def test_two_watchers_share_one_stream_per_pod(api_server, developer):
    with watching(), watching():
        job = submit(developer, "seq 1000; sleep 600")
        wait_for(lambda: len(log_of(job)) >= 1000)
    assert log_of(job) == THOUSAND
    assert sum("/log?" in request and "sinceTime" not in request for request in api_server.requests) == 1
