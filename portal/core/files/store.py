"""A file is a name and a run of parts, which are written once and checked whenever they are read.

A part is small enough to hold in memory, so a file of any size streams, and a writer that was cut off goes on after its
last part. Every function here may call the network, except `size_of`, `keep` and `discard`.
"""

import functools
import hashlib
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.core.files.base import ContentFile
from django.db.models import F, QuerySet
from django.utils import timezone

from portal.core.files import storages
from portal.core.files.storages import Damaged, Place
from portal.core.models import FilePart

PART_BYTES = 4 * 2**20
READERS_TIME = timedelta(hours=1)  # for which a discarded file stays, so that a download or a backup can finish


def write(name: str, pieces: Iterable[bytes], start: int = 0, *, lifetime: timedelta | None = None) -> int:
    """From the offset `start` on. Returns the file's size. With a `lifetime`, it goes after that unless it is kept."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= PART_BYTES:
            _write_part(name, start, bytes(held[:PART_BYTES]), lifetime)
            del held[:PART_BYTES]
            start += PART_BYTES
    if held:
        _write_part(name, start, bytes(held), lifetime)
    return start + len(held)


def _write_part(name: str, offset: int, data: bytes, lifetime: timedelta | None) -> None:
    """Its row comes first, so that a crash leaves nothing in a storage that the database does not know of."""
    place, expires_at = storages.current_place(), timezone.now() + lifetime if lifetime else None
    part = FilePart(name=name, offset=offset, size=len(data), sha256=_digest(data), expires_at=expires_at)
    part.place, part.data = (place, data) if place == Place.DATABASE else (Place.NOWHERE, None)
    changing = ["size", "sha256", "expires_at", "place", "data"]
    FilePart.objects.bulk_create(
        [part], update_conflicts=True, unique_fields=["name", "offset"], update_fields=changing
    )
    if place != Place.DATABASE:
        put(part, data, place)
        FilePart.objects.filter(name=name, offset=offset).update(place=place)


def put(part: FilePart, data: bytes, place: str) -> None:
    with storages.using(place) as storage:
        storage.save(part.key, ContentFile(data))


def size_of(name: str) -> int:
    """As far as it has been written."""
    last = _parts(name).order_by("offset").values_list("offset", "size").last()
    return sum(last) if last else 0


def read(name: str, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` up to `end`."""
    parts = _parts(name).alias(end=F("offset") + F("size"))
    overlapping = parts.filter(offset__gt=start - PART_BYTES, offset__lt=end, end__gt=start).order_by("offset")
    for key, offset, sha256 in list(overlapping.values_list("pk", "offset", "sha256")):
        if offset > start:
            break
        piece = _recent(key, sha256)[start - offset : end - offset]
        start += len(piece)
        yield piece
    if start < end:
        raise Damaged("The file is no longer whole.")


@functools.lru_cache(maxsize=4)  # neighbouring files and pages of a log are often in one part
def _recent(key: int, sha256: str) -> bytes:
    try:
        return fetch(FilePart.objects.get(pk=key))
    except Damaged:  # it may just have been moved
        return fetch(FilePart.objects.get(pk=key))


def fetch(part: FilePart) -> bytes:
    if part.place == Place.DATABASE:
        data = bytes(part.data or b"")
    else:
        with storages.using(part.place) as storage, storage.open(part.key) as file:
            data = file.read()
    if _digest(data) != part.sha256:
        raise Damaged(f"A part of the file has changed in {Place(part.place).label} since it was written.")
    return data


def verify(name: str, start: int = 0) -> None:
    """Read its parts back from where they are kept."""
    for key in list(_parts(name).filter(offset__gte=start).values_list("pk", flat=True)):
        fetch(FilePart.objects.get(pk=key))


def keep(*names: str) -> None:
    FilePart.objects.filter(name__in=names).exclude(expires_at=None).update(expires_at=None)


def discard(*names: str) -> None:
    """A discarded name is never used again."""
    FilePart.objects.filter(name__in=names).update(expires_at=timezone.now() + READERS_TIME)


def _parts(name: str) -> QuerySet[FilePart]:
    return FilePart.objects.filter(name=name).exclude(place=Place.NOWHERE)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
