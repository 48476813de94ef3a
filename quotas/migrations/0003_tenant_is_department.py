from django.db import migrations, models
from django.db.models import Q, UniqueConstraint

# They name the field that is renamed, so they are made anew.
_CONSTRAINTS = [
    ("limit", "one_usual_limit", ["department"], Q(cluster=None, until=None)),
    ("limit", "one_cluster_limit", ["department", "cluster"], Q(until=None)),
    ("membership", "member_once", ["user", "department"], None),
    ("membership", "group_once", ["group", "department"], None),
    ("summary", "summarised_once", ["department", "cluster", "hours", "first_hour"], None),
]
_INDEX = models.Index(fields=["department", "waiting_since"], condition=Q(state="waiting"), name="waiting_claims")
_MODELS = ("average", "budgetalarm", "claim", "limit", "membership", "service", "summary")


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0008_admission_and_ray"),
        ("core", "0002_session_generation"),
        ("quotas", "0002_claim_started_at"),
    ]

    operations = [
        migrations.RenameModel("Tenant", "Department"),
        *(migrations.RemoveConstraint(model, name) for model, name, *_ in _CONSTRAINTS),
        migrations.RemoveIndex("claim", _INDEX.name),
        *(migrations.RenameField(model, "tenant", "department") for model in _MODELS),
        migrations.RenameField("claim", "route", "signature"),
        migrations.AddIndex("claim", _INDEX),
        *(
            migrations.AddConstraint(model, UniqueConstraint(fields=fields, condition=condition, name=name))
            for model, name, fields, condition in _CONSTRAINTS
        ),
        migrations.RunSQL(
            "UPDATE core_auditentry SET target_type = 'quotas.department' WHERE target_type = 'quotas.tenant'"
        ),
    ]
