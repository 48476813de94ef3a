"""The two ways to submit in the browser: a template's form, and a job file."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from django import forms

from jobdeck.errors import InputError, Problem
from jobs.clusters.connections import allowed
from jobs.forecasts.suggestion import Suggestion
from jobs.forms.text import TextField, UploadingForm
from jobs.library import LibraryEntry, TemplateCode
from jobs.spec.parameters import Parameter
from jobs.spec.schema import MAX_PRIORITY
from jobs.spec.submission import Inputs
from jobs.submit.prepare import Preparer
from jobs.submit.queues import usable_queues
from jobs.submit.request import SubmitRequest
from jobs.submit.routing import Router
from portal.core.models import User
from portal.core.web.forms import code_area, pairs_field
from portal.text.pairs import write_pairs
from quotas.models import Cluster

PARAMETER_PREFIX = "p-"
WORKERS_PREFIX = "workers-"
_SHORT_TYPES = ("integer", "number", "quantity", "duration")
_HALF_TYPES = ("choice", "instance_type", "boolean")


class SubmitForm(UploadingForm):
    """Its fields only carry text. The rules are the template's and the job file's, and so the same for REST."""

    form_key = forms.CharField(widget=forms.HiddenInput, max_length=100, initial=secrets.token_urlsafe)
    name = forms.CharField(required=False)
    upload = forms.CharField(required=False, widget=forms.HiddenInput, label="Working directory")
    build_upload = forms.CharField(required=False, widget=forms.HiddenInput)
    job_set = forms.CharField(
        required=False, help_text="Jobs of one name in a queue are watched and cancelled together."
    )
    priority = forms.IntegerField(
        required=False,
        min_value=-MAX_PRIORITY,
        max_value=MAX_PRIORITY,
        widget=forms.TextInput({"placeholder": "As in the file"}),
    )
    after = forms.CharField(
        required=False,
        label="Wait for",
        help_text="The ids of jobs or sets that have to succeed first. You can also write ID:ended or ID:failed.",
    )
    resume = forms.CharField(
        required=False, label="Resume from", help_text="The id of an ended job, to start from its checkpoint."
    )
    sweep = pairs_field(
        "",
        help_text="One name=values a line, such as a, b, c or 1..50 or 1e-5..1e-2 by x10. Each combination is a job.",
    )

    def __init__(self, user: User, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.user = user
        self.queues = usable_queues(user)
        self.fields["queue"] = forms.ChoiceField(choices=[(queue.name, queue.name) for queue in self.queues])
        clusters = list(Cluster.objects.registered())
        names = dict.fromkeys(each.name for queue in self.queues for each in allowed(queue.profile, clusters))
        if len(names) > 1:
            choices = [("", "Automatic"), *((name, name) for name in names)]
            self.fields["cluster"] = forms.ChoiceField(choices=choices, required=False)

    @property
    def workers(self) -> dict[str, str]:
        """What is typed into the menu of groups, which only the preview knows enough to show."""
        given = self.data if self.is_bound else self.initial
        return {
            key.removeprefix(WORKERS_PREFIX): str(given[key]).strip() for key in given if key.startswith(WORKERS_PREFIX)
        }

    def inputs(self, values: dict[str, str]) -> Inputs:
        counts = {name: text for name, text in self.workers.items() if text and name.isprintable()}
        if not all(text.isdecimal() and len(text) < 9 for text in counts.values()):
            raise InputError("The number of workers must be a whole number.")
        given, workers = self.cleaned_data, {name: int(text) for name, text in counts.items()}
        after = given["after"].replace(",", " ").split()
        chosen = {key: given[key] for key in ("job_set", "cluster", "priority", "resume") if key in given}
        return Inputs(given["name"], values, workers, given["sweep"] or {}, after=after, **chosen)

    def offer_own_queue(self, label: str) -> None:
        choices = [("", label), *((queue.name, queue.name) for queue in self.queues)]
        self.fields["queue"] = forms.ChoiceField(choices=choices, required=False)

    def submit_request(self) -> SubmitRequest:
        raise NotImplementedError

    def check_job(self) -> None:
        """What a submit would refuse. Without its values a file can only be read, or it would seem to lack them."""
        is_own_size = not any(name.startswith(PARAMETER_PREFIX) for name in self.errors)  # and not a stand-in's
        preparer, request = Preparer(self.user, refuses_hopeless=is_own_size), self.submit_request()
        jobs = preparer.read(request, most=1)
        if not self.errors.keys() & {"values", "sweep", "upload"}:
            preparer.prepare(request, jobs)

    @property
    def stand_ins(self) -> dict[str, Any]:
        """For the fields that are wrong, while the others are checked."""
        return {"form_key": "", "upload": ""}

    def fields_for(self, suggestion: Suggestion | None) -> dict[str, str]:
        """What to put into the form to follow it."""
        if not (suggestion and suggestion.can_be_applied):
            return {}
        workers = {WORKERS_PREFIX + name: str(count) for name, count in suggestion.workers.items()}
        return workers | self._fields_with(suggestion.values, suggestion.text)

    def _fields_with(self, values: dict[str, str], text: str) -> dict[str, str]:
        raise NotImplementedError

    def describe(self, problem: Problem) -> str:
        """For a place away from the field."""
        name = self.field_of(problem)
        return f"{self[name].label}: {problem.message}" if name else str(self.as_seen(problem))

    def as_seen(self, problem: Problem) -> Problem:
        """In terms of what the page shows."""
        return problem

    def field_of(self, problem: Problem) -> str | None:
        names = (PARAMETER_PREFIX + problem.field, problem.field)
        return next((name for name in names if name in self.fields and problem.line is None), None)

    def refuse(self, error: InputError) -> None:
        placed = (
            replace(each, field=name) if (name := self.field_of(each)) else self.as_seen(each)
            for each in error.problems
        )
        super().refuse(InputError.of(*placed))


@dataclass(frozen=True)
class ParameterField:
    field: forms.BoundField
    parameter: Parameter
    condition: str  # as JSON, for static/js/template-form.js

    @property
    def columns(self) -> str:
        kind = self.parameter.type
        return "col-6 col-md-3" if kind in _SHORT_TYPES else "col-md-6" if kind in _HALF_TYPES else "col-12"


class VolumesField(forms.MultipleChoiceField):
    def prepare_value(self, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    def clean(self, value: Any) -> str:
        return ", ".join(super().clean(value))


class TemplateForm(SubmitForm):
    def __init__(self, entry: LibraryEntry, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.entry, self.template = entry, entry.template
        if entry.has_own_queue:
            self.offer_own_queue("As in the template")
        if entry.own_name:
            self.fields["name"].widget.attrs["placeholder"] = (
                "As in the template" if "${" in entry.own_name else entry.own_name
            )
        self.fields["priority"].widget.attrs["placeholder"] = "As in the template"
        if entry.priority_parameter:
            del self.fields["priority"]
        if self.template.parameters:
            self.fields["sweep"].help_text += f" The names are: {', '.join(self.template.parameters)}."
        for name, parameter in self.template.parameters.items():
            shared: dict[str, Any] = {
                "label": self.template.label(name),
                "help_text": _help(parameter),
                "initial": parameter.default,
            }
            if parameter.type == "volumes":
                router = Router()
                places = ((cluster, queue) for queue in self.queues for cluster in router.clusters_of(queue))
                profiles = [*(queue.profile for queue in self.queues), *(router.profile_on(*each) for each in places)]
                volumes = sorted({volume for profile in profiles for volume in profile.volumes})
                offer: dict[str, Any] = {
                    "choices": [(each, each) for each in volumes],
                    "widget": forms.CheckboxSelectMultiple,
                }
                self.fields[PARAMETER_PREFIX + name] = VolumesField(required=False, **offer, **shared)
            else:
                self.fields[PARAMETER_PREFIX + name] = TextField(widget=_widget(parameter), **shared)

    def submit_request(self) -> SubmitRequest:
        typed = {name: self.cleaned_data[PARAMETER_PREFIX + name] for name in self.template.parameters}
        hidden = self.template.hidden(typed, swept=self.cleaned_data["sweep"] or ())
        inputs = self.inputs({name: value for name, value in typed.items() if name not in hidden})
        given, entry = self.cleaned_data, self.entry
        return SubmitRequest(
            entry.text, inputs, given["queue"], given["upload"], entry.name, entry.version, given["build_upload"]
        ).with_code(entry.code)

    @property
    def stand_ins(self) -> dict[str, Any]:
        examples = {PARAMETER_PREFIX + name: each.example for name, each in self.template.parameters.items()}
        return super().stand_ins | examples

    def as_seen(self, problem: Problem) -> Problem:
        if problem.line is None:
            return problem
        place = f"the template's {problem.field}" if problem.field else "the template"
        return Problem(f"{problem.message} (That comes from {place}.)")

    def _fields_with(self, values: dict[str, str], text: str) -> dict[str, str]:
        return {PARAMETER_PREFIX + name: value for name, value in values.items()}

    def sections(self) -> list[tuple[str, list[ParameterField]]]:
        parameters = self.template.parameters
        fields = []
        for name, parameter in parameters.items():
            when = {
                self.add_prefix(PARAMETER_PREFIX + other): parameters[other].parse(wanted)
                for other, wanted in parameter.when.items()
            }
            fields.append(ParameterField(self[PARAMETER_PREFIX + name], parameter, json.dumps(when) if when else ""))
        return [(title, list(members)) for title, members in groupby(fields, key=lambda each: each.parameter.section)]


def without_code(initial: dict[str, Any], code: TemplateCode) -> dict[str, Any]:
    """A template's form names only uploads of the user's own. Blank stands for the code of the version it shows."""
    is_templates = TemplateCode(initial.get("upload", ""), initial.get("build_upload", "")) == code
    return initial | {"upload": "", "build_upload": ""} if is_templates else initial


class Switch(forms.CheckboxInput):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return "true" if name in data and data[name] != "false" else "false"


def _help(parameter: Parameter) -> str:
    if parameter.max is None:  # a lone minimum is nearly always an obvious 0 or 1
        return parameter.help
    bounds = f"At most {parameter.max}." if parameter.min is None else f"From {parameter.min} to {parameter.max}."
    return f"{parameter.help} {bounds}".strip()


def _widget(parameter: Parameter) -> forms.Widget:
    kind, lines = parameter.type, parameter.default.count("\n")
    code = {"class": "font-monospace", "spellcheck": "false", "autocapitalize": "off"}
    if kind in ("multiline", "file", "pairs") or lines:  # a one-line box would drop a default's line breaks
        return code_area(min(18, lines + (2 if kind == "pairs" else 3)))
    if kind == "boolean":
        return Switch(check_test=lambda value: parameter.parse(value or "false") == "true")
    if kind == "choice":
        blank = [] if parameter.required and parameter.default else [("", "Not set")]
        return forms.Select(choices=blank + [(each, each) for each in parameter.choices])
    attributes = {
        "command": code,
        "image": code,
        "instance_type": code | {"list": "instance-types"},
        "integer": {"inputmode": "numeric"},
        "number": {"inputmode": "decimal"},
    }
    return forms.TextInput(attributes.get(kind))


class FileForm(SubmitForm):
    text = TextField(label="Job file", widget=code_area(20))
    values = pairs_field(
        "width=512",
        label="Placeholders",
        help_text="One name=value a line, for ${name} in the file, or for a SkyPilot task's envs.",
    )

    def __init__(self, *args: Any, long_values: Mapping[str, str], **options: Any) -> None:
        """`long_values` are those of a clone's original that have several lines, which the box cannot hold."""
        super().__init__(*args, **options)
        self._long_values = long_values
        if long_values:
            self.fields["values"].help_text += f" As in the original, unless you give them: {', '.join(long_values)}."
        self.offer_own_queue("As in the file")
        self.fields["sweep"].help_text += " The names are the file's placeholders."
        for name in ("name", "job_set"):
            self.fields[name].widget.attrs["placeholder"] = "As in the file"

    def submit_request(self) -> SubmitRequest:
        given = self.cleaned_data
        kept = {name: value for name, value in self._long_values.items() if name in given["text"]}
        return SubmitRequest(
            given["text"],
            self.inputs(kept | (given["values"] or {})),
            given["queue"],
            given["upload"],
            build_upload=given["build_upload"],
        )

    def _fields_with(self, values: dict[str, str], text: str) -> dict[str, str]:
        given = self.cleaned_data
        return {"text": text or given["text"], "values": write_pairs((given["values"] or {}) | values)}
