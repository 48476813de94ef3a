import itertools
from datetime import timedelta

import pytest
from django.db import connection, transaction

from portal.core.files import parts, storages, store, upkeep
from portal.core.files.folder import Folder
from portal.core.models import FilePart
from tests.helpers import at_once, wait_for
from tests.services.file_store import break_folder, keys_in_bucket, keys_in_folder, read_file

pytestmark = pytest.mark.usefixtures("small_parts")

DAY = timedelta(days=1)


class Killed(BaseException):
    pass


def places():
    return set(FilePart.objects.exclude(name=None).values_list("place", flat=True))


def keys():
    return set(FilePart.objects.values_list("key", flat=True))


def after_each(monkeypatch, owner, name, then):
    call = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (call(*arguments), then())[0])


def test_a_file_goes_whole_when_its_time_is_up_unless_it_is_kept(db, in_folder, clock):
    for name in ("outputs/kept", "outputs/forgotten", "outputs/discarded"):
        store.write(name, [b"0123"], lifetime=DAY)
    clock.advance(hours=23)
    store.write("outputs/forgotten", [b"4567"], 4, lifetime=DAY)
    store.keep("outputs/kept", "outputs/discarded")
    clock.advance(hours=23)
    store.discard("outputs/discarded")
    upkeep.tidy()
    assert (read_file("outputs/forgotten"), read_file("outputs/discarded")) == (b"01234567", b"0123")
    clock.advance(hours=1)
    upkeep.tidy()
    assert keys_in_folder() == keys() == {FilePart.objects.get(name="outputs/kept").key}


def test_a_file_that_is_kept_too_late_is_gone_and_not_half_there(db, in_folder, clock, monkeypatch):
    store.write("outputs/a", [b"01234567"], lifetime=DAY)
    clock.advance(days=1)
    after_each(monkeypatch, Folder, "delete", lambda: store.keep("outputs/a"))
    upkeep.tidy()
    assert (store.size_of("outputs/a"), keys(), keys_in_folder()) == (0, set(), set())


def test_parts_move_from_the_database_to_the_folder_to_s3(db, use_folder, s3, settings, clock):
    store.write("uploads/a", [b"0123456789"])
    reader = store.read("uploads/a", 0, 10)
    pieces = [next(reader)]
    use_folder()
    upkeep.tidy()
    assert places() == {"folder"}
    settings.S3_URL = s3.new_url()
    upkeep.tidy()
    assert (places(), len(keys_in_folder())) == ({"s3"}, 3)  # the old copies wait for their readers
    clock.advance(hours=1)
    upkeep.tidy()
    assert b"".join([*pieces, *reader]) == b"0123456789"
    assert (keys_in_folder(), keys_in_bucket(s3)) == (set(), keys())
    store.discard("uploads/a")
    clock.advance(hours=1)
    upkeep.tidy()
    assert keys_in_bucket(s3) == keys() == set()


@pytest.mark.parametrize("step", [(Folder, "put"), (parts, "loosen"), (parts, "join"), (Folder, "delete")])
def test_a_kill_at_any_step_loses_nothing_and_leaves_nothing_behind(db, use_folder, clock, step):
    store.write("uploads/a", [b"0123456789"])
    use_folder()
    store.write("uploads/old", [b"old"], lifetime=DAY)
    clock.advance(days=1)

    def kill():
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        after_each(patch, *step, kill)
        upkeep.tidy()
    assert read_file("uploads/a") == b"0123456789"
    for _ in ("moved", "deleted"):
        upkeep.tidy()
        clock.advance(hours=1)
    assert (read_file("uploads/a"), places(), len(keys())) == (b"0123456789", {"folder"}, 3)
    assert keys_in_folder() == keys()


def test_a_copy_that_reads_back_wrongly_replaces_nothing(db, use_folder, monkeypatch, caplog):
    store.write("uploads/a", [b"0123"])
    use_folder()
    monkeypatch.setattr(Folder, "get", lambda *_: b"0124")
    upkeep.tidy()
    assert (places(), read_file("uploads/a")) == ({"database"}, b"0123") and "has changed" in caplog.text


def test_a_file_that_is_discarded_while_it_moves_still_goes(db, use_folder, clock, monkeypatch):
    store.write("uploads/a", [b"0123"])
    use_folder()
    after_each(monkeypatch, Folder, "put", lambda: store.discard("uploads/a"))
    upkeep.tidy()
    clock.advance(hours=1)
    upkeep.tidy()
    assert keys() == keys_in_folder() == set()


def test_a_discard_that_waits_for_a_move_takes_the_moved_part(transactional_db, use_folder):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time.")
    store.write("uploads/a", [b"0123"])
    use_folder()
    is_moved, turns = [], itertools.count()

    def someone_waits():
        with connection.cursor() as cursor:
            return cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]

    def move_or_discard():
        if next(turns):
            wait_for(lambda: is_moved)
            return store.discard("uploads/a")
        with transaction.atomic():
            is_moved.append(upkeep.tidy())
            return wait_for(someone_waits)

    at_once(2, move_or_discard)
    assert places() == {"folder"} and not FilePart.objects.filter(expires_at=None).exists()


def test_workers_that_move_at_once_keep_one_copy(transactional_db, use_folder, clock):
    store.write("uploads/a", [bytes(range(60))])
    use_folder()
    at_once(3, upkeep.tidy)
    clock.advance(hours=1)
    at_once(3, upkeep.tidy)
    assert (read_file("uploads/a"), places(), len(keys())) == (bytes(range(60)), {"folder"}, 15)
    assert keys_in_folder() == keys()


def test_a_damaged_part_keeps_no_other_from_moving(db, use_folder, monkeypatch, caplog):
    monkeypatch.setattr(upkeep, "BATCH", 1)
    store.write("uploads/damaged", [b"0123"])
    FilePart.objects.update(data=b"")
    store.write("uploads/whole", [b"0123"])
    use_folder()
    upkeep.tidy()
    assert [each.name for each in upkeep.kept_in(storages.Place.FOLDER)] == ["uploads/whole"]
    assert "1 damaged part cannot be moved from the database. The first is of uploads/damaged." in caplog.text


def test_a_broken_place_keeps_its_rows_and_stops_no_other_tidying(db, use_folder, clock):
    store.write("uploads/in-database", [b"0123"], lifetime=DAY)
    use_folder()
    store.write("uploads/in-folder", [b"0123"], lifetime=DAY)
    clock.advance(days=1)
    mend = break_folder()
    upkeep.tidy()
    assert FilePart.objects.get().place == "folder"
    mend()
    upkeep.tidy()
    assert keys() == keys_in_folder() == set()


def test_a_run_ends_when_its_time_is_up(db, use_folder, monkeypatch):
    store.write("uploads/a", [b"0123456789"])
    use_folder()
    monkeypatch.setattr(upkeep, "MOST_SECONDS", -1)
    upkeep.tidy()
    assert upkeep.kept_in(storages.Place.DATABASE).count() == 2
