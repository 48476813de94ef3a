"""How an upload lies in the file store: an index of its members, one file for all small contents, and the large ones.

Each large content is a file of its own, which later uploads share. Small ones are copied for each upload, since
50,000 files would be 50,000 calls to S3, and a shared bundle would keep what a later job has left out.
"""

import gzip
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import NoReturn

from jobdeck.uploads import limits
from jobdeck.uploads.content import Content
from jobdeck.uploads.members import Member, archive_parts
from jobs.models import Upload
from portal.core.files import store as files
from portal.core.files.storages import Damaged

LARGE_BYTES = 2**20
DRAFT_LIFETIME = timedelta(hours=2)

Place = tuple[str, int, int]  # a file's name, and the start and end of a content in it


@dataclass(frozen=True)
class UploadDraft:
    """Files that go by themselves, unless an upload keeps them."""

    index: str
    written: frozenset[str]
    borrowed: frozenset[str]  # from other uploads
    size: int


@dataclass(frozen=True, slots=True)
class _Stored:
    """Gives the gzipped pieces of a content."""

    place: Place
    read_part: Callable[[str, int], bytes]

    def __call__(self) -> Iterator[bytes]:
        name, start, end = self.place
        while start < end:
            number, offset = divmod(start, files.PART_BYTES)
            piece = self.read_part(name, number)[offset : offset + end - start] or _report_damage(name)
            start += len(piece)
            yield piece


def is_large(content: Content) -> bool:
    return content.size >= LARGE_BYTES


def write(members: Sequence[Member]) -> UploadDraft:
    deadline, index, bundle = limits.Deadline("Storing the files", limits.MAX_COPY_CPU_S), _new_name(), _new_name()
    large = [member.content for member in members if is_large(member.content)]
    places = {each.digest: each.gzipped.place for each in large if isinstance(each.gzipped, _Stored)}
    borrowed = frozenset(name for name, _, _ in places.values())
    for content in large:
        if content.digest not in places:
            name = _new_name()
            places[content.digest] = name, 0, _write(name, deadline.during(content.gzipped()))
    entries = []

    def small_contents() -> Iterator[bytes]:
        """In the members' order and with any duplicates, so that reading them never has to go back."""
        end = 0
        for member in members:
            start, content = end, member.content
            for piece in [] if is_large(content) else content.gzipped():
                end += len(piece)
                yield piece
            place = places.get(content.digest, (bundle, start, end))
            facts = content.size, content.digest, content.is_program
            entries.append([member.name, member.is_executable, member.is_folder, member.link, facts, place])

    size = _write(bundle, deadline.during(small_contents())) + sum(end for _, _, end in places.values())
    size += _write(index, [gzip.compress(json.dumps(entries).encode(), 1)])
    return UploadDraft(
        index, frozenset({index, bundle, *(name for name, _, _ in places.values())} - borrowed), borrowed, size
    )


def read(index: str) -> list[Member]:
    """It reads no content until one is asked for."""
    read_part = lru_cache(maxsize=2)(_read_part)  # the bundle's, and a large file's in between
    whole = _Stored((index, 0, files.size_of(index) or _report_damage(index)), read_part)
    entries = json.loads(gzip.decompress(b"".join(whole())))
    read_part.cache_clear()
    return [
        Member(
            name, Content(size, digest, is_program, _Stored(tuple(place), read_part)), is_executable, is_folder, link
        )
        for name, is_executable, is_folder, link, (size, digest, is_program), place in entries
    ]


def archive_size(members: Iterable[Member]) -> int:
    """Of members that `read` gave."""
    size = 0
    for part in archive_parts(members):
        if isinstance(part, bytes):
            size += len(part)
        else:
            assert isinstance(part.gzipped, _Stored)
            _, start, end = part.gzipped.place
            size += end - start
    return size


def _new_name() -> str:
    return f"uploads/{secrets.token_hex(16)}"


def _write(name: str, pieces: Iterable[bytes]) -> int:
    return files.write(name, pieces, lifetime=DRAFT_LIFETIME)


def _read_part(name: str, number: int) -> bytes:
    start = number * files.PART_BYTES
    try:
        return b"".join(files.read(name, start, min(start + files.PART_BYTES, files.size_of(name))))
    except Damaged as error:
        _report_damage(name, str(error))


def _report_damage(name: str, why: str = "The file is no longer whole.") -> NoReturn:
    """Or sending the folder again would only reuse what is damaged."""
    Upload.objects.filter(files__name=name).update(is_damaged=True)
    raise Damaged(f"{why} Upload the folder again.")
