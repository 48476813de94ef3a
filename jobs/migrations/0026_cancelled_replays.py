from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0025_indexes_for_long_lists"),
    ]

    operations = [
        migrations.AlterField(
            model_name="replay",
            name="state",
            field=models.CharField(
                choices=[
                    ("running", "Running"),
                    ("succeeded", "Succeeded"),
                    ("failed", "Failed"),
                    ("cancelled", "Cancelled"),
                ],
                default="running",
                max_length=12,
            ),
        ),
    ]
