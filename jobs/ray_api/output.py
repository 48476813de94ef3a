"""A job's log as the one text that Ray's client expects, with its attempts one after another."""

from collections.abc import Iterable, Iterator
from typing import Any

from jobs.logs import store
from jobs.models import Attempt, Job

MOST_CHARACTERS = 2**24  # of one answer, which the client reads whole


def note(text: str) -> str:
    """Jobdeck's own words, among the job's."""
    return f"[jobdeck] {text}\n"


def _text(lines: Iterable[store.NumberedLine]) -> str:
    return "".join(note(line["text"]) if line["is_note"] else f"{line['text']}\n" for line in lines)


def _say_next(ended: Attempt) -> str:
    why = f"{ended.cause.message} " if ended.cause else ""
    return note(f"{why}The job goes on with attempt {ended.number + 1}.")


def so_far(job: Job) -> str:
    """The end of it, if it is too long."""
    pieces, size = [], 0
    for piece in _backwards(job):
        pieces.append(piece)
        if (size := size + len(piece)) > MOST_CHARACTERS:
            whole_lines = "".join(reversed(pieces))[-MOST_CHARACTERS:].partition("\n")[2]
            return note("Earlier lines are left out. Add --follow to get them all.") + whole_lines
    return "".join(reversed(pieces))


def _backwards(job: Job) -> Iterator[str]:
    for attempt in job.attempts.filter(number__lte=job.attempt_count).only("job", "number", "cause").reverse():
        if attempt.number < job.attempt_count:
            yield _say_next(attempt)
        view = store.open_view(attempt.pk)
        for end in range(view.total, 0, -store.CHUNK_LINES):
            after = max(0, end - store.CHUNK_LINES)
            yield "".join(map(_text, view.pages(after, end - after)))


def read_on(job_id: str, number: int, after: int) -> dict[str, Any]:
    """The text after line `after` of attempt `number`, and the place to go on from."""
    job = Job.objects.only("state", "reason", "findings", "attempt_count").get(pk=job_id)
    attempt = job.attempts.only("job", "number", "cause").get(number=number)
    view = store.open_view(attempt.pk)
    lines = view.read(after, store.PAGE_LINES)
    text, after = _text(lines), after + len(lines)
    is_read = view.is_complete and after >= view.total
    has_next = is_read and number < job.attempt_count
    is_held_up = job.state == Job.State.QUEUED or (job.state == Job.State.STARTING and job.findings)
    return {
        "text": text + _say_next(attempt) if has_next else text,
        "place": (number + 1, 0) if has_next else (number, after),
        "attempt_id": attempt.pk,
        "more": has_next or after < view.total,
        "why_waiting": job.reason if is_held_up and number == job.attempt_count else "",
        "final_state": job.state if job.is_final and is_read and not has_next else "",
    }
