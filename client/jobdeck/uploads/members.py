"""The files, folders and links of an upload: which are safe to unpack, and the .tar.gz that holds them."""

import hashlib
import json
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise

from jobdeck.errors import InputError
from jobdeck.uploads import limits
from jobdeck.uploads.content import EMPTY, Content, compress

_OWN_FILES = 4  # lists that travel with the user's files, such as their requirements


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    content: Content = EMPTY
    is_executable: bool = False
    is_folder: bool = False
    link: str = ""

    @classmethod
    def of(cls, name: str, data: bytes) -> "Member":
        return cls(name, Content.of_bytes(data))


def size_of(members: Iterable[Member]) -> int:
    return sum(member.content.size for member in members)


def digest_of(members: Iterable[Member]) -> str:
    facts = [[each.name, each.content.digest, each.is_executable, each.is_folder, each.link] for each in members]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def within_limits(members: Iterable[Member]) -> list[Member]:
    """In the order of their names. Of two with one name, the later counts."""
    by_name, size = dict[str, Member](), 0
    for count, member in enumerate(members, start=1):
        size += member.content.size
        if count > limits.MAX_FILES + _OWN_FILES:
            raise InputError(limits.TOO_MANY)
        if size > limits.MAX_CONTENT_BYTES + limits.MAX_LIST_BYTES:
            raise InputError(limits.TOO_LARGE)
        limits.require_short(member.name)
        limits.require_short(member.link)
        name = posixpath.normpath(member.name)
        if name != "." and name.split("/")[0] != "__MACOSX":
            by_name[name] = replace(member, name=name)
    if size_of(each for each in by_name.values() if each.name not in limits.LISTS) > limits.MAX_CONTENT_BYTES:
        raise InputError(limits.TOO_LARGE)
    return sorted(by_name.values(), key=lambda member: member.name)


def checked(members: Iterable[Member]) -> list[Member]:
    found = within_limits(members)
    _refuse_escapes(found)
    if all(member.is_folder for member in found):
        raise InputError("There are no files in it.")
    return found


def _refuse_escapes(members: Iterable[Member]) -> None:
    # In this order, what lies inside something comes straight after it.
    ordered = sorted(members, key=lambda member: member.name.replace("/", "\0"))
    for member in ordered:
        name = member.name
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.link)) if member.link else name
        limits.require_printable(name)
        # Down through another link and then up, a link ends elsewhere than its text says.
        turns_back = ".." in dropwhile(lambda part: part in ("..", ".", ""), member.link.split("/"))
        if turns_back or any(f"{path}/".startswith(("/", "../")) for path in (name, target)):
            raise InputError(f"{name} leads outside the folder.")
    for outer, member in pairwise(ordered):
        if not outer.is_folder and member.name.startswith(f"{outer.name}/"):
            raise InputError(f"{member.name} lies inside something that is not a folder.")


def write_archive(members: Iterable[Member]) -> Iterator[bytes]:
    """The pieces of a plain .tar.gz."""
    for part in archive_parts(members):
        yield from [part] if isinstance(part, bytes) else part.gzipped()


def archive_parts(members: Iterable[Member]) -> Iterator[bytes | Content]:
    """Each content, and what tar puts between them. That is compressed by itself, so a content can stay as it is."""
    padding = b""
    for member in members:
        info = tarfile.TarInfo(member.name)
        info.type = tarfile.DIRTYPE if member.is_folder else tarfile.SYMTYPE if member.link else tarfile.REGTYPE
        info.mode = 0o755 if member.is_executable or member.is_folder else 0o644
        info.size, info.linkname = member.content.size, member.link
        info.mtime = 946_684_800  # zip tools refuse 1970
        yield compress(padding + info.tobuf())
        yield member.content
        padding = bytes(-info.size % tarfile.BLOCKSIZE)
    yield compress(padding + bytes(2 * tarfile.BLOCKSIZE))
