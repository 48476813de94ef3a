from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0004_pod_times_and_namespaces"),
    ]

    operations = [
        migrations.AddField(
            model_name="libraryitem",
            name="summary",
            field=models.JSONField(null=True),
        ),
    ]
