"""A template's typed parameters. The form, REST and `--set` all give text, and all come through `parse`."""

import re
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from portal.text.durations import parse_duration
from portal.text.names import check_image
from portal.text.pairs import parse_pairs, write_pairs
from portal.text.quantities import parse_cpu, parse_memory

Type = Literal[
    "text", "multiline", "command", "file", "integer", "number", "boolean", "choice",
    "quantity", "duration", "instance_type", "image", "pairs", "volumes",
]  # fmt: skip

_WHOLE = r"[-+]?[0-9]{1,30}"
_AS_TYPED = ("text", "multiline", "command")
_BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], "true") | dict.fromkeys(["false", "no", "off", "0"], "false")
_EXAMPLES = {
    "instance_type": "m5.large",
    "integer": "1",
    "number": "1",
    "quantity": "1Gi",
    "duration": "1h",
    "pairs": "A=b",
    "boolean": "true",
}


class Parameter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    type: Type = "text"
    label: str = ""
    help: str = ""
    default: str = ""
    required: bool = False
    section: str = ""
    min: Decimal | None = None
    max: Decimal | None = None
    choices: list[str] = []
    when: dict[str, str] = {}  # shown only while these earlier parameters have these values

    @model_validator(mode="before")
    @classmethod
    def _as_text(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        given = {key: value for key, value in data.items() if value is not None}
        if isinstance(given.get("default"), dict):
            given["default"] = write_pairs(given["default"])
        elif isinstance(given.get("default"), list):
            given["default"] = ", ".join(map(str, given["default"]))
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.type == "choice") != bool(self.choices):
            raise ValueError("A choice needs choices, and no other type has them.")
        if (self.min is not None or self.max is not None) and self.type not in ("integer", "number"):
            raise ValueError("Only an integer or a number has min and max.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"Its min, {self.min}, is more than its max, {self.max}.")
        if self.type == "integer" and not all(re.fullmatch(_WHOLE, str(each or 0)) for each in (self.min, self.max)):
            raise ValueError("An integer's min and max are whole numbers, written out in digits.")
        try:
            self.parse(self.example)
        except ValueError as error:
            raise ValueError(f"{'Its default is not allowed' if self.default else 'No value fits'}. {error}") from None
        return self

    @property
    def example(self) -> str:
        """A value to try the template with."""
        if self.default or not self.required:
            return self.default
        bound = next((str(each) for each in (self.min, self.max) if each is not None), "")
        return bound or next(iter(self.choices), _EXAMPLES.get(self.type, "example"))

    def parse(self, text: str) -> Any:
        """The value to fill in: text, a mapping, a list, or None for nothing."""
        if "\0" in text:
            raise ValueError("A value cannot hold a NUL character.")
        if not text.strip():
            if self.required:
                raise ValueError("This is required.")
            return text if self.type in _AS_TYPED else "false" if self.type == "boolean" else None
        if self.type in (*_AS_TYPED, "file"):
            return text
        if self.type == "pairs":
            return parse_pairs(text)
        if self.type == "volumes":
            return text.replace(",", " ").split()
        return self._checked(text.strip())

    def _checked(self, text: str) -> str:
        if self.type == "boolean":
            if text.lower() not in _BOOLEANS:
                raise ValueError("Expected true or false.")
            return _BOOLEANS[text.lower()]
        if self.type in ("integer", "number"):
            self._check_number(text)
        elif self.type == "choice" and text not in self.choices:
            raise ValueError(f"Choose one of: {', '.join(self.choices)}.")
        elif self.type == "quantity":
            # The key that it lands in knows whether this is CPU or memory, and checks it again.
            if not text[:1].isdigit() and not text.startswith("."):
                raise ValueError(f"“{text}” is not an amount. Write CPUs like 2 or 0.5, and memory like 512Mi or 8Gi.")
            (parse_cpu if re.fullmatch(r"[\d.]{1,7}m?", text) else parse_memory)(text)
        elif self.type == "duration":
            parse_duration(text)
        elif self.type == "image":
            check_image(text)
        return text

    def _check_number(self, text: str) -> None:
        if self.type == "integer" and not re.fullmatch(_WHOLE, text):
            raise ValueError("Expected a whole number.")
        if not re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?", text):
            raise ValueError("Expected a number such as 0.5.")
        if self.min is not None and Decimal(text) < self.min:
            raise ValueError(f"The least allowed is {self.min}.")
        if self.max is not None and Decimal(text) > self.max:
            raise ValueError(f"The most allowed is {self.max}.")
