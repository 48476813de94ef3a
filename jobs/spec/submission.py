"""What someone hands in, from a job file or a template, read and ready to become a job."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from jobs.spec import placeholders
from jobs.spec.model import JobSpec
from jobs.spec.reader import read_job
from jobs.spec.templates import gallery
from portal.text import yaml
from portal.text.problems import InputError, Problem

NAME_PLACEHOLDER = "arnold_job_name"


@dataclass(frozen=True)
class Submission:
    spec: JobSpec
    text: str
    warnings: list[str] = field(default_factory=list)
    template: str = ""
    values: dict[str, str] = field(default_factory=dict)
    given_name: str = ""
    fallback_image: str = ""
    queue_line: int | None = None  # where the file names its queue

    def fingerprint(self, queue: str) -> str:
        """Equal for two requests that ask for the same job."""
        content = json.dumps([self.spec.model_dump(), queue], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()


def from_file(text: str, *, name: str = "", values: Mapping[str, str] | None = None) -> Submission:
    values = dict(values or {})
    document = yaml.load(text)
    used = {placeholder for _, placeholder in placeholders.uses(document.data)}
    if unused := sorted(values.keys() - used):
        raise InputError(*(Problem(f"The file has no placeholder ${{{key}}}.", "values") for key in unused))
    if name and NAME_PLACEHOLDER in used:
        values.setdefault(NAME_PLACEHOLDER, name)

    data = placeholders.fill(document.data, values)
    if isinstance(data, dict):
        if name:
            data["name"] = name
        elif unfilled := [placeholder for _, placeholder in placeholders.uses(data.get("name"))]:
            message = f"${{{unfilled[0]}}} has no value. Give the job a name."
            raise InputError(document.problem(("name",), message))
    reading = read_job(yaml.Document(data, document.lines))
    warnings = [str(warning) for warning in reading.warnings]
    return Submission(
        reading.spec, text, warnings, values=values, given_name=name, queue_line=document.lines.get(("queue",))
    )


def from_template(name: str, values: Mapping[str, str]) -> Submission:
    template = gallery().get(name)
    if template is None:
        raise InputError(Problem(f"There is no template “{name}”. There are: {', '.join(gallery())}.", "template"))
    filled = template.fill(values)
    warnings = [str(warning) for warning in filled.reading.warnings]
    return Submission(
        filled.reading.spec, filled.text, warnings, name, filled.values, fallback_image=template.default_image
    )
