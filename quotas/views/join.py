"""Where an invitation's link leads. Its secret follows the #, so static/js/join.js sends it here in a form."""

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from jobdeck.errors import InputError
from portal.core.auth.permissions import signed_in
from portal.core.auth.tokens import digest_of
from portal.core.web.forms import refusal_in
from quotas.departments import invitations, usernames
from quotas.forms.people import NewAccountForm
from quotas.models import Invitation
from quotas.spec.departments import Role

_OPENED = "invitation"  # in the session, which outlasts signing in


@login_not_required
@never_cache
def join(request: HttpRequest) -> HttpResponse:
    try:
        if "link" in request.POST:
            request.session.pop(_OPENED, None)
            request.session[_OPENED] = invitations.find(
                digest_of(request.POST["link"].rpartition("#")[2].strip())
            ).digest
            return redirect("join")
        if _OPENED not in request.session:
            return render(request, "quotas/join.html")
        return _offer(request, invitations.find(request.session[_OPENED]))
    except InputError as error:
        request.session.pop(_OPENED, None)
        return render(request, "quotas/join.html", {"refusal": str(error)}, status=400)


def _offer(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    is_accepting = request.POST.get("invitation") == invitation.pk  # and not one that another tab has opened since
    form = None
    if request.user.is_authenticated and is_accepting:
        invitations.accept(invitation, actor=signed_in(request))
        return _welcome(request, invitation)
    if not request.user.is_authenticated and invitations.makes_accounts():
        initial = {"username": usernames.suggestion(invitation.invitee)}
        form = NewAccountForm(request.POST if is_accepting else None, initial=initial)
        if form.is_valid():
            with refusal_in(form):
                given = form.cleaned_data
                user = invitations.accept_as_new_user(invitation, given["username"], given["password"])
                login(request, user, "django.contrib.auth.backends.ModelBackend")
                return _welcome(request, invitation)
    is_needless = request.user.is_authenticated and invitations.is_needless_for(invitation, signed_in(request))
    return render(request, "quotas/join.html", {"invitation": invitation, "form": form, "is_needless": is_needless})


def _welcome(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    request.session.pop(_OPENED, None)
    if invitation.role == Role.VIEWER:
        messages.success(request, f"Welcome to {invitation.department}. You can watch its jobs and what they use.")
        return redirect(invitation.department)
    how = f"Choose something to run below, or connect a terminal with: jobdeck login {request.build_absolute_uri('/')}"
    messages.success(request, f"Welcome to {invitation.department}. {how.rstrip('/')}")
    return redirect("job-new")
