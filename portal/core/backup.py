"""The database and the file store as one file that any supported database can take: gzipped JSON lines.

The first line names the migrations that made the tables. A restore builds those very tables, fills them, and migrates
on from there, so a backup opens in every later release.
"""

import base64
import contextlib
import gzip
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model

from jobdeck.errors import InputError
from portal.core.files import backups as files
from portal.core.files.storages import Damaged, Place

FORMAT = "jobdeck-backup-1"
APPS = ("core", "quotas", "jobs")
BATCH, BATCH_BYTES = 200, 4 * 2**20

Migrations = list[tuple[str, str]]


@dataclass
class Written:
    rows: int = 0
    left_out: list[str] = field(default_factory=list)  # each part that is missing or damaged


def write(target: IO[bytes], *, with_files: bool = True) -> Written:
    """As of one moment. Without files, it has only those that are in the database, and says where the others are."""
    executor, written = MigrationExecutor(connection), Written()
    applied = [key for key in executor.loader.applied_migrations if key[0] in (*APPS, "auth")]
    latest = list(dict(sorted(applied)).items())
    if not latest:
        raise InputError("The database is empty. Set JOBDECK_DATABASE_URL, or JOBDECK_DATA_DIR.")
    with _whole_or_unreadable(target) as file, tempfile.TemporaryFile("w+") as parts:

        def add(label: str, row: files.Row) -> None:
            print(json.dumps([label, row], default=_as_text), file=file)
            written.rows += 1

        print(json.dumps({"format": FORMAT, "migrations": latest}), file=file)
        with transaction.atomic():
            for label, row in _snapshot(_tables(executor, latest)):
                if label == files.TABLE:  # their bytes are fetched once the transaction is over
                    print(json.dumps(row, default=_as_text), file=parts)
                else:
                    add(label, row)
        parts.seek(0)
        for row in map(json.loads, parts):
            try:
                if not with_files and row["place"] != Place.DATABASE:
                    add(files.TABLE, row | {"data": None})
                elif part := files.filled(row):
                    add(files.TABLE, part)
            except Damaged as error:
                written.left_out.append(f"{row['name']}, from byte {row['offset']:,} ({row['key']}): {error}")
    return written


@contextlib.contextmanager
def _whole_or_unreadable(target: IO[bytes]) -> Iterator[IO[str]]:
    """What went into a pipe cannot be taken back, and closing would make half a backup look like a whole one."""
    with gzip.open(target, "wt", encoding="utf-8", compresslevel=3) as file:
        try:
            yield file
        except BaseException:
            print("This backup was not finished.", file=file)
            raise


def _snapshot(tables: dict[str, type[Model]]) -> Iterator[tuple[str, files.Row]]:
    """Every row, but the file store's parts without their bytes."""
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
    for label, model in tables.items():
        rows, names = model._base_manager.order_by("pk"), [each.attname for each in model._meta.concrete_fields]
        if label == files.TABLE:
            rows, names = rows.filter(files.in_use()), [name for name in names if name != "data"]
        yield from ((label, row) for row in rows.values(*names).iterator(BATCH))


def restore(path: Path) -> int:
    """Into an empty database, and the current place for files. Returns the number of rows."""
    if connection.introspection.table_names():
        raise InputError("The database is not empty. Restore into a new one.")
    executor, lines = MigrationExecutor(connection), _lines(path)
    header = next(lines, None)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError("The file is not a backup of Jobdeck.")
    successors = {old: new for new, migration in executor.loader.replacements.items() for old in migration.replaces}
    migrations = [successors.get((app, name), (app, name)) for app, name in header["migrations"]]
    if not all(each in executor.loader.graph.nodes for each in migrations):
        raise InputError("The backup is from a later release of Jobdeck.")
    # A damaged file is found out before anything is written.
    counts = Counter(label for label, _ in islice(_lines(path), 1, None))
    for label, row in islice(_lines(path), 1, None) if counts[files.TABLE] else ():
        if label == files.TABLE:  # first, so that a store that does not work leaves the database empty
            files.put_back(row)
    executor.migrate(migrations)
    tables = _tables(executor, migrations)
    with transaction.atomic(), connection.cursor() as cursor:
        for label, rows in groupby(lines, key=itemgetter(0)):
            for batch in _batches(files.as_put_back(row) if label == files.TABLE else row for _, row in rows):
                tables[label]._base_manager.bulk_create(_record(tables[label], row) for row in batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
    call_command("migrate", verbosity=0, skip_checks=True)
    return counts.total()


def _batches(rows: Iterator[files.Row]) -> Iterator[list[files.Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) for value in row.values() if isinstance(value, str))
        if len(batch) == BATCH or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _tables(executor: MigrationExecutor, migrations: Migrations) -> dict[str, type[Model]]:
    """Without sessions, and without Django's permissions, which Jobdeck does not use."""
    models = executor.loader.project_state(migrations).apps.get_models(include_auto_created=True)
    labelled = {model._meta.label_lower: model for model in models}
    ours = (label for label in labelled if label.partition(".")[0] in APPS and not label.endswith("_permissions"))
    return {label: labelled[label] for label in ["auth.group", *sorted(ours)]}


def _lines(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path, "rt", encoding="utf-8") as file:
            yield from map(json.loads, file)
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"The file cannot be read as a backup: {error}") from None


def _as_text(value: date | Decimal | bytes | memoryview) -> str:
    return str(value) if isinstance(value, date | Decimal) else base64.b64encode(value).decode()


def _record(model: type[Model], row: dict[str, Any]) -> Model:
    return model(**{each.attname: each.to_python(row[each.attname]) for each in model._meta.concrete_fields})
