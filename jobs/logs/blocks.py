"""A complete log in the file store. Runs of its chunks, still compressed, become blocks, and each block is a file.

The first chunks go first, so the rows that a log still has are always its end. Only `store` reads blocks.
"""

import secrets
import struct
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import BigIntegerField, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Length

from jobs.models import Attempt, Log, LogBlock, LogChunk, PodLog
from portal.core.files import store as files

BLOCK_BYTES, BLOCK_CHUNKS = 2**19, 10_000  # a block ends with the chunk that reaches either
UNCLAIMED_LIFETIME = timedelta(hours=1)  # of a file whose mover was killed or overtaken

_HEADER = struct.Struct(">qqq?I")  # the fields of a `Chunk`, with the length of its data, which follows


class Chunk(NamedTuple):
    pod_log_id: int
    last_line: int
    last_pod_line: int
    is_note: bool
    data: bytes


def unmoved() -> QuerySet[Log]:
    """Only of ended attempts, since the last lines of any other are read under its job's lock."""
    return Log.objects.filter(is_complete=True, is_moved=False, is_expired=False, attempt__state=Attempt.State.ENDED)


def move(log_id: int) -> Iterator[None]:
    """One block at each step."""
    line_count = Log.objects.values_list("line_count", flat=True).get(pk=log_id)
    while chunks := _first_chunks(log_id):
        if not _move_block(log_id, chunks):
            return
        yield
    if not LogChunk.objects.filter(log=log_id).exists():  # or another mover had just taken the first
        Log.objects.filter(pk=log_id, line_count=line_count).update(is_moved=True)  # a node can still add late lines


def _first_chunks(log_id: int) -> list[Chunk]:
    rows, size, until = LogChunk.objects.filter(log=log_id).order_by("last_line"), 0, 0
    for last_line, length in rows.values_list("last_line", Length("data"))[:BLOCK_CHUNKS]:
        size, until = size + length, last_line
        if size >= BLOCK_BYTES:
            break
    return [Chunk(*row) for row in rows.filter(last_line__lte=until).values_list(*Chunk._fields)] if until else []


def _move_block(log_id: int, chunks: list[Chunk]) -> bool:
    """False when another mover was quicker, or the log is being removed."""
    name, last_line = f"logs/{log_id}-{secrets.token_hex(6)}", chunks[-1].last_line
    content = b"".join(_HEADER.pack(*each[:-1], len(each.data)) + each.data for each in chunks)
    files.write(name, [content], lifetime=UNCLAIMED_LIFETIME)
    files.verify(name)
    with transaction.atomic():
        log = Log.objects.select_for_update(no_key=True).get(pk=log_id)
        deleted, _ = log.chunks.filter(last_line__lte=last_line).delete()
        files.keep(name)
        if log.is_expired or not log.line_count or deleted != len(chunks) or files.size_of(name) != len(content):
            transaction.set_rollback(True)
            return False
        pod_lines = {_pod_key(each.pod_log_id): each.last_pod_line for each in chunks}
        log.blocks.create(file=name, size=len(content), last_line=last_line, last_pod_lines=pod_lines)
    return True


def _pod_key(pod_log_id: int) -> str:
    return f"log{pod_log_id}"  # a query would take a bare number for a place in a list


def holding(owner: Log | PodLog, line: int) -> list[Chunk]:
    """The owner's chunks in the block that has its line of that number, if one has."""
    if isinstance(owner, Log):
        later = owner.blocks.filter(last_line__gte=line)
    else:
        its_last = Cast(KT(f"last_pod_lines__{_pod_key(owner.pk)}"), BigIntegerField())
        # No line has a lower number in the merged log than in its pod's.
        later = LogBlock.objects.filter(log=owner.log_id, last_line__gte=line).alias(its_last=its_last)
        later = later.filter(its_last__gte=line)
    if not (found := later.order_by("last_line").values_list("file", "size").first()):
        return []
    chunks = _split(b"".join(files.read(found[0], 0, found[1])))
    return [each for each in chunks if isinstance(owner, Log) or each.pod_log_id == owner.pk]


def _split(content: bytes) -> Iterator[Chunk]:
    end = 0
    while end < len(content):
        pod_log_id, last_line, last_pod_line, is_note, length = _HEADER.unpack_from(content, end)
        end += _HEADER.size + length
        yield Chunk(pod_log_id, last_line, last_pod_line, is_note, content[end - length : end])


def remove(log_id: int) -> None:
    """The caller holds the log's row lock, so no mover adds one meanwhile."""
    blocks = LogBlock.objects.filter(log=log_id)
    files.discard(*blocks.values_list("file", flat=True))
    blocks.delete()
