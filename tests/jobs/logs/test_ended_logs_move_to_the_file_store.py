import random
from functools import partial

import pytest
from asgiref.sync import async_to_sync
from django.db import connection

from jobs import sockets, tasks
from jobs.lifecycle import transitions
from jobs.logs import blocks, store
from jobs.logs.parser import LogLine
from jobs.metrics.catching_up import catch_up
from jobs.models import Job, Log, LogBlock, LogChunk, MetricCursor, PodLog, Series
from jobs.models.log import Cursor
from jobs.ops import log_moving
from jobs.ray_api import output
from portal.core.files import store as files
from portal.core.files import upkeep
from portal.core.files.folder import Folder
from portal.core.models import FilePart
from tests.helpers import api_of, at_once, browser_of, finish, log_of, seeds, submit
from tests.services.file_store import break_folder, keys_in_folder

pytestmark = pytest.mark.usefixtures("in_folder")

NUMBERS = [str(number) for number in range(6)]


@pytest.fixture
def ended(job, write, monkeypatch):
    """The id of a complete log, with a line in each chunk and two chunks in each block."""
    monkeypatch.setattr(blocks, "BLOCK_CHUNKS", 2)
    for number in NUMBERS:
        write(0, [number])
    finish(job)
    return job.attempts.get().pk


def downloaded(response):
    async def whole():
        return b"".join([piece async for piece in response.streaming_content])

    return async_to_sync(whole)()


def print_at_random(chance, pod_log):
    words = ["Error", "\x1b[31merr\x1b[0mor", "größe", "", "x" * 300, "step=3 loss=0.25"]
    for turn in range(30):
        stamp, count = f"2031-01-30T12:00:{turn:02}+00:00", chance.choice([1, 1, 3, 20])
        lines = [LogLine(stamp, f"{chance.choice(words)} {n}", chance.random() < 0.1) for n in range(count)]
        store.append(pod_log(chance.choice([0, 0, 0, 1, 1, 2])), lines, Cursor())


def random_questions(chance, job, api):
    """Each is a way of reading the log, as a function."""
    log = Log.objects.get()

    def rest(path, **query):
        response = api.get(f"/api/v1/jobs/{job.pk}/log/{path}", query)
        assert response.status_code == 200
        return downloaded(response) if response.streaming else response.json()

    yield partial(output.so_far, job)
    yield partial(output.read_on, job.pk, 1, chance.randrange(log.line_count))
    for pod_log in [None, *log.pod_logs.all()]:
        pod_id, pod = (pod_log.pod_id, pod_log.pod.label) if pod_log else (None, "")
        line = partial(chance.randint, 1, (pod_log or log).line_count)
        yield partial(rest, "", pod=pod, after=line() - 1, limit=line())
        yield partial(rest, "", pod=pod, tail=line())
        yield partial(rest, "search/", pod=pod, text="error", after=line() - 1)
        yield partial(rest, "search/", pod=pod, text="GRÖ", before=line())
        yield partial(rest, "download/", pod=pod, raw=chance.random() < 0.5)
        yield partial(store.last_lines, log.pk, pod_id, line())
        yield partial(sockets._lines, job.pk, (log.pk, pod_id, ""), line() - 1, line(), None)


@pytest.mark.parametrize("seed", seeds(8))
def test_every_reader_gets_the_same_before_during_and_after(job, pod_log, developer, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(store, "CHUNK_LINES", 7)
    monkeypatch.setattr(store, "PAGE_LINES", 11)
    monkeypatch.setattr(store, "_FIRST_CHUNKS", 2)
    monkeypatch.setattr(store, "_MOST_CHUNKS", 3)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", chance.randint(400, 900))
    print_at_random(chance, pod_log)
    finish(job)
    questions, log = list(random_questions(chance, job, api_of(developer))), Log.objects.get()
    before, whole = [ask() for ask in questions], list(store.open_view(log.pk).pages(0, log.line_count))

    open_viewer, seen = store.open_view(log.pk).pages(0, log.line_count), []
    for _ in blocks.move(log.pk):
        for ask, answer in chance.sample(list(zip(questions, before, strict=True)), 8):
            assert ask() == answer
        seen.append(next(open_viewer))
    assert [ask() for ask in questions] == before
    assert [*seen, *open_viewer] == whole
    assert LogBlock.objects.count() > 3 and not LogChunk.objects.exists()


def test_a_move_between_a_readers_two_queries_leaves_no_gap(job, ended, monkeypatch):
    steps, from_rows = blocks.move(ended), store._from_rows
    monkeypatch.setattr(store, "_FIRST_CHUNKS", 1)
    monkeypatch.setattr(store, "_MOST_CHUNKS", 1)
    monkeypatch.setattr(store, "_from_rows", lambda *query: (from_rows(*query), next(steps, None))[0])
    assert log_of(job) == NUMBERS and not LogChunk.objects.exists()


def test_one_pods_lines_are_read_without_the_blocks_of_others(job, write, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHUNKS", 1)
    for index, count in [(1, 9), (0, 1), (0, 1), (1, 2), (0, 1)]:
        write(index, ["line"] * count)
    finish(job)
    tasks.move_logs()
    fetched, get = [], Folder.get
    monkeypatch.setattr(Folder, "get", lambda folder, key: fetched.append(key) or get(folder, key))
    view = store.open_view(job.attempts.get().pk, PodLog.objects.get(pod__index=1).pod_id)
    assert ([line["number"] for line in view.read(9, 10)], len(fetched)) == ([10, 11], 1)


def test_metrics_are_read_before_the_move_and_are_the_same_from_blocks(job, write):
    write(0, [f"step={step} loss=0.{step}" for step in range(1, 9)])
    finish(job)
    tasks.move_logs()
    columns = [each.name for each in Series._meta.fields if each.name != "id"]
    from_rows = list(Series.objects.values(*columns))
    assert from_rows and not LogChunk.objects.exists()
    Series.objects.all().delete()
    PodLog.objects.update(metrics_line=0)
    MetricCursor.objects.all().delete()
    catch_up(PodLog.objects.all())
    assert list(Series.objects.values(*columns)) == from_rows


def test_only_the_logs_of_ended_attempts_move_and_each_is_visited_once(job, write, developer):
    write(0, ["one"])
    finish(submit(developer))
    tasks.move_logs()
    transitions.close_log(job.attempts.get())
    tasks.move_logs()
    assert not LogBlock.objects.exists()
    finish(job)
    tasks.move_logs()
    assert (LogBlock.objects.count(), blocks.unmoved().count()) == (1, 0)


def test_logs_stay_rows_where_files_are_in_the_database(ended, monkeypatch):
    monkeypatch.setattr(log_moving.storages, "current_place", lambda: "database")
    tasks.move_logs()
    assert LogChunk.objects.count() == 6


def test_due_logs_are_found_by_their_index(ended):
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET LOCAL enable_seqscan = off")
    assert "logs_to_move" in blocks.unmoved().order_by("-pk")[:200].explain()


def test_a_run_that_is_cut_off_is_resumed_and_late_lines_follow(job, ended, write, monkeypatch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_moving, "catch_up", lambda *_: True)
        patch.setattr(log_moving, "MOST_SECONDS", -1)
        tasks.move_logs()
    assert (LogChunk.objects.count(), log_of(job)) == (4, NUMBERS)
    tasks.move_logs()
    write(0, ["late"])
    assert log_of(job) == [*NUMBERS, "late"]
    tasks.move_logs()
    assert (LogChunk.objects.count(), log_of(job)) == (0, [*NUMBERS, "late"])


def test_rows_stay_until_their_copy_has_been_read_back(job, ended, clock, caplog):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "get", lambda *_: b"something else")
        tasks.move_logs()
    assert LogChunk.objects.count() == 6 and "Logs stay in the database" in caplog.text
    tasks.move_logs()
    clock.advance(days=36_500)
    upkeep.tidy()
    assert (log_of(job), len(keys_in_folder())) == (NUMBERS, 3)


@pytest.mark.parametrize("rival", [tasks.move_logs, tasks.tidy])
def test_a_mover_that_is_overtaken_changes_nothing(job, ended, clock, monkeypatch, rival):
    Job.objects.update(ended_at=clock.now.replace(year=2020))
    verify, seen = files.verify, []

    def overtaken(name):
        monkeypatch.setattr(files, "verify", verify)
        rival()
        seen.append((log_of(job), LogBlock.objects.count()))

    monkeypatch.setattr(files, "verify", overtaken)
    tasks.move_logs()
    assert seen == [(log_of(job), LogBlock.objects.count())]
    assert FilePart.objects.filter(expires_at=None).count() == LogBlock.objects.count()


def test_a_log_whose_next_chunks_another_mover_has_just_taken_stays_due(job, ended):
    rival, turns = blocks.move(ended), []

    def overtake(execute, sql, *rest):
        if '"is_note"' in sql and not turns:  # the query that fetches the chunks which it has chosen
            turns.append("taken")
            next(rival)
        return execute(sql, *rest)

    with connection.execute_wrapper(overtake):
        list(blocks.move(ended))
    tasks.move_logs()
    assert (turns, LogChunk.objects.count(), log_of(job)) == (["taken"], 0, NUMBERS)


def test_workers_may_move_one_log_at_once(transactional_db, job, ended):
    at_once(3, tasks.move_logs)
    tasks.move_logs()
    assert (log_of(job), LogBlock.objects.count(), LogChunk.objects.count()) == (NUMBERS, 3, 0)


def test_an_old_log_is_removed_from_the_store(job, ended, clock):
    clock.now = job.ended_at
    tasks.move_logs()
    clock.advance(days=91)
    tasks.tidy()
    clock.advance(hours=1)
    tasks.move_logs()
    tasks.tidy_files()
    assert log_of(job) == ["This log was removed 90 days after its job ended."]
    assert (keys_in_folder(), LogBlock.objects.count(), FilePart.objects.count()) == (set(), 0, 0)


def test_a_broken_store_is_named_and_pages_still_open(job, ended, developer, monkeypatch):
    tasks.move_logs()
    dependent = submit(developer)
    Job.objects.filter(pk=dependent.pk).update(build=job)
    Job.objects.filter(pk=job.pk).update(state="failed")
    break_folder()
    api, browser = api_of(developer), browser_of(developer)
    for path in ("", "search/?text=a", "download/"):
        response = api.get(f"/api/v1/jobs/{job.pk}/log/{path}")
        assert response.status_code == 503 and "The file store" in response.json()["detail"]
    assert browser.get(job.get_absolute_url()).status_code == 200
    assert "Its log cannot be shown. The file store" in browser.get(dependent.get_absolute_url()).text

    monkeypatch.setattr(store, "saved_files", lambda attempt_id: log_of(job))  # as any page that reads a file
    page = browser.get(f"/jobs/{job.pk}/attempts/1/ray-logs/")
    assert page.status_code == 503 and "The file store" in page.text
