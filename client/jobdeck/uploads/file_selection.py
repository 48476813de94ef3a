"""Which files of a project a job gets. The command line, the browser and REST all come through here."""

import bisect
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Generic

from jobdeck.errors import InputError, Problem
from jobdeck.text.amounts import say_some
from jobdeck.uploads import git_index, limits, patterns, requirements
from jobdeck.uploads.content import Content
from jobdeck.uploads.layout import DOCKERFILE, MODULES_DIR, OWN_DIR
from jobdeck.uploads.members import Member
from jobdeck.uploads.patterns import Patterns
from jobdeck.uploads.project import AnyPath, ProjectPath, read_lines, size_and_mode

# `.jobdeck` is also where `make run` keeps a portal's data and secrets.
ALWAYS_LEFT_OUT = (".git", OWN_DIR, "__pycache__")
ENVIRONMENTS = (".venv/", "venv/")  # as for Ray
# Every member of a job's queue can read its upload.
SECRET_FILES = (".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "id_rsa", "id_ecdsa", "id_ed25519")
MOST_NAMED = 5  # of what is left out for one reason


@dataclass(frozen=True)
class _List:
    """Patterns, and the depth of the folder that they start from."""

    patterns: Patterns
    depth: int
    reason: str


@dataclass(frozen=True)
class _Folder:
    """What holds inside a folder that is being walked. The nearest list comes first."""

    path: tuple[str, ...] = ()
    above: frozenset[Path | ProjectPath] = frozenset()
    excludes: tuple[_List, ...] = ()
    ignores: tuple[_List, ...] = ()  # these give way to what git tracks
    ignored_as: str = ""  # why it is ignored itself; it is then walked only for what git tracks
    docker_match: tuple[int, bool] = (-1, False)


@dataclass
class Selection(Generic[AnyPath]):
    """It reads only the files that say what to leave out, until `members` is asked for."""

    files: dict[str, AnyPath] = field(default_factory=dict)  # and empty folders
    written: list[Member] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the reason
    deadline: limits.Deadline = field(default_factory=lambda: limits.Deadline("Choosing the files"))
    size: int = 0

    def members(self) -> list[Member]:
        members = [*map(self.member, self.files), *self.written]
        return sorted(members, key=lambda member: member.name)

    def member(self, name: str) -> Member:
        path = self.files[name]
        if path.is_dir():
            return Member(name, is_folder=True)
        content = Content.of_file(path) if isinstance(path, Path) else path.content()
        # Browsers and Windows do not tell what is executable.
        return Member(name, content, size_and_mode(path)[1] or content.is_program)

    @property
    def left_out_in_words(self) -> str:
        def some(names: Sequence[str]) -> str:
            return say_some(sorted(names, key=lambda name: (name.count("/", 0, -1), name)), MOST_NAMED)

        parts = [f"{some(names)} ({reason})" for reason, names in sorted(self.left_out.items())]
        return f"Left out: {'; '.join(parts)}." if parts else ""

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out[reason].append(name)
        if len(self.left_out[reason]) > limits.MAX_LISTED:
            raise InputError(limits.TOO_MANY_LISTED)

    def add(self, name: str, path: AnyPath, where_to_exclude: str) -> None:
        limits.require_short(name)
        limits.require_printable(name)
        self.files[name] = path
        self.size += size_and_mode(path)[0] if path.is_file() else 0
        if self.size > limits.MAX_CONTENT_BYTES or len(self.files) > limits.MAX_FILES:
            too_much = limits.TOO_LARGE if self.size > limits.MAX_CONTENT_BYTES else limits.TOO_MANY
            raise InputError.of(Problem(too_much), Problem(f"Name what to leave out in {where_to_exclude}."))


def for_code(
    folder: AnyPath | None,
    modules: Mapping[str, AnyPath],
    requirements_file: AnyPath | None,
    excludes: Sequence[str],
    *,
    is_packed: bool = False,
    ignore_file: str = "",
) -> Selection[AnyPath]:
    """The working directory at the top, and the rest in Jobdeck's own folder.

    Modules come by their path as written. Of what `is_packed` already, only `excludes` leaves anything out.
    """
    selection = Selection[AnyPath]()
    sources = {f"{MODULES_DIR}/{posixpath.basename(path.rstrip('/'))}": each for path, each in modules.items()}
    secret_files = [*SECRET_FILES, *(each for each in excludes if each.startswith("!"))]
    usual = {} if is_packed else {"a virtual environment": ENVIRONMENTS, "may hold secrets": secret_files}
    top: _Folder = _Folder(
        excludes=(_List(Patterns(excludes, selection.deadline), 0, "excludes"),),
        ignores=tuple(_List(Patterns(lines, selection.deadline), 0, reason) for reason, lines in usual.items()),
    )
    has_own_list = bool(folder and ignore_file and not is_packed and (folder / ignore_file).is_file())
    if folder and has_own_list:
        own = Patterns(patterns.from_skypilot(read_lines(folder / ignore_file)), selection.deadline)
        top = replace(top, excludes=(*top.excludes, _List(own, 0, ignore_file)))
    for target, source in (({"": folder} if folder else {}) | sources).items():
        rules = _GitRules(source, is_packed or has_own_list, selection.deadline)
        for name, path in _walk(selection, source, target, top, rules):
            selection.add(name, path, "excludes or in .gitignore")
    if requirements_file:
        selection.written += requirements.flatten(requirements_file)
    return selection


def for_build(folder: AnyPath, dockerfile: AnyPath) -> Selection[AnyPath]:
    """As for Docker, .dockerignore says what to leave out, and .gitignore does not."""
    selection, ignore_file = Selection[AnyPath](), folder / ".dockerignore"
    lines = patterns.from_docker(read_lines(ignore_file) if ignore_file.is_file() else [])
    rules = _DockerRules(Patterns(lines, selection.deadline))
    selection.add(DOCKERFILE, dockerfile, ".dockerignore")
    for name, path in _walk(selection, folder, "", _Folder(), rules):
        selection.add(name, path, ".dockerignore")
    return selection


class _GitRules(Generic[AnyPath]):
    def __init__(self, top: AnyPath, reads_no_lists: bool, deadline: limits.Deadline) -> None:
        self._top: AnyPath = top
        self._reads_no_lists, self._deadline = reads_no_lists, deadline

    def enter(self, path: AnyPath, folder: _Folder) -> _Folder:
        def lists(name: str) -> tuple[_List, ...]:
            file = path / name
            return (
                (_List(Patterns(read_lines(file), self._deadline), len(folder.path), name),) if file.is_file() else ()
            )

        if self._reads_no_lists:
            return folder
        return replace(
            folder, excludes=folder.excludes + lists(".rayignore"), ignores=lists(".gitignore") + folder.ignores
        )

    def judge(self, child: _Folder, is_folder: bool) -> tuple[str, _Folder | None]:
        """Why it is left out, or else what holds inside it."""
        if reason := next(filter(None, (_reason([each], child.path, is_folder) for each in child.excludes)), ""):
            return reason, None
        reason = child.ignored_as or _reason(child.ignores, child.path, is_folder)
        if not reason:
            return "", child
        if "/".join(child.path) in self._tracked:  # a file, a link or a submodule
            return "", replace(child, ignored_as="")
        return ("", replace(child, ignored_as=reason)) if self._tracks_inside(child.path) else (reason, None)

    def _tracks_inside(self, path: Sequence[str]) -> bool:
        prefix = "/".join(path) + "/"
        at = bisect.bisect(self._in_order, prefix)
        return at < len(self._in_order) and self._in_order[at].startswith(prefix)

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self._tracked)

    @cached_property
    def _tracked(self) -> set[str]:
        """From the top, by the nearest repository around it."""
        folder: AnyPath = self._top.resolve()
        prefix = ""
        while not (git := folder / ".git").exists():
            if folder.parent == folder:
                return set()
            prefix = f"{folder.name}/{prefix}"
            folder = folder.parent
        if git.is_file():  # in a worktree or a submodule, it says where the real one is
            git = folder / "".join(read_lines(git)[:1]).removeprefix("gitdir:").strip()
        index = git / "index"
        is_readable = index.is_file() and size_and_mode(index)[0] <= limits.MAX_LIST_BYTES
        paths = git_index.tracked_paths(index.read_bytes()) if is_readable else set()
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}


class _DockerRules:
    """Unlike git, Docker lets a later ! bring back what is inside a folder that was left out."""

    def __init__(self, found: Patterns) -> None:
        self._patterns = found

    def enter(self, path: Path | ProjectPath, folder: _Folder) -> _Folder:
        return folder

    def judge(self, child: _Folder, is_folder: bool) -> tuple[str, _Folder | None]:
        match = max(child.docker_match, self._patterns.last_match(child.path, is_folder=is_folder) or (-1, False))
        reason = ".dockerignore" if match[1] else ""
        if reason and not (is_folder and self._patterns.has_exceptions):
            return reason, None
        return "", replace(child, docker_match=match, ignored_as=reason)


def _reason(lists: Iterable[_List], path: Sequence[str], is_folder: bool) -> str:
    """As in git, the nearest list with a matching pattern decides."""
    for each in lists:
        if match := each.patterns.last_match(path[each.depth :], is_folder=is_folder):
            return each.reason if match[1] else ""
    return ""


def _walk(
    selection: Selection[AnyPath], top: AnyPath, target: str, start: _Folder, rules: _GitRules[AnyPath] | _DockerRules
) -> Iterator[tuple[str, AnyPath]]:
    """Files and empty folders, by their names in the upload. As for Ray, links are followed."""
    if top.is_file():
        yield target, top
    waiting = [(top, start)] if top.is_dir() else []
    while waiting:
        path, reached = waiting.pop()
        folder: _Folder = replace(rules.enter(path, reached), above=reached.above | {path.resolve()})
        children = sorted(path.iterdir(), key=lambda child: child.name)
        if not children and folder.path and not folder.ignored_as:
            yield posixpath.join(target, *folder.path), path
        for child in children:
            selection.deadline.check()
            inner, is_folder = replace(folder, path=(*folder.path, child.name)), child.is_dir()
            name = "/".join(inner.path)
            if child.name in ALWAYS_LEFT_OUT:
                continue
            reason, inside = rules.judge(inner, is_folder)
            if inside and is_folder and child.resolve() in folder.above:
                reason = "a link to a folder around it"
            elif inside and not (is_folder or child.is_file()):
                reason = "a broken link, or no file"
            if reason or not inside:
                selection.leave_out(posixpath.join(posixpath.basename(target), name) + "/" * is_folder, reason)
            elif is_folder:
                limits.require_short(name)
                waiting.append((child, inside))
            else:
                yield posixpath.join(target, name), child
