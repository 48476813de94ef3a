"""The buttons of the steps on a new installation's first page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from jobs.ops import setup
from portal.core.auth.permissions import signed_in
from portal.core.web.forms import refusal_as_message


@require_POST
def skip(request: HttpRequest) -> HttpResponse:
    with refusal_as_message(request):
        setup.skip(request.POST.get("steps", "").split(), actor=signed_in(request))
    return redirect("job-list")
