"""On PostgreSQL, an index that finds any part of a job's name."""

from typing import Any

from django.db import migrations


def add_index(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        editor.execute("CREATE INDEX jobs_by_part_of_name ON jobs_job USING gin (UPPER(name::text) gin_trgm_ops)")


def remove_index(apps: Any, editor: Any) -> None:
    editor.execute("DROP INDEX IF EXISTS jobs_by_part_of_name")


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_initial")]
    operations = [migrations.RunPython(add_index, remove_index)]
