"""On PostgreSQL: an index that finds any part of a job's name, and none that finds the start of an id."""

from typing import Any

from django.db import migrations


def change_indexes(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        editor.execute("CREATE INDEX jobs_by_part_of_name ON jobs_job USING gin (UPPER(name::text) gin_trgm_ops)")
        # Django makes these for every text key. Nothing reads them, and each change of a job would write them.
        editor.execute("DROP INDEX IF EXISTS jobs_job_id_e5bc7a75_like, jobs_job_retry_of_id_376fde47_like")


def remove_index(apps: Any, editor: Any) -> None:
    editor.execute("DROP INDEX IF EXISTS jobs_by_part_of_name")


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_initial")]
    operations = [migrations.RunPython(change_indexes, remove_index)]
