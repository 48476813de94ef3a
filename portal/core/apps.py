from importlib import import_module

from django.apps import AppConfig


class CoreConfig(AppConfig):
    name = "portal.core"

    def ready(self) -> None:
        # Every process that loads Django may send tasks, so each needs the configured Celery application.
        import_module("portal.celery")
