"""An attempt's terms of admission become one value, and so does what its Ray head last said."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_MERGED = ("sizing", "shape", "pool", "patience_s", "avoided_nodes", "ray_seen_at", "ray_symptom", "ray_symptom_at")
# One statement, since a portal may have millions of attempts.
_MERGE = """
UPDATE jobs_attempt SET
  admission = CASE WHEN sizing = '{{}}' THEN '{{}}' ELSE {object}(
    'sizing', {json}(sizing), 'profile', {json}(admission), 'shape', shape, 'pool', pool, 'patience_s', patience_s,
    'avoided_nodes', {json}(avoided_nodes)) END,
  ray = CASE WHEN ray IS NOT NULL AND ray_seen_at IS NOT NULL THEN {object}(
    'status', {json}(ray), 'seen_at', ray_seen_at{zone}, 'symptom', ray_symptom, 'symptom_since', ray_symptom_at{zone}) END,
  progress = COALESCE(progress, '[]')
"""


def merge(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(_MERGE.format(object="jsonb_build_object", json="", zone=""))
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # or the table could not be altered in this transaction
    else:
        editor.execute(_MERGE.format(object="json_object", json="json", zone=" || 'Z'"))


class Migration(migrations.Migration):
    dependencies = [("jobs", "0007_answered_ids")]

    operations = [
        migrations.RenameField("attempt", "pod_profile", "admission"),
        migrations.RenameField("attempt", "ray_status", "ray"),
        migrations.RunPython(merge),
        *(migrations.RemoveField("attempt", name) for name in _MERGED),
        migrations.AlterField("attempt", "pod_rules", models.JSONField(default=dict)),
        migrations.AlterField("attempt", "progress", models.JSONField(default=list)),
        migrations.RenameField("attempt", "cause_data", "cause"),
        migrations.RenameField("consumption", "data", "uses"),
        migrations.RenameField("job", "spec_data", "spec"),
        *(migrations.RenameField(model, "tenant", "department") for model in ("news", "notice", "webhook")),
        migrations.RenameModel("News", "OutboxEntry"),
    ]
