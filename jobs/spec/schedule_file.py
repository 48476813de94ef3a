"""Anyscale's schedule file: a cron line and a time zone around a whole job file."""

import textwrap
from dataclasses import dataclass

from jobdeck.errors import InputError
from jobs.spec import placeholders
from portal.text import yaml
from portal.text.yaml import Document

JOB, CRON, ZONE = "job_config", "cron_expression", "timezone"
LOCAL = "local"  # the time zone of whoever hands the file in


@dataclass(frozen=True)
class ScheduleFile:
    job_text: str  # as a rule with every key on the line that it has in the whole file
    cron_expression: str
    timezone: str


def refuse_as_job_file(documents: list[Document]) -> None:
    for document in filter(_is_schedule, documents):
        how = "Give it to jobdeck schedule create, or choose Schedule on the form."
        raise InputError(f"This is a schedule file, and not a job file. {how}", line=document.lines.get((JOB,)))


def read(text: str) -> ScheduleFile | None:
    """None for any other file."""
    try:
        documents = placeholders.load_all(text)
    except InputError:
        _refuse_bare_star(text)
        raise
    if not any(map(_is_schedule, documents)):
        return None
    document = yaml.only(documents)
    data = document.data
    unknown = f"A schedule file has only {CRON}, {ZONE} and {JOB}. The job's keys are indented under {JOB}."
    wrong = [(key, unknown) for key in data if key not in (JOB, CRON, ZONE)]
    wrong += [(key, "Expected text here.") for key in (CRON, ZONE) if not isinstance(data.get(key) or "", str)]
    if not isinstance(data[JOB], dict):
        wrong.append((JOB, "Expected the keys of a job file here, indented."))
    if wrong:
        raise document.errors(((key,), message) for key, message in wrong)
    return ScheduleFile(_job_text(text, document), data.get(CRON) or "", data.get(ZONE) or "")


def _is_schedule(document: Document) -> bool:
    return isinstance(document.data, dict) and JOB in document.data and "entrypoint" not in document.data


def _refuse_bare_star(text: str) -> None:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.startswith(f"{CRON}:") and line.partition(":")[2].lstrip().startswith(("*", "@")):
            raise InputError("Put quotes around a cron line that starts with * or @.", CRON, number) from None


def _job_text(text: str, document: Document) -> str:
    """The lines as they were typed, with their comments. Where those cannot stand alone, they are written anew."""
    lines, start = text.replace("\r\n", "\n").split("\n"), document.lines[JOB,]
    end = next((at for at in range(start, len(lines)) if lines[at][:1] not in ("", " ", "#")), len(lines))
    own = "".join(f"{'' if line.startswith('#') else line}\n" for line in lines[start:end])
    typed = "\n" * start + textwrap.dedent(own).rstrip("\n") + "\n"
    try:
        is_the_same = [each.data for each in placeholders.load_all(typed)] == [document.data[JOB]]
    except InputError:
        is_the_same = False
    return typed if is_the_same else yaml.dump(document.data[JOB])
