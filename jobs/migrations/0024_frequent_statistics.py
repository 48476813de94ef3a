"""On PostgreSQL: sample the tables of jobs again after a fixed number of changes.

By default a tenth of a table has to change first, so on an old portal the statistics would never know what waits now.
"""

from typing import Any

from django.db import migrations

TABLES = ("jobs_job", "jobs_attempt", "quotas_claim", "jobs_pod", "jobs_podlog")


def set_thresholds(apps: Any, editor: Any) -> None:
    for table in TABLES if editor.connection.vendor == "postgresql" else ():
        editor.execute(
            f"ALTER TABLE {table} SET (autovacuum_analyze_scale_factor = 0, autovacuum_analyze_threshold = 1000)"
        )


class Migration(migrations.Migration):
    dependencies = [("jobs", "0023_removed_jobs_and_waste_ranks")]
    operations = [migrations.RunPython(set_thresholds, migrations.RunPython.noop)]
