from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def keep_the_past(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """What was admitted has been charged and charted from then."""
    apps.get_model("quotas", "Claim").objects.exclude(admitted_at=None).update(started_at=models.F("admitted_at"))


class Migration(migrations.Migration):
    dependencies = [("quotas", "0001_initial")]

    operations = [
        migrations.AddField(model_name="claim", name="started_at", field=models.DateTimeField(null=True)),
        migrations.RunPython(keep_the_past, migrations.RunPython.noop),
    ]
