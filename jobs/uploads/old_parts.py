"""An upload from before the file store is one .tar.gz in rows of its own, until `jobs.ops.old_uploads` moves it."""

from collections.abc import Iterator

from jobdeck.text.pieces import Reader
from jobdeck.uploads.archive import unchecked_members
from jobdeck.uploads.content import Spool
from jobdeck.uploads.members import Member
from jobs.models import Upload
from portal.core.files.storages import StoreError


def read(upload: Upload) -> Iterator[bytes]:
    offset = 0
    while offset < upload.size:
        if not (data := upload.parts.filter(offset=offset).values_list("data", flat=True).first()):
            raise StoreError("The upload has just been moved or removed. Try again.")
        offset += len(data)
        yield bytes(data)


def read_members(upload: Upload) -> list[Member]:
    """They were checked when they came."""
    return list(unchecked_members(Reader(read(upload)), Spool()))
