"""Packing a job's working directory, modules, requirements file and build context from this machine."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jobdeck.errors import InputError, Problem
from jobdeck.text.amounts import say_count, say_memory
from jobdeck.uploads import file_selection, needed_paths, parts
from jobdeck.uploads.archive import read_archive
from jobdeck.uploads.content import Content, Spool
from jobdeck.uploads.layout import IN_IMAGE, LocalBuild, LocalCode
from jobdeck.uploads.members import Member
from jobdeck.uploads.project import Project


@dataclass(frozen=True)
class Packed:
    name: str
    packed_for: str  # the folder, as the job file has it
    members: list[Member]
    left_out: str
    made_of: Sequence["Packed"] = ()

    @property
    def summary(self) -> str:
        if self.made_of:
            return "; ".join(dict.fromkeys(part.summary for part in self.made_of))
        sizes = [member.content.size for member in self.members if not member.is_folder]
        return f"{self.name}: {say_count(len(sizes), 'file')}, {say_memory(sum(sizes))}"

    def without(self, env_files: Sequence[bytes]) -> "Packed":
        """They are known by their content, which also finds a link, a copy, and the file in an archive."""
        digests = {Content.of_bytes(each).digest for each in env_files}
        names = [each.name for each in self.members if not each.is_folder and each.content.digest in digests]
        if not names:
            return self
        said = f"{', '.join(names)} (an env file)"
        left_out = f"{self.left_out.removesuffix('.')}; {said}." if self.left_out else f"Left out: {said}."
        return _not_empty(replace(self, members=[it for it in self.members if it.name not in names], left_out=left_out))


def command_bases(beside_file: Path) -> list[Path]:
    """Where a relative path starts for a command: where that runs, as for Anyscale's, or else beside the job file."""
    return [Path(), beside_file]


def locate(written: str, bases: Sequence[Path], working_dir: Path | None = None) -> Path | None:
    """From the first of `bases` that has it, or else from the working directory."""
    path = Path(written).expanduser()
    return next((base / path for base in (*bases, working_dir) if base and (base / path).exists()), None)


def missing(code: LocalCode, bases: Sequence[Path]) -> list[Problem]:
    folder = locate(code.working_dir, bases) if code.working_dir else None
    paths = [
        ("workdir" if code.ignore_file else "working_dir", code.working_dir),  # only a SkyPilot task has that file
        ("requirements", code.requirements_file),
        *(("py_modules", each) for each in code.modules),
    ]
    hint = {"working_dir": f" For a folder in the image, write {IN_IMAGE}/path."}
    return [
        Problem(f"{path} is not on this machine.{hint.get(key, '')}", key)
        for key, path in paths
        if path and not locate(path, bases, folder)
    ]


def pack(code: LocalCode, bases: Sequence[Path], instead: Path | None = None) -> Packed:
    """`instead` is a folder that stands in for the job's working_dir."""
    here = replace(code, working_dir=str(instead.resolve())) if instead else code
    if problems := missing(here, bases):
        raise InputError.of(*problems)
    folder = locate(here.working_dir, bases) if here.working_dir else None
    if folder and not folder.is_dir():
        raise InputError(f"{code.working_dir} is not a folder. Give an archive with --working-dir.", "working_dir")
    modules = {path: found for path in code.modules if (found := locate(path, bases, folder))}
    requirements = locate(code.requirements_file, bases, folder) if code.requirements_file else None
    with _reading("working_dir"):
        selection = file_selection.for_code(folder, modules, requirements, code.excludes, ignore_file=code.ignore_file)
        return _packed(folder.resolve().name if folder else "modules", code.working_dir, selection)


def pack_archive(path: Path, code: LocalCode, scripts: Iterable[str]) -> Packed:
    """As the portal would, so that what the job leaves out is not even sent."""
    with _reading("working_dir"), path.open("rb") as file:
        project = Project(read_archive(file, Spool()))
    need = needed_paths.Need.of_code(code).unwrapping(needed_paths.wrapper_of(project), scripts)
    return _packed(path.name, code.working_dir, needed_paths.select(project, need))


def combine(by_code: Mapping[LocalCode, Packed], common_to: Sequence[Packed] = ()) -> Packed:
    """The one upload of a request, from which the portal gives each job its own part again.

    A job that names no path gets the files that are in all of `common_to`.
    """
    named = {parts.name_of(code): part for code, part in by_code.items()}
    own = list(named.values())
    if len(own) == 1:
        return own[0]
    lists = {name: part.members for name, part in named.items()}
    common = set.intersection(*(set(part.members) for part in common_to)) if common_to else set()
    if not all(member.is_folder for member in common):
        lists.setdefault(parts.name_of(LocalCode()), sorted(common, key=lambda member: member.name))
    left_out = needed_paths.say_left_out([(part.packed_for, part.left_out) for part in own])
    return Packed(own[0].name, parts.PARTS, parts.join(lists), left_out, own)


def pack_context(build: LocalBuild, bases: Sequence[Path]) -> Packed:
    if problems := missing_context(build, bases):
        raise InputError.of(*problems)
    folder, dockerfile = _context(build, bases)
    assert folder and dockerfile
    with _reading("image_uri"):
        return _packed(folder.resolve().name, build.context, file_selection.for_build(folder, dockerfile))


def missing_context(build: LocalBuild, bases: Sequence[Path]) -> list[Problem]:
    folder, dockerfile = _context(build, bases)
    lacking = "" if folder and dockerfile else build.dockerfile if folder else build.context
    return [Problem(f"{lacking} is not on this machine, and the image is built from it.")] if lacking else []


def _context(build: LocalBuild, bases: Sequence[Path]) -> tuple[Path | None, Path | None]:
    """The first folder that has the Dockerfile, since “.” is found everywhere."""
    folders = [base / Path(build.context).expanduser() for base in bases]
    folders = [each for each in folders if each.is_dir()]
    for folder in folders:
        if (folder / build.dockerfile).is_file():
            return folder, folder / build.dockerfile
    elsewhere = locate(build.dockerfile, bases)
    return next(iter(folders), None), elsewhere if elsewhere and elsewhere.is_file() else None


def _packed(name: str, folder: str, selection: file_selection.Selection[Any]) -> Packed:
    return _not_empty(Packed(name, posixpath.normpath(folder), selection.members(), selection.left_out_in_words))


def _not_empty(packed: Packed) -> Packed:
    if all(member.is_folder for member in packed.members):
        raise InputError(f"There is no file to upload in {packed.name}. {packed.left_out}".strip())
    return packed


@contextmanager
def _reading(key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.", key) from None
