from django.apps import AppConfig

from portal.core.signals import user_disabled
from quotas.signals import budget_crossed, capacity_changed, charges_restated


class JobsConfig(AppConfig):
    name = "jobs"

    def ready(self) -> None:
        from jobs import actions, send_task
        from jobs.notices import outbox
        from jobs.waste import itemising

        capacity_changed.connect(lambda **_: send_task.admission(), weak=False)
        user_disabled.connect(lambda user, actor, **_: actions.cancel_jobs_of(user, actor), weak=False)
        budget_crossed.connect(lambda alarm, **_: outbox.budget_crossed(alarm), weak=False)
        charges_restated.connect(lambda **_: itemising.forget_open_months(), weak=False)
