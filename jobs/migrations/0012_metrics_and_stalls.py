import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0011_autoscaling"),
        ("quotas", "0005_excluded_nodes"),
    ]

    operations = [
        migrations.CreateModel(
            name="MetricCursor",
            fields=[
                (
                    "pod_log",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="jobs.podlog",
                    ),
                ),
                ("state", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Redraws",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("last_line", models.BigIntegerField()),
                ("drawings", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Series",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=120)),
                ("count", models.BigIntegerField(default=0)),
                ("nan_count", models.BigIntegerField(default=0)),
                ("last_step", models.FloatField(default=0)),
                ("last", models.FloatField(null=True)),
                ("lowest", models.FloatField(null=True)),
                ("highest", models.FloatField(null=True)),
                ("tail", models.BinaryField(default=b"")),
            ],
        ),
        migrations.CreateModel(
            name="SeriesBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("count", models.PositiveIntegerField()),
                ("extremes", models.BinaryField()),
                ("points", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="stall",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="consumption",
            name="pace",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="podlog",
            name="are_metrics_read",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="podlog",
            name="metrics_line",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AlterField(
            model_name="outboxentry",
            name="occasion",
            field=models.CharField(
                choices=[
                    ("succeeded", "A job succeeds"),
                    ("failed", "A job fails, or someone else cancels it"),
                    ("evicted", "A job is evicted"),
                    ("stalled", "A job seems to hang"),
                    ("idle", "A workspace is about to stop for being idle"),
                    ("budget", "A budget reaches its threshold, or is spent"),
                ],
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="subscription",
            name="occasion",
            field=models.CharField(
                choices=[
                    ("succeeded", "A job succeeds"),
                    ("failed", "A job fails, or someone else cancels it"),
                    ("evicted", "A job is evicted"),
                    ("stalled", "A job seems to hang"),
                    ("idle", "A workspace is about to stop for being idle"),
                    ("budget", "A budget reaches its threshold, or is spent"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("outcome", "failed")), fields=["cluster", "ended_at"], name="failed_attempts"
            ),
        ),
        migrations.AddIndex(
            model_name="podlog",
            index=models.Index(
                condition=models.Q(("are_metrics_read", False)), fields=["id"], name="logs_with_unread_metrics"
            ),
        ),
        migrations.AddField(
            model_name="redraws",
            name="pod_log",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="redraws", to="jobs.podlog"
            ),
        ),
        migrations.AddField(
            model_name="series",
            name="job",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="series", to="jobs.job"),
        ),
        migrations.AddField(
            model_name="series",
            name="pod_log",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="series", to="jobs.podlog"
            ),
        ),
        migrations.AddField(
            model_name="seriesblock",
            name="series",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="blocks", to="jobs.series"
            ),
        ),
        migrations.AddConstraint(
            model_name="series",
            constraint=models.UniqueConstraint(fields=("pod_log", "name"), name="series_names_differ"),
        ),
    ]
