"""A schedule's form: either of the forms that submit a job, with the fields that say when."""

from typing import Any

from django import forms

from jobs.forms.submit import PARAMETER_PREFIX, WORKERS_PREFIX, FileForm, SubmitForm, Switch, TemplateForm
from jobs.models import Schedule
from jobs.schedules.actions import ScheduleSettings
from jobs.spec import sweeps
from jobs.submit.request import SubmitRequest
from portal.core.web.edit_conflicts import EditForm

_CODE = {"class": "font-monospace", "spellcheck": "false", "autocapitalize": "off"}


class ScheduleForm(SubmitForm, EditForm):
    """These fields too only carry text, so the job's preview does not wait for them."""

    cron_expression = forms.CharField(
        label="Cron line",
        required=False,
        widget=forms.TextInput(_CODE | {"list": "cron-lines", "autocomplete": "off"}),
        help_text="Minute, hour, day of the month, month and day of the week.",
    )
    timezone = forms.CharField(
        label="Time zone", required=False, widget=forms.TextInput({"list": "time-zones", "placeholder": "UTC"})
    )
    concurrency_policy = forms.ChoiceField(
        label="If the last run is still going", choices=Schedule.ConcurrencyPolicy.choices, required=False
    )
    schedule_name = forms.CharField(
        label="Schedule's name", required=False, widget=forms.TextInput({"placeholder": "After the job"})
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        del self.fields["form_key"]  # a second click finds the name taken

    @property
    def settings(self) -> ScheduleSettings:
        names = ("cron_expression", "timezone", "concurrency_policy", "schedule_name")
        return ScheduleSettings(*(self.cleaned_data[name] for name in names))

    # The numbers of workers are not fields, and a switch's value is the text "true" or "false".

    def saved_texts(self) -> dict[str, str]:
        workers = {key: str(count) for key, count in self.initial.items() if key.startswith(WORKERS_PREFIX)}
        switches = {name: self._say_switch(name, self[name].initial) for name in self._switches}
        return super().saved_texts() | workers | switches

    def typed_texts(self) -> dict[str, str]:
        workers = {WORKERS_PREFIX + name: count for name, count in self.workers.items()}
        switches = {name: self._say_switch(name, self[name].value()) for name in self._switches}
        return super().typed_texts() | workers | switches

    def put_text(self, key: str, text: str) -> None:
        if key in self._switches or key.startswith(WORKERS_PREFIX):
            self.data[key] = text  # type: ignore[index]
        else:
            super().put_text(key, text)

    @property
    def _switches(self) -> list[str]:
        return [name for name, field in self.fields.items() if isinstance(field.widget, Switch)]

    def _say_switch(self, name: str, value: Any) -> str:
        return "true" if self.fields[name].widget.check_test(value) else "false"


class FileScheduleForm(FileForm, ScheduleForm):
    pass


class TemplateScheduleForm(TemplateForm, ScheduleForm):
    pass


def initial_of_settings(settings: ScheduleSettings) -> dict[str, Any]:
    return {
        "cron_expression": settings.cron_expression,
        "timezone": settings.timezone,
        "concurrency_policy": settings.concurrency_policy,
        "schedule_name": settings.name,
    }


def initial_of_request(request: SubmitRequest) -> dict[str, Any]:
    """For either form. A file's values of several lines are left out, since its box cannot hold them."""
    inputs = request.inputs
    return {
        "text": request.text,
        "queue": request.queue,
        "upload": request.upload,
        "build_upload": request.build_upload,
        "name": inputs.name,
        "job_set": inputs.job_set,
        "cluster": inputs.cluster,
        "priority": inputs.priority,
        "sweep": sweeps.as_texts(inputs.sweep),
        "after": " ".join(inputs.after),
        "resume": inputs.resume,
        "values": {name: value for name, value in inputs.values.items() if "\n" not in value},
        **{PARAMETER_PREFIX + name: value for name, value in inputs.values.items()},
        **{WORKERS_PREFIX + name: count for name, count in inputs.workers.items()},
    }
