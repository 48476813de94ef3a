"""Packing a job's working directory, modules, requirements file and build context from this machine."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pathspec import GitIgnoreSpec

from jobs.spec.code import DOCKERFILE, IN_IMAGE, MODULES_DIR, REQUIREMENTS_FILE
from jobs.spec.model import Build, Code
from jobs.uploads.archive import MAX_CONTENT_BYTES, MAX_FILES, TOO_LARGE, Member, write_archive
from portal.text.problems import InputError, Problem

# `.jobdeck` is also where `make run` keeps a portal's data and secrets.
ALWAYS_LEFT_OUT = [".git", ".jobdeck", "__pycache__"]

_Rules = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that its patterns start from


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


def pack(code: Code, beside_file: Path) -> tuple[bytes, str]:
    """The archive, and a name for it."""
    if problems := missing(code, beside_file):
        raise InputError(*problems)
    folder = locate(code.working_dir, beside_file) if code.working_dir else None
    if folder and not folder.is_dir():
        raise InputError(
            Problem(f"{code.working_dir} is not a folder. Give an archive with --working-dir.", "working_dir")
        )
    sources = {"": folder} | {
        f"{MODULES_DIR}/{Path(each).name}": locate(each, beside_file, folder) for each in code.modules
    }
    if code.requirements_file:
        sources[REQUIREMENTS_FILE] = locate(code.requirements_file, beside_file, folder)

    excludes = [*ALWAYS_LEFT_OUT, *code.excludes]
    return _archive(sources, excludes, ".gitignore", "working_dir"), folder.resolve().name if folder else "modules"


def pack_context(build: Build, beside_file: Path) -> tuple[bytes, str]:
    """As for Docker, .dockerignore says what to leave out, and .gitignore does not."""
    if problems := missing_context(build, beside_file):
        raise InputError(*problems)
    folder, dockerfile = _context(build, beside_file)
    assert folder and dockerfile
    ignore_file = folder / ".dockerignore"
    lines = ignore_file.read_text("utf-8-sig", errors="replace").splitlines() if ignore_file.is_file() else []
    # Its patterns all start from the top, which git's do only with a leading slash.
    excludes = [re.sub(r"^(!?)(\./|/)?", r"\1/", line.strip()) for line in lines if line.strip()[:1] not in ("", "#")]
    archive = _archive({"": folder, DOCKERFILE: dockerfile}, [*excludes, *ALWAYS_LEFT_OUT], "", "image_uri")
    return archive, folder.resolve().name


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


def _archive(sources: Mapping[str, Path | None], patterns: list[str], ignore_file: str, key: str) -> bytes:
    try:
        excludes = GitIgnoreSpec.from_lines(patterns)
        found, size = {}, 0
        for target, source in sources.items():
            for path in _walk(source, [], (source, excludes), ignore_file) if source else []:
                found[Path(target, path.relative_to(source or "")).as_posix()] = path
                size += path.stat().st_size if path.is_file() else 0
                if size > MAX_CONTENT_BYTES or len(found) > MAX_FILES:
                    too_many = Problem(f"There are more than the limit of {MAX_FILES:,} files.")
                    hint = Problem(
                        f"Name what to leave out in {'excludes or in .gitignore' if ignore_file else '.dockerignore'}."
                    )
                    raise InputError(TOO_LARGE if size > MAX_CONTENT_BYTES else too_many, hint)
        return write_archive([_member(name, path) for name, path in sorted(found.items())])
    except OSError as error:
        raise InputError(Problem(f"{error.filename} cannot be read: {error.strerror}.", key)) from None
    except ValueError as error:
        raise InputError(Problem(f"A pattern of what to leave out cannot be read: {error}")) from None


def _member(name: str, path: Path) -> Member:
    if path.is_file():  # a link to a file travels as the file
        return Member(name, path.read_bytes(), os.access(path, os.X_OK))
    return Member(name, link=str(path.readlink())) if path.is_symlink() else Member(name, is_folder=True)


def _walk(path: Path, ignores: _Rules, excludes: tuple[Path, GitIgnoreSpec], ignore_file: str) -> Iterator[Path]:
    """Files, links and empty folders. As in git, the nearest .gitignore with a matching pattern decides."""
    if not path.is_dir() or (path.is_symlink() and path != excludes[0]):
        if path.is_file() or path.is_symlink():
            yield path
        return
    if ignore_file and (path / ignore_file).is_file():
        lines = (path / ignore_file).read_text("utf-8-sig", errors="replace").splitlines()
        ignores = [(path, GitIgnoreSpec.from_lines(lines)), *ignores]
    children = sorted(path.iterdir())
    if not children and path != excludes[0]:
        yield path
    for child in children:
        if not (_is_left_out(child, [excludes]) or _is_left_out(child, ignores)):
            yield from _walk(child, ignores, excludes, ignore_file)
        elif not ignore_file and child.is_dir() and any(each.include is False for each in excludes[1].patterns):
            # Unlike git, Docker lets a later ! bring back what is inside a folder that was left out.
            yield from (each for each in _walk(child, ignores, excludes, ignore_file) if not each.is_dir())


def _is_left_out(path: Path, rules: _Rules) -> bool:
    slash = "/" if path.is_dir() else ""
    verdicts = (spec.check_file(path.relative_to(base).as_posix() + slash).include for base, spec in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)
