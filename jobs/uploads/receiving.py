"""Taking in an archive. Where its jobs are known, what they do not need is never stored."""

import posixpath
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count, say_memory
from jobdeck.text.files import Readable
from jobdeck.uploads import hash_list, needed_paths
from jobdeck.uploads.archive import read_archive
from jobdeck.uploads.content import Spool
from jobdeck.uploads.limits import HASHES
from jobdeck.uploads.members import Member, checked, size_of
from jobdeck.uploads.needed_paths import Need
from jobdeck.uploads.project import Project
from jobs.models import Upload
from jobs.spec.model import JobSpec
from jobs.uploads import store
from jobs.uploads.packer import needs_of, scripts_of
from portal.core.models import User


class FilesWanted(Exception):
    """A client first lists a folder, and then sends only the files that it is asked for."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = sorted(names)


@dataclass(frozen=True)
class Received:
    upload: Upload
    summary: str
    left_out: str = ""


def receive(
    file: Readable,
    specs: Sequence[JobSpec],
    *,
    name: str,
    unwrap: bool,
    packed_for: str | None,
    replaces: str,
    actor: User,
) -> Received:
    with closing(Spool()) as spool:
        members = _with_known_files(read_archive(file, spool), name, actor)
        if packed_for is None:
            return _save_project(members, specs, name=name, unwrap=unwrap, replaces=replaces, actor=actor)
        upload = store.save(members, name, packed_for=posixpath.normpath(packed_for), actor=actor)
        return Received(upload, upload.summary)


def _with_known_files(members: list[Member], name: str, actor: User) -> list[Member]:
    """Files that are only listed by their hashes come from the sender's own uploads."""
    sent = {member.name: member for member in members}
    if HASHES not in sent:
        return members
    listed = [each for each in hash_list.read(sent.pop(HASHES)) if each.name not in sent]
    known = store.known_contents({each.digest for each in listed}, name, actor)
    if wanted := [each.name for each in listed if each.digest not in known]:
        raise FilesWanted(wanted)
    return checked([*sent.values(), *(Member(each.name, known[each.digest], each.is_executable) for each in listed)])


def _save_project(
    members: list[Member], specs: Sequence[JobSpec], *, name: str, unwrap: bool, replaces: str, actor: User
) -> Received:
    project = Project(members)
    wrapper = needed_paths.wrapper_of(project) if unwrap else ""
    asked = needed_paths.distinct(
        need.unwrapping(wrapper, scripts_of(spec)) for spec in specs for need in needs_of(spec)
    )
    is_there = {
        need.folder: needed_paths.has_folder(project, need)
        for spec in specs
        if spec.code.working_dir
        for need in [Need.of_code(spec.code.local).unwrapping(wrapper, scripts_of(spec))]
    }
    if message := needed_paths.say_if_one_is_absent(is_there):
        raise InputError(message)
    selections = needed_paths.read_all(project, asked)
    if project.wanted:
        raise FilesWanted(project.wanted)
    upload = store.save(project.used() if asked else members, name, wrapper=wrapper, actor=actor)
    if replaces != upload.pk:
        store.discard(replaces, actor=actor)
    if not asked:
        return Received(upload, upload.summary)
    need, files = asked[0], [member for member in selections[0].members() if not member.is_folder]
    where = posixpath.normpath(
        posixpath.join(need.inside, need.folder if needed_paths.has_folder(project, need) else "")
    )
    size = f"{say_count(len(files), 'file')}, {say_memory(size_of(files))}"
    said = [
        needed_paths.say_if_absent(need, name, has_folder=needed_paths.has_folder(project, need)),
        needed_paths.say_left_out(
            [
                (each.folder, selection.left_out_in_words)
                for each, selection in zip(asked, selections, strict=True)
                if each is need or (not each.dockerfile and each.folder in is_there)
            ]
        ),
    ]
    return Received(upload, f"{name if where == '.' else f'{where} of {name}'}: {size}", " ".join(said).strip())
