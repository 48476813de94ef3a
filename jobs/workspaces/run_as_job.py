"""Submitting a folder of a workspace as a job. Its files go from the pod to the portal, as an upload."""

import posixpath
import tempfile
from contextlib import closing
from typing import IO

from asgiref.sync import async_to_sync

from jobdeck.errors import InputError
from jobdeck.uploads import file_selection, limits
from jobdeck.uploads.archive import read_archive
from jobdeck.uploads.content import Spool
from jobdeck.uploads.limits import ABSENT
from jobdeck.uploads.members import Member, size_of
from jobdeck.uploads.project import Project
from jobs.access import entering
from jobs.access.entering import EnteredPod
from jobs.backends.base import BackendError
from jobs.backends.streams import TooMuchOutput
from jobs.kinds.workspace import HOME_DIR
from jobs.models import Job, Workspace
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from jobs.workspaces.actions import require_owner
from portal.core.models import User
from portal.text import yaml

LIST_SECONDS, COPY_SECONDS = 90, 300
MOST_ROUNDS = 10
NAMES_AT_ONCE = 1000  # they have to fit on a command line
_GO_TO = 'cd "./$1" 2>/dev/null || exit 9\n'
_NO_FOLDER = 9
# The home's own hidden files hold keys and history, and teammates can read a job's upload.
_LIST = (
    _GO_TO
    + r"""hidden=/; [ . -ef "$HOME" ] && hidden='./.*'
find -L . \( -path "$hidden" ! -path ./.gitignore -o -name .git -o -name .venv -o -name __pycache__ \) -prune \
  -o -type f -print0 2>/dev/null
[ -f .git/index ] && printf '.git/index\0'
true
"""
)
_PACK = _GO_TO + 'set -f; IFS="\n"; tar -chf - $(head -c "$2")'  # not every tar can read a list


def submit(workspace: Workspace, folder: str, command: str, name: str = "", *, key: str = "", actor: User) -> Job:
    """With the workspace's image, size, queue and other settings."""
    require_owner(workspace, actor)
    if not command.strip():
        raise InputError("Give the command to run.", "command")
    if workspace.state != Workspace.State.RUNNING:
        raise InputError(f"Its files can be read only while it runs, and it is {workspace.state}.")
    folder = posixpath.normpath(folder.strip().removeprefix(HOME_DIR).removeprefix("~").lstrip("/") or ".")
    if folder.split("/")[0] == "..":
        raise InputError("Name a folder inside the home folder.", "folder")
    upload_name = f"{workspace}:~/{folder}".removesuffix("/.")[-200:]
    with closing(Spool()) as spool:
        try:
            pod = entering.enter(entering.find_job(workspace.job_id, actor), actor, "copied its files")
            members, left_out = _read_folder(pod, folder, spool)
        except BackendError as error:
            raise InputError(entering.in_words(error)) from None
        upload = store.save(members, upload_name, packed_for=".", actor=actor)
    file = workspace.settings.job_file(name or f"{workspace}-job", command) | {"working_dir": "."}
    request = SubmitRequest(yaml.dump(file), queue=workspace.queue.name, upload=upload.pk)
    [job], is_new = submitting.submit(request, key=key, actor=actor)
    if is_new and left_out:
        job.warnings = [*job.warnings, left_out]
        job.save(update_fields=["warnings"])
    return job


def _read_folder(pod: EnteredPod, folder: str, spool: Spool) -> tuple[list[Member], str]:
    """As from a browser: first the names, then the files that say what to leave out, and then the rest."""
    try:
        listing = async_to_sync(pod.run)(_LIST, folder, limit=2**26, seconds=LIST_SECONDS)
    except TooMuchOutput:
        raise InputError(limits.TOO_MANY_LISTED, "folder") from None
    if listing.status.exit_code == _NO_FOLDER:
        raise InputError(f"The home folder has no folder {folder}.", "folder")
    names = {name.removeprefix("./") for name in listing.stdout.decode(errors="replace").split("\0") if name}
    held: list[Member] = []
    for _ in range(MOST_ROUNDS):
        absent = names - {member.name for member in held}
        project = Project([*held, Member.of(ABSENT, "\0".join(absent).encode())])
        selection = file_selection.for_code(project.root, {}, None, [])
        members = [] if project.wanted else selection.members()
        if not project.wanted:
            if not members:
                raise InputError(f"There is no file in that folder. {selection.left_out_in_words}".strip(), "folder")
            return members, selection.left_out_in_words
        wanted = sorted(project.wanted)
        for start in range(0, len(wanted), NAMES_AT_ONCE):
            with tempfile.TemporaryFile() as archive:
                _copy(
                    pod,
                    folder,
                    wanted[start : start + NAMES_AT_ONCE],
                    archive,
                    limits.MAX_ARCHIVE_BYTES - size_of(held),
                )
                archive.seek(0)
                held += read_archive(archive, spool)
    raise InputError("Its files keep changing. Try again.", "folder")


def _copy(pod: EnteredPod, folder: str, names: list[str], into: IO[bytes], limit: int) -> None:
    listed = "".join(f"./{name}\n" for name in names).encode()
    try:
        packed = async_to_sync(pod.run)(
            _PACK, folder, str(len(listed)), stdin=listed, limit=limit, seconds=COPY_SECONDS, into=into
        )
    except TooMuchOutput:
        raise InputError(f"{limits.TOO_LARGE} A .gitignore can name what to leave out.", "folder") from None
    if packed.status.exit_code:
        raise InputError(f"Its files could not be read: {packed.stderr.decode(errors='replace')[:300]}", "folder")
