import sys

from django.contrib.auth.decorators import login_not_required
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt

from portal.core.db import health


@login_not_required
@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "There is no such route. /api/v1/docs/ lists them."}, status=404)


def server_error(request: HttpRequest) -> HttpResponse:
    """Rendered without the request, whose user and notices are in the database too."""
    if isinstance(error := sys.exception(), OperationalError):
        return HttpResponse(render_to_string("503.html", {"explanation": health.explain(error)}), status=503)
    return defaults.server_error(request)
