"""The store's share of a backup. There each part is a row with its bytes, as if its place were the database."""

import base64
from typing import Any

from django.db.models import Q
from django.utils import timezone

from portal.core.files import parts, storages
from portal.core.files.storages import Place
from portal.core.models import FilePart

TABLE = FilePart._meta.label_lower

Row = dict[str, Any]


def in_use() -> Q:
    return Q(name__isnull=False) & (Q(expires_at=None) | Q(expires_at__gt=timezone.now()))


def filled(row: Row) -> Row | None:
    """With its bytes, from wherever they are by now. None if its file has been removed since the row was read."""
    part = FilePart.objects.filter(name=row["name"], offset=row["offset"], sha256=row["sha256"]).first()
    return row | {"place": Place.DATABASE, "data": parts.fetch(part)} if part else None


def put_back(row: Row) -> None:
    """Under the key that it had, so that a restore which is repeated leaves nothing behind."""
    if _leaves_the_database(row):
        storages.at(storages.current_place()).put(row["key"], base64.b64decode(row["data"]))


def as_put_back(row: Row) -> Row:
    return row | {"place": storages.current_place(), "data": None} if _leaves_the_database(row) else row


def _leaves_the_database(row: Row) -> bool:
    return bool(row["place"] == Place.DATABASE != storages.current_place())
