import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from portal.core import backup
from portal.core.files.storages import StoreError


class Command(BaseCommand):
    help = "Write the database and the file store to a new file, or with - to standard output."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file")
        parser.add_argument("--without-files", action="store_true", help="Leave out what is in S3 or the data folder.")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            with _target(options["file"]) as target:
                written = backup.write(target, with_files=not options["without_files"])
        except StoreError as error:
            raise CommandError(f"{error}\nAdd --without-files to back up the database alone.") from None
        except (OSError, DatabaseError, InputError) as error:
            raise CommandError(error) from None
        print(*written.left_out, f"{written.rows:,} rows were written.", sep="\n", file=sys.stderr)
        if written.left_out:
            count = say_count(len(written.left_out), "missing or damaged part")
            raise CommandError(f"The backup can be restored, but it lacks the {count} named above.")


@contextlib.contextmanager
def _target(file_name: str) -> Iterator[IO[bytes]]:
    if file_name == "-":
        yield sys.stdout.buffer
        return
    with open(file_name, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            yield file
        except BaseException:
            Path(file_name).unlink()  # half a backup must not pass for one
            raise
