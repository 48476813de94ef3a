import contextlib
import resource
import signal
import threading
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs.lifecycle.watcher import Watcher
from portal.core.apps import require_secret_key
from quotas.models import Cluster


class Command(BaseCommand):
    help = "Follow pods, events, logs and Ray heads, until stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--cluster", help="Watch only this cluster.")

    def handle(self, *args: Any, **options: Any) -> None:
        require_secret_key()
        if options["cluster"] and not Cluster.objects.filter(name=options["cluster"]).exists():
            raise CommandError(f"There is no cluster named {options['cluster']}.")
        _raise_open_file_limit()
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        watcher = Watcher(stop, options["cluster"])
        watcher.run()
        watcher.join_log_readers(seconds=10)  # they hand back their leases, so that the next watcher need not wait


def _raise_open_file_limit() -> None:
    """Each log that is followed holds a socket, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses a soft limit that is infinite
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
