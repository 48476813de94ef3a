"""A file is a name and a run of parts, which are written once and checked whenever they are read.

A part is small enough to hold in memory, so a file of any size streams, and a writer that was cut off goes on after its
last part. Every function here may call the network, except `size_of`, `keep` and `discard`.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from portal.core.files import parts
from portal.core.files.parts import READERS_TIME
from portal.core.files.storages import Damaged
from portal.core.models import FilePart

PART_BYTES = 4 * 2**20


def write(name: str, pieces: Iterable[bytes], start: int = 0, *, lifetime: timedelta | None = None) -> int:
    """From `start` on, which is 0 or where a part ends. Returns the offset after the last byte that it wrote.

    With a `lifetime`, the whole file goes that long after its last write began, unless it is kept.
    """
    expires_at = timezone.now() + lifetime if lifetime else None
    if expires_at:
        _parts(name).exclude(expires_at=None).update(expires_at=expires_at)
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= PART_BYTES:
            _write_part(name, start, bytes(held[:PART_BYTES]), expires_at)
            del held[:PART_BYTES]
            start += PART_BYTES
    if held:
        _write_part(name, start, bytes(held), expires_at)
    return start + len(held)


def _write_part(name: str, offset: int, data: bytes, expires_at: datetime | None) -> None:
    """It replaces those that an earlier try left in its range. What was kept stays kept."""
    part = parts.make_loose(name, offset, data)
    earlier = _parts(name).filter(offset__gte=offset, offset__lt=offset + len(data))
    while True:
        with contextlib.suppress(IntegrityError), transaction.atomic():  # another writer's part came in between
            was_kept = None in list(earlier.select_for_update().values_list("expires_at", flat=True))
            parts.loosen(earlier)
            parts.join(part, name, None if was_kept else expires_at)
            return


def size_of(name: str) -> int:
    """As far as it has been written."""
    last = _parts(name).order_by("offset").values_list("offset", "size").last()
    return sum(last) if last else 0


def read(name: str, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` up to `end`. Each part is looked up when its turn comes, since it may have moved."""
    while start < end:
        found = _parts(name).filter(offset__lte=start).order_by("offset").only("offset", "size", "key").last()
        if found is None or found.offset + found.size <= start:
            raise Damaged("The file is no longer whole.")
        piece = _recent(found.pk, found.key)[start - found.offset : end - found.offset]
        start += len(piece)
        yield piece


@functools.lru_cache(maxsize=4)  # neighbouring files and pages of a log are often in one part
def _recent(part_id: int, key: str) -> bytes:
    """A database may use an id again, but no key is."""
    return parts.fetch_stored(part_id)


def verify(name: str, start: int = 0) -> None:
    """Read its parts back from where they are kept, and see that none is missing between them."""
    rows = _parts(name).filter(offset__gt=start - PART_BYTES).order_by("offset")
    for part_id, offset, size in list(rows.values_list("pk", "offset", "size")):
        if offset > start:
            raise Damaged("The file is no longer whole.")
        if offset + size > start:
            parts.fetch_stored(part_id)
            start = offset + size


def keep(*names: str) -> None:
    """A file that has expired may be gone already, which `size_of` tells afterwards."""
    _set_expiry(names, None)


def discard(*names: str) -> None:
    """A discarded name is never used again."""
    _set_expiry(names, timezone.now() + READERS_TIME)


def _set_expiry(names: Sequence[str], expires_at: datetime | None) -> None:
    others = FilePart.objects.filter(name__in=names).exclude(expires_at=expires_at)
    while others.exists():  # one statement misses a part that takes another's place at that moment
        others.update(expires_at=expires_at)


def _parts(name: str) -> QuerySet[FilePart]:
    return FilePart.objects.filter(name=name)
