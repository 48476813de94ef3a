"""Any archive that someone hands in, rewritten as one plain .tar.gz that is safe to unpack."""

import gzip
import io
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import IO

from portal.text.problems import InputError, Problem

MAX_CONTENT_BYTES = 100 * 2**20
MAX_ARCHIVE_BYTES = 160 * 2**20  # room for the headers of an uncompressed archive
MAX_FILES = 50_000
TOO_LARGE = Problem("The files are larger than the limit of 100 MiB. Leave data out, and put it on a volume.")


@dataclass(frozen=True)
class Member:
    name: str
    content: bytes = b""
    is_executable: bool = False
    is_folder: bool = False
    link: str = ""


def read_archive(file: IO[bytes], *, unwrap: bool) -> list[Member]:
    """With `unwrap`, a single folder around everything is taken off."""
    members: dict[str, Member] = {}
    try:
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        file.seek(0)
        for count, member in enumerate(_zip_members(file) if is_zip else _tar_members(file), start=1):
            if count > MAX_FILES:
                raise InputError(Problem(f"There are more than the limit of {MAX_FILES:,} files."))
            name = posixpath.normpath(member.name)
            if name != "." and name.split("/")[0] != "__MACOSX":
                members[name] = replace(member, name=name)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, KeyError, ValueError):
        raise InputError(Problem("This is not a readable .zip, .tar or .tar.gz archive.")) from None
    _refuse_escapes(members)
    tops = {name.split("/")[0] for name, member in members.items()}
    if unwrap and len(tops) == 1 and all(member.is_folder or "/" in name for name, member in members.items()):
        inner = ((name.partition("/")[2], member) for name, member in members.items())
        members = {name: replace(member, name=name) for name, member in inner if name}
        _refuse_escapes(members)
    if all(member.is_folder for member in members.values()):
        raise InputError(Problem("There are no files in it."))
    return sorted(members.values(), key=lambda member: member.name)


def write_archive(members: list[Member]) -> bytes:
    """The same members always give the same bytes."""
    output = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=output, mode="wb", compresslevel=3, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for member in members:
            info = tarfile.TarInfo(member.name)
            info.type = tarfile.DIRTYPE if member.is_folder else tarfile.SYMTYPE if member.link else tarfile.REGTYPE
            info.mode = 0o755 if member.is_executable or member.is_folder else 0o644
            info.size, info.linkname, info.mtime = (
                len(member.content),
                member.link,
                946_684_800,
            )  # zip tools refuse 1970
            tar.addfile(info, io.BytesIO(member.content))
    return output.getvalue()


def _refuse_escapes(members: dict[str, Member]) -> None:
    for name, member in members.items():
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.link)) if member.link else name
        parents = ("/".join(name.split("/")[:end]) for end in range(1, name.count("/") + 1))
        if not name.isprintable():
            raise InputError(Problem(f"The name {name!r} has characters that a file name cannot."))
        # Down through another link and then up, a link ends elsewhere than its text says.
        turns_back = ".." in dropwhile(lambda part: part in ("..", ".", ""), member.link.split("/"))
        if turns_back or any(path.startswith("/") or path.split("/")[0] == ".." for path in (name, target)):
            raise InputError(Problem(f"{name} leads outside the folder."))
        if any(parent in members and not members[parent].is_folder for parent in parents):
            raise InputError(Problem(f"{name} lies inside something that is not a folder."))


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    size = 0
    with tarfile.open(fileobj=file) as tar:
        for info in tar:
            if info.isdir() or info.issym():
                yield Member(info.name, is_folder=info.isdir(), link=info.linkname)
            elif source := tar.extractfile(info):
                content = _bounded(source, size)
                size += len(content)
                yield Member(info.name, content, bool(info.mode & 0o100))
            else:
                raise InputError(Problem(f"{info.name} is a device or a pipe, which cannot be uploaded."))


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    size = 0
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
            content = _bounded(archive.open(info), size)
            size += len(content)
            if stat.S_ISLNK(mode):
                yield Member(name, link=content.decode())
            else:
                yield Member(name, content, bool(mode & 0o100), is_folder=name.endswith("/"))


def _bounded(source: IO[bytes], so_far: int) -> bytes:
    """An archive's own word for a size is not trusted."""
    pieces = []
    while piece := source.read(2**20):
        pieces.append(piece)
        if (so_far := so_far + len(piece)) > MAX_CONTENT_BYTES:
            raise InputError(TOO_LARGE)
    return b"".join(pieces)
