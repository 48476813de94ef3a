"""Forms around a piece of text that can be typed or uploaded, and whose errors are on its lines."""

from typing import Any

from django import forms

from jobdeck.errors import InputError, Problem
from jobdeck.text.files import read_text
from portal.core.web.forms import show_problems

UPLOAD_SUFFIX = "-upload"


class TextField(forms.CharField):
    """Text as typed, without the carriage returns that browsers add."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, strip=False, **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class UploadingForm(forms.Form):
    """An upload lands in its text box, where it survives an error elsewhere in the form."""

    def __init__(self, data: Any = None, files: Any = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data and data.copy(), initial=initial)
        self.text_problems: list[tuple[Problem, str]] = []  # each with the line that it is about
        self._upload_errors: dict[str, str] = {}
        for key, upload in (files or {}).items():
            name = key.removesuffix(UPLOAD_SUFFIX)
            try:
                self.data[name] = read_text(upload)  # type: ignore[index]
            except InputError as error:
                self._upload_errors[name] = f"{upload.name}: {error}"

    def clean(self) -> None:
        for name, message in self._upload_errors.items():
            self.add_error(name if name in self.fields else None, message)

    def refuse(self, error: InputError) -> None:
        """A problem goes beside the field that it names, or else above the text."""
        lines = self.cleaned_data.get("text", "").split("\n")
        for problem in error.problems:
            if "text" not in self.fields or (problem.line is None and problem.field in self.fields):
                show_problems(self, InputError.of(problem))
            else:
                self.text_problems.append((problem, "".join(lines[(problem.line or 0) - 1 : problem.line or 0])[:200]))
