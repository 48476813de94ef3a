"""The pods are only records, and a stand-in serves their logs."""

import contextlib
import itertools
import threading
from collections import Counter

import pytest
from django.db.backends.utils import CursorWrapper

from jobs.logs import collector
from jobs.logs.followers import Followers
from jobs.models import PodLog
from quotas.models import Cluster
from tests.helpers import wait_for

LINE = b"2026-01-01T00:00:00.000000000Z hello\n"


@pytest.fixture
def following(transactional_db, stand_in, job, pod_log):
    """Follows that many logs. Each has one line and is then quiet."""
    job.attempts.update(
        cluster=Cluster.objects.create(name="paper", backend="kubernetes", kubeconfig=stand_in.kubeconfig),
        namespace="paper",
    )
    stand_in.fault = lambda exchange: exchange.answer([LINE], then="hang")

    @contextlib.contextmanager
    def following(count):
        for index in range(count):
            pod_log(index)
        followers = Followers()
        followers.start()
        try:
            followers.follow(collector.unread())
            yield
        finally:
            followers.stop()
            followers.join(30)

    return following


def line_counts():
    return list(PodLog.objects.order_by("pk").values_list("line_count", flat=True))


def own_threads():
    return sum("process_request" not in each.name for each in threading.enumerate())  # the others are the stand-in's


def test_a_log_costs_no_thread_and_its_lease_is_handed_back(following):
    before = own_threads()
    with following(100):
        wait_for(lambda: line_counts() == [1] * 100)
        assert own_threads() - before < 25
        assert not collector.unread().exists()
    assert collector.unread().count() == 100


def test_a_quiet_stream_is_reopened_without_a_query_or_a_repeated_line(following, stand_in, monkeypatch):
    monkeypatch.setattr(collector, "IDLE_SECONDS", 0.02)
    monkeypatch.setattr("jobs.logs.followers.REOPENINGS_AT_ONCE", 1)
    queries, execute = [], CursorWrapper.execute
    with following(3):
        wait_for(lambda: line_counts() == [1] * 3)
        stand_in.requests.clear()
        with monkeypatch.context() as patch:
            patch.setattr(CursorWrapper, "execute", lambda *args: queries.append(args[1]) or execute(*args))
            wait_for(lambda: sum(count >= 3 for count in Counter(stand_in.requests).values()) == 3)
    assert (queries, line_counts()) == ([], [1] * 3)


def test_quiet_streams_stay_open_while_the_reopening_of_another_hangs(following, stand_in, monkeypatch):
    monkeypatch.setattr(collector, "IDLE_SECONDS", 0.02)
    monkeypatch.setattr("jobs.logs.followers.REOPENINGS_AT_ONCE", 1)
    monkeypatch.setattr("jobs.backends.kubernetes.api.READ_SECONDS", 600)
    is_stuck = threading.Event()

    def pieces():
        yield LINE
        is_stuck.wait(60)
        for second in range(1, 4):
            stand_in.closing.wait(0.5)  # it prints so seldom that it counts as quiet
            yield LINE.replace(b":00.", b":0%d." % second)

    def serve(exchange):
        if "sinceTime" not in exchange.path:
            return exchange.answer(pieces(), then="hang")
        is_stuck.set()
        return stand_in.closing.wait()

    stand_in.fault = serve
    with following(3):
        wait_for(lambda: sorted(line_counts()) == [1, 4, 4])


def test_a_log_that_floods_without_end_starves_no_other(following, stand_in):
    is_flooding = threading.Event()

    def serve(exchange):
        if "/pod-0/" in exchange.path:
            return exchange.answer(itertools.repeat(LINE * 1000))
        is_flooding.wait(60)
        return exchange.answer([LINE], then="hang")

    stand_in.fault = serve
    with following(5):
        wait_for(lambda: line_counts()[0])
        is_flooding.set()
        wait_for(lambda: line_counts()[1:] == [1] * 4)
