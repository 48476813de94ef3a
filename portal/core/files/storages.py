"""The places outside the database in which a file's parts can be, and which place new parts go to."""

import functools
from pathlib import Path
from typing import Protocol

from django.conf import settings

from portal.core.files import s3_address
from portal.core.files.errors import Damaged, StoreError
from portal.core.files.folder import Folder
from portal.core.models import FilePart

__all__ = ["Damaged", "Place", "Storage", "StoreError", "at", "current_place", "describe"]

Place = FilePart.Place


class Storage(Protocol):
    """Whatever goes wrong is a `StoreError`."""

    def put(self, key: str, data: bytes) -> None: ...

    def get(self, key: str) -> bytes: ...

    def delete(self, key: str) -> None:
        """It may be gone already."""


def current_place() -> Place:
    """Where new parts go. The data folder is known to be kept only if the database itself is in it."""
    if settings.S3_URL:
        return Place.S3
    is_beside = Path(settings.DATABASES["default"]["NAME"]).parent == settings.DATA_DIR
    return Place.FOLDER if is_beside else Place.DATABASE


def at(place: str) -> Storage:
    if place == Place.FOLDER:
        return Folder(_folder())
    if not settings.S3_URL:
        raise StoreError("The file is in S3, but JOBDECK_S3_URL is not set.")
    return _bucket(settings.S3_URL)


def describe(place: str) -> str:
    """For operators. It has no secret."""
    if place == Place.S3 and settings.S3_URL:
        address = s3_address.parse(settings.S3_URL)
        return f"s3://{address.bucket}/{address.prefix}" + (address.endpoint and f" at {address.endpoint}")
    return str(_folder() if place == Place.FOLDER else Place(place).label)


def _folder() -> Path:
    return Path(settings.DATA_DIR, "files")


@functools.cache
def _bucket(url: str) -> Storage:
    from portal.core.files.s3 import Bucket  # boto3 is slow to import, and most portals never need it

    return Bucket(s3_address.parse(url))
