"""Templates: a job file with `${name}` placeholders, and the typed parameters that fill them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from jobs.spec import placeholders
from jobs.spec.reader import Reading, read_job
from portal.text import yaml
from portal.text.pairs import parse_pairs
from portal.text.problems import InputError, Problem

GALLERY_DIR = Path(__file__).parent / "gallery"


class Parameter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    type: Literal["text", "command", "file", "integer", "quantity", "duration", "image", "pairs"] = "text"
    label: str
    help: str = ""
    default: str = ""
    required: bool = False
    section: str = ""

    def parse(self, text: str) -> Any:
        """The value to fill in. Its limits are those of the key that it lands in."""
        if not text.strip():
            if self.required:
                raise ValueError("This is required.")
            return None
        if self.type == "pairs":
            return parse_pairs(text)
        return text if self.type in ("command", "file") else text.strip()


@dataclass(frozen=True)
class Filled:
    reading: Reading
    text: str  # the job file that the values made
    values: dict[str, str]


class Template(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    title: str
    description: str
    icon: str
    default_image: str  # used when neither the form nor the queue names one
    parameters: dict[str, Parameter]
    job: dict[str, Any]

    @property
    def defaults(self) -> dict[str, str]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    def fill(self, given: Mapping[str, str]) -> Filled:
        """Problems name the parameter they are about. A given value, even an empty one, beats the default."""
        known = ", ".join(self.parameters)
        problems = [
            Problem(f"There is no such parameter. There are: {known}.", name)
            for name in given.keys() - self.parameters.keys()
        ]
        values = self.defaults | dict(given)
        parsed = {}
        for name, parameter in self.parameters.items():
            try:
                parsed[name] = parameter.parse(values[name])
            except ValueError as error:
                problems.append(Problem(str(error), name))
                parsed[name] = parameter.parse(parameter.default)  # so that the other fields are checked too

        commands = [name for name, parameter in self.parameters.items() if parameter.type == "command"]
        data = _without_nulls(placeholders.fill(self.job, parsed, commands))
        try:
            reading = read_job(yaml.Document(data))
        except InputError as error:
            raise InputError(*problems, *map(self._at_parameter, error.problems)) from None
        if problems:
            raise InputError(*problems)
        return Filled(reading, yaml.dump(data), values)

    def _at_parameter(self, problem: Problem) -> Problem:
        for path, name in placeholders.uses(self.job):
            place, field = f"{yaml.dotted(path)}.", f"{problem.field}."
            if field.startswith(place) or (problem.field == "files" and place.startswith(field)):
                return replace(problem, field=name)
        return problem


def _without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        kept = {key: _without_nulls(value) for key, value in data.items()}
        return {key: value for key, value in kept.items() if value is not None} or None
    return [_without_nulls(value) for value in data] if isinstance(data, list) else data


@cache
def gallery() -> dict[str, Template]:
    templates = [
        Template.model_validate(yaml.load(path.read_text("utf-8")).data) for path in sorted(GALLERY_DIR.iterdir())
    ]
    return {template.name: template for template in templates}
