import django.utils.timezone
from django.db import migrations, models

import portal.core.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("leased_until", models.DateTimeField(null=True)),
                ("number", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("ended", "Ended"),
                        ],
                        default="queued",
                        max_length=12,
                    ),
                ),
                ("outcome", models.CharField(blank=True, max_length=12)),
                ("cause_data", models.JSONField(null=True)),
                ("step_wanted", models.BooleanField(default=False)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("pod_profile", models.JSONField(default=dict)),
                ("sizing", models.JSONField(default=dict)),
                ("pool", models.CharField(blank=True, max_length=63)),
                ("patience_s", models.PositiveIntegerField(null=True)),
                ("shape", models.CharField(default="jobs", max_length=12)),
                ("controller", models.CharField(blank=True, max_length=100)),
                ("progress", models.JSONField(null=True)),
                ("may_have_objects", models.BooleanField(default=False)),
                ("avoided_nodes", models.JSONField(default=list)),
                ("manifests", models.JSONField(default=list)),
                ("kueue_labels", models.JSONField(null=True)),
                ("workload", models.JSONField(null=True)),
                ("ray_status", models.JSONField(null=True)),
                ("ray_seen_at", models.DateTimeField(null=True)),
                ("ray_symptom", models.CharField(blank=True, max_length=12)),
                ("ray_symptom_at", models.DateTimeField(null=True)),
                ("queued_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("admitted_at", models.DateTimeField(null=True)),
                ("launched_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("running_at", models.DateTimeField(null=True)),
                ("stopping_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("cleared_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=portal.core.models.random_id, max_length=64)),
                ("subject", models.CharField(blank=True, max_length=253)),
                ("reason", models.CharField(max_length=100)),
                ("message", models.TextField()),
                ("is_warning", models.BooleanField(default=False)),
                ("count", models.PositiveIntegerField(default=1)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("number", models.PositiveBigIntegerField(null=True)),
                ("job_state", models.CharField(blank=True, max_length=12)),
            ],
            options={
                "ordering": ["at", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=portal.core.models.random_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("client_id", models.CharField(blank=True, max_length=100)),
                ("filled", models.TextField()),
                ("template", models.CharField(blank=True, max_length=63)),
                ("template_version", models.PositiveIntegerField(null=True)),
                ("workers", models.JSONField(default=dict)),
                ("values", models.JSONField(default=dict)),
                ("given_name", models.CharField(blank=True, max_length=200)),
                ("spec_data", models.JSONField()),
                ("sizings", models.JSONField(default=dict)),
                ("is_sized_by_cluster", models.BooleanField(default=False)),
                ("warnings", models.JSONField(default=list)),
                ("idempotency_key", models.CharField(blank=True, max_length=300)),
                ("position", models.PositiveIntegerField(default=0)),
                ("fingerprint", models.CharField(max_length=64)),
                ("build_key", models.CharField(blank=True, max_length=64)),
                ("name", models.CharField(max_length=200)),
                ("kind", models.CharField(max_length=20)),
                ("priority", models.FloatField(default=0)),
                ("demand", models.JSONField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=12,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("findings", models.JSONField(default=list)),
                ("attempt_count", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="JobSet",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=portal.core.models.random_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("event_count", models.PositiveBigIntegerField(default=0)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="LibraryItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("template", "Template"), ("compute_config", "Compute config")], max_length=20
                    ),
                ),
                ("name", models.SlugField(unique=True)),
                ("is_public", models.BooleanField(default=False)),
                ("is_archived", models.BooleanField(default=False)),
                ("latest", models.PositiveIntegerField(default=0)),
                ("title", models.CharField(max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="LibraryVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="LogChunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("last_line", models.BigIntegerField()),
                ("last_pod_line", models.BigIntegerField()),
                ("is_note", models.BooleanField(default=False)),
                ("data", models.BinaryField()),
            ],
        ),
    ]
