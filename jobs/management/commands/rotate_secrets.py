from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from jobdeck.text.amounts import say_count
from jobs.secrets import upkeep
from portal.core import audit
from portal.core.apps import require_secret_key
from portal.core.models import Installation


class Command(BaseCommand):
    help = "Encrypt every stored secret with the current key. It can be run again, and while the portal runs."

    def handle(self, *args: Any, **options: Any) -> None:
        require_secret_key()
        try:
            counts = upkeep.rotate()
            audit.record(None, "secret.rotate", Installation.current(), values=counts["old"])
        except DatabaseError as error:
            raise CommandError(f"{error}\nCheck JOBDECK_DATABASE_URL or, for `jobdeck up`, JOBDECK_DATA_DIR.") from None
        self.stdout.write(f"Moved {say_count(counts['old'], 'value')} to the current key.")
        if counts["lost"]:
            raise CommandError(f"{upkeep.say_lost(counts['lost'])} Give their key as JOBDECK_OLD_ENCRYPTION_KEY.")
        self.stdout.write("Only backups still need an older key.")
