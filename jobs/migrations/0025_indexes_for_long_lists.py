from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0024_frequent_statistics")]

    operations = [
        migrations.AddIndex("job", models.Index(fields=["owner", "queue"], name="jobs_by_owner_and_queue")),
        migrations.AddIndex(
            "job", models.Index(fields=["queue", "state", "created_at"], name="jobs_by_queue_and_state")
        ),
        migrations.AddIndex(
            "job", models.Index(condition=~models.Q(step=""), fields=["step", "created_at"], name="jobs_by_step")
        ),
        migrations.AddIndex(
            "log",
            models.Index(condition=models.Q(is_expired=False, is_moved=True), fields=["attempt"], name="moved_logs"),
        ),
    ]
