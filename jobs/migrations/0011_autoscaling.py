import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0010_ray_submissions"),
        ("quotas", "0004_claim_purposes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Autoscaling",
            fields=[
                (
                    "attempt",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="autoscaling",
                        serialize=False,
                        to="jobs.attempt",
                    ),
                ),
                ("history", models.JSONField(default=list)),
                ("obstacles", models.JSONField(default=list)),
                ("is_stalled", models.BooleanField(default=False)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="ExtraWorker",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.CharField(max_length=63)),
                ("index", models.PositiveIntegerField(null=True)),
                ("reason", models.TextField(blank=True)),
                ("needed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("stopping_at", models.DateTimeField(null=True)),
                ("cleared_at", models.DateTimeField(null=True)),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="extra_workers", to="jobs.attempt"
                    ),
                ),
                (
                    "claim",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="worker", to="quotas.claim"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "indexes": [
                    models.Index(condition=models.Q(("cleared_at", None)), fields=["attempt"], name="uncleared_workers")
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("attempt", "group", "index"), name="worker_indexes_differ")
                ],
            },
        ),
    ]
