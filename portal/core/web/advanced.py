"""The folded part of a form, for settings that most people never change. templates/forms/advanced.html heads it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms


@dataclass(frozen=True)
class AdvancedPart:
    has_errors: bool  # it then opens by itself
    changed: list[str]  # the labels of the settings that do not have their default

    @staticmethod
    def of(form: forms.BaseForm, names: Iterable[str], defaults: Mapping[str, Any]) -> "AdvancedPart":
        """A field that `defaults` lacks is blank by default."""
        fields = [form[name] for name in names if name in form.fields]
        changed = [str(each.label) for each in fields if _value(each) not in (None, "", defaults.get(each.name))]
        return AdvancedPart(any(each.errors for each in fields), changed)


def _value(field: forms.BoundField) -> Any:
    value = getattr(field.form, "cleaned_data", {}).get(field.name, field.initial)
    return None if value is False or value in ([], {}) else value
