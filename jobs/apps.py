from django.apps import AppConfig

from quotas.signals import room_changed


class JobsConfig(AppConfig):
    name = "jobs"

    def ready(self) -> None:
        from jobs.lifecycle import wake

        room_changed.connect(lambda **_: wake.admission(), weak=False)
