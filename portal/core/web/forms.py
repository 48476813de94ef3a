"""Form plumbing shared by every page."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest

from jobdeck.errors import InputError
from portal.text import yaml
from portal.text.pairs import parse_pairs, write_pairs


class TablerField(forms.BoundField):
    def build_widget_attrs(self, attrs: dict[str, Any], widget: forms.Widget | None = None) -> dict[str, Any]:
        widget = widget or self.field.widget
        if isinstance(widget, forms.CheckboxInput | forms.CheckboxSelectMultiple):
            classes = ["form-check-input"]
        else:
            classes = ["form-select" if isinstance(widget, forms.Select) else "form-control"]
        classes += [widget.attrs.get("class", ""), "is-invalid" if self.errors else ""]
        return super().build_widget_attrs(attrs, widget) | {"class": " ".join(filter(None, classes))}


class TablerRenderer(TemplatesSetting):
    bound_field_class = TablerField
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


def code_area(rows: int, placeholder: str = "") -> forms.Textarea:
    attrs = {"class": "font-monospace", "spellcheck": "false", "autocapitalize": "off", "placeholder": placeholder}
    return forms.Textarea({"rows": rows, **attrs})


class ParsedField(forms.CharField):
    """Text that one of `portal.text`'s parsers turns into a value, and a writer turns back."""

    def __init__(self, parse: Callable[[str], Any], write: Callable[[Any], str], **options: Any) -> None:
        super().__init__(**{"required": False, **options})
        self.parse, self.write = parse, write

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else self.write(value)

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return self.parse(text) if text else None
        except (ValueError, InputError) as error:
            raise forms.ValidationError(str(error)) from None


def pairs_field(placeholder: str, **options: Any) -> ParsedField:
    return ParsedField(parse_pairs, write_pairs, strip=False, widget=code_area(3, placeholder), **options)


def yaml_field(placeholder: str, **options: Any) -> ParsedField:
    return ParsedField(lambda text: yaml.load(text).data, yaml.dump, widget=code_area(4, placeholder), **options)


def show_problems(form: forms.BaseForm, error: InputError) -> None:
    """Put each problem beside the field it is about, or above the form."""
    for problem in error.problems:
        name = problem.field.replace("[", ".").partition(".")[0]
        inner = replace(problem, field=problem.field.removeprefix(name).removeprefix("."))
        form.add_error(*((name, str(inner)) if name in form.fields else (None, str(problem))))


@contextmanager
def refusal_in(form: forms.BaseForm) -> Iterator[None]:
    """An InputError ends the block, and the form shows it."""
    try:
        yield
    except InputError as error:
        show_problems(form, error)


@contextmanager
def refusal_as_message(request: HttpRequest) -> Iterator[None]:
    """The same for a button that has no form. The next page shows it."""
    try:
        yield
    except InputError as error:
        messages.error(request, " ".join(problem.message for problem in error.problems))
