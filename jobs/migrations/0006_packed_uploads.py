from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0005_library_summary"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="packed_for",
            field=models.TextField(db_default="", null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="wrapper",
            field=models.TextField(db_default=""),
        ),
    ]
