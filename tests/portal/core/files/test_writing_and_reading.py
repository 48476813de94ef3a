import random
from datetime import timedelta

import pytest

from portal.core.files import storages, store, upkeep
from portal.core.files.storages import Damaged, Place, StoreError
from portal.core.models import FilePart
from tests.helpers import at_once
from tests.services.file_store import break_folder, keys_in_folder, read_file

pytestmark = pytest.mark.usefixtures("small_parts")


@pytest.fixture(params=["database", "folder", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, db):
    if request.param != "database":
        request.getfixturevalue(f"in_{request.param}")
    return request.param


def test_any_range_is_read_as_it_was_written(place):
    content = random.Random(0).randbytes(14)
    assert store.write("outputs/a b/../ü", [content[:1], b"", content[1:6]]) == 6
    assert store.write("outputs/a b/../ü", [content[6:]], 6) == store.size_of("outputs/a b/../ü") == 14
    assert set(FilePart.objects.values_list("place", flat=True)) == {place}
    for start in range(15):
        for end in range(start, 15):
            assert b"".join(store.read("outputs/a b/../ü", start, end)) == content[start:end]
    with pytest.raises(Damaged, match="no longer whole"):
        list(store.read("outputs/a b/../ü", 0, 15))


def test_a_part_that_has_changed_or_gone_is_noticed(place):
    store.write("uploads/a", [b"0123456789"])
    store.verify("uploads/a")
    middle = FilePart.objects.filter(offset=4)
    if place == "database":
        middle.update(data=b"4568")
    else:
        storages.at(place).put(middle.get().key, b"4568")
    with pytest.raises(Damaged, match="has changed in"):
        read_file("uploads/a")
    store.verify("uploads/a", 8)
    if place != "database":
        storages.at(place).delete(middle.get().key)
        with pytest.raises(Damaged, match="is missing from"):
            store.verify("uploads/a")
    middle.delete()
    for check in (store.verify, read_file):
        with pytest.raises(Damaged, match="no longer whole"):
            check("uploads/a")


def test_a_write_that_fails_leaves_the_file_as_it_was(db, in_folder):
    store.write("uploads/a", [b"0123"])
    mend = break_folder()
    for start in (0, 4):
        with pytest.raises(StoreError, match="the data folder, does not work"):
            store.write("uploads/a", [b"else"], start)
    mend()
    assert read_file("uploads/a") == b"0123"


def test_writing_again_replaces_parts_and_what_was_kept_stays_kept(db, in_folder, clock):
    store.write("uploads/a", [b"01"])
    store.write("uploads/a", [b"23"], 2)
    store.write("uploads/a", [b"abcd"], lifetime=timedelta(hours=1))
    clock.advance(hours=2)
    upkeep.tidy()
    assert (read_file("uploads/a"), keys_in_folder()) == (b"abcd", {FilePart.objects.get().key})


def test_writers_of_the_same_file_at_once_leave_it_whole(transactional_db, in_folder):
    content = bytes(range(40))
    assert at_once(4, lambda: store.write("uploads/a", [content])) == [40] * 4
    assert read_file("uploads/a") == content


def test_the_data_folder_is_used_only_if_the_database_is_in_it(settings, monkeypatch):
    places = []
    for name in (settings.DATA_DIR / "jobdeck.sqlite3", "/elsewhere/jobdeck.sqlite3", "jobdeck"):
        monkeypatch.setitem(settings.DATABASES["default"], "NAME", name)
        places.append(storages.current_place())
    settings.S3_URL = "s3://bucket"
    assert [*places, storages.current_place()] == [Place.FOLDER, Place.DATABASE, Place.DATABASE, Place.S3]
