import asyncio
from datetime import timedelta
from functools import partial
from unittest.mock import DEFAULT, Mock

import pytest
from django.db import OperationalError
from django.utils import timezone

from jobs.logs import leases, store
from jobs.logs.batch_writer import BatchWriter
from jobs.logs.leases import Leases
from jobs.logs.parser import LogLine
from jobs.models import PodLog
from jobs.models.log import Cursor
from tests.helpers import log_of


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


def with_writer(*printers):
    """Runs each with one writer, all at once."""

    async def run():
        writer = BatchWriter()
        writing = asyncio.create_task(writer.run())
        results = await asyncio.gather(*(each(writer) for each in printers), return_exceptions=True)
        writing.cancel()
        return results

    return asyncio.run(run())


def test_a_crowds_lines_are_each_stored_once_and_in_order(transactional_db, job, pod_log):
    logs = [pod_log(index) for index in range(12)]

    async def print_lines(own, writer):
        for number in range(5):
            await writer.add(addition(own, str(number)))

    assert with_writer(*(partial(print_lines, each) for each in logs)) == [None] * 12
    for each in logs:
        assert [text for _, text in store.last_lines(each.log_id, each.pod_id, 99)] == list("01234")
    assert sorted(log_of(job)) == sorted("01234" * 12)


def test_all_of_a_crowd_learn_that_their_lines_were_not_stored(transactional_db, job, pod_log, monkeypatch):
    logs, stale, failure = [pod_log(index) for index in range(8)], pod_log(0), OperationalError()
    monkeypatch.setattr(store, "add_each", Mock(wraps=store.add_each, side_effect=[failure, DEFAULT, DEFAULT]))

    async def print_line(own, writer):
        await writer.add(addition(own, "a"))

    async def print_again(writer):
        with pytest.raises(OperationalError):
            await print_line(logs[0], writer)
        await print_line(logs[0], writer)
        await print_line(stale, writer)

    *others, last = with_writer(*(partial(print_line, each) for each in logs[1:]), print_again)
    assert others == [failure] * 7 and isinstance(last, store.StaleCursor)
    assert log_of(job) == ["a"]


def test_a_follower_that_is_cancelled_does_not_hold_the_others_up(transactional_db, pod_log):
    first, second = (addition(pod_log(index), "a") for index in range(2))

    async def give_up(writer):
        async with asyncio.timeout(0):
            await writer.add(first)

    gave_up, stored = with_writer(give_up, lambda writer: writer.add(second))
    assert isinstance(gave_up, TimeoutError) and stored is None
