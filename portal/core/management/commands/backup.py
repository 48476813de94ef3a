import os
import sys
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from portal.core.db import backup
from portal.text.problems import InputError


class Command(BaseCommand):
    help = "Write the whole database to a new file, or with - to standard output."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            count = backup.write(sys.stdout.buffer) if options["file"] == "-" else _write_new(Path(options["file"]))
        except (OSError, DatabaseError, InputError) as error:
            raise CommandError(error) from None
        print(f"{count:,} rows were written.", file=sys.stderr)


def _write_new(path: Path) -> int:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            return backup.write(file)
        except BaseException:
            path.unlink()  # half a backup must not pass for one
            raise
