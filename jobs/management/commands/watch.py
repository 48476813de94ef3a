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
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        watcher = Watcher(stop, options["cluster"])
        watcher.run()
        watcher.join_log_readers(seconds=10)  # they hand back their leases, so that the next watcher need not wait
