from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("quotas", "0004_claim_purposes"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="excluded_nodes",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
