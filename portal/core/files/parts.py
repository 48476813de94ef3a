"""One part's life. It is made loose, then joins its file, and is loose again before it is deleted.

A loose part belongs to no file, and expires. So whatever a kill cuts off is tidied away, and since no key is used
twice, neither a late writer nor a late deleter can touch the bytes of a part that a file has.
"""

import hashlib
import re
import secrets
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from portal.core.files import storages
from portal.core.files.storages import Damaged, Place, StoreError
from portal.core.models import FilePart

READERS_TIME = timedelta(hours=1)  # for which a part stays after its use, so that a download or a backup can finish


def make_loose(name: str, offset: int, data: bytes) -> FilePart:
    """In the current place. Its row comes first, so that a storage never has what the database does not know of."""
    place = storages.current_place()
    part = FilePart.objects.create(
        offset=offset,
        size=len(data),
        sha256=_digest(data),
        place=place,
        key=_new_key(name, offset),
        expires_at=timezone.now() + READERS_TIME,
        data=data if place == Place.DATABASE else None,
    )
    if place != Place.DATABASE:
        storages.at(place).put(part.key, data)
    return part


def _new_key(name: str, offset: int) -> str:
    """Such as logs/3f/NAME.0.3f9c…, where the subfolder keeps a million files from lying side by side."""
    kind, rest = (re.sub(r"[^-\w]", "-", each, flags=re.ASCII) for each in name.partition("/")[::2])
    token = secrets.token_hex(8)
    return f"{kind or 'other'}/{token[:2]}/{rest}.{offset}.{token}"


def join(part: FilePart, name: str, expires_at: datetime | None) -> None:
    unexpired = FilePart.objects.filter(pk=part.pk, expires_at__gt=timezone.now())
    if not unexpired.update(name=name, expires_at=expires_at):
        raise StoreError("Writing a part of the file took too long.")


def loosen(parts: QuerySet[FilePart]) -> int:
    return parts.update(name=None, expires_at=timezone.now() + READERS_TIME)


def fetch(part: FilePart) -> bytes:
    data = bytes(part.data or b"") if part.place == Place.DATABASE else storages.at(part.place).get(part.key)
    if _digest(data) != part.sha256:
        raise Damaged(f"A part of the file has changed in {Place(part.place).label} since it was written.")
    return data


def fetch_stored(part_id: int) -> bytes:
    if not (part := FilePart.objects.filter(pk=part_id).first()):
        raise Damaged("The file has been removed.")
    return fetch(part)


def delete(part: FilePart) -> None:
    """Of a loose part. Its row goes last."""
    if part.place != Place.DATABASE:
        storages.at(part.place).delete(part.key)
    FilePart.objects.filter(pk=part.pk).delete()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
