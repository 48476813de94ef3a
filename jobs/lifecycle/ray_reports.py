"""The portal's side of `kinds.ray_reporter`. It runs a command in the head, which every cluster lets it do."""

import asyncio
from collections.abc import Sequence

from asgiref.sync import async_to_sync
from pydantic import ValidationError

from jobs.backends.base import Backend, Unavailable
from jobs.backends.streams import TooMuchOutput, communicate
from jobs.clusters.connections import connect
from jobs.kinds.base import LaunchSpec
from jobs.kinds.ray_demand import RayReport
from jobs.kinds.ray_reporter import EVICTED, FOLDER, IDLE, REPORT
from jobs.models import Attempt
from portal.text.terminal import clean_message

MOST_BYTES, MOST_SECONDS = 16 * 2**20, 10

_ENTER = f'cd "${{TMPDIR:-/tmp}}/ray/{FOLDER}" 2>/dev/null || exit 0; '
# A report is taken away as it is read, so that the last one of a reporter that has died is never read as news.
_TAKE = _ENTER + f'mv {REPORT} "taken-$$" 2>/dev/null || exit 0; cat "taken-$$"; rm "taken-$$"'
_LEAVE = _ENTER + 'seconds=$1; shift; for name; do echo "$seconds" >draft-$$; mv draft-$$ "$name"; done'


def take(attempt: Attempt) -> RayReport | None:
    """None while there is no new one."""
    output = _run(attempt, _TAKE)
    try:
        return RayReport.model_validate_json(output) if output else None
    except ValidationError as error:
        raise Unavailable(f"Its report cannot be read: {error.errors()[0]['msg']}") from None


def drain_idle(attempt: Attempt, labels: Sequence[str]) -> None:
    """Each that is still idle then ends by itself."""
    _run(attempt, _LEAVE, "0", *(f"{label}.{IDLE}" for label in labels))


def drain_evicted(attempt: Attempt, labels: Sequence[str]) -> None:
    """Ray gives them no new work, and each ends as soon as it has none left."""
    _run(attempt, _LEAVE, str(attempt.job.spec.grace_period_s), *(f"{label}.{EVICTED}" for label in labels))


def _run(attempt: Attempt, script: str, *arguments: str) -> bytes:
    head = attempt.pods.filter(group="head").latest("pk").name
    try:
        return async_to_sync(_execute)(*connect(attempt), head, ["/bin/sh", "-c", script, "sh", *arguments])
    except (TimeoutError, TooMuchOutput):
        raise Unavailable("The head's answer took too long.") from None


async def _execute(backend: Backend, launch_spec: LaunchSpec, pod_name: str, command: list[str]) -> bytes:
    async with asyncio.timeout(MOST_SECONDS):
        stream = await backend.open_exec(launch_spec, pod_name, "", command, tty=False)
        try:
            output = await communicate(stream, b"", MOST_BYTES)
        finally:
            await stream.aclose()
    if output.status.exit_code != 0:
        raise Unavailable(clean_message(output.status.error or output.stderr.decode(errors="replace")))
    return output.stdout
