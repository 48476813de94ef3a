from collections import Counter
from datetime import timedelta
from itertools import pairwise, takewhile

import pytest
from django.utils import timezone

from jobs import actions
from jobs.lifecycle import stopping
from jobs.logs import collector, parser
from jobs.models import PodLog
from jobs.models.log import Cursor
from tests.helpers import (
    job_manifest,
    log_of,
    pod_spec,
    poll_until,
    poll_until_cleared,
    stored_lines,
    submit,
    submit_objects,
    wait_for,
)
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
    """With no watcher and no viewer."""
    job = submit(developer, 'for n in $(seq 100); do echo "$JOBDECK_ATTEMPT:$n"; done; exit 1', max_retries=2)
    poll_until_cleared(job)
    wait_for(lambda: not kube.leftovers())
    for attempt in (1, 2, 3):
        assert log_of(job, attempt) == [f"{attempt}:{n}" for n in range(1, 101)]


def test_a_cut_stream_is_resumed(api_server, developer):
    """Against the real kubelet's whole seconds."""
    break_first_follow(api_server, after_lines=405, then="cut")
    with watching():
        job = submit(developer, "seq 1000; sleep 600")
        wait_for(lambda: len(log_of(job)) >= 1000)
    assert log_of(job) == THOUSAND
    assert any("sinceTime" in request for request in api_server.requests)


def test_a_stream_that_goes_silent_is_reopened(api_server, developer, monkeypatch):
    monkeypatch.setattr(collector, "IDLE_SECONDS", 1)
    break_first_follow(api_server, after_lines=500, then="hang")
    with watching():
        job = submit(developer, "seq 1000; sleep 600")
        wait_for(lambda: len(log_of(job)) >= 1000)
    assert log_of(job) == THOUSAND


@pytest.mark.full
def test_unavailable_logs_neither_fail_the_job_nor_get_lost(api_server, kube, developer, monkeypatch):
    monkeypatch.setattr(stopping, "END_PATIENCE", timedelta(seconds=1))
    api_server.fault = lambda exchange: is_log_read(exchange) and exchange.refuse(503)
    with watching():
        job = submit(developer, "echo one; sleep 2; echo two")
        poll_until(job, "succeeded")
        assert log_of(job) == []
        assert kube.items("pods")
        api_server.fault = lambda exchange: False
        poll_until_cleared(job)
    assert log_of(job) == ["one", "two"]


@pytest.mark.full
def test_a_log_that_stays_unreadable_is_given_up_with_a_note(api_server, kube, developer, monkeypatch):
    monkeypatch.setattr(stopping, "LOG_PATIENCE", timedelta(seconds=1))
    api_server.fault = lambda exchange: is_log_read(exchange) and exchange.refuse(500)
    job = submit(developer, "echo unread")
    poll_until_cleared(job)
    assert job.state == "succeeded"
    assert [(line["text"], line["is_note"]) for line in stored_lines(job)] == [(collector.LOST_NOTE, True)]
    assert not PodLog.objects.filter(is_complete=False).exists()


def test_two_watchers_share_one_stream_per_pod(api_server, developer):
    with watching(), watching():
        job = submit(developer, "seq 1000; sleep 600")
        wait_for(lambda: len(log_of(job)) >= 1000)
    assert log_of(job) == THOUSAND
    assert sum("/log?" in request and "sinceTime" not in request for request in api_server.requests) == 1


@pytest.mark.full
def test_a_burst_just_before_the_exit_is_kept_whole(api_server, developer):
    job = submit(developer, "[ $JOBDECK_INDEX = 0 ] && seq 20000 || seq 20000 >&2", pods=3)
    poll_until_cleared(job)
    assert Counter(log_of(job)) == {str(n): 3 for n in range(1, 20_001)}


@pytest.mark.full
def test_a_manifests_burst_just_before_its_exit_is_marked(api_server, developer):
    bursting, calm = (
        submit_objects(developer, job_manifest(pod_spec(each))) for each in ("seq 20000", "seq 20000; sleep 8")
    )
    for job in (bursting, calm):
        poll_until_cleared(job)
    assert (log_of(bursting)[-1], log_of(calm)[-1]) == (collector.CUT_NOTE, "20000")


def test_an_end_that_the_node_dropped_is_marked(api_server, developer):
    def drop_the_end(exchange):
        return is_log_read(exchange) and exchange.answer(exchange.forward().data.splitlines(keepends=True)[:500])

    api_server.fault = drop_the_end
    job = submit(developer, "seq 1000")
    poll_until_cleared(job)
    *kept, note = log_of(job)
    assert (kept, note) == (THOUSAND[: len(kept)], collector.CUT_NOTE) and kept


@pytest.mark.full
def test_a_real_rotation_before_the_first_read_is_marked(api_server, kube, developer):
    job = submit(developer, f"yes {'x' * 999} | head -n 11000; until [ -e /tmp/go ]; do sleep 0.2; done; echo last")
    [pod] = wait_for(
        lambda: [each["metadata"]["name"] for each in kube.items("pods") if each["status"]["phase"] == "Running"]
    )
    wait_for(
        lambda: (
            (start := kube.request("GET", kube.path(f"pods/{pod}/log?container=main&limitBytes=9"))).status == 200
            and start.data != b"[jobdeck:"
        )
    )
    kube.execute(pod, "touch", "/tmp/go")
    poll_until_cleared(job)
    assert (log_of(job)[0], log_of(job)[-1]) == (parser.LOST_START_NOTE, "last")


@pytest.mark.full
def test_a_file_that_the_kubelet_skips_within_one_stream_is_marked(api_server, kube, developer):
    """The stream is left unread for four rotations. Each burst has a number, and 2 MB."""
    flow = f"n=0; until [ -e /tmp/end ]; do n=$((n + 1)); yes $n {'x' * 999} | head -n 2000; sleep 0.5; done"
    job = submit(developer, f"until [ -e /tmp/go ]; do sleep 0.2; done; {flow}; echo end; sleep 99")
    [pod] = wait_for(
        lambda: [it["metadata"]["name"] for it in kube.items("pods") if it["status"]["phase"] == "Running"]
    )
    path, reader = kube.path(f"pods/{pod}/log?container=main&timestamps=true"), parser.LogParser(Cursor())
    reader.open(timezone.now())
    pieces, files = kube.request("GET", f"{path}&follow=true").stream(2**16), set()
    reader.feed(next(pieces), timezone.now())
    kube.execute(pod, "touch", "/tmp/go")

    def has_had_five_files():
        files.add(kube.request("GET", f"{path}&limitBytes=30").data)  # the time of the newest one's first line
        return len([each for each in files if each[:1].isdigit()]) >= 5

    wait_for(has_had_five_files, 180, 1)
    kube.execute(pod, "touch", "/tmp/end")
    lines = (line for piece in pieces for line in reader.feed(piece, timezone.now()))
    words = [line.text.split()[0] for line in takewhile(lambda it: it.text != "end", lines)]
    steps = {(first, second) for first, second in pairwise(words) if first != second}
    assert any(second == parser.GAP_NOTE.split()[0] for _, second in steps)
    assert [pair for pair in steps if "".join(pair).isdigit() and int(pair[1]) != int(pair[0]) + 1] == []
    assert len(set(words)) < max(int(each) for each in words if each.isdigit()), "Nothing was skipped."
    actions.cancel(job, actor=developer)


@pytest.mark.full
def test_a_stopped_manifest_keeps_its_last_words_with_no_watcher(api_server, kube, developer):
    script = "trap 'sleep 2; echo saved; exit 0' TERM; echo up; sleep 300 & wait"
    job = submit_objects(developer, job_manifest(pod_spec(script, terminationGracePeriodSeconds=20), backoffLimit=6))
    poll_until(job, lambda: log_of(job))
    actions.cancel(job, actor=developer)
    wait_for(lambda: all(each["status"]["phase"] != "Running" for each in kube.items("pods")[:1]))
    poll_until_cleared(job)
    assert (job.state, log_of(job)[:2]) == ("cancelled", ["up", "saved"])
    wait_for(lambda: not kube.leftovers())
