"""The operators' page of groups."""

from django import forms
from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from jobdeck.errors import InputError
from portal.core.auth import groups
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.models import random_id
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from portal.core.web.edit_conflicts import EditForm, locks
from portal.core.web.forms import code_area


class GroupForm(EditForm):
    name = forms.CharField(max_length=150)
    members = forms.CharField(required=False, widget=code_area(3), help_text="Usernames, separated by commas or lines.")

    # Each member counts by itself, so that adding one cannot bring back another who was removed meanwhile.
    def saved_texts(self) -> dict[str, str]:
        return dict.fromkeys(_usernames(self.initial["members"]), "a member")

    def typed_texts(self) -> dict[str, str]:
        return dict.fromkeys(_usernames(self.data.get("members", "")), "a member")

    def put_text(self, key: str, text: str) -> None:
        members = self.typed_texts() | {key: text}
        self.data["members"] = ", ".join(name for name in members if members[name])  # type: ignore[index]

    def label_of(self, key: str) -> str:
        return key


def _usernames(text: str) -> list[str]:
    return text.replace(",", " ").split()


@locks
def group_page(request: HttpRequest, group_id: int | None = None) -> HttpResponse:
    require_operator(signed_in(request))
    group = None if group_id is None else get_object_or_404(Group, pk=group_id)
    members = group.user_set.order_by("username").values_list("username", flat=True) if group else []
    form = GroupForm(request.POST or None, initial={"name": group and group.name, "members": ", ".join(members)})
    form.fields["name"].disabled = group is not None

    def save() -> Group:
        name, members = form.cleaned_data["name"], form.cleaned_data["members"]
        if group is None and Group.objects.filter(name=name).exists():
            raise InputError("There already is such a group.", "name")
        return groups.set_group(name, set(_usernames(members)), actor=signed_in(request))

    if saved := save_or_show_errors(form, save, rehearsal(save), {"name": random_id()}):
        messages.success(request, f"{saved} was saved.")
        return redirect("group-list")
    listed = Group.objects.order_by("name").prefetch_related("user_set")
    return render(request, "core/groups.html", {"form": form, "group": group, "groups": listed})


@require_POST
def group_delete(request: HttpRequest, group_id: int) -> HttpResponse:
    require_operator(signed_in(request))
    group = get_object_or_404(Group, pk=group_id)
    groups.delete_group(group, actor=signed_in(request))
    messages.success(request, f"{group} was deleted, and its members no longer have its roles.")
    return redirect("group-list")
