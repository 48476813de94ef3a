"""What the jobs of one request need from this machine, by the answer of `POST jobs/needs/`."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jobdeck.errors import InputError
from jobdeck.uploads import packing
from jobdeck.uploads.layout import LocalBuild, LocalCode
from jobdeck.uploads.packing import Packed


class UploadPlan:
    def __init__(
        self,
        jobs: Sequence[dict[str, Any]],
        bases: Sequence[Path],
        working_dir: Path | None,
        env_files: Sequence[bytes] = (),
    ) -> None:
        """Relative paths start at `bases`. `working_dir` is a folder or an archive in place of the jobs' own."""
        self._env_files = env_files
        self._bases, self._working_dir = bases, working_dir and working_dir.expanduser()
        self._scripts = [script for job in jobs for script in job["scripts"]]
        builds = (LocalBuild(job["build"]["context"], job["build"]["dockerfile"]) for job in jobs if job["build"])
        self._builds = list(dict.fromkeys(builds))
        codes = list(dict.fromkeys(_code(job["code"]) for job in jobs))
        # A job that names no path must not bring in what the others leave out.
        self._codes = [code for code in codes if code.paths]
        if working_dir and not any(code.working_dir for code in codes):
            self._codes = self._codes or [code for code in codes if code.excludes] or codes

    @classmethod
    def of_project(cls, jobs: Sequence[dict[str, Any]], project: Path, env_files: Sequence[bytes] = ()) -> "UploadPlan":
        """From this folder or archive, and not the current folder. If it lacks the jobs' folder, it is that."""
        project = project.expanduser()
        folders = [job["code"]["working_dir"] for job in jobs if job["code"]["working_dir"]]
        has_folders = bool(folders) and all((project / folder).is_dir() for folder in folders)
        only_builds = not folders and all(job["build"] for job in jobs)
        return cls(jobs, [project], None if has_folders or only_builds else project, env_files)

    @property
    def is_empty(self) -> bool:
        return not (self._codes or self._builds)

    def refuse_paths_outside(self, own_words: str | None) -> None:
        """Neither a template's author nor the portal may choose what leaves this machine.

        `own_words` are the user's file and values, and None for a template.
        """
        codes = [replace(code, working_dir="") if self._working_dir else code for code in self._codes]
        # Each path, with how else the user may have written it.
        paths = [(path, path) for code in codes for path in code.paths]
        for build in self._builds:
            dockerfile = posixpath.join(build.context, build.dockerfile)
            paths += [(build.context, dockerfile), (build.dockerfile, dockerfile)]
            paths += [(dockerfile, dockerfile)] if own_words is None else []
        bases = [base.resolve() for base in self._bases]
        for path, alias in paths:
            if all((base / Path(path).expanduser()).resolve().is_relative_to(base) for base in bases):
                continue
            if own_words is None:
                raise InputError(f"The template would upload {path}, which is outside the current folder.")
            if not (_is_named(path, own_words) or _is_named(alias, own_words)):
                how = "Write that path out in the file, or give its placeholders their values."
                raise InputError(f"The portal asks for {path}, which is outside the current folder. {how}")

    def pack(self) -> dict[str, Packed]:
        """By the field of the request that is to name each upload."""
        if len(self._builds) > 1:
            raise InputError("The jobs of one file share one build context, and these differ. Submit them apart.")
        packed = {"upload": self._pack_code()} if self._codes else {}
        if self._builds:
            packed["build_upload"] = packing.pack_context(self._builds[0], self._bases).without(self._env_files)
        return packed

    def _pack_code(self) -> Packed:
        folders = sorted({posixpath.normpath(code.working_dir) for code in self._codes if code.working_dir})
        if self._working_dir and len(folders) > 1:
            raise InputError(f"One folder cannot stand in for {' and '.join(folders)}.", "working_dir")
        parts, instead = {}, self._working_dir
        for code in self._codes:
            if instead and instead.is_file():
                parts[code] = packing.pack_archive(instead, code, self._scripts).without(self._env_files)
            else:
                parts[code] = packing.pack(code, self._bases, instead).without(self._env_files)
        in_folder = [part for code, part in parts.items() if code.working_dir or instead]
        return packing.combine(parts, in_folder if len(folders) <= 1 else [])


def _code(said: dict[str, Any]) -> LocalCode:
    excludes, modules = tuple(said["excludes"]), tuple(said["modules"])
    return LocalCode(said["working_dir"], excludes, modules, said["requirements_file"], said["ignore_file"])


def _is_named(path: str, text: str) -> bool:
    """As a whole path, and not as a part of one. JSON doubles a backslash."""
    spellings = {path, path.replace("\\", "\\\\")}
    return any(re.search(rf"(?<![\w./~-]){re.escape(each)}/?(?![\w./-])", text) for each in spellings)
