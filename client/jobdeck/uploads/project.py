"""A project in an archive, which answers like a folder on disk, so that one function packs both.

It may list files without holding them: those that a browser has yet to send, and those that a job left out.
The member `ABSENT` names them, with a NUL after each.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from jobdeck.errors import InputError
from jobdeck.uploads import limits
from jobdeck.uploads.content import EMPTY, Content
from jobdeck.uploads.limits import ABSENT
from jobdeck.uploads.members import Member

_UNLISTED = "…"  # stands for all that a folder held
_MOST_LINKS = 40  # in a row, as for Linux


class Project:
    def __init__(self, members: Iterable[Member]) -> None:
        self.root = ProjectPath(self, None, "", is_folder=True)
        self.nowhere = ProjectPath(self, None, "", is_folder=False)  # where a path leads that does not exist
        self.wanted: set[str] = set()  # absent, and asked for
        self._count = 0
        by_name = {member.name: member for member in members}
        absent = by_name.pop(ABSENT, Member(ABSENT)).content
        if absent.size > limits.MAX_LIST_BYTES or (listing := absent.whole()).count(b"\0") > limits.MAX_LISTED:
            raise InputError(limits.TOO_MANY_LISTED)
        for name, member in by_name.items():
            self._add(name, is_folder=member.is_folder).member = member
        for name in filter(None, listing.decode(errors="replace").split("\0")):
            limits.require_short(name)
            self._add(name, is_folder=False)

    def _add(self, path: str, *, is_folder: bool) -> "ProjectPath":
        entry, names = self.root, path.split("/")
        for depth, name in enumerate(names, start=1):
            if name not in entry.children:
                entry.children[name] = ProjectPath(self, entry, name, is_folder=is_folder or depth < len(names))
                self._count += 1
            entry = entry.children[name]
        if self._count > limits.MAX_LISTED:
            raise InputError(limits.TOO_MANY_LISTED)
        return entry

    @property
    def only_folder(self) -> str:
        """The name of the folder that is around everything, if one is."""
        first, *others = self.root.children.values() or [self.root]
        return first.name if first.is_folder and not others else ""

    def used(self) -> list[Member]:
        """It again, holding only the files that have been read."""
        members, absent, folders = [], [], [self.root]
        while folders:
            for entry in folders.pop().children.values():
                if entry.children and entry.is_used:
                    folders.append(entry)
                elif entry.member and not entry.children and (entry.is_used or entry.is_folder or entry.member.link):
                    members.append(entry.member)
                else:
                    absent.append(f"{entry}/{_UNLISTED}" if entry.is_folder else str(entry))
        listing = [Member.of(ABSENT, "".join(f"{name}\0" for name in sorted(absent)).encode())] if absent else []
        return sorted(members + listing, key=lambda member: member.name)


class ProjectPath:
    """What packing needs of pathlib's Path."""

    def __init__(self, project: Project, parent: "ProjectPath | None", name: str, *, is_folder: bool) -> None:
        self.project, self.parent, self.name, self.is_folder = project, parent or self, name, is_folder
        self.children: dict[str, ProjectPath] = {}
        self.member: Member | None = None
        self.is_used = False
        self._target: ProjectPath | None = None

    def __str__(self) -> str:
        names, entry = [], self
        while entry.parent is not entry:
            names.append(entry.name)
            entry = entry.parent
        return "/".join(reversed(names))

    def __truediv__(self, path: str) -> "ProjectPath":
        return self._follow(path, 0)

    def _follow(self, path: str, links: int) -> "ProjectPath":
        entry = self.project.nowhere if path.startswith("/") else self
        for name in (name for name in path.split("/") if name not in ("", ".")):
            entry = entry._resolve(links)
            entry.is_used |= entry.is_folder
            if name == "..":
                entry = entry.parent if entry.parent is not entry else self.project.nowhere
                continue
            if _UNLISTED in entry.children:
                self.project.wanted.add(f"{entry}/{_UNLISTED}")
            entry = entry.children.get(name, self.project.nowhere)
        return entry

    def _resolve(self, links: int) -> "ProjectPath":
        if not (self.member and self.member.link):
            return self
        if self._target is None:
            self._target = self.project.nowhere  # should it lead back to itself
            if links < _MOST_LINKS:
                self._target = self.parent._follow(self.member.link, links + 1)._resolve(links + 1)
        return self._target

    def resolve(self) -> "ProjectPath":
        return self._resolve(0)

    def exists(self) -> bool:
        return self.resolve() is not self.project.nowhere

    def is_dir(self) -> bool:
        return self.resolve().is_folder

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def iterdir(self) -> Iterator["ProjectPath"]:
        self.resolve().is_used = True
        return iter(self.resolve().children.values())

    def read_bytes(self) -> bytes:
        return self.content().whole()

    def content(self) -> Content:
        """Nothing, if it is absent. The project then wants it."""
        entry = self.resolve()
        entry.is_used = True
        if entry.member is None:
            self.project.wanted.add(str(entry))
        return entry.member.content if entry.member else EMPTY


AnyPath = TypeVar("AnyPath", Path, ProjectPath)


def size_and_mode(file: Path | ProjectPath) -> tuple[int, bool]:
    """Its bytes, and whether it is executable."""
    if isinstance(file, Path):
        status = file.stat()
        return status.st_size, bool(status.st_mode & 0o100)
    member = file.resolve().member
    return (member.content.size, member.is_executable) if member else (0, False)


def read_lines(file: Path | ProjectPath) -> list[str]:
    if size_and_mode(file)[0] > 2**20:
        raise InputError(f"{file} is larger than the limit of 1 MiB.")
    content = file.read_bytes()
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"  # as PowerShell writes
    return content.decode(encoding, errors="replace").splitlines()
