"""Deleting the parts that have expired, and moving the others to the current place, a little at a time.

Several workers may do this at once, and each may be killed at any moment.
"""

import logging
import time
from collections.abc import Iterator

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.text.amounts import say_count
from portal.core.files import parts, storages
from portal.core.files.storages import Damaged, Place, StoreError
from portal.core.models import FilePart

logger = logging.getLogger(__name__)

BATCH = 200
MOST_SECONDS = 5  # for each kind of work in each place; the next run goes on


def tidy() -> None:
    # One statement decides between this and a `keep` at the same moment, for all of a file's parts.
    FilePart.objects.filter(expires_at__lte=timezone.now()).exclude(name=None).update(name=None)
    for place in Place:
        _for_a_while(_delete_expired(place))
    for place in other_places():
        _for_a_while(_move_from(place))


def other_places() -> list[Place]:
    return [place for place in Place if place != storages.current_place()]


def kept_in(place: Place) -> QuerySet[FilePart]:
    """Without those that will expire, which are not worth moving."""
    return FilePart.objects.filter(place=place, expires_at=None).order_by("pk")


def _for_a_while(steps: Iterator[None]) -> None:
    deadline = time.monotonic() + MOST_SECONDS
    try:
        for _ in steps:
            if time.monotonic() > deadline:
                return
    except StoreError as error:
        logger.warning("The file store could not be tidied. %s", error)


def _delete_expired(place: Place) -> Iterator[None]:
    expired = FilePart.objects.filter(place=place, name=None, expires_at__lte=timezone.now())
    while batch := list(expired.defer("data")[:BATCH]):
        for part in batch:
            parts.delete(part)
            yield


def _move_from(place: Place) -> Iterator[None]:
    """A damaged part stays where it is, and keeps no other from moving."""
    after, damaged = 0, []
    try:
        while batch := list(kept_in(place).filter(pk__gt=after).defer("data")[:BATCH]):
            after = batch[-1].pk
            for part in batch:
                try:
                    data = parts.fetch_stored(part.pk)
                except Damaged:
                    damaged.append(part.name)
                else:
                    _move(part, data)
                yield
    finally:
        if damaged:
            count = say_count(len(damaged), "damaged part")
            logger.warning("%s cannot be moved from %s. The first is of %s.", count, place.label, damaged[0])


def _move(part: FilePart, data: bytes) -> None:
    assert part.name
    copy = parts.make_loose(part.name, part.offset, data)
    parts.fetch_stored(copy.pk)
    with transaction.atomic():
        # Unless it has been moved, replaced or discarded meanwhile. The copy then stays loose.
        if parts.loosen(FilePart.objects.filter(pk=part.pk, expires_at=None)):
            parts.join(copy, part.name, None)
