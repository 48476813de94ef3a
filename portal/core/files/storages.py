"""The places outside the database in which a file's parts can be, each as one of Django's storages."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage

from portal.core.models import FilePart
from portal.text.terminal import clean_message

Place = FilePart.Place


class StoreError(Exception):
    """It may work later."""


class Damaged(StoreError):
    """A part is missing, or is not what was written."""


class _Folder(FileSystemStorage):
    def _save(self, name: str, content: "File[bytes]") -> str:
        """It is on the disk before its row says so."""
        path = Path(self.path(name))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content.read())
            file.flush()
            os.fsync(file.fileno())
        return name


def current_place() -> Place:
    """Where new parts go. The data folder is known to be kept only if the database itself is in it."""
    if settings.S3_URL:
        return Place.S3
    is_beside = Path(settings.DATABASES["default"]["NAME"]).parent == settings.DATA_DIR
    return Place.FOLDER if is_beside else Place.DATABASE


@contextlib.contextmanager
def using(place: str) -> Iterator[Storage]:
    """What goes wrong inside becomes a `StoreError`."""
    if place == Place.S3 and not settings.S3_URL:
        raise StoreError("The file is in S3, but JOBDECK_S3_URL is not set.")
    storage, errors = _s3(settings.S3_URL) if place == Place.S3 else (_folder(), (OSError,))
    try:
        yield storage
    except FileNotFoundError:
        raise Damaged(f"A part of the file is missing from {Place(place).label}.") from None
    except errors as error:
        why = clean_message(getattr(error, "strerror", None) or str(error))
        raise StoreError(f"The file store, which is {Place(place).label}, does not work: {why}") from None


def _folder() -> Storage:
    return _Folder(settings.DATA_DIR / "files", allow_overwrite=True)


@functools.cache
def _s3(url: str) -> tuple[Storage, tuple[type[Exception], ...]]:
    # They take a quarter of a second to import, and most portals never need them.
    from boto3.exceptions import Boto3Error
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
    from storages.backends.s3 import S3Storage

    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    storage = S3Storage(
        bucket_name=parts.hostname,
        location=parts.path.strip("/"),
        access_key=parts.username and unquote(parts.username),
        secret_key=parts.password and unquote(parts.password),
        endpoint_url=options.get("endpoint"),
        region_name=options.get("region"),
        client_config=Config(connect_timeout=5, read_timeout=20, retries={"total_max_attempts": 2, "mode": "standard"}),
        transfer_config=TransferConfig(use_threads=False),
    )
    return storage, (OSError, Boto3Error, BotoCoreError, ClientError)
