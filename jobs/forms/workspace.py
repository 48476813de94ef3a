"""The forms of workspaces."""

import secrets
from typing import Any

from django import forms
from django.http import QueryDict

from jobs.models import Workspace
from jobs.spec.workspace_settings import MAX_WORKERS, WorkspaceSettings
from jobs.submit.queues import usable_queues
from portal.core.models import User
from portal.core.web.edit_conflicts import EditForm
from portal.core.web.forms import yaml_field
from quotas.spec.departments import DEFAULT_QUEUE

_KEYS_EXAMPLE = """\
env_vars: {WANDB_MODE: offline}
volumes: [datasets]
ports: {tensorboard: 6006}"""


class WorkspaceForm(EditForm):
    name = forms.CharField(max_length=40, help_text="Also its host name for SSH.")
    queue = forms.ChoiceField(help_text="It uses this queue's quota while it runs.")
    image = forms.CharField(
        required=False,
        widget=forms.TextInput({"class": "font-monospace"}),
        help_text="With JupyterLab, and with sshd for SSH. Blank means the queue's default image.",
    )
    cpu = forms.CharField(label="CPUs")
    memory = forms.CharField()
    gpus = forms.IntegerField(label="GPUs", min_value=0, max_value=64)
    accelerator = forms.CharField(label="GPU type", required=False, widget=forms.TextInput({"placeholder": "Any"}))
    ray_workers = forms.IntegerField(
        min_value=0,
        max_value=MAX_WORKERS,
        required=False,
        widget=forms.NumberInput({"placeholder": "No Ray"}),
        help_text="With a number, the workspace is the head of a Ray cluster. Each worker has the size above, and the "
        "head has no GPU. With 0, the head has the GPUs and runs the tasks.",
    )
    job_keys = yaml_field(
        _KEYS_EXAMPLE, label="Keys of a job file", help_text="For variables, secrets, volumes and ports."
    )

    def __init__(self, data: QueryDict | None, user: User, workspace: Workspace | None) -> None:
        settings = workspace.settings if workspace else WorkspaceSettings()
        super().__init__(data, initial=dict(settings) | {"job_keys": settings.job_keys or None})
        if workspace:
            del self.fields["name"], self.fields["queue"]
        else:
            self.fields["queue"].choices = [(each.name, each.name) for each in usable_queues(user)]  # type: ignore[attr-defined]
            self.fields["queue"].initial = DEFAULT_QUEUE

    @property
    def settings(self) -> dict[str, Any]:
        given = self.cleaned_data
        chosen = {name: given[name] for name in WorkspaceSettings.model_fields}
        return chosen | {"job_keys": given["job_keys"] or {}}


class RunAsJobForm(forms.Form):
    folder = forms.CharField(
        required=False,
        widget=forms.TextInput({"list": "folders", "class": "font-monospace", "placeholder": "~"}),
        help_text="Inside the home folder. The job starts in a copy of it, without what its .gitignore names.",
    )
    command = forms.CharField(widget=forms.TextInput({"class": "font-monospace", "placeholder": "python train.py"}))
    name = forms.CharField(max_length=200, required=False)
    form_key = forms.CharField(max_length=100, widget=forms.HiddenInput, initial=secrets.token_urlsafe, required=False)
