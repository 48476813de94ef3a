"""The form that stores a secret."""

from collections.abc import Sequence
from typing import Any

from django import forms

from quotas.models import Department


class WriteOnlyTextarea(forms.Textarea):
    """As a password's input, it comes back empty. Unlike that, it keeps the lines of a key file."""

    def format_value(self, value: Any) -> None:
        return None


class SecretForm(forms.Form):
    name = forms.CharField(
        widget=forms.TextInput(
            {"placeholder": "HF_TOKEN", "autocomplete": "off", "maxlength": 63, "pattern": r"\s*[A-Za-z0-9_\-]+\s*"}
        ),
        help_text="Letters, digits, - and _. HF_TOKEN and hf-token are the same name.",
    )
    team = forms.ChoiceField(label="For", required=False)
    value = forms.CharField(
        strip=False,
        widget=WriteOnlyTextarea(
            {
                "rows": 3,
                "class": "font-monospace",
                "autocomplete": "off",
                "spellcheck": "false",
                "autocapitalize": "off",
            }
        ),
        help_text="It is never shown again. Storing a name once more replaces its value.",
    )

    def __init__(self, *args: Any, teams: Sequence[Department], **options: Any) -> None:
        super().__init__(*args, **options)
        choices = [("", "Only me"), *((each.name, f"Team {each}") for each in teams)]
        self.fields["team"].choices = choices  # type: ignore[attr-defined]

    def clean_value(self) -> str:
        """A token is often copied with a space or a newline, while a key file needs its last newline."""
        value: str = self.cleaned_data["value"].replace("\r\n", "\n")
        return value if "\n" in value.strip() else value.strip()
