from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from portal.core import backup


class Command(BaseCommand):
    help = "Write the whole database to a new file."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            self.stdout.write(f"{backup.write(options['file']):,} rows are in {options['file']}.")
        except OSError as error:
            raise CommandError(error) from None
