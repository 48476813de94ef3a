import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from jobs.logs import store
from jobs.logs.parser import LogLine, LogParser
from jobs.models import Attempt, Log, PodLog
from jobs.models.log import Cursor
from tests.helpers import api_of, finish, log_of


@pytest.fixture
def get(developer, job):
    api = api_of(developer)
    return lambda path="", **query: api.get(f"/api/v1/jobs/{job.pk}/log/{path}", query)


def numbered(response):
    return [(line["number"], line["pod"], line["text"]) for line in response.json()["lines"]]


def test_pods_are_merged_or_read_one_at_a_time(write, get):
    write(0, ["a"])
    write(1, ["b", ""])
    write(0, ["c"])
    assert numbered(get()) == [(1, "main-0", "a"), (2, "main-1", "b"), (3, "main-1", ""), (4, "main-0", "c")]
    assert numbered(get(pod="main-0")) == [(1, "main-0", "a"), (2, "main-0", "c")]
    assert (get(pod="main-7").status_code, get(attempt=2).status_code, get(after=-1).status_code) == (404, 404, 400)


def test_any_range_can_be_read_across_chunks(write, get):
    write(0, range(1, 2501))
    for after, limit in [(0, 1), (999, 2), (1000, 1001), (2499, 10), (2500, 10)]:
        expected = [(n, "main-0", str(n)) for n in range(after + 1, min(after + limit, 2500) + 1)]
        assert numbered(get(after=after, limit=limit)) == expected
    assert [number for number, _, _ in numbered(get(tail=2))] == [2499, 2500]


def test_search_ignores_case_and_colour_and_timestamps(write, get):
    write(0, ["Error", "fine", "an \x1b[31merr\x1b[0mor", *["many"] * 1001])
    assert get("search/", text="ERROR").json() == {"numbers": [1, 3], "has_more": False}
    assert get("search/", text="+00:00").json()["numbers"] == []
    assert get("search/", text="many").json() == {"numbers": list(range(4, 1004)), "has_more": True}


def test_search_goes_on_from_a_line_in_either_direction(write, get):
    write(0, ("hit" if number % 25 == 0 else "miss" for number in range(1, 50_001)))
    for where, first, last, has_more in [
        ({"after": 25}, 50, 25_025, True),
        ({"after": 49_950}, 49_975, 50_000, False),
        ({"before": 10**9}, 25_025, 50_000, True),
        ({"before": 75}, 25, 50, False),
        ({"after": 25, "before": 25_000}, 50, 24_975, False),
    ]:
        expected = {"numbers": list(range(first, last + 1, 25)), "has_more": has_more}
        assert get("search/", text="hit", **where).json() == expected


def test_a_download_has_every_line(write, get, job):
    write(0, ["\x1b[32mgreen\x1b[0m", *range(12_000)])

    async def text(response):
        return b"".join([piece async for piece in response.streaming_content]).decode().splitlines()

    assert async_to_sync(text)(get("download/", raw=1)) == log_of(job)
    assert async_to_sync(text)(get("download/"))[0].endswith(" [main-0] green")


def test_a_second_reader_cannot_store_the_same_lines(write, job):
    write(0, [])
    first, second = PodLog.objects.get(), PodLog.objects.get()
    store.append(first, [LogLine("now", "once")], Cursor())
    with pytest.raises(store.StaleCursor):
        store.append(second, [LogLine("now", "once")], Cursor())
    assert log_of(job) == ["once"]


def test_a_jobs_attempts_share_the_limit(job, write):
    write(0, ["first"])
    finish(job, Attempt.Outcome.EVICTED)
    first, second = Log.objects.order_by("pk")
    assert second.size == first.size > 0


def test_a_log_past_its_limit_keeps_its_start_and_its_end(job, write, settings, monkeypatch):
    monkeypatch.setattr(store, "END_LINES", 3)
    write(0, ["start"])
    settings.MAX_LOG_MIB = 0
    for first in range(0, 10, 2):
        write(0, [str(first), str(first + 1)])
    assert log_of(job)[1:] == ["The log has reached its limit of 0. This pod's last lines follow when it ends."]
    store.append(PodLog.objects.get(pod__index=0), [], Cursor(), is_complete=True)
    start, _, *end = log_of(job)
    assert (start, end) == ("start", ["7 lines left out here, past the log's limit.", "7", "8", "9"])


def test_a_million_lines_and_a_progress_bar(job, write, get, django_assert_max_num_queries):
    write(0, (f"line {number}." for number in range(1, 1_000_001)))
    reader, stamp = LogParser(Cursor()), b"2031-01-30T12:00:00.000000000Z "
    reader.open(timezone.now())
    pieces = [stamp, *(b"\r%d%%" % (number // 100) for number in range(1, 10_001)), b"\n"]
    lines = reader.feed(b"".join(pieces)) + reader.close(drained=True, is_last=True)
    write(0, [line.text for line in lines if not line.is_drawing])

    with django_assert_max_num_queries(10):
        assert numbered(get(tail=2)) == [(1_000_000, "main-0", "line 1000000."), (1_000_001, "main-0", "100%")]
    assert get("search/", text="line 17.").json() == {"numbers": [17], "has_more": False}
