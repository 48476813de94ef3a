"""Giving each job of a request its part of an upload. Nothing is kept until the jobs are."""

import io
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import islice

from jobdeck.errors import InputError
from jobdeck.text.files import read_text
from jobdeck.uploads import needed_paths, parts
from jobdeck.uploads.layout import DOCKERFILE, REQUIREMENTS_FILE
from jobdeck.uploads.members import Member, digest_of, size_of
from jobdeck.uploads.needed_paths import Need
from jobdeck.uploads.project import Project
from jobs.models import Upload
from jobs.spec import runtime_env
from jobs.spec.model import JobSpec
from jobs.spec.notes import Notes
from jobs.uploads import store
from jobs.uploads.stored_files import UploadDraft
from portal.core.files.storages import StoreError
from portal.core.models import User

_NO_PART = "The upload was packed for jobs with other paths or excludes than this one. Upload the folder again."
_SCRIPTS = (".py", ".sh", ".bash", ".ipynb", ".yaml", ".yml", ".R", ".jl", ".js", ".scala", "Makefile")
_MOST_SCRIPTS, _LARGEST_SCRIPT = 2000, 2**18  # of those that are searched


@dataclass(frozen=True)
class _Part:
    """All about it but its bytes, which a preview does without."""

    digest: str
    file_names: list[str]
    content_size: int
    own_files: Mapping[str, bytes]
    left_out: str
    has_folder: bool


def needs_of(spec: JobSpec) -> list[Need]:
    """A job that only builds its image has no working directory."""
    code = [Need.of_code(spec.code.local)] if spec.code.needs_upload or not spec.build else []
    return code + ([Need.of_build(spec.build.local)] if spec.build else [])


def scripts_of(spec: JobSpec) -> list[str]:
    """Where a job may name a folder of its upload."""
    return [spec.setup, spec.entrypoint, *spec.files.values()]


class Packer:
    def __init__(self, actor: User) -> None:
        self._actor, self.find = actor, cache(partial(store.find, user=actor))
        self._parts: dict[tuple[Upload, Need], tuple[Upload, _Part]] = {}
        self._drafts: dict[Upload, UploadDraft | None] = {}
        self._folders: dict[str, dict[str, bool]] = defaultdict(dict)  # that jobs name, and whether an upload has them
        self._read_stored = cache(store.read_member)

    def with_code(self, spec: JobSpec, upload_id: str, notes: Notes) -> JobSpec:
        upload, need = self.find(upload_id), Need.of_code(spec.code.local)
        folder, is_for_one_job = need.folder, upload.packed_for not in (None, parts.PARTS)
        has_folder = True
        if upload.packed_for == parts.PARTS:
            if not (listed := parts.find(spec.code.local, upload.file_names)):
                if spec.code.needs_upload:
                    notes.block(("working_dir",), _NO_PART)
                return spec
            need = replace(need, folder=".", part=listed)
        elif folder == "." and upload.packed_for not in (None, "", "."):
            notes.warn(("working_dir",), f"The upload holds only {upload.packed_for}, so the job starts there.")
        need = replace(need, folder=".") if need.folder == upload.packed_for else need
        if upload.packed_for is None or need.folder != "." or need.excludes or need.part:
            name = upload.name
            upload, part = self._part(upload, need, spec)
            has_folder = part.has_folder
            if message := needed_paths.say_if_absent(need, name, has_folder=part.has_folder):
                notes.warn(("working_dir",), message)
            if part.left_out:
                notes.warn((), part.left_out)
        if spec.code.working_dir:
            self._folders[upload_id][folder] = has_folder
            if is_for_one_job and len(self._folders[upload_id]) > 1:  # as a clone's is
                notes.block(("working_dir",), _NO_PART)
            elif message := needed_paths.say_if_one_is_absent(self._folders[upload_id]):
                notes.block(("working_dir",), message)
        return runtime_env.with_upload(spec, upload.pk, upload.file_names, partial(self.read_member, upload.pk), notes)

    def context(self, spec: JobSpec, upload_id: str) -> Upload:
        assert spec.build
        upload = self.find(upload_id)
        return self._part(upload, Need.of_build(spec.build.local), spec)[0] if upload.packed_for is None else upload

    def read_member(self, upload_id: str, name: str) -> str:
        for upload, part in self._parts.values():
            if upload.pk == upload_id and name in part.own_files:
                return read_text(io.BytesIO(part.own_files[name]))
        return self._read_stored(upload_id, name)

    def mentions(self, upload_id: str, word: str) -> bool:
        """Whether one of its scripts does. A part is not stored yet, so the upload that it is from answers for it."""
        sources = (source for (source, _), (part, _) in self._parts.items() if part.pk == upload_id)
        upload = next(sources, None) or self.find(upload_id)
        try:
            return _mentions(upload.pk, upload.index, word)
        except StoreError:  # the job can still wait in its queue
            return False

    def write(self) -> None:
        """Draft the parts, and the projects they came from without whatever no job needs. Not in a transaction."""
        by_source = defaultdict(list)
        for (source, need), (upload, _) in self._parts.items():
            by_source[source].append((need, upload))
        for source, wanted in by_source.items():
            held = store.read_members(source.pk)
            project = Project(held)
            for need, upload in wanted:
                own = Project(parts.take(held, need.part)) if need.part else project
                members, _ = _members(own, need, source.packed_for is not None)
                if upload not in self._drafts:
                    self._drafts[upload] = store.write(upload, members)
            if source.packed_for is None and not store.is_held_whole(source):
                self._drafts[source] = store.write(source, project.used())

    def keep(self) -> None:
        for upload, draft in self._drafts.items():
            store.keep(upload, draft)

    def _part(self, source: Upload, need: Need, spec: JobSpec) -> tuple[Upload, _Part]:
        key = source, need.unwrapping(source.wrapper, scripts_of(spec))
        if key not in self._parts:
            needed_paths.distinct(each for _, each in [*self._parts, key])
            part = _describe(source.pk, source.index, source.packed_for is not None, key[1])
            folder = posixpath.normpath(spec.build.context if need.dockerfile and spec.build else spec.code.working_dir)
            own = folder if need.part else need.folder
            name = posixpath.basename(own) if part.has_folder and own != "." else source.name
            upload = store.same_or_new(self._actor, name, part.digest, packed_for=folder)
            upload.file_names, upload.content_size = part.file_names, part.content_size
            twins = (
                each for each, _ in self._parts.values() if (each.digest, each.packed_for) == (part.digest, folder)
            )
            self._parts[key] = next(twins, upload), part
        return self._parts[key]


@lru_cache(maxsize=16)  # a form asks at every key that is pressed
def _describe(upload_id: str, index: str, is_packed: bool, need: Need) -> _Part:
    """The index tells a project from what it becomes when it is narrowed."""
    held = store.read_members(upload_id)
    held = parts.take(held, need.part) if need.part else held
    project = Project(held)
    members, left_out = _members(project, need, is_packed)
    return _Part(
        digest_of(members),
        [member.name for member in members if not member.is_folder],
        size_of(members),
        {
            each.name: each.content.head()[: 2**20 + 1]
            for each in members
            if each.name in (REQUIREMENTS_FILE, DOCKERFILE)
        },
        left_out if project.used() != held else "",  # or that was said when it was uploaded
        needed_paths.has_folder(project, need),
    )


@lru_cache(maxsize=256)
def _mentions(upload_id: str, index: str, word: str) -> bool:
    scripts = (
        each.content
        for each in store.read_members(upload_id)
        if (each.name.endswith(_SCRIPTS) or each.content.is_program) and each.content.size < _LARGEST_SCRIPT
    )
    return any(word.encode() in each.head() for each in islice(scripts, _MOST_SCRIPTS))


def _members(project: Project, need: Need, is_packed: bool) -> tuple[list[Member], str]:
    selection = needed_paths.select(project, need, is_packed=is_packed)
    members = selection.members()
    if project.wanted:
        lacking = f"The job needs {min(project.wanted)}, which was left out of the upload for another job file."
        raise InputError(f"{lacking} Upload the folder again.", "upload")
    if not members:
        raise InputError(f"No file of the upload is left. {selection.left_out_in_words}".strip(), "upload")
    return members, selection.left_out_in_words
