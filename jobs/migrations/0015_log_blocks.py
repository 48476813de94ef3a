import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0014_stored_uploads"),
    ]

    operations = [
        migrations.CreateModel(
            name="LogBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file", models.CharField(max_length=200)),
                ("size", models.IntegerField()),
                ("last_line", models.BigIntegerField()),
                ("last_pod_lines", models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name="log",
            name="is_moved",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddIndex(
            model_name="log",
            index=models.Index(
                condition=models.Q(("is_complete", True), ("is_expired", False), ("is_moved", False)),
                fields=["attempt"],
                name="logs_to_move",
            ),
        ),
        migrations.AddField(
            model_name="logblock",
            name="log",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="blocks", to="jobs.log"
            ),
        ),
        migrations.AddConstraint(
            model_name="logblock",
            constraint=models.UniqueConstraint(fields=("log", "last_line"), name="moved_lines_once"),
        ),
    ]
