"""The Celery application: `celery -A portal.celery worker`, and `beat`."""

import os

from celery import Celery, signals

from portal.core.apps import require_secret_key
from portal.core.workers import liveness

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

app = Celery("jobdeck")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks(["jobs"])
app.set_default()  # for tasks sent from any thread

for starting in (signals.worker_init, signals.beat_init):
    starting.connect(lambda **_: require_secret_key(), weak=False)
signals.heartbeat_sent.connect(liveness.show)
signals.beat_init.connect(lambda **_: signals.after_task_publish.connect(liveness.show), weak=False)
