from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0006_packed_uploads"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="answered_ids",
            field=models.JSONField(null=True),
        ),
    ]
