"""The form that adds a person, and the one with which an invited person makes their account."""

from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password

from portal.core.models import User
from portal.core.web.forms import refusal_in
from quotas.departments import people, usernames
from quotas.models import Department
from quotas.spec.departments import Role


class PersonForm(forms.Form):
    person = forms.CharField(
        label="Who",
        max_length=people.LONGEST_NAME,
        widget=forms.TextInput({"list": "people", "autocomplete": "off", "autocapitalize": "off"}),
        help_text="An email address, a username or group:NAME.",
    )
    department = forms.ModelChoiceField(Department.objects.none(), to_field_name="name", empty_label="Choose…")
    role = forms.TypedChoiceField(
        coerce=Role,
        initial=Role.MEMBER,
        choices=[
            (Role.VIEWER, "Viewer: watches"),
            (Role.MEMBER, "Member: runs jobs"),
            (Role.OWNER, "Owner: runs the team"),
        ],
    )

    def __init__(self, user: User, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["department"].queryset = people.managed_by(user)  # type: ignore[attr-defined]


class NewAccountForm(forms.Form):
    username = forms.CharField(
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "off"}),
        help_text="Colleagues see it on your jobs. It cannot be changed.",
    )
    password = forms.CharField(
        strip=False,
        max_length=1000,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters.",
    )
    repeated = forms.CharField(
        label="The same again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_username(self) -> str:
        return str(self.cleaned_data["username"]).lower()

    def clean(self) -> None:
        if "username" in self.cleaned_data:
            with refusal_in(self):
                usernames.require_free(self.cleaned_data["username"])
        if self.cleaned_data.get("repeated") not in (None, self.data.get("password")):
            self.add_error("repeated", "The two passwords differ.")
