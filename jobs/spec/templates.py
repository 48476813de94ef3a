"""Templates: a job file with placeholders, and a few more keys that describe its form."""

from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from pathlib import Path
from string import digits
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jobdeck.errors import Problem
from jobs.spec import placeholders
from jobs.spec.parameters import Parameter
from jobs.spec.schema import Name
from portal.text import yaml
from portal.text.validation import findings
from portal.text.yaml import Document

GALLERY_DIR = Path(__file__).parent / "gallery"


class Template(BaseModel):
    model_config = ConfigDict(frozen=True)

    title: Name = ""
    description: Annotated[str, Field(max_length=1000)] = ""
    icon: Literal[
        "template",
        "terminal-2",
        "brand-python",
        "topology-star-3",
        "cpu",
        "brain",
        "flame",
        "vector-triangle",
        "affiliate",
        "sparkles",
    ] = "template"
    default_image: str = ""  # used when neither the job nor its queue names one
    parameters: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Parameter] = {}

    @property
    def defaults(self) -> dict[str, str]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def commands(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.type == "command"]

    def label(self, name: str) -> str:
        return self.parameters[name].label or name.replace("_", " ").capitalize()

    def has_conditions_on(self, names: Collection[str]) -> bool:
        return any(other in names for each in self.parameters.values() for other in each.when)

    def with_unswept_pairs(self, combination: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
        """Sweeping one variable, as in `env=SEED=1..3`, leaves the others as they were given."""
        merged = dict(combination)
        for name in (name for name in combination if name in self.parameters and self.parameters[name].type == "pairs"):
            swept = {line.partition("=")[0].strip() for line in combination[name].split("\n")}
            lines = given.get(name, self.parameters[name].default).split("\n")
            kept = [line for line in lines if line.strip() and line.partition("=")[0].strip() not in swept]
            merged[name] = "\n".join([*kept, combination[name]])
        return merged

    def hidden(self, given: Mapping[str, str], swept: Collection[str] = ()) -> set[str]:
        """The parameters whose condition does not hold. One on a `swept` name may, in some of the jobs."""
        values, hidden = self.defaults | dict(given), set()
        for name, parameter in self.parameters.items():
            if any(
                other in hidden or not (other in swept or self.has_value(other, values[other], wanted))
                for other, wanted in parameter.when.items()
            ):
                hidden.add(name)
        return hidden

    def parse(self, given: Mapping[str, str]) -> tuple[dict[str, Any], list[Problem]]:
        """A given value, even an empty one, beats the default. A hidden parameter has no value."""
        values, hidden = self.defaults | dict(given), self.hidden(given)
        parsed: dict[str, Any] = dict.fromkeys(hidden)
        problems = []
        for name, parameter in self.parameters.items():
            if name not in hidden:
                try:
                    parsed[name] = parameter.parse(values[name])
                except ValueError as error:
                    problems.append(Problem(str(error), name))
                    parsed[name] = parameter.parse(parameter.example)  # so that the other fields are checked too
            elif name in given:
                condition = " and ".join(f"{other} is {wanted}" for other, wanted in parameter.when.items())
                problems.append(Problem(f"This applies only when {condition}.", name))
        return parsed, problems

    def has_value(self, name: str, value: str, wanted: str) -> bool:
        try:
            return bool(self.parameters[name].parse(value) == self.parameters[name].parse(wanted))
        except ValueError:
            return False


def is_template(document: Document) -> bool:
    return isinstance(document.data, dict) and bool({"parameters", "title"} & document.data.keys())


def take_template(document: Document) -> Template:
    """Read the form's keys and remove them, which leaves the job file. A plain job file has an empty form."""
    if not is_template(document):
        return Template()
    keys = {key: document.data.pop(key, None) for key in Template.model_fields}
    try:
        template = Template.model_validate({key: value for key, value in keys.items() if value is not None})
    except ValidationError as error:
        raise document.errors(findings(error)) from None
    earlier: list[str] = []
    for name, parameter in template.parameters.items():
        for other, wanted in parameter.when.items():
            if other not in earlier or not template.has_value(other, wanted, wanted):
                message = f"This needs a parameter {other} above it that can be {wanted}."
                raise document.error(("parameters", name, "when"), message)
        earlier.append(name)
    return template


@lru_cache(maxsize=256)
def read_template(text: str) -> Template:
    return take_template(documents_of(text)[0])


def documents_of(text: str) -> list[Document]:
    """A template is one document, or a pipeline whose first document describes the form."""
    documents = placeholders.load_all(text)
    return documents if has_steps(documents) else [yaml.only(documents)]


def has_steps(documents: list[Document]) -> bool:
    return any(isinstance(each.data, dict) and "after" in each.data for each in documents[1:] + documents[:-1])


@cache
def gallery() -> dict[str, str]:
    """The built-in templates' texts by name. A digit before a file's name puts it among the first."""
    return {path.stem.lstrip(digits + "-"): path.read_text("utf-8") for path in sorted(GALLERY_DIR.iterdir())}
