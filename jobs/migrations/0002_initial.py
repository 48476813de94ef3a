import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import portal.core.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0001_initial"),
        ("quotas", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Consumption",
            fields=[
                (
                    "attempt",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="consumption",
                        serialize=False,
                        to="jobs.attempt",
                    ),
                ),
                ("data", models.JSONField(default=dict)),
                ("sampled_at", models.DateTimeField()),
                ("idle_resource", models.CharField(blank=True, max_length=12)),
                ("idle_since", models.DateTimeField(null=True)),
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
                ("size", models.BigIntegerField(default=0)),
                ("is_expired", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="claim",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="attempt", to="quotas.claim"
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="cluster",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.cluster"
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="attempt",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="events", to="jobs.attempt"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="build",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="dependents",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="cancelled_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="owner",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="queue",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="quotas.tenant"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="retry_of",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="retry", to="jobs.job"
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="job",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="attempts", to="jobs.job"
            ),
        ),
        migrations.AddField(
            model_name="jobset",
            name="queue",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="job_sets", to="quotas.tenant"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="job_set",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to="jobs.jobset",
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="job_set",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="events",
                to="jobs.jobset",
            ),
        ),
        migrations.AddField(
            model_name="libraryitem",
            name="department",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.tenant"
            ),
        ),
        migrations.AddField(
            model_name="libraryversion",
            name="author",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="libraryversion",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="jobs.libraryitem"
            ),
        ),
        migrations.CreateModel(
            name="News",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "occasion",
                    models.CharField(
                        choices=[
                            ("succeeded", "A job succeeds"),
                            ("failed", "A job fails, or someone else cancels it"),
                            ("evicted", "A job is evicted"),
                            ("budget", "A budget reaches its threshold, or is spent"),
                        ],
                        max_length=12,
                    ),
                ),
                ("text", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="quotas.tenant"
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
                ("is_deleted", models.BooleanField(default=False)),
                ("containers", models.JSONField(default=list)),
                ("seen_at", models.DateTimeField()),
                ("kept_at", models.DateTimeField(null=True)),
                ("kept_exit_code", models.IntegerField(null=True)),
                (
                    "attempt",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pods",
                        to="jobs.attempt",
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
                ("container", models.CharField(blank=True, max_length=63)),
                ("line_count", models.BigIntegerField(default=0)),
                ("held_count", models.BigIntegerField(default=0)),
                ("held", models.BinaryField(default=b"")),
                ("cursor", models.JSONField(default=dict)),
                ("is_complete", models.BooleanField(default=False)),
                (
                    "pod",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="logs", to="jobs.pod"),
                ),
                (
                    "log",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="pod_logs", to="jobs.log"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="logchunk",
            name="pod_log",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="chunks", to="jobs.podlog"
            ),
        ),
        migrations.CreateModel(
            name="Replay",
            fields=[
                ("leased_until", models.DateTimeField(null=True)),
                (
                    "id",
                    models.CharField(
                        default=portal.core.models.random_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_exact", models.BooleanField(default=False)),
                ("draft", models.JSONField()),
                ("fingerprint", models.CharField(max_length=16)),
                ("changes", models.JSONField()),
                ("trees", models.JSONField()),
                (
                    "state",
                    models.CharField(
                        choices=[("running", "Running"), ("succeeded", "Succeeded"), ("failed", "Failed")],
                        default="running",
                        max_length=12,
                    ),
                ),
                ("progress", models.FloatField(default=0)),
                ("comparison", models.JSONField(null=True)),
                ("applied_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SavedFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("text", models.TextField(blank=True)),
                (
                    "pod",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="saved_files",
                        to="jobs.pod",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="source",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="jobs.source"
            ),
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "occasion",
                    models.CharField(
                        choices=[
                            ("succeeded", "A job succeeds"),
                            ("failed", "A job fails, or someone else cancels it"),
                            ("evicted", "A job is evicted"),
                            ("budget", "A budget reaches its threshold, or is spent"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "channel",
                    models.CharField(
                        choices=[("browser", "Browser"), ("email", "Email"), ("webhook", "Webhook")], max_length=12
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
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
                ("is_expired", models.BooleanField(default=False)),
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
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to="jobs.upload",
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
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("url", models.URLField(max_length=2000)),
                (
                    "format",
                    models.CharField(choices=[("chat", "Chat message"), ("json", "Signed JSON")], max_length=12),
                ),
                ("occasions", models.JSONField()),
                ("secret", models.CharField(max_length=64)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="quotas.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "channel",
                    models.CharField(
                        choices=[("browser", "Browser"), ("email", "Email"), ("webhook", "Webhook")], max_length=12
                    ),
                ),
                ("key", models.CharField(max_length=120, unique=True)),
                ("occasion", models.CharField(max_length=12)),
                ("title", models.TextField()),
                ("text", models.TextField()),
                ("path", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(null=True)),
                ("tries", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("delivered_at", models.DateTimeField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="quotas.tenant"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "webhook",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="jobs.webhook",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="logchunk",
            name="log",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="chunks", to="jobs.log"
            ),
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
            model_name="jobset",
            constraint=models.UniqueConstraint(fields=("queue", "name"), name="set_names_differ"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("job_set", None), _negated=True),
                fields=["job_set", "number"],
                name="events_of_sets",
            ),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.UniqueConstraint(fields=("attempt", "uid"), name="event_once"),
        ),
        migrations.AddConstraint(
            model_name="libraryversion",
            constraint=models.UniqueConstraint(fields=("item", "number"), name="version_numbers_differ"),
        ),
        migrations.AddConstraint(
            model_name="pod",
            constraint=models.UniqueConstraint(fields=("attempt", "name"), name="pod_names_differ"),
        ),
        migrations.AddConstraint(
            model_name="savedfile",
            constraint=models.UniqueConstraint(fields=("pod", "name"), name="saved_once"),
        ),
        migrations.AddConstraint(
            model_name="subscription",
            constraint=models.UniqueConstraint(fields=("user", "occasion", "channel"), name="subscribed_once"),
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
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["name", "created_at"], name="jobs_job_name_75c4cc_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("job_set__isnull", False)), fields=["job_set"], name="jobs_by_job_set"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("upload__isnull", False)), fields=["upload"], name="jobs_by_upload"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("build__isnull", False)), fields=["build"], name="jobs_by_build"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("build_key", ""), _negated=True), fields=["build_key"], name="builds_by_key"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("kind", "build")), fields=["state"], name="builds_by_state"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("owner", "idempotency_key", "position"),
                name="one_job_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("client_id", ""), _negated=True),
                fields=("queue", "client_id"),
                name="one_job_per_client_id",
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("due_at", None), _negated=True), fields=["due_at"], name="notices_to_send"
            ),
        ),
        migrations.AddIndex(
            model_name="podlog",
            index=models.Index(condition=models.Q(("is_complete", False)), fields=["log"], name="unfinished_pod_logs"),
        ),
        migrations.AddConstraint(
            model_name="podlog",
            constraint=models.UniqueConstraint(fields=("pod", "container"), name="one_log_per_container"),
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
