import gc
import sys

from django.apps import AppConfig
from django.conf import settings
from django.contrib.auth.signals import user_logged_in


class CoreConfig(AppConfig):
    name = "portal.core"

    def ready(self) -> None:
        # At the usual 700, a large request spends a third of its time in collections. Each stops all threads.
        gc.set_threshold(50_000, 1, 50)
        sys.setswitchinterval(0.001)  # beside a busy thread, every query of another waits this long for its turn
        from portal.core import audit

        user_logged_in.connect(lambda user, **_: audit.record(user, "user.sign-in", user), weak=False)


def require_secret_key() -> None:
    """For the processes that serve. Django itself would only notice at the first sign-in."""
    if not settings.HAS_SECRET_KEY:
        sys.exit("Set JOBDECK_SECRET_KEY to 32 or more random characters, the same for every process.")
