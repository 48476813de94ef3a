from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from portal.text.money import from_millionths
from quotas.engine import resources


@extend_schema_field({"type": "object", "additionalProperties": {"oneOf": [{"type": "number"}, {"type": "string"}]}})
class ResourcesField(serializers.Field[Any, Any, Any, Any]):
    """Written as numbers or Kubernetes quantities; read as cores, bytes and counts."""

    def to_representation(self, value: resources.Resources) -> dict[str, float]:
        return resources.in_public_units(value)

    def to_internal_value(self, data: Any) -> dict[str, int | None]:
        if not isinstance(data, dict):
            raise serializers.ValidationError("Expected an object with cpu, memory, gpu, pods or extended resources.")
        try:
            given = resources.parse_all({name: str(amount) for name, amount in data.items() if amount is not None})
            return dict.fromkeys(map(resources.parse_name, data)) | given
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class MoneyField(serializers.DecimalField):
    """Given as text, so that it stays exact."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_digits=24, decimal_places=6, **options)


class MillionthsField(MoneyField):
    def to_representation(self, value: Any) -> Any:
        return super().to_representation(from_millionths(value))
