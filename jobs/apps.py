from django.apps import AppConfig

from quotas.signals import budget_crossed, room_changed


class JobsConfig(AppConfig):
    name = "jobs"

    def ready(self) -> None:
        from jobs.lifecycle import wake
        from jobs.notices import news

        room_changed.connect(lambda **_: wake.admission(), weak=False)
        budget_crossed.connect(lambda alarm, **_: news.budget_crossed(alarm), weak=False)
