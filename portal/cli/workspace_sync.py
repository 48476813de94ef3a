"""Sending a folder's changes to a workspace, without losing what was edited there.

The workspace keeps a record of each file's hash as it was last sent. That tells which side has changed a file since.
"""

import asyncio
import hashlib
import json
import posixpath
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jobdeck.cli.common import REFUSED, CommandError, say
from jobdeck.client import Client
from jobdeck.text.amounts import say_count, say_some
from jobdeck.uploads import file_selection
from jobdeck.uploads.file_selection import Selection
from jobdeck.uploads.members import Member, write_archive
from portal.cli.pod_streams import NOT_RUN, run_script

RECORD, REMOVED = ".jobdeck/sent", ".jobdeck/removed"
MOST_NAMED = 5
_GO_TO = 'mkdir -p "./$1" && cd "./$1" || exit\n'
_COMPARE = f"""{_GO_TO}command -v sha256sum >/dev/null || {{ echo 'The image has no sha256sum.' >&2; exit 1; }}
cat {RECORD} 2>/dev/null
echo
head -c "$2" | xargs -0 sha256sum 2>/dev/null
true
"""
# The record is last in the archive, so a transfer that breaks off is simply repeated.
_UNPACK = (
    _GO_TO
    + f"""set -e
head -c "$2" | tar -xzmof -
xargs -0 rm -rf <{REMOVED}
printf '*\\n' >.jobdeck/.gitignore
"""
)
# Ray's workers cannot see the home folder, so Ray ships them the files that were sent. It is given links to just those,
# since the folder also fills with what the runs write. A program's own choice of a working directory wins.
_LINK = f"""
import contextlib, hashlib, json, os, tempfile
names = list(filter(os.path.isfile, json.load(open("{RECORD}"))["files"]))
digest = hashlib.sha256(ascii([os.getcwd(), names]).encode()).hexdigest()
links = os.path.join(tempfile.gettempdir(), "jobdeck-" + digest[:16])
os.makedirs(links, exist_ok=True)
for name in names:
    link = os.path.join(links, name)
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.symlink(os.path.abspath(name), link)
print(json.dumps(dict(runtime_env=dict(working_dir=links))))
"""
RUN = f"""cd "./$1" || exit
shift
if [ "$RAY_ADDRESS" ]; then
  RAY_JOB_CONFIG_JSON_ENV_VAR=$("$(command -v python3 || echo python)" -ISc '{_LINK}') || exit
  export RAY_JOB_CONFIG_JSON_ENV_VAR RAY_OVERRIDE_JOB_RUNTIME_ENV=1 PYTHONPATH="$PWD${{PYTHONPATH:+:$PYTHONPATH}}"
fi
exec "$@"
"""

Hashes = Mapping[str, str]  # by the file's name


@dataclass
class SyncPlan:
    send: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)  # changed only there
    conflicts: list[str] = field(default_factory=list)  # changed on both sides


def plan(here: Hashes, there: Hashes, sent: Hashes) -> SyncPlan:
    found = SyncPlan()
    for name in sorted({*here, *sent}):
        ours, theirs, before = here.get(name), there.get(name), sent.get(name)
        if ours == theirs:
            continue
        if theirs in (None, before):
            (found.send if ours else found.remove).append(name)
        else:
            (found.keep if ours in (None, before) else found.conflicts).append(name)
    return found


def send_changes(client: Client, job_id: str, folder: Path, target: str, *, overwrite: bool) -> str:
    """Returns the folder there, from the home folder."""
    target = posixpath.normpath(target.removeprefix("~/"))
    if target.startswith("/") or target.split("/")[0] == "..":
        raise CommandError("--to names a folder inside the workspace's home folder.", REFUSED)
    if Path.home().is_relative_to(folder.resolve()):
        raise CommandError("That would send your whole home folder. Run it in your project's folder.", REFUSED)
    try:
        selection = file_selection.for_code(folder, {}, None, [])
        is_first = asyncio.run(_send(client, job_id, folder.resolve(), selection, target, overwrite))
    except OSError as error:
        raise CommandError(f"{error.filename or folder} cannot be read: {error.strerror}.", REFUSED) from None
    if is_first and selection.left_out:
        say(selection.left_out_in_words)
    return target


async def _send(
    client: Client, job_id: str, folder: Path, selection: Selection[Path], target: str, overwrite: bool
) -> bool:
    """Whether this folder had never been sent."""

    async def run(script: str, pieces: Iterable[bytes]) -> bytes:
        with tempfile.TemporaryFile() as stdin:
            size = sum(map(stdin.write, pieces))
            stdin.seek(0)
            output = await run_script(client, job_id, script, target, str(size), stdin=stdin)
        if output.status.exit_code:
            raise CommandError(
                f"The files could not be sent: {output.stderr.decode(errors='replace').strip()}", NOT_RUN
            )
        return output.stdout

    here = {name: _hash(path) for name, path in selection.files.items() if path.is_file()}
    record, there = _read_comparison(await run(_COMPARE, [_listed(here)]))
    is_ours = record.get("folder") == str(folder)
    if record and not (is_ours or overwrite):
        raise CommandError(
            f"Nothing was sent, since ~/{target} holds the files of {record.get('folder')}. "
            "Choose another place with --to, or send these on top with --overwrite.",
            REFUSED,
        )
    # A file that is merely left out now has not been deleted.
    sent = (
        {name: each for name, each in record["files"].items() if name in here or not (folder / name).exists()}
        if is_ours
        else {}
    )
    if gone := sent.keys() - here.keys():
        there |= _read_comparison(await run(_COMPARE, [_listed(gone)]))[1]
    changes = plan(here, there, sent)
    if overwrite:
        changes = SyncPlan(
            changes.send + changes.conflicts + [each for each in changes.keep if each in here], changes.remove
        )
    if changes.conflicts:
        raise CommandError(
            f"Nothing was sent, since the workspace has other changes to {say_some(changes.conflicts, MOST_NAMED)}. "
            "Copy them here first, or replace them with --overwrite.",
            REFUSED,
        )
    if changes.send or changes.remove or not is_ours or here != record["files"]:
        # Python would go on using what it has compiled, if the size is the same and so is the second.
        caches = {posixpath.join(posixpath.dirname(name), "__pycache__") for name in changes.send}
        own = [
            Member.of(REMOVED, _listed([*changes.remove, *caches])),
            Member.of(RECORD, json.dumps({"folder": str(folder), "files": here}).encode()),
        ]
        await run(_UNPACK, write_archive([*map(selection.member, changes.send), *own]))
    if changes.send or changes.remove:
        removed = f", and removed {say_some(changes.remove, MOST_NAMED)}" * bool(changes.remove)
        say(f"Sent {say_count(len(changes.send), 'file')} to ~/{target}{removed}.")
    if changes.keep:
        say(f"Kept the workspace's own changes to {say_some(changes.keep, MOST_NAMED)}.")
    return not is_ours


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(names: Iterable[str]) -> bytes:
    """With one more that does not exist, since xargs would run its command even for none."""
    return b"".join(f"./{name}\0".encode() for name in [*names, ".jobdeck/none"])


def _read_comparison(output: bytes) -> tuple[dict[str, Any], dict[str, str]]:
    record, *lines = output.decode(errors="replace").split("\n")
    try:
        sent = dict(json.loads(record))
    except (ValueError, TypeError):
        sent = {}
    # A line begins with a backslash if those of its name are doubled.
    plain = (line[1:].replace("\\\\", "\\") if line.startswith("\\") else line for line in lines if line)
    return sent, {line[68:]: line[:64] for line in plain}
