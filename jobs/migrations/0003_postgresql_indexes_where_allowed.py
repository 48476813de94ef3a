"""On PostgreSQL: an index that finds any part of a job's name, and none that finds the start of an id.

The migration that this replaces fails where the extension pg_trgm is not allowed.
"""

import logging
from typing import Any

from django.db import DatabaseError, migrations, transaction

logger = logging.getLogger(__name__)


def change_indexes(apps: Any, editor: Any) -> None:
    if editor.connection.vendor != "postgresql":
        return
    try:
        with transaction.atomic(editor.connection.alias):
            editor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            editor.execute("CREATE INDEX jobs_by_part_of_name ON jobs_job USING gin (UPPER(name::text) gin_trgm_ops)")
    except DatabaseError as error:
        logger.warning("Jobs will be searched by name without an index, which needs pg_trgm: %s", error)
    # Django makes these for every text key. Nothing reads them, and each change of a job would write them.
    editor.execute("DROP INDEX IF EXISTS jobs_job_id_e5bc7a75_like, jobs_job_retry_of_id_376fde47_like")


def remove_index(apps: Any, editor: Any) -> None:
    editor.execute("DROP INDEX IF EXISTS jobs_by_part_of_name")


class Migration(migrations.Migration):
    replaces = [("jobs", "0003_postgresql_indexes")]
    dependencies = [("jobs", "0002_initial")]
    operations = [migrations.RunPython(change_indexes, remove_index)]
