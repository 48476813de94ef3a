import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0003_postgresql_indexes"),
        ("quotas", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="noticed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="pod_rules",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="pod",
            name="disrupted_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pod",
            name="failed_container",
            field=models.CharField(blank=True, db_default="", default="", max_length=63),
        ),
        migrations.AddField(
            model_name="pod",
            name="node_down_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pod",
            name="placed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.CreateModel(
            name="Namespace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=63)),
                ("read", models.JSONField(default=dict)),
                ("read_at", models.DateTimeField(null=True)),
                ("lacking", models.JSONField(default=list)),
                ("learned", models.JSONField(default=dict)),
                ("learned_at", models.DateTimeField(null=True)),
                ("swept_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="namespaces",
                        to="quotas.cluster",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("cluster", "name"), name="namespace_names_differ")],
            },
        ),
    ]
