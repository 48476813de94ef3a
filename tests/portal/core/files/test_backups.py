import base64
import gzip
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from jobdeck.errors import InputError
from portal.core import backup
from portal.core.files import backups, store, upkeep
from portal.core.files.folder import Folder
from portal.core.files.storages import StoreError
from portal.core.models import FilePart
from tests.services.file_store import break_folder

pytestmark = pytest.mark.usefixtures("transactional_db", "small_parts")


@pytest.fixture
def path(tmp_path, monkeypatch):
    """For a backup of the store's table. The tests' database is made without migrations."""
    loader = SimpleNamespace(applied_migrations=[("core", "0003_file_parts")])
    monkeypatch.setattr(backup, "MigrationExecutor", lambda _: SimpleNamespace(loader=loader))
    monkeypatch.setattr(backup, "_tables", lambda *_: {backups.TABLE: FilePart})
    return tmp_path / "backup.gz"


def contents(path):
    with gzip.open(path, "rt") as lines:
        rows = [row for _, row in map(json.loads, list(lines)[1:])]
    return [(row["name"], row["data"] and base64.b64decode(row["data"])) for row in rows]


@pytest.mark.parametrize(("options", "second"), [([], b"two"), (["--without-files"], None)])
def test_it_has_the_parts_of_every_place_and_none_that_is_over(path, use_folder, clock, options, second):
    store.write("uploads/one", [b"old"])
    store.write("uploads/one", [b"one"])
    store.write("uploads/expired", [b"gone"], lifetime=timedelta(minutes=1))
    use_folder()
    store.write("uploads/two", [b"two"], lifetime=timedelta(days=1))
    clock.advance(minutes=1)
    call_command("backup", path, *options)
    assert contents(path) == [("uploads/one", b"one"), ("uploads/two", second)]


def test_damaged_parts_are_named_and_the_rest_is_saved(path, in_folder, settings, capsys):
    store.write("uploads/a", [b"0123456789"])
    missing, changed, _ = (settings.DATA_DIR / "files" / each.key for each in FilePart.objects.order_by("offset"))
    missing.unlink()
    changed.write_bytes(b"else")
    with pytest.raises(CommandError, match="can be restored, but it lacks the 2 missing or damaged parts"):
        call_command("backup", path)
    first, second, _ = capsys.readouterr().err.splitlines()
    assert first.startswith("uploads/a, from byte 0") and "is missing" in first and "has changed" in second
    assert contents(path) == [("uploads/a", b"89")]


def test_a_piped_backup_that_the_store_cut_short_cannot_be_restored(path, in_folder):
    store.write("uploads/a", [b"0123"])
    break_folder()
    with path.open("wb") as pipe, pytest.raises(StoreError):
        backup.write(pipe)
    with pytest.raises(InputError, match="cannot be read as a backup"):
        list(backup._lines(path))


def test_parts_that_move_meanwhile_are_found_and_no_transaction_waits_for_them(path, use_folder, clock, monkeypatch):
    store.write("uploads/a", [b"01234567"])
    filled, get = backups.filled, Folder.get

    def after_a_move(row):
        use_folder()
        upkeep.tidy()
        clock.advance(hours=1)
        upkeep.tidy()
        return filled(row)

    monkeypatch.setattr(backups, "filled", after_a_move)
    monkeypatch.setattr(Folder, "get", lambda *call: b"" if connection.in_atomic_block else get(*call))
    call_command("backup", path)
    assert contents(path) == [("uploads/a", b"0123"), ("uploads/a", b"4567")]
    assert set(FilePart.objects.values_list("place", flat=True)) == {"folder"}
