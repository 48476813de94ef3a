import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobdeck.errors import InputError
from portal.core import backup
from portal.core.files.storages import StoreError


class Command(BaseCommand):
    help = "Fill an empty database and the file store from a backup, or with - from standard input."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        if settings.DATABASES["default"]["ENGINE"].endswith("sqlite3"):
            settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with tempfile.NamedTemporaryFile() as copy:  # a backup is read more than once
                if is_piped := str(options["file"]) == "-":
                    shutil.copyfileobj(sys.stdin.buffer, copy)
                    copy.flush()
                count = backup.restore(Path(copy.name) if is_piped else options["file"])
            self.stdout.write(f"{count:,} rows were restored.")
        except (InputError, StoreError) as error:
            raise CommandError(error) from None
