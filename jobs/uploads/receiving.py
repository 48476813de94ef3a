"""Taking in an archive. Where its jobs are known, what they do not need is never stored."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import IO

from jobs.models import Upload
from jobs.spec.model import JobSpec
from jobs.uploads import needed_paths, store
from jobs.uploads.archive import read_archive
from jobs.uploads.project import Project
from portal.core.models import User
from portal.text.quantities import say_count, say_memory


class FilesWanted(Exception):
    """A browser first lists a folder, and then sends only the files that it is asked for."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = sorted(names)


@dataclass(frozen=True)
class Received:
    upload: Upload
    summary: str
    left_out: str = ""


def receive(
    file: IO[bytes],
    specs: Sequence[JobSpec],
    *,
    name: str,
    unwrap: bool,
    packed_for: str | None,
    replaces: str,
    actor: User,
) -> Received:
    members = read_archive(file)
    if packed_for is not None:
        upload = store.save(members, name, packed_for=posixpath.normpath(packed_for), actor=actor)
        return Received(upload, upload.summary)

    project = Project(members)
    wrapper = needed_paths.wrapper_of(project) if unwrap else ""
    asked = needed_paths.distinct(
        need.unwrapping(wrapper, spec) for spec in specs for need in needed_paths.of_job(spec)
    )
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
    size = f"{say_count(len(files), 'file')}, {say_memory(sum(len(each.content) for each in files))}"
    said = [
        needed_paths.say_if_absent(need, name, has_folder=needed_paths.has_folder(project, need)),
        selections[0].left_out_in_words,
    ]
    return Received(upload, f"{name if where == '.' else f'{where} of {name}'}: {size}", " ".join(said).strip())
