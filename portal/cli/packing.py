"""Packing a job's working directory, modules, requirements file and build context from this machine."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobs.spec.model import Build, Code, JobSpec
from jobs.spec.runtime_env import IN_IMAGE
from jobs.uploads import file_selection, needed_paths
from jobs.uploads.archive import read_archive
from jobs.uploads.content import Spool
from jobs.uploads.members import Member
from jobs.uploads.project import Project
from portal.text.problems import InputError, Problem
from portal.text.quantities import say_count, say_memory


@dataclass(frozen=True)
class Packed:
    name: str
    packed_for: str  # the folder, as the job file has it
    members: list[Member]
    left_out: str

    @property
    def summary(self) -> str:
        sizes = [member.content.size for member in self.members if not member.is_folder]
        return f"{self.name}: {say_count(len(sizes), 'file')}, {say_memory(sum(sizes))}"


def locate(written: str, beside_file: Path, working_dir: Path | None = None) -> Path | None:
    """Relative to where the command runs, as for Anyscale's; failing that, to the job file or the working directory."""
    path = Path(written).expanduser()
    return next((base / path for base in (Path(), beside_file, working_dir) if base and (base / path).exists()), None)


def missing(code: Code, beside_file: Path) -> list[Problem]:
    folder = locate(code.working_dir, beside_file) if code.working_dir else None
    paths = [
        ("working_dir", code.working_dir),
        ("requirements", code.requirements_file),
        *(("py_modules", each) for each in code.modules),
    ]
    hint = {"working_dir": f" For a folder in the image, write {IN_IMAGE}/path."}
    return [
        Problem(f"{path} is not on this machine.{hint.get(key, '')}", key)
        for key, path in paths
        if path and not locate(path, beside_file, folder)
    ]


def pack(code: Code, beside_file: Path, instead: Path | None = None) -> Packed:
    """`instead` is a folder that stands in for the job's working_dir."""
    here = code.but(working_dir=str(instead.resolve())) if instead else code
    if problems := missing(here, beside_file):
        raise InputError.of(*problems)
    folder = locate(here.working_dir, beside_file) if here.working_dir else None
    if folder and not folder.is_dir():
        raise InputError(f"{code.working_dir} is not a folder. Give an archive with --working-dir.", "working_dir")
    modules = {path: found for path in code.modules if (found := locate(path, beside_file, folder))}
    requirements = locate(code.requirements_file, beside_file, folder) if code.requirements_file else None
    with _reading("working_dir"):
        selection = file_selection.for_code(folder, modules, requirements, code.excludes, ignore_file=code.ignore_file)
        return _packed(folder.resolve().name if folder else "modules", code.working_dir, selection)


def pack_archive(path: Path, spec: JobSpec) -> Packed:
    """As the portal would, so that what the job leaves out is not even sent."""
    with _reading("working_dir"), path.open("rb") as file:
        project = Project(read_archive(file, Spool()))
    need = needed_paths.Need.of_code(spec.code).unwrapping(needed_paths.wrapper_of(project), spec)
    return _packed(path.name, spec.code.working_dir, needed_paths.select(project, need))


def pack_context(build: Build, beside_file: Path) -> Packed:
    if problems := missing_context(build, beside_file):
        raise InputError.of(*problems)
    folder, dockerfile = _context(build, beside_file)
    assert folder and dockerfile
    with _reading("image_uri"):
        return _packed(folder.resolve().name, build.context, file_selection.for_build(folder, dockerfile))


def missing_context(build: Build, beside_file: Path) -> list[Problem]:
    folder, dockerfile = _context(build, beside_file)
    lacking = "" if folder and dockerfile else build.dockerfile if folder else build.context
    return [Problem(f"{lacking} is not on this machine, and the image is built from it.")] if lacking else []


def _context(build: Build, beside_file: Path) -> tuple[Path | None, Path | None]:
    """The first folder that has the Dockerfile, since “.” is found everywhere."""
    folders = [base / Path(build.context).expanduser() for base in (Path(), beside_file)]
    folders = [each for each in folders if each.is_dir()]
    for folder in folders:
        if (folder / build.dockerfile).is_file():
            return folder, folder / build.dockerfile
    elsewhere = locate(build.dockerfile, beside_file)
    return next(iter(folders), None), elsewhere if elsewhere and elsewhere.is_file() else None


def _packed(name: str, folder: str, selection: file_selection.Selection[Any]) -> Packed:
    members = selection.members()
    if all(member.is_folder for member in members):
        raise InputError(f"There is no file to upload in {name}. {selection.left_out_in_words}".strip())
    return Packed(name, posixpath.normpath(folder), members, selection.left_out_in_words)


@contextmanager
def _reading(key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.", key) from None
