import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import portal.core.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("quotas", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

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
                ("counts", models.JSONField(null=True)),
                ("manifests", models.JSONField(default=list)),
                ("ray_status", models.JSONField(null=True)),
                ("ray_seen_at", models.DateTimeField(null=True)),
                ("queued_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("admitted_at", models.DateTimeField(null=True)),
                ("launched_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("running_at", models.DateTimeField(null=True)),
                ("stopping_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("cleared_at", models.DateTimeField(null=True)),
                (
                    "claim",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="attempt", to="quotas.claim"
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.cluster"
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Machines",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="quotas.cluster",
                    ),
                ),
                ("policy", models.JSONField(default=dict)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("aws+gcp", "Shipped: AWS and GCP"),
                            ("aws", "Shipped: AWS"),
                            ("gcp", "Shipped: GCP"),
                            ("own", "This cluster's own"),
                        ],
                        default="aws+gcp",
                        max_length=12,
                    ),
                ),
                ("own_catalogue", models.TextField(blank=True)),
                ("nodes", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Log",
            fields=[
                (
                    "attempt",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="log",
                        serialize=False,
                        to="jobs.attempt",
                    ),
                ),
                ("line_count", models.BigIntegerField(default=0)),
                ("is_complete", models.BooleanField(default=False)),
            ],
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
                ("text", models.TextField()),
                ("filled_text", models.TextField()),
                ("template", models.CharField(blank=True, max_length=63)),
                ("template_version", models.PositiveIntegerField(null=True)),
                ("workers", models.JSONField(default=dict)),
                ("values", models.JSONField(default=dict)),
                ("given_name", models.CharField(blank=True, max_length=200)),
                ("spec_data", models.JSONField()),
                ("warnings", models.JSONField(default=list)),
                ("idempotency_key", models.CharField(blank=True, max_length=300)),
                ("position", models.PositiveIntegerField(default=0)),
                ("fingerprint", models.CharField(max_length=64)),
                ("name", models.CharField(max_length=200)),
                ("kind", models.CharField(max_length=20)),
                ("priority", models.IntegerField(default=0)),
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
                (
                    "cancelled_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="quotas.tenant"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="attempts", to="jobs.job"
            ),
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
                (
                    "department",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LibraryVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="jobs.libraryitem"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Pod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("leased_until", models.DateTimeField(null=True)),
                ("name", models.CharField(max_length=253)),
                ("group", models.CharField(max_length=63)),
                ("index", models.PositiveIntegerField()),
                ("phase", models.CharField(max_length=12)),
                ("ready", models.BooleanField(default=False)),
                ("reason", models.CharField(blank=True, max_length=100)),
                ("message", models.TextField(blank=True)),
                ("exit_code", models.IntegerField(null=True)),
                ("node", models.CharField(blank=True, max_length=253)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("seen_at", models.DateTimeField()),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="pods", to="jobs.attempt"
                    ),
                ),
            ],
            options={
                "ordering": ["group", "index", "pk"],
            },
        ),
        migrations.CreateModel(
            name="PodLog",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("leased_until", models.DateTimeField(null=True)),
                ("line_count", models.BigIntegerField(default=0)),
                ("cursor", models.JSONField(default=dict)),
                ("is_complete", models.BooleanField(default=False)),
                (
                    "pod",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="log", to="jobs.pod"
                    ),
                ),
                (
                    "log",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="pod_logs", to="jobs.log"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=portal.core.models.random_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("digest", models.CharField(max_length=64)),
                ("size", models.BigIntegerField()),
                ("content_size", models.BigIntegerField()),
                ("file_names", models.JSONField()),
                ("uploaded_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="uploads", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="upload",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="jobs.upload"
            ),
        ),
        migrations.CreateModel(
            name="UploadPart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("offset", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="parts", to="jobs.upload"
                    ),
                ),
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
                (
                    "pod_log",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="jobs.podlog",
                    ),
                ),
                (
                    "log",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="jobs.log",
                    ),
                ),
            ],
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
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="jobs.attempt"
                    ),
                ),
            ],
            options={
                "ordering": ["at", "pk"],
                "constraints": [models.UniqueConstraint(fields=("attempt", "uid"), name="event_once")],
            },
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("cleared_at", None)), fields=["cluster"], name="attempts_on_cluster"
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("job", "number"), name="attempt_numbers_differ"),
        ),
        migrations.AddConstraint(
            model_name="libraryversion",
            constraint=models.UniqueConstraint(fields=("item", "number"), name="version_numbers_differ"),
        ),
        migrations.AddConstraint(
            model_name="pod",
            constraint=models.UniqueConstraint(fields=("attempt", "name"), name="pod_names_differ"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["queue", "created_at"], name="jobs_job_queue_i_f695f8_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["owner", "created_at"], name="jobs_job_owner_i_5d6de6_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "created_at"], name="jobs_job_state_d065b7_idx"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("owner", "idempotency_key", "position"),
                name="one_job_per_key",
            ),
        ),
        migrations.AddIndex(
            model_name="podlog",
            index=models.Index(condition=models.Q(("is_complete", False)), fields=["log"], name="unfinished_pod_logs"),
        ),
        migrations.AddConstraint(
            model_name="logchunk",
            constraint=models.UniqueConstraint(fields=("log", "last_line"), name="merged_lines_once"),
        ),
        migrations.AddConstraint(
            model_name="logchunk",
            constraint=models.UniqueConstraint(fields=("pod_log", "last_pod_line"), name="pod_lines_once"),
        ),
    ]
