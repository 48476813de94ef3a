from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from jobs.logs import leases, store
from jobs.logs.batch_writer import BatchWriter
from jobs.logs.leases import Leases
from jobs.logs.parser import LogLine
from jobs.models import PodLog
from jobs.models.log import Cursor
from tests.helpers import at_once, log_of


def addition(pod_log, text):
    return store.Addition(pod_log, [LogLine("2026-01-01T00:00:00Z", text)], Cursor(text), is_complete=False)


def test_a_lease_is_one_readers_until_it_is_dropped_or_lapses(pod_log, monkeypatch):
    kept, dropped, lapsed = (pod_log(index).pk for index in range(3))
    first, second = Leases(), Leases()
    assert first.take(PodLog.objects.all()) == [kept, dropped, lapsed]
    assert second.take(PodLog.objects.all()) == []
    first.drop(dropped)
    PodLog.objects.filter(pk=lapsed).update(leased_until=timezone.now() - timedelta(seconds=1))
    assert second.take(PodLog.objects.all()) == [dropped, lapsed]

    before = PodLog.objects.get(pk=kept).leased_until
    monkeypatch.setattr(leases, "RENEW_SECONDS", -1)
    first.renew_if_due()
    assert first.held() == [kept] and PodLog.objects.get(pk=kept).leased_until > before
    first.drop(lapsed)
    assert first.take(PodLog.objects.all()) == []


def test_renewing_and_storing_take_as_many_statements_for_many_logs(
    pod_log, monkeypatch, django_assert_max_num_queries
):
    logs, ours = [pod_log(index) for index in range(40)], Leases()
    ours.take(PodLog.objects.all())
    monkeypatch.setattr(leases, "RENEW_SECONDS", -1)
    with django_assert_max_num_queries(4):
        ours.renew_if_due()
    with django_assert_max_num_queries(7):
        assert len(store.add_each([addition(each, "a") for each in logs])) == len(ours.held()) == 40


def test_a_reader_that_was_overtaken_does_not_hold_the_others_up(job, pod_log, write):
    stale = pod_log(0)
    write(0, ["first"])
    fresh, twin = addition(pod_log(1), "second"), addition(pod_log(1), "second")
    assert len(store.add_each([addition(stale, "first"), fresh, twin])) == 1
    assert log_of(job) == ["first", "second"]
    assert [pod_log(index).cursor.stamp for index in range(2)] == ["", "second"]


def test_a_crowds_lines_are_each_stored_once_and_in_order(transactional_db, job, pod_log):
    writer, logs = BatchWriter(), iter([pod_log(index) for index in range(12)])

    def print_lines():
        own = next(logs)
        for number in range(5):
            writer.add(addition(own, str(number)))
        return own.pod_id

    for pod_id in at_once(12, print_lines):
        assert [text for _, text in store.last_lines(job.attempts.get().pk, pod_id, 99)] == list("01234")
    assert sorted(log_of(job)) == sorted("01234" * 12)


def test_all_of_a_crowd_learn_that_their_lines_were_not_stored(transactional_db, pod_log, monkeypatch):
    writer, line = BatchWriter(), addition(pod_log(0), "a")

    def fail(additions):
        raise OperationalError

    def print_line():
        with pytest.raises(OperationalError):
            writer.add(line)

    with monkeypatch.context() as patch:
        patch.setattr(store, "add_each", fail)
        at_once(8, print_line)
    writer.add(line)
    with pytest.raises(store.StaleCursor):
        writer.add(addition(PodLog(pk=line.pod_log.pk, log_id=line.pod_log.log_id), "a"))
