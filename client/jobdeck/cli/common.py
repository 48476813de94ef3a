"""Options and error handling that the commands share."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from jobdeck.cli import completion
from jobdeck.errors import JobdeckError

FAILED, REFUSED, INTERRUPTED = 1, 2, 130  # exit statuses


class CommandError(JobdeckError):
    def __init__(self, message: str, exit_status: int = FAILED) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def following(what: str, to_follow: str, to_stop: str) -> Iterator[None]:
    """Ctrl-C ends the command and nothing else, which someone who is paying for a GPU has to know."""
    try:
        yield
    except KeyboardInterrupt:
        raise CommandError(f"\n{what}\nFollow again: {to_follow}\nStop: {to_stop}", INTERRUPTED) from None


def following_job(job_id: str) -> contextlib.AbstractContextManager[None]:
    return following("The job goes on.", f"jobdeck logs {job_id} --follow", f"jobdeck cancel {job_id}")


def following_set(set_id: str) -> contextlib.AbstractContextManager[None]:
    return following("The set's jobs go on.", f"jobdeck watch {set_id}", f"jobdeck set cancel {set_id}")


def _job_id(text: str) -> str:
    if not (text.isascii() and text.isalnum()):
        raise typer.BadParameter("A job's id has only letters and digits. `jobdeck list` shows them.")
    return text.lower()


JobId = Annotated[
    str, typer.Argument(metavar="ID", callback=_job_id, autocompletion=completion.jobs, help="The job's id.")
]
JobOrSet = Annotated[
    str,
    typer.Argument(metavar="ID", autocompletion=completion.jobs, help="A job's id, or the name or id of a job set."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Raw = Annotated[bool, typer.Option("--raw", help="Leave out the time and pod before each line.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Print the log to its end. Exit 1 unless it succeeds.")]
JobFile = Annotated[
    typer.FileBinaryRead, typer.Argument(autocompletion=completion.files, help="A job file, or - for standard input.")
]
Name = Annotated[str, typer.Option(help="In place of the file's name.")]
Values = Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="Fill ${K}. Repeatable.")]
Workers = Annotated[list[str] | None, typer.Option(metavar="GROUP=N", help="How many workers of a group. Repeatable.")]


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    if wrong := [pair for pair in given or [] if "=" not in pair]:
        raise CommandError(f"{option} takes NAME=value, not “{wrong[0]}”.", REFUSED)
    _require_once([pair.partition("=")[0] for pair in given or []], option)
    return dict(pair.split("=", 1) for pair in given or [])


def _require_once(names: list[str], option: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            how = "Give it once. Several variables go into one value, with a line for each."
            raise CommandError(f"{option} names {name} {count} times, and only one could count. {how}", REFUSED)


def counts(given: list[str] | None) -> dict[str, int]:
    typed = {name: count for name, _, count in (pair.rpartition("=") for pair in given or [])}
    if not all(name and count.isdecimal() for name, count in typed.items()):
        raise CommandError("--workers takes a group's name and a number, as in gpu-worker=2.", REFUSED)
    _require_once([pair.rpartition("=")[0] for pair in given or []], "--workers")
    return {name: int(count) for name, count in typed.items()}


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    for row in [columns, *rows]:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def is_confirmed(question: str) -> bool:
    print(question, end="", flush=True, file=sys.stderr)
    answer = sys.stdin.readline()
    print(end="" if sys.stdin.isatty() else "\n", file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def folder_of(file: object) -> Path:
    """The current one, for standard input or no file."""
    return Path(getattr(file, "name", "")).parent
