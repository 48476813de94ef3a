"""The two ways to submit in the browser: a template's form, and a job file."""

import secrets
from itertools import groupby
from typing import Any

from django import forms

from jobs.spec import submission
from jobs.spec.submission import Submission
from jobs.spec.templates import Parameter, Template
from portal.core.forms import code_area, pairs_field, show_problems
from portal.core.models import User
from portal.text.files import read_text
from portal.text.problems import InputError, Problem
from quotas.models import Tenant

UPLOAD_SUFFIX = "-upload"


class TextField(forms.CharField):
    """Text as typed, without the carriage returns that browsers add."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, strip=False, **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class SubmitForm(forms.Form):
    """Its fields only carry text. The rules are the job file's, and so the same for REST."""

    form_key = forms.CharField(widget=forms.HiddenInput, max_length=100, initial=secrets.token_urlsafe)
    queue = forms.ChoiceField()

    def __init__(self, user: User, data: Any = None, files: Any = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data and data.copy(), initial=initial)
        self._upload_errors: dict[str, str] = {}
        self.queues = list(Tenant.objects.visible_to(user).order_by("name").values_list("name", flat=True))
        self.fields["queue"] = forms.ChoiceField(choices=[(name, name) for name in self.queues])
        # An upload lands in its text box, where it survives an error elsewhere in the form.
        for key, upload in (files or {}).items():
            name = key.removesuffix(UPLOAD_SUFFIX)
            try:
                self.data[name] = read_text(upload)  # type: ignore[index]
            except InputError as error:
                self._upload_errors[name] = f"{upload.name}: {error}"

    def clean(self) -> None:
        for name, message in self._upload_errors.items():
            self.add_error(name if name in self.fields else None, message)

    def submission(self) -> Submission:
        raise NotImplementedError

    def refuse(self, error: InputError) -> None:
        show_problems(self, error)

    def describe(self, problem: Problem) -> str:
        """For a place away from the field."""
        is_field = problem.line is None and problem.field in self.fields
        return f"{self[problem.field].label}: {problem.message}" if is_field else str(problem)


class TemplateForm(SubmitForm):
    def __init__(self, template: Template, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.template = template
        self.fields |= {name: _field(parameter) for name, parameter in template.parameters.items()}

    def submission(self) -> Submission:
        values = {name: self.cleaned_data[name] for name in self.template.parameters}
        return submission.from_template(self.template.name, values)

    def sections(self) -> list[tuple[str, list[tuple[forms.BoundField, Parameter]]]]:
        fields = [(self[name], parameter) for name, parameter in self.template.parameters.items()]
        return [(title, list(members)) for title, members in groupby(fields, key=lambda pair: pair[1].section)]


def _field(parameter: Parameter) -> TextField:
    lines = parameter.default.count("\n")
    widget: forms.Widget
    if parameter.type in ("file", "pairs") or (parameter.type == "command" and lines):
        widget = code_area(min(18, lines + 3))
    elif parameter.type in ("command", "image"):
        widget = forms.TextInput({"class": "font-monospace", "spellcheck": "false", "autocapitalize": "off"})
    else:
        widget = forms.TextInput({"inputmode": "numeric"} if parameter.type == "integer" else {})
    return TextField(label=parameter.label, help_text=parameter.help, initial=parameter.default, widget=widget)


class FileForm(SubmitForm):
    text = TextField(label="Job file", widget=code_area(20))
    name = forms.CharField(required=False, help_text="Blank means the name in the file.")
    values = pairs_field("width=512", label="Placeholders", help_text="One name=value a line, for ${name} in the file.")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        choices = [("", "As in the file"), *((name, name) for name in self.queues)]
        self.fields["queue"] = forms.ChoiceField(choices=choices, required=False)
        self.text_problems: list[tuple[Problem, str]] = []

    def submission(self) -> Submission:
        given = self.cleaned_data
        return submission.from_file(given["text"], name=given["name"], values=given["values"])

    def refuse(self, error: InputError) -> None:
        lines = self.cleaned_data["text"].split("\n")
        for problem in error.problems:
            if problem.line is None and problem.field in ("queue", "name", "values"):
                self.add_error(problem.field, problem.message)
            else:
                has_line = problem.line is not None and problem.line <= len(lines)
                self.text_problems.append((problem, lines[problem.line - 1][:200] if problem.line and has_line else ""))
