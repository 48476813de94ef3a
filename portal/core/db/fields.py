"""JSON columns that have a type. It is the field's annotation, as in `spec: JobSpec = json_field()`."""

import inspect
from functools import cached_property
from typing import Any, NoReturn

from django.db.models import JSONField
from django.db.models.fields.json import KeyTransform
from pydantic import PlainSerializer, TypeAdapter, ValidationError

# For a model that stores only what was set, as in `Annotated[Policy, WITHOUT_DEFAULTS]`.
WITHOUT_DEFAULTS = PlainSerializer(lambda model: model.model_dump(mode="json", exclude_defaults=True))


def json_field(**options: Any) -> Any:
    return TypedJSONField(**options)


class TypedJSONField(JSONField):
    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(inspect.get_annotations(self.model)[self.name])

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        if value is None or isinstance(expression, KeyTransform):  # a part of it, such as `spec__timeout_s`
            return super().from_db_value(value, expression, connection)
        try:
            return self._adapter.validate_json(value)
        except ValidationError as error:
            return Unreadable(error)

    def get_prep_value(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", warnings=False)  # a lookup gives only a part

    def get_default(self) -> Any:
        return self._adapter.validate_python(super().get_default()) if self.has_default() else None

    def clone(self) -> Any:
        """Migrations get a plain field, so that they depend on none of today's types."""
        return JSONField(**self.deconstruct()[3])


class Unreadable:
    """A stored value that lacks its type. Only using it fails, so that one such row does not stop a loop over many."""

    def __init__(self, error: ValidationError) -> None:
        self._error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else self._error
