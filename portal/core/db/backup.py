"""The whole database as one file that any supported database can take: gzipped JSON lines.

The first line names the migrations that made the tables. A restore builds those very tables, fills them, and migrates
on from there, so a backup opens in every later release.
"""

import base64
import gzip
import json
from collections.abc import Iterator
from datetime import datetime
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

from portal.text.problems import InputError

FORMAT = "jobdeck-backup-1"
APPS = ("core", "quotas", "jobs")
BATCH = 200

Migrations = list[tuple[str, str]]


def write(target: IO[bytes]) -> int:
    """As of one moment. Returns the number of rows."""
    executor, count = MigrationExecutor(connection), 0
    applied = [key for key in executor.loader.applied_migrations if key[0] in (*APPS, "auth")]
    latest = list(dict(sorted(applied)).items())
    if not latest:
        raise InputError("The database is empty. Set JOBDECK_DATABASE_URL, or JOBDECK_DATA_DIR.")
    with gzip.open(target, "wt", encoding="utf-8", compresslevel=3) as file, transaction.atomic():
        if connection.vendor == "postgresql":
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        print(json.dumps({"format": FORMAT, "migrations": latest}), file=file)
        for label, model in _tables(executor, latest).items():
            for row in model._base_manager.order_by("pk").values().iterator(BATCH):
                print(json.dumps([label, row], default=_as_text), file=file)
                count += 1
    return count


def restore(path: Path) -> int:
    """Into an empty database. Returns the number of rows."""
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
    count = sum(1 for _ in _lines(path)) - 1  # a damaged file is found out before anything is written
    executor.migrate(migrations)
    tables = _tables(executor, migrations)
    with transaction.atomic(), connection.cursor() as cursor:
        for label, rows in groupby(lines, key=itemgetter(0)):
            records = (_record(tables[label], row) for _, row in rows)
            while batch := list(islice(records, BATCH)):
                tables[label]._base_manager.bulk_create(batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
    call_command("migrate", verbosity=0, skip_checks=True)
    return count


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


def _as_text(value: datetime | Decimal | bytes | memoryview) -> str:
    return str(value) if isinstance(value, datetime | Decimal) else base64.b64encode(value).decode()


def _record(model: type[Model], row: dict[str, Any]) -> Model:
    return model(**{each.attname: each.to_python(row[each.attname]) for each in model._meta.concrete_fields})
