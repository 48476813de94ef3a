"""The form of a team's defaults."""

from typing import Any

from django import forms
from django.http import QueryDict

from jobs import team_defaults
from jobs.spec import team_variables
from portal.core.models import User
from portal.core.web.edit_conflicts import EditForm
from portal.core.web.forms import pairs_field
from portal.text.pairs import read_pairs
from quotas.models import Department

_CODE = {"class": "font-monospace", "spellcheck": "false", "autocapitalize": "off"}


class TeamDefaultsForm(EditForm):
    image = forms.CharField(
        required=False, widget=forms.TextInput(_CODE), help_text="For jobs and workspaces that name none."
    )
    ray_image = forms.CharField(
        label="Image for Ray jobs",
        required=False,
        widget=forms.TextInput(_CODE),
        help_text="Needed only if the other image has no Ray.",
    )
    env = pairs_field(
        "WANDB_PROJECT=ranking",
        label="Variables",
        help_text="One NAME=value a line. A job's own values win. The whole team can read them, so put no secret here.",
    )
    compute_config = forms.ChoiceField(required=False, help_text="For job files that have no compute_config.")

    def __init__(self, data: QueryDict | None, department: Department, user: User) -> None:
        super().__init__(data, initial=team_defaults.as_given(team_defaults.of(department)))
        above = team_defaults.in_force(department.parent) if department.parent else team_defaults.DefaultsInForce()
        self.fields["image"].widget.attrs["placeholder"] = above.image or department.profile.default_image
        self.fields["ray_image"].widget.attrs["placeholder"] = "The same"
        if above.env:
            self.fields["env"].help_text += f" From the departments above come {', '.join(above.env)}."
        choices = {"": f"As above: {above.compute_config}" if above.compute_config else "None"}
        choices |= {each.name: each.name for each in team_defaults.offered_configs(department)}
        choices.setdefault(chosen := self.initial["compute_config"], f"{chosen} (no longer available)")
        self.fields["compute_config"].choices = list(choices.items())  # type: ignore[attr-defined]
        self.is_locked = not department.lets_set_defaults(user)
        for field in self.fields.values():
            field.disabled = self.is_locked

    def clean(self) -> None:
        for message in team_variables.errors(read_pairs(self.data["env"])[0]) if "env" in self.errors else ():
            self.add_error("env", message)

    @property
    def given(self) -> dict[str, Any]:
        return self.cleaned_data | {"env": self.cleaned_data["env"] or {}}
