"""`jobdeck download`."""

import contextlib
import posixpath
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from jobdeck.cli import common, set_logs, sets
from jobdeck.cli.common import FAILED, say
from jobdeck.client import Client
from jobdeck.outputs import PIECE_BYTES, OutputDownload
from jobdeck.text.amounts import say_memory


def download(
    name: common.JobOrSet,
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Only these files or folders.")] = None,
    to: Annotated[Path | None, typer.Option(file_okay=False, help="Default: a folder named after the id.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Print their sizes and names instead.")] = False,
    queue: sets.Queue = None,
) -> None:
    """Fetch the files that a job left in $JOBDECK_OUTPUT_DIR. Exit 1 if some are missing, or it has not ended."""
    client, is_whole = Client(), True
    set_id = set_logs.set_named(client, name, queue)
    for job_id, inner in (_folders(client, set_id) if set_id else {name.lower(): ""}).items():
        outputs = OutputDownload(client, job_id, paths or [], attempt)
        if only_list:
            for file in sorted(outputs.files, key=lambda file: file["path"]):
                print(f"{say_memory(file['size']):>10}  {posixpath.join(inner, file['path'])}")
        else:
            _fetch(outputs, (to or Path(set_id or job_id)) / inner)
        for sentence in outputs.remarks or ["The job left no files in $JOBDECK_OUTPUT_DIR."] * (not outputs.files):
            say(f"{job_id}: {sentence}" if set_id else sentence)
        is_whole &= outputs.is_whole
    if not is_whole:
        raise typer.Exit(FAILED)


def _folders(client: Client, set_id: str) -> dict[str, str]:
    """By the id of each job that has not been replaced by a retry."""
    jobs = list(set_logs.jobs_of(client, set_id))
    left_out = {job["retry_of"] for job in jobs} | {job["id"] for job in jobs if job["is_skipped"]}
    steps = {job["id"]: re.sub(r"[^-\w]", "_", job["step"])[:50] for job in jobs if job["id"] not in left_out}
    return {key: f"{step}-{key}" if step else key for key, step in steps.items()}


def _fetch(outputs: OutputDownload, folder: Path) -> None:
    if not (sys.stderr.isatty() and outputs.size > 16 * PIECE_BYTES):
        outputs.fetch(folder)
        return
    with contextlib.ExitStack() as shown:
        bar = shown.enter_context(typer.progressbar(length=outputs.size, label="Downloading", file=sys.stderr))

        def advance(count: int) -> None:
            bar.update(count)
            if bar.finished:  # it ends its line before anything more is said
                shown.close()

        outputs.fetch(folder, advance)
