from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from portal.core import backup
from portal.text.problems import InputError


class Command(BaseCommand):
    help = "Fill an empty database from a backup."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        if settings.DATABASES["default"]["ENGINE"].endswith("sqlite3"):
            settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self.stdout.write(f"{backup.restore(options['file']):,} rows were restored.")
        except InputError as error:
            raise CommandError(error) from None
