from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0002_session_generation"),
    ]

    operations = [
        migrations.CreateModel(
            name="FilePart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, null=True)),
                ("offset", models.BigIntegerField()),
                ("size", models.IntegerField()),
                ("sha256", models.CharField(max_length=64)),
                (
                    "place",
                    models.CharField(
                        choices=[("database", "the database"), ("folder", "the data folder"), ("s3", "S3")],
                        max_length=8,
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("expires_at", models.DateTimeField(null=True)),
                ("data", models.BinaryField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("expires_at", None)), fields=["place", "id"], name="kept_file_parts"
                    ),
                    models.Index(
                        condition=models.Q(("expires_at__isnull", False)),
                        fields=["expires_at"],
                        name="expiring_file_parts",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("name", "offset"), name="file_parts_once")],
            },
        ),
    ]
