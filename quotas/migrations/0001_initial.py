from decimal import Decimal

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("core", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=63, unique=True)),
                ("description", models.CharField(blank=True, max_length=200)),
                ("pod_profile", models.JSONField(default=dict)),
                ("priority_factor", models.FloatField(default=1)),
                ("order", models.CharField(default="best_effort", max_length=12)),
                ("reserve_after_s", models.PositiveIntegerField(default=600)),
                ("is_paused", models.BooleanField(default=False)),
                ("max_priority", models.IntegerField(null=True)),
                ("gives_personal_queues", models.BooleanField(default=False)),
                ("cost_centre", models.CharField(blank=True, max_length=100)),
                ("budget", models.DecimalField(decimal_places=2, max_digits=14, null=True)),
                ("budget_warning_percent", models.PositiveSmallIntegerField(default=80)),
                ("budget_holds_jobs", models.BooleanField(default=False)),
                ("archived_at", models.DateTimeField(null=True)),
                ("lineage", models.ManyToManyField(related_name="subtree", to="quotas.tenant")),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="quotas.tenant",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Billing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.CharField(default="USD", max_length=3)),
                ("exchange_rate", models.DecimalField(decimal_places=6, default=Decimal("1"), max_digits=18)),
                ("time_zone", models.CharField(default="UTC", max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Month",
            fields=[
                ("name", models.CharField(max_length=7, primary_key=True, serialize=False)),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("currency", models.CharField(max_length=3)),
                ("exchange_rate", models.DecimalField(decimal_places=6, max_digits=18)),
                ("time_zone", models.CharField(max_length=64)),
                ("closed_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("leased_until", models.DateTimeField(null=True)),
                ("name", models.SlugField(max_length=63, unique=True)),
                (
                    "backend",
                    models.CharField(choices=[("kubernetes", "Kubernetes"), ("local", "Local runner")], max_length=20),
                ),
                ("kubeconfig", models.TextField(blank=True)),
                ("context", models.TextField(blank=True)),
                ("default_namespace", models.CharField(default="default", max_length=63)),
                ("is_in_cluster", models.BooleanField(default=False)),
                ("is_from_startup", models.BooleanField(default=False)),
                ("login_hint", models.CharField(blank=True, max_length=500)),
                ("impersonates", models.BooleanField(default=False)),
                ("impersonation_prefix", models.CharField(blank=True, max_length=100)),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("drained", "Drained"), ("removed", "Removed")],
                        default="open",
                        max_length=12,
                    ),
                ),
                (
                    "shape",
                    models.CharField(
                        choices=[
                            ("jobs", "Plain Jobs"),
                            ("jobset", "JobSet"),
                            ("rayjob", "RayJob for Ray, else plain Jobs"),
                        ],
                        default="jobs",
                        max_length=12,
                    ),
                ),
                ("builder_image", models.CharField(blank=True, max_length=500)),
                ("build_namespace", models.CharField(blank=True, max_length=63)),
                ("build_cpu", models.BigIntegerField(default=1000)),
                ("build_memory", models.BigIntegerField(default=2147483648)),
                ("autoscales", models.BooleanField(default=False)),
                ("oversell", models.FloatField(default=1)),
                (
                    "admission",
                    models.CharField(
                        choices=[("jobdeck", "Jobdeck"), ("kueue", "Kueue")], default="jobdeck", max_length=12
                    ),
                ),
                ("prometheus_url", models.CharField(blank=True, max_length=500)),
                ("rates", models.JSONField(default=dict)),
                ("serves", models.JSONField(default=list)),
                ("capacity", models.JSONField(default=dict)),
                ("measured_at", models.DateTimeField(null=True)),
                ("sampled_at", models.DateTimeField(null=True)),
                ("sampling_error", models.TextField(blank=True)),
                ("seen_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("trouble", models.CharField(blank=True, max_length=12)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="FairShare",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("half_life_s", models.PositiveIntegerField(default=86400)),
            ],
        ),
        migrations.CreateModel(
            name="Summarised",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until_hour", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Average",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="quotas.tenant",
                    ),
                ),
                ("amounts", models.JSONField(default=dict)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("lineage", models.TextField(blank=True)),
                ("subject", models.CharField(max_length=320)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("reserved", "Reserved"),
                            ("held", "Held"),
                            ("releasing", "Releasing"),
                            ("released", "Released"),
                        ],
                        default="waiting",
                        max_length=12,
                    ),
                ),
                ("resources", models.JSONField()),
                ("pods", models.JSONField(default=list)),
                ("options", models.JSONField(default=list)),
                ("route", models.CharField(blank=True, max_length=16)),
                ("gang", models.CharField(blank=True, max_length=12)),
                ("priority", models.FloatField(default=0)),
                ("may_borrow", models.BooleanField(default=True)),
                ("machine_price", models.DecimalField(decimal_places=8, max_digits=24, null=True)),
                ("waiting_since", models.DateTimeField()),
                ("queued_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("admitted_at", models.DateTimeField(null=True)),
                ("evicted_at", models.DateTimeField(null=True)),
                ("release_due", models.DateTimeField(null=True)),
                ("is_overdue", models.BooleanField(default=False)),
                ("released_at", models.DateTimeField(db_index=True, null=True)),
                ("workload", models.CharField(blank=True, max_length=64)),
                ("workload_progress", models.PositiveIntegerField(default=0)),
                (
                    "evicted_for",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="victims",
                        to="quotas.claim",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="claims", to="quotas.tenant"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.cluster"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ClosedStatement",
            fields=[
                (
                    "month",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="quotas.month",
                    ),
                ),
                ("data", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Inventory",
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
                ("machines", models.JSONField(default=list)),
                ("outsiders", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="KueueSetup",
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
                ("departments", models.JSONField(default=dict)),
                ("local_queues", models.JSONField(default=list)),
                ("flavors", models.JSONField(default=dict)),
                ("priority_classes", models.JSONField(default=dict)),
                ("created", models.JSONField(default=list)),
                ("displaced", models.JSONField(default=dict)),
                ("problem", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Limit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("minimum", models.JSONField(default=dict)),
                ("maximum", models.JSONField(default=dict)),
                ("lending_limit", models.JSONField(default=dict)),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.cluster"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="limits", to="quotas.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.CharField(max_length=12)),
                (
                    "group",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="auth.group"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="quotas.tenant"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Service",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("role", models.CharField(max_length=12)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="quotas.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Spending",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("lineage", models.TextField()),
                ("amount", models.BigIntegerField(default=0)),
                (
                    "month",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="spendings",
                        to="quotas.month",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Summary",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hours", models.PositiveSmallIntegerField()),
                ("first_hour", models.IntegerField()),
                ("amounts", models.JSONField()),
                ("details", models.JSONField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="quotas.cluster",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="quotas.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BudgetAlarm",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="budget_alarm",
                        serialize=False,
                        to="quotas.tenant",
                    ),
                ),
                ("is_spent", models.BooleanField()),
                (
                    "month",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="quotas.month"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField(null=True)),
                ("price", models.BigIntegerField(null=True)),
                ("amount", models.BigIntegerField(default=0)),
                (
                    "claim",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="charges", to="quotas.claim"
                    ),
                ),
                (
                    "month",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="charges", to="quotas.month"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("until", None)), fields=("claim",), name="one_running_charge"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(fields=["state"], name="claims_by_state"),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(
                condition=models.Q(("evicted_at__isnull", False)), fields=["evicted_at"], name="evicted_claims"
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(
                condition=models.Q(("evicted_for__isnull", False)), fields=["evicted_for"], name="claims_by_displacer"
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(
                condition=models.Q(("state", "waiting")), fields=["tenant", "waiting_since"], name="waiting_claims"
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(
                condition=models.Q(("workload", ""), _negated=True), fields=["workload"], name="claims_by_workload"
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(fields=["subject"], name="claims_by_subject"),
        ),
        migrations.AddConstraint(
            model_name="limit",
            constraint=models.UniqueConstraint(
                condition=models.Q(("cluster", None), ("until", None)), fields=("tenant",), name="one_usual_limit"
            ),
        ),
        migrations.AddConstraint(
            model_name="limit",
            constraint=models.UniqueConstraint(
                condition=models.Q(("until", None)), fields=("tenant", "cluster"), name="one_cluster_limit"
            ),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("user", "tenant"), name="member_once"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("group", "tenant"), name="group_once"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.CheckConstraint(
                condition=models.Q(("user", None), ("group", None), _connector="XOR"), name="user_or_group"
            ),
        ),
        migrations.AddConstraint(
            model_name="spending",
            constraint=models.UniqueConstraint(fields=("month", "lineage"), name="one_sum_per_month"),
        ),
        migrations.AddIndex(
            model_name="summary",
            index=models.Index(fields=["hours", "first_hour"], name="summaries_by_block"),
        ),
        migrations.AddConstraint(
            model_name="summary",
            constraint=models.UniqueConstraint(
                fields=("tenant", "cluster", "hours", "first_hour"), name="summarised_once"
            ),
        ),
    ]
