"""Submitting a folder of a workspace as a job. Its files go from the pod to the portal, as an upload."""

import io
import posixpath

from asgiref.sync import async_to_sync

from jobs.access import entering
from jobs.access.entering import EnteredPod
from jobs.backends.base import BackendError
from jobs.backends.streams import TooMuchOutput
from jobs.kinds.workspace import HOME_DIR
from jobs.models import Job, Workspace
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.uploads import file_selection, limits, store
from jobs.uploads.archive import MAX_ARCHIVE_BYTES, Member, read_archive
from jobs.uploads.project import ABSENT, Project
from jobs.workspaces.actions import require_owner
from portal.core.models import User
from portal.text import yaml
from portal.text.problems import InputError

COPY_SECONDS = 90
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
    try:
        pod = entering.enter(entering.find_job(workspace.job_id, actor), actor, "copied its files")
        members, left_out = async_to_sync(_read_folder)(pod, folder)
    except BackendError as error:
        raise InputError(entering.in_words(error)) from None
    upload = store.save(members, f"{workspace}:~/{folder}".removesuffix("/.")[-200:], packed_for=".", actor=actor)
    file = workspace.settings.job_file(name or f"{workspace}-job", command) | {"working_dir": "."}
    request = SubmitRequest(yaml.dump(file), queue=workspace.queue.name, upload=upload.pk)
    [job], is_new = submitting.submit(request, key=key, actor=actor)
    if is_new and left_out:
        job.warnings = [*job.warnings, left_out]
        job.save(update_fields=["warnings"])
    return job


async def _read_folder(pod: EnteredPod, folder: str) -> tuple[list[Member], str]:
    """As from a browser: first the names, then the files that say what to leave out, and then the rest."""
    try:
        listing = await pod.run(_LIST, folder, limit=2**26, seconds=COPY_SECONDS)
    except TooMuchOutput:
        raise InputError(limits.TOO_MANY_LISTED, "folder") from None
    if listing.status.exit_code == _NO_FOLDER:
        raise InputError(f"The home folder has no folder {folder}.", "folder")
    names = {name.removeprefix("./") for name in listing.stdout.decode(errors="replace").split("\0") if name}
    held: list[Member] = []
    for _ in range(MOST_ROUNDS):
        absent = names - {member.name for member in held}
        project = Project([*held, Member(ABSENT, "\0".join(absent).encode())])
        selection = file_selection.for_code(project.root, {}, None, [])
        members = [] if project.wanted else selection.members()
        if not project.wanted:
            if not members:
                raise InputError(f"There is no file in that folder. {selection.left_out_in_words}".strip(), "folder")
            return members, selection.left_out_in_words
        held += await _read_files(pod, folder, sorted(project.wanted))
    raise InputError("Its files keep changing. Try again.", "folder")


async def _read_files(pod: EnteredPod, folder: str, names: list[str]) -> list[Member]:
    members, left = list[Member](), MAX_ARCHIVE_BYTES
    for start in range(0, len(names), NAMES_AT_ONCE):
        listed = "".join(f"./{name}\n" for name in names[start : start + NAMES_AT_ONCE]).encode()
        try:
            packed = await pod.run(_PACK, folder, str(len(listed)), stdin=listed, limit=left, seconds=COPY_SECONDS)
        except TooMuchOutput:
            raise InputError(f"{limits.TOO_LARGE} A .gitignore can name what to leave out.", "folder") from None
        if packed.status.exit_code:
            raise InputError(f"Its files could not be read: {packed.stderr.decode(errors='replace')[:300]}", "folder")
        members += read_archive(io.BytesIO(packed.stdout))
        left -= len(packed.stdout)
    return members
