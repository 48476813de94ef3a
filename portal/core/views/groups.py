"""The operators' page of groups."""

from django import forms
from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.core import groups
from portal.core.access import require_operator, signed_in
from portal.core.forms import code_area, show_problems
from portal.text.problems import InputError


class GroupForm(forms.Form):
    name = forms.CharField(max_length=150)
    members = forms.CharField(required=False, widget=code_area(3), help_text="Usernames, separated by commas or lines.")


def group_page(request: HttpRequest, group_id: int | None = None) -> HttpResponse:
    require_operator(signed_in(request))
    group = None if group_id is None else get_object_or_404(Group, pk=group_id)
    members = group.user_set.order_by("username").values_list("username", flat=True) if group else []
    form = GroupForm(request.POST or None, initial={"name": group and group.name, "members": ", ".join(members)})
    form.fields["name"].disabled = group is not None
    if form.is_valid() and group is None and Group.objects.filter(name=form.cleaned_data["name"]).exists():
        form.add_error("name", "There already is such a group.")
    if form.is_valid():
        try:
            usernames = set(form.cleaned_data["members"].replace(",", " ").split())
            messages.success(
                request,
                f"{groups.set_group(form.cleaned_data['name'], usernames, actor=signed_in(request))} was saved.",
            )
            return redirect("group-list")
        except InputError as error:
            show_problems(form, error)
    listed = Group.objects.order_by("name").prefetch_related("user_set")
    return render(request, "core/groups.html", {"form": form, "group": group, "groups": listed})


@require_POST
def group_delete(request: HttpRequest, group_id: int) -> HttpResponse:
    require_operator(signed_in(request))
    groups.delete_group(get_object_or_404(Group, pk=group_id), actor=signed_in(request))
    return redirect("group-list")
