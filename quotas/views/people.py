"""The page where owners and operators add people, and see their invitations."""

from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core.auth.permissions import signed_in
from portal.core.models import User
from portal.core.web.forms import refusal_as_message, refusal_in
from quotas.departments import invitations, people
from quotas.departments.permissions import require_owner
from quotas.forms.people import PersonForm
from quotas.models import Department, Invitation, Membership
from quotas.spec.departments import GROUP_PREFIX

MOST_SUGGESTIONS = 2000
MOST_MEMBERS = 500


@never_cache
def add_person(request: HttpRequest) -> HttpResponse:
    user, sent = signed_in(request), None
    require_owner(user)
    form = PersonForm(user, request.POST or None, initial={"department": _likely_department(request)})
    if form.is_valid():
        department, role = form.cleaned_data["department"], form.cleaned_data["role"]
        with refusal_in(form):
            added = people.add(**form.cleaned_data, portal_url=request.build_absolute_uri("/"), actor=user)
            if added.member:
                messages.success(request, f"{added.member} now has the role {role} in {department}.")
                return redirect(f"{reverse('person-add')}?department={department}")
            sent, form = added.sent, PersonForm(user, initial={"department": department, "role": role})
    roles = Membership.objects.filter(department__in=people.managed_by(user))
    roles = roles.select_related("department", "user", "group").order_by("department__name", "user__username")
    context = {
        "form": form,
        "sent": sent,
        "days": invitations.DEFAULT_DAYS,
        "people": suggestions(),
        "invitations": invitations.listed_for(user),
        "memberships": (shown := list(roles[:MOST_MEMBERS])),
        "more_members": roles.count() - len(shown),
    }
    return render(request, "quotas/people.html", context)


def suggestions() -> list[str]:
    users = User.objects.filter(is_active=True, is_service=False).order_by("username")
    groups = [GROUP_PREFIX + each for each in Group.objects.order_by("name").values_list("name", flat=True)]
    return [*groups, *users.values_list("username", flat=True)[:MOST_SUGGESTIONS]]


def _likely_department(request: HttpRequest) -> Department | None:
    """The one in the address, or else the only one. The root is never chosen by default."""
    managed = people.managed_by(signed_in(request))
    asked = managed.filter(name=request.GET.get("department", "").replace("\0", "")).first()
    others = list(managed.exclude(parent=None)[:2])
    return asked or (others[0] if len(others) == 1 else None)


@require_POST
def revoke_invitation(request: HttpRequest, invitation_id: str) -> HttpResponse:
    user = signed_in(request)
    invitation = get_object_or_404(Invitation.objects.visible_to(user), pk=invitation_id)
    with refusal_as_message(request):
        invitations.revoke(invitation, actor=user)
        messages.success(request, f"The link for {invitation} no longer works.")
    return redirect("person-add")
