from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def mark_lost_work(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    apps.get_model("quotas", "Claim").objects.exclude(evicted_at=None).update(lost_at=models.F("evicted_at"))


class Migration(migrations.Migration):
    dependencies = [
        ("quotas", "0003_tenant_is_department"),
    ]

    operations = [
        migrations.AddField(
            model_name="claim",
            name="is_idle",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="claim",
            name="lost_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="claim",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("job", "Job"),
                    ("remainder", "Remainder"),
                    ("worker", "Worker"),
                    ("first_worker", "First Worker"),
                ],
                db_default="job",
                default="job",
                max_length=12,
            ),
        ),
        migrations.RunPython(mark_lost_work, migrations.RunPython.noop),
    ]
