"""Pydantic's findings, reworded for people."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from jobdeck.errors import InputError, Problem
from portal.text.yaml import KeyPath, dotted

Model = TypeVar("Model", bound=BaseModel)

_WORDING = {
    "missing": "This is required.",
    "extra_forbidden": "There is no such setting.",
    "dict_type": "Expected keys and values (name: value) here.",
    "model_type": "Expected keys and values (name: value) here.",
    "list_type": "Expected a list here, each item starting with “- ”.",
    "string_type": "Expected text here. Put quotes around a value that starts with { or [, or holds “: ”.",
    "int_type": "Expected a whole number.",
    "int_parsing": "Expected a whole number.",
    "bool_parsing": "Expected true or false.",
    "string_too_short": "This cannot be empty.",
}


def findings(error: ValidationError) -> Iterator[tuple[KeyPath, str]]:
    for item in error.errors():
        path = tuple(key for key in item["loc"] if key != "[key]")
        message = item["msg"].removeprefix("Value error, ").replace("Input should", "This should")
        yield path, _WORDING.get(item["type"], message if message[-1] in ".?" else f"{message}.")


def validated(model: type[Model], data: Any) -> Model:
    """For data that has no lines, such as a form's or a request's."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError.of(*(Problem(message, dotted(path)) for path, message in findings(error))) from None


def sections(model: BaseModel, path: KeyPath = ()) -> Iterator[tuple[KeyPath, BaseModel]]:
    """The model and every model within it, each with its place."""
    yield path, model
    for key, value in model:
        for index, inner in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(inner, BaseModel):
                yield from sections(inner, (*path, key) if index is None else (*path, key, index))


def parsed_by(parse: Callable[[str], int]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(_scalar(value)))


def _scalar(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("Expected a single value here.")
    return str(value)
